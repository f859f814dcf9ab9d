"""Torch's global state: the device, the precision and the seed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .errors import InputError

_SEEDING = threading.Lock()
_DTYPE_LOCK = threading.Lock()
_dtypes_before: list[torch.dtype] = []  # one for each entry to `float32_autograd` that is open


def choose_device(name: str = "auto") -> torch.device:
    """The named device, checked; or for "auto", CUDA if present, else the CPU. Apple's MPS has
    never been run, so it must be asked for."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].split(". ")[0][:120]
        raise InputError(f"the device {name!r} cannot be used: {reason}") from None
    return torch.device(name)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether convolutions in bfloat16 run in hardware."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Torch's own random numbers on the CPU, from this seed, for one thread at a time."""
    with _SEEDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def float32_autograd() -> Iterator[None]:
    """Torch's usual state, whatever the caller's script has set: float32, with gradients.

    All threads share one default dtype, so the first to enter notes it and the last restores it.
    """
    with _DTYPE_LOCK:
        _dtypes_before.append(torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        with _DTYPE_LOCK:
            before = _dtypes_before.pop()
            if not _dtypes_before:
                torch.set_default_dtype(before)
