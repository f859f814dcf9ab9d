"""The background, blur and flux that best explain the fitted pixels, given an object."""

from collections.abc import Set
from dataclasses import replace

import torch
from scipy import optimize
from torch import Tensor

from ..arrays import low_frequencies, squared_frequencies
from ..model.detector import Detector
from ..model.peak import Peak

_MOST_SAMPLES = 40_000
_OUTLYING = 20.0  # the χ² past which a pixel counts for less, so that no few bright ones rule
MOST_VARIANCE = 2.0  # of the blur, in pixels²
_MIDDLE = {2: 80, 3: 32}  # pixels a side, to which a blur is fitted
_OVERSHOOT = 1.6  # of a step on the blur; past 2, the steps would oscillate
_FLUX_RANGE = 0.05, 20.0
_WELL_LIT = 100.0  # photons in a pixel
_SHELLS, _ALTERNATIONS = 24, 20  # of |q|, to a cycle a pixel; between their gains and the frames'
_STEADY = 30.0  # photons by which each frame's flux is tied to its present value


def refitted(data: Peak, sharp: Tensor, terms: Set[str]) -> Detector:
    """After a step on these terms, for an object of these intensities."""
    own = data.detector
    blurred = own.blur(sharp)
    if "flux" in terms:
        own = replace(own, flux=_flux(data, blurred))
    if not terms & {"background", "blur"}:
        return own
    at = torch.nonzero(data.fitted.flatten())[:, 0]
    at = at[:: 1 + 2 * (len(at) // (2 * _MOST_SAMPLES))]
    exposure, variances = own.exposure(sharp), own.variances or (0.0,) * sharp.ndim
    # A little more blur along an axis adds half the second difference.
    bends = ((blurred.roll(1, k) + blurred.roll(-1, k)) / 2 - blurred for k in range(sharp.ndim))
    columns = [(exposure * term).flatten()[at] for term in (blurred, *bends)]
    design = torch.stack([*columns, torch.ones_like(columns[0])], 1).cpu().double()
    model = design[:, 0] + own.background
    residual, variance = data.counts.flatten()[at].cpu() - model, model + 0.1
    weights = 1 / (variance + residual**2 / _OUTLYING)
    limits = [(-0.5, 0.5)]
    limits += [(-v, min(0.3, MOST_VARIANCE - v)) if "blur" in terms else (0, 0) for v in variances]
    limits += [(-own.background, torch.inf) if "background" in terms else (0, 0)]
    steps = _bounded_step(design * weights.sqrt()[:, None], residual * weights.sqrt(), limits)
    widths = tuple(max(0.0, v + step) for v, step in zip(variances, steps[1:-1], strict=True))
    background = max(0.0, own.background + steps[-1])
    return replace(own, background=background, variances=widths if any(widths) else ())


def with_fitted_blur(data: Peak, x: Tensor) -> Detector:
    """After a step on the blur, which goes further than least squares would, since the object has
    taken up a part of it."""
    shape = tuple(min(n, _MIDDLE[x.ndim]) for n in data.shape)
    sharp = data.intensity(x)[low_frequencies(shape, data.shape)]
    fitted = refitted(data.middle(shape), sharp, {"blur"})
    before, after = (own.variances_or_zeros(x.ndim) for own in (data.detector, fitted))
    variances = (before + _OVERSHOOT * (after - before)).clip(0, MOST_VARIANCE)
    return replace(data.detector, variances=tuple(variances.tolist()) if variances.any() else ())


def _bounded_step(design: Tensor, wanted: Tensor, limits: list[tuple[float, float]]) -> list[float]:
    low, high = torch.tensor(limits, dtype=torch.float64).T
    norms = design.norm(dim=0)
    free = (high > low) & (norms > 0)
    square = torch.linalg.qr(torch.cat([design[:, free] / norms[free], wanted[:, None]], 1), "r")[1]
    bounds = [(limit * norms)[free].numpy() for limit in (low, high)]
    found = optimize.lsq_linear(square[:, :-1].numpy(), square[:, -1].numpy(), bounds, "bvls").x
    steps = torch.zeros_like(low)
    steps[free] = torch.from_numpy(found) / norms[free]
    return steps.tolist()


def _flux(data: Peak, blurred: Tensor) -> Tensor:
    """Each frame's counts over its model's, with all well-lit pixels about equal: the object bends
    to fit the brightest, whatever the flux. What varies with |q| alone is the sharpness of the
    object's edges, and is set aside."""
    own = data.detector
    before = own.exposure(blurred).expand(len(blurred), 1, 1)
    model, seen = blurred * before, data.counts - own.background
    weights = data.fitted / (1 + own.background + (model + (seen - model).abs()) / _WELL_LIT)
    squares = squared_frequencies(seen, [1 / n for n in data.shape])
    # The shells are summed on the CPU, since a GPU adds in an order that changes from run to run.
    shell = (_SHELLS * squares.sqrt()).long().flatten(1).cpu()
    seen, model = (
        torch.zeros(len(x), _SHELLS).scatter_add_(1, shell, (weights * x).flatten(1).cpu())
        for x in (seen, model)
    )
    gain = torch.ones(len(seen), 1)
    for _ in range(_ALTERNATIONS):
        envelope = (seen.sum(0) + _STEADY) / ((gain * model).sum(0) + _STEADY)
        gain = ((seen.sum(1) + _STEADY) / ((envelope * model).sum(1) + _STEADY))[:, None]
    flux = before.flatten().cpu() * gain.flatten()
    return (flux / flux.median()).clamp(*_FLUX_RANGE)
