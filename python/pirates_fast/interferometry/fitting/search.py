"""The one search: it grows a sky while the evidence rises."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from .laplace import Fit
from .model import Model

_MOST_CHANGES = 12
_TRIAL_ROUNDS = 2  # that every proposal gets
_RIVAL = 0.4  # of the best gain, which a proposal must come near to be pursued
_CLOSE = 25.0  # in cost; a trial that is no further behind is also pursued


class Proposal(NamedTuple):
    """A sky to try. `promise` is about the most that it could lower the cost, if that is known."""

    make: Callable[[], Model]
    promise: float = math.inf
    is_rough: bool = False  # whether it starts far from the data, so that its fit must anneal
    doubt: Callable[[Fit], float] | None = None  # of its fit: the least gain to believe


class Move:
    """Called on a fit, it proposes other skies. Moves of a higher `tier` are tried only when none
    of a lower one helps, and one that is tried `once` is then put away."""

    tier, once = 1, False

    def urgency(self, fit: Fit) -> float:
        """Its tier, for this fit."""
        return self.tier

    def __call__(self, fit: Fit) -> Iterable[Proposal]:
        raise NotImplementedError


class Search:
    """`best` is the fit that has the highest evidence so far, and `pool` holds its rivals too."""

    def __init__(
        self,
        model: Model,
        report: Callable[[Fit, int], None] | None = None,
        most_steps: float = math.inf,
    ) -> None:
        self.report, self.most_steps = report, most_steps
        self.best = Fit(model, report, anneal=True)
        self.pool = [self.best]

    def grow(self, moves: Sequence[Move]) -> Fit:
        self.best.refine(most_steps=self.most_steps)
        for _ in range(_MOST_CHANGES):
            tiers = {move: move.urgency(self.best) for move in moves}
            for level in sorted(set(tiers.values())):
                tier = [move for move, own in tiers.items() if own == level]
                made = {move: list(move(self.best)) for move in tier}
                moves = [move for move in moves if not (move.once and made.get(move))]
                if self._improves([proposal for own in made.values() for proposal in own]):
                    break
            else:
                break
        return self.best

    def _improves(self, proposals: Sequence[Proposal]) -> bool:
        """The most promising race first, and the rest only if none of those helps."""
        least = 2 * self.best.tolerance
        bar = max([least, *(_RIVAL * x.promise for x in proposals if x.promise < math.inf)])
        for heat in (bar, math.inf), (least, bar):
            winner = self.race(
                [x for x in proposals if heat[0] < x.promise <= heat[1]], self.best.cost
            )
            if winner and winner.cost < self.best.cost - least:
                winner.first = self.best.first or winner.first
                self.best = winner
                return True
        return False

    def insist(self, proposals: Iterable[Proposal]) -> bool:
        """Take the best of these, whatever its evidence. Returns whether there was one."""
        winner = self.race(list(proposals), math.inf)
        self.best = winner or self.best
        return winner is not None

    def race(self, proposals: Sequence[Proposal], leader: float) -> Fit | None:
        """Fit them briefly, and to the end any that near the `leader`'s cost. Returns the best."""
        trials, finished = [Fit(x.make(), self.report, x.is_rough) for x in proposals], []
        for trial in trials:
            trial.refine(_TRIAL_ROUNDS, self.most_steps)
        for trial, proposal in sorted(zip(trials, proposals, strict=True), key=lambda x: x[0].cost):
            trial.refine(most_steps=self.most_steps, bar=leader + _CLOSE)
            gain = self.best.cost - trial.cost
            if proposal.doubt and gain > 0 and proposal.doubt(trial) > gain:
                continue
            leader = min(leader, trial.cost)
            finished += [trial] * math.isfinite(trial.cost)
        self.pool += finished
        for fit in self.pool:
            if fit.cost > leader + _CLOSE:
                fit.release()
        return min(finished, key=lambda trial: trial.cost, default=None)
