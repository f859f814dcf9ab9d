"""The scheduler: it spends the effort on recipes and their starts until one object stands out.

Recipes run in turn, round after round. Each search ranks its starts, and its best two are fitted.
Its next two are fitted only while it leads. Only the leader gets the instrument's fit and its
recipe's sequels. A family that predicts far worse than the leader sits out the rest of round 1.
"""

import math
from collections.abc import Generator, Sequence, Set
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace

import torch

from ...common.errors import InputError
from ...common.progress import Progress
from ..arrays import padded, resampled
from ..measurement import Measurement
from ..overflow import extended, has_bright_rim
from ..validation.candidates import Candidate, ranked
from ..validation.held_out import wins
from ..validation.verdict import ALIKE, IN_FOCUS, Verdict, judge, nearest_start
from .instrument_choice import calibrated
from .large_patterns import finished, is_large, working_part
from .maximum_likelihood import MaximumLikelihood
from .recipes import Recipe, continued, resumed
from .state import Iterate, Stage, Watch
from .tasks import PAIR, Outcome, Task, check_time, in_order

_POOL = 10  # candidates that are kept
_SETTLED = 0.05  # the disagreement, for each round so far, below which more would gain little
_SPOTLESS = 0.05  # the scatter of a magnitude that shows no stripe or mottling of a stalled search
_EXPLAINED = 0.02  # the excess R factor below which a rival has nothing left to explain
_FAR_WORSE = 2.0  # times the leader's held-out loss
_AHEAD = 32  # recipes that an executor may start before they are needed
_TICKS = 100  # of progress, for each recipe


