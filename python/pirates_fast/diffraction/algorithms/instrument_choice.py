"""Which of the instrument's faults a pattern has, by the rule that also chooses among objects.

Free pixels can hide a fault. A spot becomes a ripple, and a blur a magnitude that falls towards the
surface. So each is also sought from how the magnitude departs from an even one.
"""

from collections.abc import Callable, Set
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..instrument import Instrument
from ..measurement import Measurement
from ..validation.candidates import Candidate
from ..validation.held_out import free_losses, wins
from .instrument_fit import MOST_VARIANCE, refitted
from .parasites import parasites
from .recipes import resumed
from .state import Iterate

_NEARLY_EVEN = 0.3  # the scatter of a magnitude that may be even, but for a fault
_SAME_MASK = 0.2  # the share by which the count of parasites' pixels may change without a refit
_EVENER = 0.7  # of the scatter before, for an object to count as simpler
_LEVELLINGS, _OVERSHOOT = 3, 1.3  # steps on the blur; their length, over the estimate below
_LEAST_FALL = 0.015  # of the magnitude, from the middle to a typical voxel
_LEAST_SHARE = 0.25  # of the magnitude's variance, which that fall must explain
_FEWEST_VOXELS = 50


def calibrated(
    candidates: list[Candidate], unknown: Set[str], watch: Callable[[Iterate], None]
) -> list[Candidate]:
    """The candidates, fitted again if the first then predicts better under another instrument."""

    def refit(
        own: list[Candidate], instrument: Instrument, terms: Set[str] = frozenset()
    ) -> list[Candidate]:
        def step(data: Measurement, x: Tensor, muting: float) -> Instrument:
            return refitted(data, data.intensity(x), terms, muting)

        x, data = torch.stack([one.x for one in own]), own[0].data.under(instrument)
        return resumed(own, x, data, watch, refit=step if terms else None)

    for stiffen in candidates[0].scatter < _NEARLY_EVEN, False:
        best = candidates[0]
        spots = parasites(best.data, best.x, stiffen)
        new, old = (
            0 if own is None else len(own) for own in (spots, best.data.instrument.parasites)
        )
        if abs(new - old) <= _SAME_MASK * old:
            break
        again = refit(candidates, replace(best.data.instrument, parasites=spots))
        # A mask adds no freedom, and need only do no harm.
        candidates = candidates if wins(best.losses, again[0].losses) else again

    best, again = candidates[0], candidates
    for _ in range(_LEVELLINGS if "blur" in unknown and best.scatter < _NEARLY_EVEN else 0):
        if not (variances := _blur_from_taper(again[0])):
            break
        again = refit(again, replace(best.data.instrument, variances=variances))
        if wins(best.losses, again[0].losses):
            break
        is_simpler = again[0].is_even and again[0].scatter < _EVENER * best.scatter
        if is_simpler or wins(again[0].losses, best.losses):
            candidates = again

    best = candidates[0]
    if terms := useful_terms(best.data, best.x, unknown):
        again = refit(candidates, best.data.instrument, terms)
        candidates = again if wins(again[0].losses, best.losses) else candidates
    return candidates


def useful_terms(data: Measurement, x: Tensor, unknown: Set[str]) -> set[str]:
    """Those that, fitted to this object, let it predict unseen pixels better."""
    sharp = data.intensity(x)
    before = free_losses(data, data.instrument(sharp))
    trials = {term: refitted(data, sharp, {term}) for term in unknown}
    return {term for term, own in trials.items() if wins(free_losses(data, own(sharp)), before)}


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
