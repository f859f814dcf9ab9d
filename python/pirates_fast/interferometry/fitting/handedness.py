"""Whether the ratios look like radial polarisation, the usual sign of a wrong convention."""

import numpy as np
import torch
from torch import Tensor

from ..data.observation import Coverage
from ..models.dirty_maps import polar_maps
from ..models.grid import Grid
from .misfit import Misfit

_RADII = (1.5, 2.5, 3.5, 5.0, 7.0, 9.5, 12.0)  # cells
# Of the χ² that one kind of ring explains, over the other. Large grains can make one plane radial.
_TOGETHER, _ALONE, _LEAST_GAIN = 1.5, 4.0, 25.0
_REMEDIES = {
    ("q", "u"): ("Q and U are", "--swap-hv"),
    ("u",): ("U is", "--swap-u"),
    ("q",): ("Q is", "--swap-hv --swap-u"),
}


def convention_warning(
    misfit: Misfit, coverage: Coverage, stokes: Tensor, grid: Grid
) -> str | None:
    """Fit each block of ratios with polarised rings about this image's Stokes I: once with all of
    them azimuthal, and once with all of them radial."""
    from scipy.optimize import nnls  # slow to import, and Stokes I needs none of it

    radius, pattern = polar_maps(grid.axis.to(stokes.device))
    middle = radius.new_tensor(_RADII)[:, None, None]
    rings = torch.exp(-0.5 * ((radius - middle) / (0.2 * middle + 0.2)).square().clamp(max=50))
    faint = 2e-3 * pattern * (rings / rings.sum((1, 2), keepdim=True))[:, None]
    cubes = torch.cat([stokes[:1].expand(len(faint), -1, -1, -1), faint], 1)
    blank = cubes[0] * cubes.new_tensor([1, 0, 0])[:, None, None]
    residuals = misfit.softened(blank, 0.03).scaled(torch.cat([blank[None], cubes])).cpu().numpy()
    gains = {}
    for plane in "qu":
        if part := coverage.slices.get(f"{plane}_ratio"):
            data, design = -residuals[0, part], (residuals[1:, part] - residuals[0, part]).T
            left = [nnls(sign * design, data)[1] ** 2 for sign in (1, -1)]
            gains[plane] = np.sum(data**2) - np.array(left)
    azimuthal = any(_beats(gain, _ALONE) for gain in gains.values())
    if gains and not azimuthal and _beats(np.sum(list(gains.values()), 0)[::-1], _TOGETHER):
        radial = list(gains)
    else:
        radial = [plane for plane, gain in gains.items() if _beats(gain[::-1], _ALONE)]
    if not radial:
        return None
    subject, options = _REMEDIES[tuple(radial)]
    return (
        f"{subject} better explained by radial than by azimuthal polarisation, so the convention "
        f"is probably wrong: try adding or dropping {options}"
    )


def _beats(gains: np.ndarray, factor: float) -> bool:
    return bool(gains[0] > factor * gains[1] + _LEAST_GAIN)