class Multistart:
    """`pool` holds the best few candidates so far, best first, and `rounds` counts those begun."""

    def __init__(
        self,
        whole: Measurement,
        recipes: Sequence[Recipe],
        unknown: Set[str],
        deadline: float,
        progress: Progress,
        callback: Watch | None,
    ) -> None:
        self.whole, self._unknown, self._deadline = whole, unknown, deadline
        self._progress, self._callback = progress, callback
        suited = (own for own in recipes if not own.suits or own.suits(whole))
        self._recipes = [own for own in suited if "blur" in unknown or not own.blur]
        if not self._recipes:
            raise InputError("none of the recipes suits this pattern")
        fits = [f for own in self._recipes for one in (own, *own.sequels) for f in one.endings]
        is_resumable = all(hasattr(fit, "resumed") for fit in fits)
        self._data = working_part(whole) if is_resumable else whole
        self._may_extend = is_resumable and not is_large(whole) and whole.support is None
        if self._may_extend and any(map(_is_strained, fits)) and has_bright_rim(whole):
            self._data, self._may_extend = extended(whole), False
        self._losses: dict[
            str, float
        ] = {}  # the least of each family, until a blur changes the object
        self._continued: set[tuple[int, int]] = set()
        self._distinct: list[Candidate] = []
        self._calibrated: Candidate | None = None
        self._judged: tuple[list[Candidate], Verdict] | None = None
        self._latest: Iterate | None = None
        self._number, self._ticks, self._total = 0, 0, 1
        self.pool: list[Candidate] = []
        self.rounds, self.is_cut_short = 1, False

    def run(self, rounds: int, seed: int, executor: Executor | None) -> None:
        count = len(self._recipes)
        self._total = rounds * count + 1
        with closing(self._schedule(rounds * count, seed, executor)) as schedule:
            for task, outcome in schedule:
                self._number, self.rounds = task.number, task.number // count + 1
                instrument = self._data.instrument
                self._take(task, outcome)
                if not self.pool:
                    continue
                if self._may_extend and _is_strained(self.pool[0].fit) and not self._is_settled():
                    self._extend()
                if not self._untried:
                    self._continue_leader()
                if task.number % count == count - 1 or self._agreement() < 2 * ALIKE:
                    self._calibrate()
                # A new instrument gets a search of its own before the run may end.
                if self._data.instrument is instrument and self._suffices():
                    break
        if self.pool and self._data.shape != self.whole.shape:
            self._finish()
        self._progress(self._ticks + 1, self._ticks + 1, "done")

    @property
    def verdict(self) -> Verdict:
        """On the pool, which must not be empty."""
        if not self._judged or self._judged[0] is not self.pool:
            self._judged = self.pool, judge(self.pool)
        return self._judged[1]

    @property
    def is_thorough(self) -> bool:
        """Starts that share a bias agree on wrong objects. So every family of recipes must have had
        its turn, and a strained leader's a second, since one search's best are much alike; unless
        the object is the simplest that there is and explains the data."""
        best = self.verdict.best
        is_simplest = best.scatter < _SPOTLESS and self.verdict.excess_r_factor < _EXPLAINED
        is_simplest &= not ("blur" in self._unknown and best.data.instrument.variances)
        # Light that was lost leaves the focus loose.
        is_simplest &= not best.data.detector or best.scatter < IN_FOCUS
        family = self._recipe(best.start[0]).family
        turns = [number for number, own in enumerate(self._recipes) if own.family == family][:2]
        is_tried = not self._untried and (self._number >= turns[-1] or not _is_strained(best.fit))
        return is_tried or (is_simplest and best is self._calibrated)

    def salvage(self) -> None:
        """After a stop: bring the best so far, or else the latest iterate, to the whole pattern."""
        whole, self.is_cut_short = self.whole, True
        if self.pool and self.pool[0].data.shape != whole.shape:
            data, self._losses = whole.under(self._data.instrument), {}
            self.pool = ranked([one.under(data) for one in self.pool[:PAIR]])
        elif not self.pool and self._latest is not None:
            grid = whole.cropped(self._latest.grid)
            x = grid.amplitude_loss.project(padded(self._latest.objects[:1], grid.shape))
            self.pool = ranked([Candidate(whole.cut(resampled(x, whole.shape))[0], whole, (0, 0))])

    @property
    def _untried(self) -> set[str]:
        return {own.family for own in self._recipes} - set(self._losses)

    def _recipe(self, number: int) -> Recipe:
        return self._recipes[number % len(self._recipes)]

    def _wanted(self, numbers: range) -> list[int]:
        lagging = set()
        if best := next(iter(self.pool), None):
            lagging = {name for name, loss in self._losses.items() if loss > _FAR_WORSE * best.loss}
            lagging.discard(self._recipe(best.start[0]).family)
        last = len(self._recipes) - 1
        return [n for n in numbers if n >= last or self._recipe(n).family not in lagging]

    def _schedule(
        self, total: int, seed: int, executor: Executor | None
    ) -> Generator[tuple[Task, Outcome], None, None]:
        """Planned again whenever the instrument changes, or which recipes are worth running."""
        number = 0
        while number < total:
            data, end = self._data, min(total, number + _AHEAD)
            plan = self._wanted(range(number, end))
            tasks = [
                Task(self._recipe(n), n, seed, self._recipe(n).assumed(data), self._deadline)
                for n in plan
            ]
            with closing(in_order(tasks, executor, self._watch)) as outcomes:
                for done, (task, outcome) in enumerate(outcomes, 1):
                    yield task, outcome
                    number = task.number + 1
                    if self._data is not data or self._wanted(range(number, end)) != plan[done:]:
                        break
                else:
                    number = end

    def _take(self, task: Task, outcome: Outcome) -> None:
        candidates, x = outcome()
        for one in candidates:
            # An executor returns copies, and instruments are told apart by identity.
            if isinstance(one.fit, MaximumLikelihood) and not one.fit.refit:
                one.data = task.data
        self._add(candidates)
        for first in range(PAIR, len(x) if task.recipe.fits else 0, PAIR):
            if self.pool and (self.pool[0].start[0] != task.number or self._is_settled()):
                break
            self._add(task.fit(x, first, self._watch))
        before = self._losses.get(task.recipe.family, math.inf)
        self._losses[task.recipe.family] = min([before, *(one.loss for one in candidates)])

    def _add(self, candidates: list[Candidate]) -> None:
        self.pool = ranked(self.pool + candidates)[:_POOL]

    def _agreement(self) -> float:
        nearest = nearest_start(self.pool)
        return self.pool[0].distance(nearest) if nearest else 1.0

    def _leaders(self) -> list[Candidate]:
        return [one for one in (self.pool[0], nearest_start(self.pool)) if one]

    def _extend(self) -> None:
        """Even a little light beyond the detector can make a wrong object predict best."""
        self._data, self._may_extend = extended(self._data), False
        wide = (self._data.under(one.data.instrument) for one in self.pool)
        self.pool = [one.under(data) for one, data in zip(self.pool, wide, strict=True)]
        self._calibrated = None
        best = [one for one in self.pool[: 2 * PAIR] if _is_strained(one.fit)]
        again = resumed(best, torch.stack([one.x for one in best]), best[0].data, self._watch)
        self.pool = ranked(again + [one for one in self.pool if one not in best])

    def _continue_leader(self) -> None:
        best = self.pool[0]
        if best.is_even or best.start in self._continued:
            return
        self._continued.add(best.start)
        for sequel in self._recipe(best.start[0]).sequels:
            self._add(continued(self._leaders(), sequel, self._watch))

    def _calibrate(self) -> None:
        best, last = self.pool[0], self._calibrated
        instrument = best.data.instrument
        # Parasites must stay foreign to every new leader.
        is_known = last and last.data.instrument is instrument and instrument.parasites is None
        is_known = best is last or (last and is_known and best.distance(last) < ALIKE / 2)
        if not is_known and isinstance(best.fit, MaximumLikelihood):
            before = self._leaders()
            after = calibrated(before, self._unknown, self._watch)
            if after is not before:
                self.pool = ranked(after + [one for one in self.pool if one not in before])
            self._adopt(is_same=self.pool[0].is_plain and best.distance(self.pool[0]) < ALIKE)
        self._calibrated = self.pool[0]

    def _adopt(self, is_same: bool) -> None:
        """Later searches take the leader's instrument. But a blur also smooths a wrong object's
        pattern, so a new one waits until two starts agree under it."""
        data = self.pool[0].data
        if data.instrument.variances != self._data.instrument.variances:
            if data.instrument.variances and self._agreement() > ALIKE:
                return
            self._losses = self._losses if is_same else {}
        self._data = data

    def _is_settled(self) -> bool:
        """An even object has little left to gain, and a large pattern's rounds are dear."""
        allowance = 3 if is_large(self.whole) else 2 if self.pool[0].is_even else 1
        return self._agreement() < _SETTLED * self.rounds * allowance

    def _suffices(self) -> bool:
        if not self._is_settled():
            return False
        self._merge_rivals()
        return not self.verdict.failure and self.is_thorough

    def _merge_rivals(self) -> None:
        """Two models can make one object look like two. A rival must differ under the leader's."""
        while (rival := self.verdict.rival) and rival in self.pool and self.pool[0].is_plain:
            best = self.pool[0]
            if getattr(rival.fit, "penalty", None) == best.fit.penalty or rival in self._distinct:
                return
            as_best = [replace(rival, fit=best.fit)]
            (again,) = resumed(as_best, rival.x[None], best.data, self._watch)
            if best.distance(again) > ALIKE:
                self._distinct.append(rival)
            else:
                self.pool = ranked([again if one is rival else one for one in self.pool])

    def _finish(self) -> None:
        """In the pattern's own voxels, unless finer ones predict it better."""
        self._number += 1
        chosen = [*self._leaders(), *filter(None, [self.verdict.rival])]
        pool = ranked(finished(chosen, self.whole, self._watch))
        if is_large(self.whole) or (pool and not wins(self.pool[0].losses, pool[0].losses)):
            self.pool, self._calibrated = pool, next(iter(pool), None)

    def _watch(self, iterate: Iterate) -> None:
        if len(iterate.objects):
            self._latest = iterate
            if self._callback:
                self._callback(iterate)
        # A recipe's stages are not known in advance, so each report takes a share of what is left.
        self._ticks = max(self._ticks, self._number * _TICKS)
        left = (self._number + 1) * _TICKS - 1 - self._ticks
        self._ticks += math.ceil(2 * left * iterate.done / _TICKS)
        self._progress(self._ticks, self._total * _TICKS, f"round {self.rounds}: {iterate.stage}")
        check_time(self._deadline, iterate)


def _is_strained(fit: Stage | None) -> bool:
    return bool(getattr(fit, "strain_degree", 0))
