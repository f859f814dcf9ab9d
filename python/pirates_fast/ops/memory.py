"""Memory for the kernels. On the CPU, allocating can take as long as the work itself."""

import math
import threading
import weakref
from collections import deque
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_CPU = torch.device("cpu")
_ALIGNMENT = 64
_LARGE = 2**25  # bytes, from which glibc takes each block fresh from the system
_MOST_KEPT = 2**25  # bytes of scratch memory that a thread holds on to
_kept = threading.local()

Room = Callable[[torch.device, int], Tensor]
"""Gives scratch memory: `scratch`, or an `OwnScratch`."""


def address(tensor: Tensor | None) -> int:
    """What a kernel takes for an optional tensor."""
    return 0 if tensor is None else tensor.data_ptr()


def scratch(device: torch.device, size: int) -> Tensor:
    """At least `size` aligned bytes, for one launch. On the CPU a thread's launches share them."""
    kept = getattr(_kept, "scratch", None) if device == _CPU else None
    if kept is not None and kept.numel() >= size:
        return kept
    fresh = torch.empty(size, dtype=torch.uint8, device=device)
    if device == _CPU and size <= _MOST_KEPT:
        _kept.scratch = fresh
    return fresh


class OwnScratch:
    """Like `scratch`, but kept on any device and at any size, for one owner's launches."""

    _kept: Tensor | None = None

    def __call__(self, device: torch.device, size: int) -> Tensor:
        if self._kept is None or self._kept.numel() < size:
            self._kept = torch.empty(size, dtype=torch.uint8, device=device)
        return self._kept


class Recycler:
    """Makes empty tensors, and keeps the memory of the last large one that was freed on the CPU.

    Faulting fresh pages in would take three times as long as writing a gradient to them.
    """

    def __init__(self) -> None:
        self._spare: deque[np.ndarray] = deque(maxlen=1)

    def empty(self, like: Tensor, shape: tuple[int, ...]) -> Tensor:
        size = math.prod(shape) * like.itemsize
        if size < _LARGE or not like.is_cpu:
            return like.new_empty(*shape)
        try:
            block = self._spare.pop()
        except IndexError:
            block = None
        if block is None or len(block) != size + _ALIGNMENT:
            block = np.empty(size + _ALIGNMENT, np.uint8)
        # Torch holds this view for as long as any tensor uses its memory.
        view = block[-block.ctypes.data % _ALIGNMENT :][:size]
        weakref.finalize(view, self._spare.append, block)
        return torch.from_numpy(view).view(like.dtype).view(shape).data  # `data` is not a view
