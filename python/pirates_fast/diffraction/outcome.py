"""From the scheduler's candidates to a result in the pattern's own units and frame."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .algorithms.multistart import Multistart
from .algorithms.starts import move_onto, moved
from .analysis.comparison import aligned
from .arrays import padded, profile, support_of
from .calibration import Calibration
from .result import Retrieval
from .validation.candidates import Candidate
from .validation.trust import assess
from .validation.verdict import Verdict

OUT_OF_TIME = "the time limit came before the object was confirmed; allow more time"
_OUT_OF_ROUNDS = "the rounds ended before rivals were tried under the fitted blur; allow more"


def outcome(
    search: Multistart, calibration: Calibration, start: Tensor | None, settings: dict[str, Any]
) -> Retrieval:
    verdict = _verdict(search)
    best, pattern = verdict.best, calibration.pattern
    data = search.whole.under(instrument := best.data.instrument)
    others = dict.fromkeys(
        one for one in (verdict.nearest, *search.pool) if one and one.start != best.start
    )
    x, *rest = (one.on_voxels_of(data).nan_to_num() for one in (best, *others))
    trust, mode, spread = assess(data, [x, *rest], pattern)
    if start is not None and data.support is None:
        x, mode, spread = _in_frame_of(start.to(x.device), data.shape, x, mode, spread)
    rival = None
    if verdict.rival:
        pair = (one.cpu().numpy() for one in (verdict.rival.on_voxels_of(data), x))
        rival = calibration.restored(torch.from_numpy(aligned(*pair)))
    flux = instrument.exposure(data.counts).flatten()
    return Retrieval(
        object=calibration.restored(x),
        support=support_of(x).cpu().numpy(),
        first_mode=calibration.restored(mode),
        pattern=pattern,
        r_factor=verdict.r_factor,
        excess_r_factor=verdict.excess_r_factor,
        disagreement=verdict.disagreement,
        trust=replace(trust, converged=not verdict.failure),
        photon_intensity=calibration.photon,
        background=instrument.background * calibration.photon,
        blur=tuple(map(math.sqrt, instrument.variances)) if any(instrument.variances) else (),
        failure=verdict.failure,
        kind=best.kind,
        rounds=search.rounds,
        backend=data.amplitude_loss.backend(x),
        device=str(data.device),
        settings=settings,
        flux=None if instrument.flux is None else calibration.centred(flux).astype(float),
        parasites=None
        if instrument.parasites is None
        else calibration.centred(instrument.excluded(data.shape)),
        rival=rival,
        spread=abs(calibration.restored(spread.to(x))),
    )


def _verdict(search: Multistart) -> Verdict:
    if not search.pool:
        data = search.whole
        nothing = Candidate(
            data.counts.new_zeros(data.object_shape, dtype=torch.complex64), data, (0, 0)
        )
        reason = (
            "the time limit left no object; allow more time"
            if search.is_cut_short
            else "every start diverged"
        )
        return Verdict(nothing, None, None, 1.0, 1.0, 1.0, reason)
    verdict = search.verdict
    is_backed = not verdict.failure and search.is_thorough
    if is_backed or (verdict.failure and not search.is_cut_short):
        return verdict
    return replace(verdict, failure=OUT_OF_TIME if search.is_cut_short else _OUT_OF_ROUNDS)


def _in_frame_of(start: Tensor, shape: tuple[int, ...], x: Tensor, *others: Tensor) -> list[Tensor]:
    """With the start's twin, position and phase; but never moved out of their arrays."""
    window = tuple(map(slice, x.shape))
    whole = [padded(one[None], shape)[0] for one in (x, *others)]
    is_twin, shifts = move_onto(whole[0], start)
    support = support_of(moved(whole[0], is_twin, [0] * x.ndim))
    for axis, size in enumerate(x.shape):
        if len(places := np.flatnonzero(profile(support, axis))):
            first, last = int(places[0]), int(places[-1])
            wanted = (first + shifts[axis] + size // 2) % shape[axis] - size // 2
            shifts[axis] = min(max(wanted, 0), size - 1 - last + first) - first
    x, *rest = (moved(one, is_twin, shifts)[window] for one in whole)
    overlap = (start[window] * x.conj()).sum()
    turn = overlap.sgn() if overlap != 0 else 1
    return [one * turn if one.is_complex() else one for one in (x, *rest)]
