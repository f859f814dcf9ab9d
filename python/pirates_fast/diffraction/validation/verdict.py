"""Whether the best object can be trusted, and if not, what to try next."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from ..arrays import profile
from ..model.candidates import ALIKE, Candidate, disagreement, rival, witness
from ..model.focus import refocused
from .uniqueness import ambiguity, hidden_speckles, overflows

_ZOOMS = 1.22, 0.83
_MOST_EXCESS = 0.065
_MOST_HIDDEN = 40  # speckles
_MOST_DRAWS = 2**19  # pixels, whose noise stands for that of all
_FEWEST_PHOTONS = 5  # for each pixel of the support


@dataclass(frozen=True)
class Verdict:
    best: Candidate
    nearest: Candidate | None  # its witness
    rival: Candidate | None  # a different object that scores about as well
    r_factor: float
    excess_r_factor: float
    disagreement: float
    failure: str | None


def judge(pool: list[Candidate]) -> Verdict:
    """The first of the ranked candidates, and whether the data and the rest back it."""
    best = pool[0]
    other = rival(pool) or rival([best, *_defocused(best)])
    verdict = Verdict(best, witness(pool), other, *r_factors(best), disagreement(pool), None)
    hidden = hidden_speckles(best.data, best.support)
    failure = next(_doubts(verdict, hidden), None)
    # So wide a mask spreads the autocorrelation, and lets a wrong object fill its array.
    if hidden <= _MOST_HIDDEN and (axes := _undersampled_axes(best, bool(failure))):
        cause = f"too little oversampling along axis {' and '.join(map(str, axes))}"
        remedy = "bin less, or measure with finer steps or a farther detector"
        failure = f"{cause}{', or noise alone' * bool(failure)}; {remedy}"
    return replace(verdict, failure=failure)


def _doubts(verdict: Verdict, hidden: float) -> Iterator[str]:
    """The gravest first, each with what to try next."""
    best = verdict.best
    if not verdict.nearest:
        yield "no two starts agree, since there was only one; search from random ones too"
    if verdict.disagreement > ALIKE:
        yield (
            "no two starts agree, the nearest to the best differing by "
            f"{verdict.disagreement:.0%}; try more rounds, or give a support or a start"
        )
    if verdict.rival:
        yield (
            f"an object that differs by {best.distance(verdict.rival):.0%} explains the pattern as "
            "well, and is stored beside it; give a support, or measure more photons"
        )
    if (photons := float(best.data.counts.sum() / best.support.sum())) < _FEWEST_PHOTONS:
        yield (
            f"the pattern has only {photons:.2g} photons for each pixel of the object; "
            "crop it, or count for longer"
        )
    if overflows(best.data, best.x, best.support):
        yield "the strain throws light off the detector; crop less, or measure a wider region"
    if verdict.excess_r_factor > _MOST_EXCESS:
        yield (
            f"the object misses the amplitudes by {verdict.excess_r_factor:.0%} beyond their "
            "noise; look at the residuals for what to mask, or try more rounds"
        )
    if hidden > _MOST_HIDDEN:
        yield (
            f"the mask hides the middle {hidden:.0f} speckles, which set the object's body; "
            "measure them, with a smaller beamstop"
        )
    if reason := ambiguity(best.x, best.support):
        yield reason


def _defocused(best: Candidate) -> list[Candidate]:
    if best.data.support is not None or best.data.positive:
        return []
    return [Candidate(x, best.problem) for x in refocused(best.data, best.x, _ZOOMS)]


def r_factors(one: Candidate) -> tuple[float, float]:
    """The relative L2 error of an object's amplitudes, and what is left of it beyond the noise."""
    model, seen = (a[one.data.fitted].double() for a in (one.data.expected(one.x), one.data.counts))
    some = model[:: 1 + 2 * (len(model) // _MOST_DRAWS)].cpu()
    simulated = torch.poisson(some, torch.Generator().manual_seed(0))
    found, noise = (
        float((a.sqrt() - b.sqrt()).square().mean() / seen.mean())
        for a, b in ((seen, model), (simulated, some))
    )
    return math.sqrt(found), math.sqrt(max(0, found - noise))


def _undersampled_axes(one: Candidate, has_failed: bool) -> list[int]:
    """Those along which the object fills its array and the autocorrelation is wider still. Where
    no object was found, the autocorrelation alone must tell."""
    correlation, axes = one.data.autocorrelation, []
    for axis, size in enumerate(one.x.shape):
        if profile(one.support, axis)[[0, -1]].all() and correlation.extent[axis] > size:
            axes.append(axis)
    return axes or (correlation.undamped_axes if has_failed else [])
