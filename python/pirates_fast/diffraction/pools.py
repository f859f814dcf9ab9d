"""The best objects so far of each kind, and the choice among kinds and instruments."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from . import automatic
from .analysis.comparison import distance
from .arrays import best_first, occupied
from .methods import Method
from .rounds import Round
from .verdict import judge

_ROUGHLY_ALIKE = 0.25
_MOST_RISE = 0.02  # in the excess R factor, under another instrument
_HASTY_ROUNDS = 2
_REFITS = 2  # of the instrument and the objects in turn


class Pool(NamedTuple):
    """Objects and their scores, best first."""

    x: Tensor
    scores: Tensor


class Pools:
    def __init__(self, solver: Method, may_be_cell: bool, solve: Callable[[Round], Tensor]) -> None:
        """`solve` gives the solver's objects for a round's own kind."""
        self._solver, self._may_be_cell, self._solve = solver, may_be_cell, solve
        self._adapts = solver.score is automatic.score
        self._kept: dict[str, Tensor] = {}

    def may_hurry(self, job: Round) -> bool:
        """In 3D the search takes most of the time, and a short one finds most crystals."""
        is_early = job.number < _HASTY_ROUNDS
        return self._adapts and is_early and job.kind == "crystal" and len(job.data.shape) == 3

    def hurry(self, job: Round) -> Pool:
        hasty = replace(job, hasty=True, searched={})
        return self._extended(hasty, self._solve(hasty))

    def is_settled(self, job: Round, pool: Pool) -> bool:
        """Whether the best object calls for no other kind, background or blur."""
        return (
            automatic.is_even(pool.x[0]) and job.data.with_better_instrument(pool.x[0]) is job.data
        )

    def play(self, job: Round) -> tuple[Round, Pool]:
        """One round. The job comes back with the kind and the instrument that predict best."""
        pools = {job.kind: self._extended(job, self._solve(job))}
        if self._adapts and len(pools[job.kind].x) and (job.kind != "cell" or self._may_be_cell):
            for kind in automatic.rival_kinds(job, pools[job.kind].x[0], self._may_be_cell):
                rival = replace(job, kind=kind)
                pools[kind] = self._extended(rival, self._solver.solve(rival))
            if len(pools) > 1:
                job = replace(job, kind=min(pools, key=lambda k: _demerit(job, k, pools)))
        job, pool = self._with_instrument(job, pools[job.kind])
        self._kept[job.kind] = pool.x
        return job, pool

    def finish(self, job: Round, x: Tensor) -> tuple[Round, Pool]:
        """Take objects from the middle of a large pattern on to all of it."""
        assert self._solver.finish
        if self._adapts:
            # The background near the peak, where the rounds saw it, is seldom that of the whole.
            job = replace(job, data=job.data.with_better_instrument(x[0]))
        return job, ranked(self._solver, job, self._solver.finish(job, x))

    def _extended(self, job: Round, x: Tensor) -> Pool:
        pool = ranked(self._solver, job, torch.cat([self._kept.get(job.kind, x[:0]), x]))
        self._kept[job.kind] = pool.x
        return pool

    def _with_instrument(self, job: Round, pool: Pool) -> tuple[Round, Pool]:
        """Refit under another background or blur, while the objects then predict better."""
        for _ in range(_REFITS if self._adapts and len(pool.x) else 0):
            trial = replace(job, data=job.data.with_better_instrument(pool.x[0]))
            # A wrong object gains from any blur, since its speckles are in the wrong places.
            if trial.data is job.data or not _agrees(pool):
                break
            refitted = ranked(self._solver, trial, automatic.finish(trial, pool.x[: job.finalists]))
            if not len(refitted.x) or not _improves(trial, refitted.x[0], job, pool.x[0]):
                break
            job, pool = trial, refitted
        return job, pool


def ranked(solver: Method, job: Round, x: Tensor) -> Pool:
    """The best, less any that diverged."""
    scores = solver.score(job, x) if len(x) else x.real.new_zeros(0)
    order = best_first(scores)[: job.finalists + 2]
    order = order[scores[order].isfinite()]
    return Pool(x[order], scores[order])


def _improves(trial: Round, x: Tensor, job: Round, before: Tensor) -> bool:
    """Whether unseen pixels are predicted better, and not at the cost of the bright middle."""
    excess, earlier = (d.misfit(d.scaled(a))[1] for d, a in ((trial.data, x), (job.data, before)))
    return trial.data.surprise(x) < job.data.surprise(before) and excess < earlier + _MOST_RISE


def _demerit(job: Round, kind: str, pools: dict[str, Pool]) -> tuple[bool, float]:
    """Whether the best object is distrusted, and how badly it predicts unseen pixels. Other kinds
    than crystals have so much freedom that they must win by more than chance, and agree."""
    pool = pools[kind]
    # A cell's constraints pay off in the pattern's middle, where no pixel is held out.
    handicap = {"crystal": 1, "textured": 1.2 if "cell" in pools else 1.02, "cell": 1.02}[kind]
    if not (len(pool.x) if kind == "crystal" else _agrees(pool)):
        return True, torch.inf
    surprise = job.data.surprise(pool.x[0]) * handicap
    return bool(judge(job.data, *pool).failure), surprise


def _agrees(pool: Pool) -> bool:
    """Whether another start is roughly like the best."""
    if len(pool.x) < 2:
        return False
    best, *others = pool.x[occupied(pool.x)].cpu().numpy()
    return any(distance(other, best) < _ROUGHLY_ALIKE for other in others)
