"""Which of the instrument's faults a pattern has, by the rule that also chooses among objects.

Free pixels can hide a fault. A spot becomes a ripple, a blur a magnitude that falls towards the
surface, and a drifting flux a skin of phase. So each is also sought from those signs.
"""

from collections.abc import Set
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..arrays import blurred
from ..instrument import Instrument
from ..measurement import Measurement
from ..validation.candidates import Candidate
from ..validation.held_out import LEAST_GAIN, free_losses, wins
from .instrument_fit import MOST_VARIANCE, refitted
from .parasites import parasites
from .recipes import resumed
from .state import Watch

_NEARLY_EVEN = 0.3  # the scatter of a magnitude that may be even, but for a fault
_SAME_MASK = 0.1  # the share by which the count of parasites' pixels may change without a refit
_EVENER, _FAR_EVENER = 0.95, 0.7  # of the scatter before: to go on; to count as a simpler object
_MOTTLED, _RUNG = 0.04, 1.3  # the scatter that a blur too weak or strong by that factor leaves
_LEVELLINGS, _OVERSHOOT = 4, 1.3  # steps on the blur; their length, over the estimate below
_LEAST_FALL = 0.015  # of the magnitude, from the middle to a typical voxel
_LEAST_SHARE = 0.25  # of the magnitude's variance, which that fall must explain
_SLIGHT = 0.15  # the variance that is tried first, in pixels²
_FEWEST_VOXELS = 50
_SMOOTHING = 1.5  # σ, in voxels


def calibrated(candidates: list[Candidate], unknown: Set[str], watch: Watch) -> list[Candidate]:
    """The candidates, fitted again if the first then predicts better under another instrument."""
    candidates = _without_parasites(candidates, watch)
    best = candidates[0]
    if "blur" in unknown and best.data.instrument.variances:
        # A search may only have assumed it.
        again = _refit(candidates, replace(best.data.instrument, variances=()), watch)
        is_needed = best.beats(again[0]) or best.scatter < _EVENER * again[0].scatter
        candidates = candidates if is_needed else again
    candidates = _jointly_fitted(candidates, unknown, watch)
    if "blur" in unknown and candidates[0].scatter < _NEARLY_EVEN:
        return _levelled(candidates, watch)
    return candidates


def _jointly_fitted(
    candidates: list[Candidate], unknown: Set[str], watch: Watch
) -> list[Candidate]:
    best = candidates[0]
    terms = useful_terms(best.data, best.x, unknown - {"blur"})
    # An object takes up nearly all of a blur, so any that is left is reason enough to try.
    if "blur" in unknown and refitted(best.data, best.data.intensity(best.x), {"blur"}).variances:
        terms |= {"blur", "background"}
    if "flux" in unknown:
        terms |= useful_terms(best.data, _smooth_phased(best), {"flux"})
    if not terms:
        return candidates

    def step(data: Measurement, x: Tensor, muting: float) -> Instrument:
        return refitted(data, data.intensity(x), terms, muting)

    again = _refit(candidates, best.data.instrument, watch, refit=step)
    return again if again[0].beats(best) else candidates


def _refit(
    own: list[Candidate], instrument: Instrument, watch: Watch, **changes: Any
) -> list[Candidate]:
    x, data = torch.stack([one.x for one in own]), own[0].data.under(instrument)
    return resumed(own, x, data, watch, **changes)


def _without_parasites(candidates: list[Candidate], watch: Watch) -> list[Candidate]:
    """Each look finds more of a spot as its ripples fade. The last keeps what is really foreign."""
    for stiffen in [candidates[0].scatter < _NEARLY_EVEN] * 2 + [False]:
        best, before = candidates[0], candidates[0].data.instrument
        spots = parasites(best.data, best.x, stiffen)
        new, old = (0 if own is None else len(own) for own in (spots, before.parasites))
        if not (new or old):
            break
        if abs(new - old) <= _SAME_MASK * old:
            continue
        again = _refit(candidates, replace(before, parasites=spots), watch)
        # A mask adds no freedom, and need only do no harm.
        candidates = candidates if new > old and best.beats(again[0]) else again
    return candidates


def _levelled(candidates: list[Candidate], watch: Watch) -> list[Candidate]:
    """Under the blur that makes the magnitude most even, unless that predicts worse."""
    first = best = latest = candidates[0]
    for _ in range(_LEVELLINGS):
        before = latest.data.instrument
        trials = [_blur_from_taper(latest)]
        if not trials[0] and latest.scatter > _MOTTLED:
            trials = [tuple(f * v for v in before.variances) for f in (_RUNG, 1 / _RUNG)]
            trials = trials if before.variances else [(_SLIGHT,) * latest.x.ndim]
        fits = (_refit([latest], replace(before, variances=v), watch)[0] for v in trials if v)
        gains = (one for one in fits if one.scatter < _EVENER * latest.scatter or one.beats(latest))
        evener = next(gains, None)
        if not evener or best.beats(evener):
            break
        latest = evener
        # Once there is a blur, another width of it is no less simple.
        bound = best.scatter if best.data.instrument.variances else _FAR_EVENER * first.scatter
        is_simpler = latest.is_even and latest.scatter < bound and latest.loss <= first.loss
        best = latest if is_simpler or latest.beats(best) else best
    if best is first:
        return candidates
    others = candidates[1:]
    for _ in range(2 if others else 0):
        others = _refit(others, best.data.instrument, watch)
    return [best, *others]


def useful_terms(
    data: Measurement, x: Tensor, unknown: Set[str], least: float = LEAST_GAIN
) -> set[str]:
    """Those that, fitted to this object, let it predict unseen pixels better."""
    sharp = data.intensity(x)
    before = free_losses(data, data.instrument(sharp))
    trials = {term: refitted(data, sharp, {term}) for term in unknown}
    return {
        term for term, own in trials.items() if wins(free_losses(data, own(sharp)), before, least)
    }


def _smooth_phased(one: Candidate) -> Tensor:
    """The object with its phase taken from a blurred copy."""
    parts = blurred(torch.stack([one.x.real, one.x.imag]), _SMOOTHING)
    return one.data.scaled(one.x.abs() * torch.complex(*parts).sgn())


def _blur_from_taper(one: Candidate) -> tuple[float, ...]:
    """The variances under which the object would be level, if they are clearly not its own.

    A magnitude exp(−b r²) narrows the autocorrelation about as a blur of variance b (N / 2π)² does.
    """
    places, magnitude = one.interior
    before = one.data.instrument.variances or (0.0,) * one.x.ndim
    if len(magnitude) < _FEWEST_VOXELS:
        return ()
    places = places - places.mean(0)
    design = np.c_[np.ones(len(places)), places, -(places**2)]
    terms = np.linalg.lstsq(design, np.log(magnitude))[0]
    curvatures = terms[-len(before) :]
    if np.var(design[:, -len(before) :] @ curvatures) < _LEAST_SHARE * np.var(np.log(magnitude)):
        return ()
    per_variance = (2 * np.pi / np.array(one.data.shape)) ** 2
    after = (before + _OVERSHOOT * curvatures / per_variance).clip(0, MOST_VARIANCE)
    fall = abs(after - before) * per_variance @ places.var(0)
    return tuple(after.tolist()) if fall > _LEAST_FALL else ()
