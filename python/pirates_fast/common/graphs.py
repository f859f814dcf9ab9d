"""Replays a fit's step as a CUDA graph, which spares the launch of each of its kernels."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")

_WARM_UPS = 3  # plain calls, in which libraries make their plans and optimisers their state
_CAPTURING = threading.Lock()  # a process may have one capture under way


def replayed(step: Callable[..., Result], device: torch.device) -> Callable[..., Result]:
    """`step`, as a graph on a CUDA device if PIRATES_CUDA_GRAPHS is 1, and otherwise as it is.

    A replay repeats the kernels of one call, and none of its Python. So `step` must:

    - take only tensors on that device, of the same shapes each time, and leave them unchanged;
    - keep all else that changes, such as rates and counts, in tensors that it updates in place;
    - read nothing back, upload nothing, and branch on nothing that changes.

    Each call may overwrite the tensors that the last one returned.
    """
    wanted = device.type == "cuda" and os.environ.get("PIRATES_CUDA_GRAPHS") == "1"
    return _Replay(step, device) if wanted else step


class _Replay(Generic[Result]):
    """Every call takes exactly one step: the warm-ups count, and a capture runs nothing."""

    def __init__(self, step: Callable[..., Result], device: torch.device) -> None:
        self._step, self._device, self._calls = step, device, 0
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()

    def __call__(self, *inputs: Tensor) -> Result:
        with torch.cuda.device(self._device):
            if self._calls < _WARM_UPS:
                self._result = self._warm_up(inputs)
            else:
                if self._calls == _WARM_UPS:
                    self._capture(inputs)
                for own, given in zip(self._inputs, inputs, strict=True):
                    own.detach().copy_(given.detach())
                self._graph.replay()
        self._calls += 1
        return self._result

    def _warm_up(self, inputs: tuple[Tensor, ...]) -> Result:
        """On the capture's stream: autograd ties each weight to the stream of its first use."""
        caller = torch.cuda.current_stream()
        self._stream.wait_stream(caller)
        with torch.cuda.stream(self._stream):
            result = self._step(*inputs)
        caller.wait_stream(self._stream)
        return result

    def _capture(self, inputs: tuple[Tensor, ...]) -> None:
        self._inputs = [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]
        # "thread_local" lets fits in other threads go on allocating meanwhile.
        with (
            _CAPTURING,
            torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"),
        ):
            self._result = self._step(*self._inputs)
