"""Aperture masks, and the measurements that they make."""

import json
from functools import cache
from importlib.resources import files
from itertools import combinations

import numpy as np

from ..common.errors import InputError, require_range
from .observation import BLOCKS, INTENSITY_BLOCKS, PHASE_BLOCKS, Coverage, Samples

MAX_HOLES = 100


@cache
def bundled_masks() -> dict[str, dict]:
    """Each mask's `holes_m` and `source`, by name."""
    return json.loads((files("pirates_fast") / "data/masks.json").read_bytes())


def mask_holes(mask: str | np.ndarray) -> np.ndarray:
    """Hole positions (holes, 2) in metres, from a bundled mask's name or from such an array."""
    if isinstance(mask, str):
        if mask not in bundled_masks():
            raise InputError(f"unknown mask {mask!r}; the masks are {', '.join(bundled_masks())}")
        mask = bundled_masks()[mask]["holes_m"]
    holes = np.array(mask, float)
    if holes.ndim != 2 or holes.shape[1] != 2:
        raise InputError(f"holes must have shape (n, 2), not {holes.shape}")
    require_range("the number of holes", len(holes), 2, MAX_HOLES)
    return holes


def mask_coverage(
    mask: str | np.ndarray, wavelength: float, angle_deg: float = 0.0, polarised: bool = True
) -> Coverage:
    """All baselines hᵢ - hⱼ (i < j) and triangles of a mask, in the PIRATES vector's order.

    `angle_deg` is the position angle of the instrument's +v and +Q axes, east of north.
    """
    holes, angle = mask_holes(mask), np.radians(angle_deg)
    on_sky = holes @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]

    def samples(ends: int) -> Samples:
        stations = np.array(list(combinations(range(len(holes)), ends)), int).reshape(-1, ends)
        uv = on_sky[stations[:, :-1]] - on_sky[stations[:, 1:]]
        return Samples(
            uv if ends == 3 else uv[:, 0], np.array(wavelength), angle, stations=stations
        )

    baselines, triangles = samples(2), samples(3)
    names = BLOCKS if polarised else INTENSITY_BLOCKS
    return Coverage({n: triangles if n in PHASE_BLOCKS else baselines for n in names}, on_sky)
