"""A picture of the sky."""

from dataclasses import dataclass

import numpy as np

from ..common.errors import InputError, require_range
from .observation import Target


@dataclass(frozen=True, eq=False)
class StokesImage:
    """I alone, or I, Q and U, with rows running north and columns west."""

    stokes: np.ndarray  # (1 or 3, rows, columns)
    pixel_mas: float
    target: Target = Target()

    def __post_init__(self) -> None:
        stokes = np.ascontiguousarray(self.stokes, float)
        if stokes.ndim != 3 or len(stokes) not in (1, 3):
            raise InputError(f"an image must have shape (1, n, n) or (3, n, n), not {stokes.shape}")
        if bad := np.count_nonzero(~np.isfinite(stokes)):
            raise InputError(f"the image has {bad} values that are not finite")
        if stokes[0].sum() <= 0:
            raise InputError("the image has no flux in Stokes I")
        if (abs(stokes[1:].sum((1, 2))) >= stokes[0].sum()).any():
            raise InputError("the planes cannot be I, Q, U: the total Q or U is as large as I")
        require_range("the pixel size in mas", self.pixel_mas, 1e-9)
        object.__setattr__(self, "stokes", stokes)
