"""What a reader finds in a file, before any preparation."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...common.errors import InputError
from ..analysis.geometry import Geometry

RETRIEVAL_KEY = "pirates_fast_retrieval"  # marks our results, and holds their version
NAMES = {
    "data": ("data", "iobs", "intensity", "amplitudes"),
    "mask": ("mask", "data"),
    "dark": ("dark", "darkfield", "data"),
    "flat": ("flat", "flatfield", "whitefield", "data"),
    "support": ("support", "mask", "data"),
}
"""Under which names an array is looked for, by its role."""


@dataclass(frozen=True, eq=False)
class Stored:
    values: np.ndarray  # of the file's own type
    amplitudes: bool = False
    masks: dict[str, np.ndarray] = field(default_factory=dict)  # by reason; true where bad
    dark: np.ndarray | None = None
    flat: np.ndarray | None = None
    saturation: float | None = None
    geometry: Geometry = field(default_factory=Geometry)


def choose(images: Sequence[str], role: str, wanted: str | None) -> str:
    """Which of a file's 2D and 3D arrays is meant."""
    listing = ", ".join(images[:20]) + ", ..." * (len(images) > 20)
    if wanted is not None:
        if wanted.strip("/") not in images:
            raise InputError(f"has no image named {wanted}, only: {listing or 'none'}")
        return wanted.strip("/")
    for name in NAMES[role]:
        if len(found := [path for path in images if path.rpartition("/")[2].lower() == name]) == 1:
            return found[0]
        if found:
            break
    if len(images) == 1:
        return images[0]
    if not images:
        raise InputError("holds no 2D or 3D array")
    remedy = "--dataset" if role == "data" else "FILE::NAME"
    raise InputError(f"holds several arrays; choose one with {remedy}: {listing}")


def companion(images: Sequence[str], role: str, taken: str) -> str | None:
    """The array beside the data that is named for this role."""
    folder = taken.rpartition("/")[0]
    paths = (f"{folder}/{name}".lstrip("/") for name in NAMES[role] if name != "data")
    wanted = [path.lower() for path in paths]
    return next((path for path in images if path.lower() in wanted and path != taken), None)


def is_image(shape: Sequence[int] | None) -> bool:
    return sum(size > 1 for size in shape or ()) >= 2
