"""Whether the ratios look like radial polarisation, the usual sign of a wrong convention."""

import numpy as np
import torch

from ..models.cells import polar_maps
from .objective import Light, Objective

_RADII = (1.5, 2.5, 3.5, 5.0, 7.0, 9.5, 12.0)  # cells
# Of the χ² that one kind of ring explains, over the other. Large grains can make one plane radial.
_TOGETHER, _ALONE, _LEAST_GAIN = 1.5, 4.0, 25.0
_REMEDIES = {
    ("q", "u"): ("Q and U are", "`swap_hv=True`"),
    ("u",): ("U is", "`swap_u=True`"),
    ("q",): ("Q is", "`swap_hv=True` and `swap_u=True`"),
}


@torch.no_grad()
def convention_warning(objective: Objective) -> str | None:
    """Fit each block of ratios with polarised rings about the sky's Stokes I: once with all of
    them azimuthal, and once with all of them radial."""
    light, likelihood = objective.present_light(), objective.likelihood
    radius, pattern = polar_maps(objective.fit_grid.axis.to(light.image.device))
    middle = radius.new_tensor(_RADII)[:, None, None]
    rings = torch.exp(-0.5 * ((radius - middle) / (0.2 * middle + 0.2)).square().clamp(max=50))
    faint = 2e-3 * light.flux * pattern * (rings / rings.sum((1, 2), keepdim=True))[:, None]
    only_i = radius.new_tensor([1, 0, 0])[:, None]
    cubes = only_i[..., None] * light.image + torch.nn.functional.pad(
        faint, (0, 0, 0, 0, 1, 0, 1, 0)
    )
    analytic = light.visibilities
    analytic = None if analytic is None else (only_i * analytic).expand(len(cubes), -1, -1)
    predicted = objective.predict(Light(cubes, analytic, light.gains))
    objective.soften(0.03)
    residuals = (likelihood.differences(predicted) / likelihood.sigma).cpu().numpy()
    residuals *= likelihood.scales.cpu().numpy()
    gains = {}
    for plane in "qu":
        if part := likelihood.slices.get(f"{plane}_ratio"):
            data, design = -residuals[0, part], (residuals[1:, part] - residuals[0, part]).T
            gains[plane] = np.array([_positive_gain(sign * design, data) for sign in (1, -1)])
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


def _positive_gain(design: np.ndarray, data: np.ndarray) -> float:
    """The χ² that a non-negative fit explains. With so few columns, trying every subset of them is
    far quicker than importing scipy.optimize."""
    design, count = design.astype(float), design.shape[1]
    used = np.arange(2**count)[:, None] >> np.arange(count) & 1
    gram, pulls = design.T @ design, used * (data @ design)
    grams = gram * used[:, None] * used[..., None] + (1e-12 * gram.trace() + 1e-300) * np.eye(count)
    amounts = np.linalg.solve(grams, pulls[..., None])[..., 0]
    return float(np.max((amounts * pulls).sum(1) * (amounts >= 0).all(1)))


def _beats(gains: np.ndarray, factor: float) -> bool:
    return bool(gains[0] > factor * gains[1] + _LEAST_GAIN)
