"""Angles, and astropy quantities as plain numbers."""

import math
from typing import Any, TypeVar

import numpy as np

from .errors import InputError

_Array = TypeVar("_Array", bound=Any)

MAS = math.pi / 180 / 3600e3
"""One milliarcsecond in radians."""

MAS_PER_DEGREE = 3600e3
FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))


def in_unit(value: Any, unit: str, name: str) -> Any:
    """A quantity, or a list of them, as numbers in this unit. Plain numbers pass through."""
    if isinstance(value, list | tuple):
        return [in_unit(item, unit, name) for item in value]
    if getattr(value, "unit", None) is not None and hasattr(value, "quantity"):  # a table's column
        return np.ma.array(in_unit(value.quantity, unit, name), mask=np.ma.getmask(value))
    if not hasattr(value, "to_value"):
        return value
    try:
        number = value.to_value(unit)
    except ValueError:
        raise InputError(f"{name} is in '{value.unit}', which does not convert to {unit}") from None
    return number if value.ndim else float(number)


def drop_units(settings: object, **units: str) -> None:
    """Convert the named fields of a frozen dataclass."""
    for name, unit in units.items():
        object.__setattr__(settings, name, in_unit(getattr(settings, name), unit, name))


def in_radians(value: Any, name: str) -> Any:
    """An angle in radians, or a pure number, such as a percentage, without its unit."""
    is_angle = getattr(value, "unit", None) is not None and value.unit.is_equivalent("rad")
    return in_unit(value, "rad" if is_angle else "", name)


def floats(array: Any) -> np.ndarray:
    """A plain copy in float64, with NaN wherever the array is masked."""
    return np.where(np.ma.getmask(array), np.nan, np.asarray(array, float))


def wrap(phase: _Array) -> _Array:
    """A NumPy array or torch tensor of angles, brought into [-π, π]."""
    return phase - 2 * math.pi * (phase / (2 * math.pi)).round()


def require_wavelengths(metres: Any, low: float, high: float) -> None:
    """`metres` is an array."""
    if len(wrong := metres[(metres < low) | (metres > high)]):
        raise InputError(
            f"the wavelength must be from {low:g} to {high:g} m, not {wrong[0]:g}; check its unit"
        )
