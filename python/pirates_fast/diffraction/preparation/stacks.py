"""Arrays that stay in their files until a part of them is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

Window = tuple[slice, ...]


class Stack(Protocol):
    """What NumPy's arrays and h5py's datasets have in common."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, window: Any) -> np.ndarray: ...


@dataclass(frozen=True)
class Frames:
    """A stack that is read a frame at a time. Frames may be masked arrays."""

    shape: tuple[int, ...]
    dtype: np.dtype
    frame: Callable[[int], np.ndarray]

    def __getitem__(self, window: Window) -> np.ndarray:
        numbers, *sides = (range(n)[part] for n, part in zip(self.shape, window, strict=True))
        values = np.empty((len(numbers), *map(len, sides)), self.dtype)
        hidden = None
        for at, number in enumerate(numbers):
            values[at] = part = self.frame(number)[window[1:]]
            if np.ma.is_masked(part):
                hidden = np.zeros(values.shape, bool) if hidden is None else hidden
                hidden[at] = np.ma.getmask(part)
        return values if hidden is None else np.ma.array(values, mask=hidden)


@dataclass(frozen=True)
class Flags:
    """True where a test of another stack's values holds; by default, where they are not zero."""

    values: Stack
    test: Callable[[np.ndarray], np.ndarray] | None = None
    dtype: np.dtype = np.dtype(bool)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __getitem__(self, window: Window) -> np.ndarray:
        return self.test(self.values[window]) if self.test else self.values[window] != 0


def loaded(values: Stack) -> np.ndarray:
    return np.asanyarray(values[(slice(None),) * len(values.shape)])


def frame_of(values: Stack, number: int) -> np.ndarray:
    return values[number : number + 1, :, :][0]
