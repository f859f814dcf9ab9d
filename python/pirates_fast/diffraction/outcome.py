"""From the search's candidates to a result in the pattern's own voxels, units and frame."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .algorithms.search import Search
from .algorithms.starts import move_onto, moved
from .analysis.comparison import aligned
from .arrays import padded, power, profile, support_of
from .model.calibration import Calibration
from .model.candidates import Candidate, equals
from .result import Retrieval
from .validation.trust import assess
from .validation.verdict import Verdict, judge

_MOST_STARTS = 6  # in the modes and the spread


def outcome(
    search: Search,
    calibration: Calibration,
    start: Tensor | None,
    settings: dict[str, Any],
    stop: str | None = None,
) -> Retrieval:
    """`stop` says why the search was cut short, if it was."""
    verdict = judge(search.pool) if search.pool else _nothing(search)
    best, pattern, grid = verdict.best, calibration.pattern, calibration.grid
    data, detector, failure = best.data, best.data.detector, stop or verdict.failure
    good = dict.fromkeys(filter(None, [best, verdict.nearest, *equals(search.pool)]))
    starts = [one.x.nan_to_num() for one in good][:_MOST_STARTS]
    sizes = [1e9 * size for size in pattern.voxel_size if size]
    unit = "nm" if len(sizes) == len(data.shape) else "pixel"
    trust, mode, differences = assess(
        data, starts, grid.voxel * (sizes if unit == "nm" else 1), unit
    )
    x, mode = grid.object_on_whole(starts[0]), grid.object_on_whole(mode)
    squares = sum((power(grid.object_on_whole(one)) for one in differences), 0 * x.real)
    spread = (squares / max(1, len(differences))).sqrt()
    if start is not None and data.support is None:
        x, mode, spread = _in_frame_of(start, pattern.shape, x, mode, spread)
    rival = None
    if verdict.rival:
        rival = calibration.restored(aligned(grid.object_on_whole(verdict.rival.x), x))
    return Retrieval(
        object=calibration.restored(x),
        support=support_of(x).cpu().numpy(),
        first_mode=calibration.restored(mode),
        pattern=pattern,
        r_factor=verdict.r_factor,
        excess_r_factor=verdict.excess_r_factor,
        disagreement=verdict.disagreement,
        trust=replace(trust, converged=not failure),
        photon_intensity=calibration.photon,
        background=detector.background * calibration.photon / math.prod(grid.factors),
        blur=grid.blur_on_whole(detector.variances),
        failure=failure,
        kind=best.prior,
        rounds=search.rounds,
        backend=data.amplitude_loss.backend(best.x),
        device=str(data.device),
        settings=settings,
        flux=None if detector.flux is None else calibration.centred(detector.flux).astype(float),
        parasites=None if detector.parasites is None else calibration.centred(detector.parasites),
        rival=rival,
        spread=abs(calibration.restored(spread.to(x))),
    )


def _nothing(search: Search) -> Verdict:
    data = search.problem.peaks[0]
    empty = Candidate(
        data.counts.new_zeros(data.object_shape, dtype=torch.complex64), search.problem
    )
    return Verdict(empty, None, None, 1.0, 1.0, 1.0, "every start diverged")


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
