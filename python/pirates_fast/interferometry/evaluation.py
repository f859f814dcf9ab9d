"""How far an image lies from a known truth."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.metrics import structural_similarity

from ..common.errors import InputError, require_range
from ..common.units import FWHM_PER_SIGMA, in_unit
from .data.image import StokesImage

_MARGIN_MAS = 10.0  # beyond the star's limb, where the dust error starts


@dataclass(frozen=True)
class Scores:
    """Triples are for I, Q and U, and pairs for the image and the truth."""

    mse: tuple[float, ...]
    ssim: tuple[float, ...]
    polarised_fraction: tuple[float, float] | None  # of all the light together
    polarised_angle_deg: tuple[float, float] | None  # east of north, from 0 to 180
    polarised_error: float | None
    dust_error: float | None  # needs the star's diameter


def evaluate(
    image: StokesImage,
    truth: StokesImage,
    star_diameter_mas: float | None = None,
    resolution_mas: float = 6.0,
) -> Scores:
    """Compare two images on the truth's grid, each with unit flux and its star on pixel n // 2.

    The two errors are relative L2 errors after a Gaussian blur of FWHM `resolution_mas`. The star's
    diameter defaults to the truth's, or else the image's.
    """
    star_diameter_mas = in_unit(star_diameter_mas, "mas", "the star's diameter")
    resolution_mas = in_unit(resolution_mas, "mas", "the resolution")
    require_range(
        "the resolution in mas", resolution_mas, 0, min(truth.stokes.shape[1:]) * truth.pixel_mas
    )
    require_range("the side of the true image", min(truth.stokes.shape[1:]), 7)
    planes = min(len(image.stokes), len(truth.stokes))
    ours = _regridded(image, truth)[:planes] / image.stokes[0].sum()
    true = truth.stokes[:planes] / truth.stokes[0].sum()
    sigma = resolution_mas / truth.pixel_mas / FWHM_PER_SIGMA
    miss, blurred = ndimage.gaussian_filter([ours - true, true], sigma, axes=(2, 3))

    def error(*region: int | slice | np.ndarray) -> float | None:
        scale = np.linalg.norm(blurred[region])
        return float(np.linalg.norm(miss[region]) / scale) if scale else None

    known = star_diameter_mas, truth.star_diameter_mas, image.star_diameter_mas
    diameter = next((value for value in known if value is not None), None)
    require_range("the star's diameter in mas", diameter or 0, 0)
    radius = truth.pixel_mas * np.hypot(*truth.offsets)
    net = [complex(*cube[1:].sum((1, 2))) for cube in (ours, true)]
    fraction, angle = np.abs(net).tolist(), (np.angle(net, deg=True) / 2 % 180).tolist()
    return Scores(
        mse=tuple(np.mean((ours - true) ** 2, (1, 2)).tolist()),
        ssim=similarity(ours, true),
        polarised_fraction=tuple(fraction) if planes == 3 else None,
        polarised_angle_deg=tuple(angle) if planes == 3 else None,
        polarised_error=error(slice(1, 3)),
        dust_error=None if diameter is None else error(0, radius > diameter / 2 + _MARGIN_MAS),
    )


def similarity(stokes: np.ndarray, reference: np.ndarray) -> tuple[float, ...]:
    """Each plane's SSIM, over the reference's range. I is compared in its top five decades."""
    floor = 1e-5 * reference[0].max()
    ours, theirs = ([np.log10(cube[0].clip(floor)), *cube[1:]] for cube in (stokes, reference))
    return tuple(
        float(structural_similarity(a, b, data_range=np.ptp(b) or floor))
        for a, b in zip(ours, theirs, strict=True)
    )


def _regridded(image: StokesImage, like: StokesImage) -> np.ndarray:
    """Each new pixel takes the flux of the old ones that it overlaps."""
    if not 1e-3 < (zoom := like.pixel_mas / image.pixel_mas) < 1e3:
        raise InputError(f"the two images' pixels differ in size by a factor of {zoom:.3g}")

    def overlaps(old: int, new: int) -> np.ndarray:
        edges = (np.arange(new + 1) - new // 2 - 0.5) * zoom + old // 2 + 0.5
        return np.diff((edges[:, None] - np.arange(old)).clip(0, 1), axis=0)

    rows, columns = map(overlaps, image.stokes.shape[1:], like.stokes.shape[1:])
    return rows @ image.stokes @ columns.T
