"""An object on other voxels: an orthogonal grid's, or another pattern's."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import fft, ndimage

from ...common.errors import InputError
from ..geometry import Geometry
from ..pattern import Pattern
from ..preparation.centring import centroid
from .ramps import with_ramp

if TYPE_CHECKING:
    from ..result import Retrieval

_MARGIN = 6  # voxels about the support, in which its edge has died away
_FINER = 2  # a spline follows even the fastest phase on a grid so much finer


def box_about(support: np.ndarray) -> tuple[slice, ...]:
    if not support.any():
        raise InputError("the result holds no object")
    (box,) = ndimage.find_objects(support.astype(np.uint8))
    return tuple(
        slice(max(0, part.start - _MARGIN), min(size, part.stop + _MARGIN))
        for part, size in zip(box, support.shape, strict=True)
    )


def resampled(
    x: np.ndarray,
    matrix: np.ndarray,
    origin: np.ndarray,
    shape: tuple[int, ...],
    filtered: bool = False,
) -> np.ndarray:
    """x at the indices `origin + matrix @ index`; if `filtered`, less the detail too fine for them.

    The data measure a band of x's frequencies, so it is their sum that is followed between voxels.
    """
    sizes = np.array([fft.next_fast_len(size + 2 * _MARGIN) for size in x.shape])
    spectrum = fft.fftn(np.pad(x.astype(np.complex64), _MARGIN), sizes.tolist())
    frequencies = np.ix_(*map(fft.fftfreq, sizes))
    for edge in matrix.T if filtered else ():
        spectrum *= abs(sum(f * step for f, step in zip(frequencies, edge, strict=True))) < 0.501
    wide = np.zeros(_FINER * sizes, np.complex64)
    wide[np.ix_(*(np.rint(fft.fftfreq(size) * size).astype(int) for size in sizes))] = spectrum
    fine = fft.ifftn(wide, overwrite_x=True) * _FINER**x.ndim
    return ndimage.affine_transform(fine, _FINER * matrix, _FINER * (origin + _MARGIN), shape)


def on_voxels_of(result: "Retrieval", pattern: Pattern) -> tuple[np.ndarray, np.ndarray]:
    """An earlier object and its support on this pattern's voxels, whatever the crop and binning.

    It keeps its place about the array's middle, its twin and its phase there. Its ramp and scale
    become those of this pattern's peak. What neither geometry states is taken to be the same.
    """
    x, shape = result.object, tuple((size + 1) // 2 for size in pattern.shape)
    if x.ndim != len(shape):
        raise InputError(f"the earlier result is {x.ndim}D, but the pattern {len(shape)}D")
    matrix, box = (
        _change_of_voxels(result.pattern.geometry, pattern.geometry),
        box_about(result.support),
    )
    origin = np.array(x.shape) // 2 - matrix @ (np.array(shape) // 2)
    inside = ndimage.affine_transform(
        result.support.astype(np.float32), matrix, origin, shape, order=1, mode="grid-constant"
    )
    if inside.sum() * abs(np.linalg.det(matrix)) < 0.9 * result.support.sum():
        raise InputError(
            "the earlier object does not fit in this pattern's field of view; bin the pattern less"
        )
    moved = resampled(x[box], matrix, origin - [part.start for part in box], shape, filtered=True)
    # A peak's centroid gives the ramp. A mask shifts that of the model as it does the data's.
    for _ in range(3):
        model = fft.fftshift(abs(fft.fftn(moved, pattern.shape, norm="ortho")) ** 2) * ~pattern.mask
        offset = centroid(pattern.intensity) - centroid(model)
        moved = with_ramp(moved, 2 * np.pi * offset / pattern.shape)
    return moved * np.float32(np.sqrt(pattern.intensity.sum() / model.sum())), inside >= 0.5


def _change_of_voxels(old: Geometry, new: Geometry) -> np.ndarray:
    """Column i is the new voxel's edge i, in old voxels."""
    assert old.sampling and new.sampling  # noqa: PT018
    if len(old.sampling.shape) == 3 and not (old.lacking or new.lacking):
        return np.linalg.solve(old.voxel_matrix, new.voxel_matrix)
    if 0 in old.sampling.bin:
        raise InputError("the earlier result does not record its binning; phase that scan again")
    ratios = np.divide(old.sampling.shape, new.sampling.shape) * old.sampling.bin / new.sampling.bin
    powers = {"energy_ev": (1, 1, 1), "pixel_size": (0, 1, 1), "distance": (0, -1, -1)}
    for name, power in (powers | {"rocking_step_deg": (1, 0, 0)}).items():
        if (before := getattr(old, name)) and (now := getattr(new, name)):
            ratios *= (before / now) ** np.array(power[-len(ratios) :])
    return np.diag(ratios)
