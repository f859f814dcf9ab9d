"""The processes that torchrun starts; or one process alone."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import distributed

from ...common.devices import choose_device

_Outcome = TypeVar("_Outcome")


@contextmanager
def process_group(device: torch.device) -> Iterator[torch.device]:
    """Joins torchrun's group, if there is one. On CUDA, each process takes its local rank's GPU."""
    if not {"RANK", "LOCAL_RANK"} <= set(os.environ) or os.environ.get("WORLD_SIZE", "1") == "1":
        yield device
        return
    if device == torch.device("cuda"):
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    is_ours = not distributed.is_initialized()
    if is_ours:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
        distributed.barrier()
    finally:
        if is_ours:
            distributed.destroy_process_group()


def rank_and_size() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def shared_map(work: Callable[[Any], _Outcome], items: Sequence[Any]) -> list[_Outcome]:
    """Each process works on its share, and gets all the outcomes."""
    rank, size = rank_and_size()
    shares = [[work(item) for item in items[rank::size]]] * size
    if size > 1:
        distributed.all_gather_object(shares, shares[0])
    return [shares[k % size][k // size] for k in range(len(items))]
