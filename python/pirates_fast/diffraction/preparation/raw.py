"""A scan and the masks and fields that go with it, of which any window can be loaded."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...common.errors import InputError, require_range
from ..pattern import check_layout
from .settings import Preparation
from .stacks import Stack, Window, frame_of, loaded


class RawScan:
    """`shape` and windows have the frames' axis first, or none if one frame is taken."""

    def __init__(
        self, stored: Any, settings: Preparation, masks: Mapping[str, Any], dark: Any, flat: Any
    ) -> None:
        self.values, self.settings = _as_stack(stored, "data"), settings
        self.file_shape = tuple(self.values.shape)
        require_range("the rocking axis", settings.rocking_axis, 0, 2 * (len(self.file_shape) == 3))
        sizes = list(self.file_shape)
        self.shape = (sizes.pop(settings.rocking_axis), *sizes)
        if settings.frame is not None:
            require_range("the frame", settings.frame, 0, (self.shape[0] - 1) * (len(sizes) == 2))
            self.shape = self.shape[-2:]
        check_layout(self.shape, self.values.dtype, lazy=True)
        self.masks = {reason: self._fitted(bad, "mask") for reason, bad in masks.items()}
        self.dark, self.flat = (
            None if x is None else self._fitted(x, what)
            for x, what in ((dark, "dark field"), (flat, "flat field"))
        )

    def cut(self, array: Stack, window: Window) -> np.ndarray:
        """Of the data, or of a mask or field, which may be one frame for all."""
        if len(array.shape) == 2:
            return array[window[-2:]]
        axis, frame = self.settings.rocking_axis, self.settings.frame
        parts = list(window[-2:])
        parts.insert(axis, window[0] if frame is None else slice(frame, frame + 1))
        values = np.asanyarray(array[tuple(parts)]).transpose(axis, *sorted({0, 1, 2} - {axis}))
        return values if frame is None else values[0]

    def _fitted(self, given: Any, what: str) -> Stack:
        """With the shape of the data, or of one of its frames."""
        array, frame = _as_stack(given, what), self.shape[-2:]
        if array.shape == self.file_shape:
            return array
        if len(array.shape) == 3 and what != "mask":
            array = _mean_frame(array)
        if len(array.shape) == 3 or (np.array(array.shape) < frame).any():
            raise InputError(f"the {what} has shape {array.shape}, but the data {self.file_shape}")
        if array.shape == frame:
            return loaded(array)
        if (origin := self.settings.origin) is None or np.shape(origin) != (2,):
            raise InputError(
                f"the {what} has shape {array.shape}, but the data's frames {frame}: "
                "give the origin, which is the data's first row and column within it"
            )
        for at, size, room in zip(origin, frame, array.shape, strict=True):
            require_range(f"the origin within the {what}", at, 0, room - size)
        return array[tuple(slice(at, at + size) for at, size in zip(origin, frame, strict=True))]


def _as_stack(given: Any, what: str) -> Stack:
    """Without axes of length 1."""
    if not (hasattr(given, "shape") and isinstance(getattr(given, "dtype", None), np.dtype)):
        given = np.ma.asarray(given)
    if isinstance(given, np.ndarray):
        given = (given if np.ma.isMaskedArray(given) else np.asarray(given)).squeeze()
    elif len(given.shape) != 3 or 1 in given.shape:
        check_layout(given.shape, given.dtype, what, lazy=len(given.shape) == 3)
        given = loaded(given).squeeze()
    check_layout(given.shape, given.dtype, what, lazy=True)
    return given


def _mean_frame(stack: Stack) -> np.ndarray:
    total = np.zeros(stack.shape[1:])
    for number in range(stack.shape[0]):
        total += np.ma.filled(frame_of(stack, number).astype(float), np.nan)
    return total / stack.shape[0]
