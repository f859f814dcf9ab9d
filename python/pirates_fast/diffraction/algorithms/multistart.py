"""The scheduler: it spends the effort on recipes and their starts until one object stands out.

Recipes run in turn, round after round. Each search ranks its starts, and its best two are fitted.
Its next two are fitted only while it leads, and the instrument is fitted only to the leader.
"""

import math
import time
from collections.abc import Callable, Generator, Sequence, Set
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ...common.errors import InputError
from ...common.executors import completed
from ...common.progress import Progress
from ..arrays import padded, resampled
from ..measurement import Measurement
from ..validation.candidates import Candidate, ranked
from ..validation.verdict import ALIKE, Verdict, judge, nearest_start
from .batches import core_shape
from .instrument_choice import calibrated, useful_terms
from .instrument_fit import refitted
from .maximum_likelihood import MaximumLikelihood
from .parasites import with_whole_rows
from .recipes import Recipe, fitted, resumed
from .state import Iterate, State, Watch, chained

LARGE = 2**21  # pixels of a pattern, past which the rounds are run on its middle
_WORKING_PIXELS = 2**20  # of that middle
_PAIR, _POOL = 2, 10  # objects that are fitted together; candidates that are kept
_SETTLED = 0.05  # the disagreement, for each round so far, below which more would gain little
_FLAT = 0.05  # the scatter of a magnitude that shows no stripe or mottling of a stalled search
_EXPLAINED = 0.02  # the excess R factor below which a rival has nothing left to explain
_AHEAD = 32  # recipes that an executor may start before they are needed
_TICKS = 100  # of progress, for each recipe


class OutOfTimeError(Exception):
    """Stops a stage at the time limit."""


@dataclass(frozen=True)
class Task:
    """One run of a recipe. Its outcome depends on nothing else, so it can run anywhere."""

    recipe: Recipe
    number: int
    seed: int
    data: Measurement
    deadline: float

    def run(self, watch: Watch | None = None) -> tuple[list[Candidate], Tensor]:
        """The candidates of its best starts, and all its starts as the search left them."""
        entropy = int(np.random.default_rng([self.seed, self.number]).integers(2**62))
        none = torch.zeros(0, *self.data.shape, dtype=torch.complex64, device=self.data.device)
        watch = watch or partial(_check_time, self.deadline)
        state = State(self.data, none, torch.Generator().manual_seed(entropy), watch)
        x = chained(self.recipe.search, state).objects
        return self.fit(x, 0, watch), x

    def fit(self, x: Tensor, first: int, watch: Watch) -> list[Candidate]:
        x = x[first : first + _PAIR] if self.recipe.fits else x
        state = State(self.data, x, torch.Generator().manual_seed(self.seed), watch)
        starts = [(self.number, (first + k) * self.recipe.independent) for k in range(len(x))]
        return [one for fit in self.recipe.endings for one in fitted(state, fit, starts)]


def _check_time(deadline: float, iterate: Iterate) -> None:
    if time.time() > deadline:
        raise OutOfTimeError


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
        fits = [fit for own in self._recipes for fit in own.endings]
        self._data = _working_part(whole) if all(hasattr(f, "resumed") for f in fits) else whole
        self._untried = {own.family for own in self._recipes}
        self._calibrated: Candidate | None = None
        self._judged: tuple[list[Candidate], Verdict] | None = None
        self._latest: Iterate | None = None
        self._distinct: list[Candidate] = []
        self._number, self._ticks, self._total = 0, 0, 1
        self.pool: list[Candidate] = []
        self.rounds, self.is_cut_short = 1, False

    def run(self, rounds: int, seed: int, executor: Executor | None) -> None:
        count = len(self._recipes)
        self._total = rounds * count + 1
        task = Task(self._recipes[0], 0, seed, self._data, self._deadline)
        with closing(self._outcomes(task, rounds * count, executor)) as outcomes:
            for task, candidates, x in outcomes:
                before = self._data.instrument
                self._add(candidates)
                for first in range(_PAIR, len(x) if task.recipe.fits else 0, _PAIR):
                    if self.pool and (self.pool[0].start[0] != task.number or self._is_settled()):
                        break
                    self._add(task.fit(x, first, self._watch))
                self._untried.discard(task.recipe.family)
                ends_round = task.number % count == count - 1
                if self.pool and (ends_round or self._agreement() < 2 * ALIKE):
                    self._calibrate()
                # A new instrument gets a search of its own before the run may end.
                if self.pool and self._data.instrument is before and self._suffices():
                    break
        if self.pool and self._data.shape != self.whole.shape:
            self._number += 1
            self._finish()
        self._progress(self._ticks + 1, self._ticks + 1, "done")

    @property
    def verdict(self) -> Verdict:
        """On the pool, which must not be empty."""
        if not self._judged or self._judged[0] is not self.pool:
            self._judged = self.pool, judge(self.pool)
        return self._judged[1]

    def is_thorough(self, verdict: Verdict) -> bool:
        """Starts that share a bias agree on wrong objects. So every family of recipes must have had
        its turn, unless the object is the simplest that there is and explains the data."""
        is_simplest = verdict.best.scatter < _FLAT and verdict.excess_r_factor < _EXPLAINED
        is_simplest &= not ("blur" in self._unknown and verdict.best.data.instrument.variances)
        return not self._untried or (is_simplest and verdict.best is self._calibrated)

    def salvage(self) -> None:
        """After a stop: bring the best so far, or else the latest iterate, to the whole pattern."""
        whole, self.is_cut_short = self.whole, True
        if self.pool and self.pool[0].data.shape != whole.shape:
            data, self._untried = whole.under(self._data.instrument), {"the whole pattern"}
            self.pool = ranked(
                [replace(one, x=self._enlarged(one)[0], data=data) for one in self.pool[:_PAIR]]
            )
        elif not self.pool and self._latest is not None:
            grid = whole.cropped(self._latest.grid)
            x = grid.amplitude_loss.project(padded(self._latest.objects[:1], grid.shape))
            self.pool = ranked([Candidate(whole.cut(resampled(x, whole.shape))[0], whole, (0, 0))])

    def _outcomes(
        self, template: Task, total: int, executor: Executor | None
    ) -> Generator[tuple[Task, list[Candidate], Tensor], None, None]:
        """In order. An executor runs ahead, and starts again if the instrument changes."""
        number, count = 0, len(self._recipes)
        while number < total:
            data, numbers = self._data, range(number, min(total, number + _AHEAD))
            tasks = [
                replace(template, recipe=own, number=n, data=own.assumed(data))
                for n, own in ((n, self._recipes[n % count]) for n in numbers)
            ]
            work = Task.run if executor else partial(Task.run, watch=self._watch)
            done: dict[int, Callable[[], tuple[list[Candidate], Tensor]]] = {}
            with closing(completed(work, tasks, executor)) as coming:
                for place, task in enumerate(tasks):
                    self._number, self.rounds = task.number, task.number // count + 1
                    while place not in done:
                        done.update([next(coming)])
                    yield task, *done.pop(place)()
                    number += 1
                    if self._data is not data:
                        break

    def _add(self, candidates: list[Candidate]) -> None:
        self.pool = ranked(self.pool + candidates)[:_POOL]

    def _agreement(self) -> float:
        nearest = nearest_start(self.pool)
        return self.pool[0].distance(nearest) if nearest else 1.0

    def _leaders(self) -> list[Candidate]:
        return [one for one in (self.pool[0], nearest_start(self.pool)) if one]

    def _calibrate(self) -> None:
        best, last = self.pool[0], self._calibrated
        is_known = (
            last
            and last.data.instrument is best.data.instrument
            and best.distance(last) < 2 * _SETTLED
        )
        is_known = is_known and best.data.instrument.parasites is None  # which must stay foreign
        if best is not last and not is_known and isinstance(best.fit, MaximumLikelihood):
            before = self._leaders()
            after = calibrated(before, self._unknown, self._watch)
            if after is not before:
                self.pool = ranked(after + [one for one in self.pool if one not in before])
            is_new = self.pool[0].data.instrument.variances != self._data.instrument.variances
            if is_new and not (best.is_plain and best.distance(self.pool[0]) < ALIKE):
                self._untried = {own.family for own in self._recipes}
            self._data = self.pool[0].data
        self._calibrated = self.pool[0]

    def _is_settled(self) -> bool:
        """An even object has little left to gain, and a large pattern's rounds are dear."""
        allowance = 3 if self.whole.counts.numel() > LARGE else 2 if self.pool[0].is_even else 1
        return self._agreement() < _SETTLED * self.rounds * allowance

    def _suffices(self) -> bool:
        if not self._is_settled():
            return False
        self._merge_rivals()
        return not self.verdict.failure and self.is_thorough(self.verdict)

    def _merge_rivals(self) -> None:
        """Two models can make one object look like two. A rival must differ under the leader's."""
        while (rival := self.verdict.rival) in self.pool and self.pool[0].is_plain:
            best = self.pool[0]
            if getattr(rival.fit, "penalty", None) == best.fit.penalty or rival in self._distinct:
                return
            (again,) = resumed(
                [replace(rival, fit=best.fit)], rival.x[None], best.data, self._watch
            )
            if best.distance(again) > ALIKE:
                self._distinct.append(rival)
            else:
                self.pool = ranked([again if one is rival else one for one in self.pool])

    def _finish(self) -> None:
        """Take the best objects from the middle of a large pattern on to all of it."""
        leaders, rival = self._leaders(), self.verdict.rival
        leaders += [rival] if rival else []
        x = torch.cat([self._enlarged(one) for one in leaders])
        data = self.whole.under(leaders[0].data.instrument)
        if isinstance(leaders[0].fit, MaximumLikelihood):
            # The rounds saw few empty pixels, where even a faint background tells.
            if (spots := data.instrument.parasites) is not None:
                data = data.under(
                    replace(
                        data.instrument,
                        parasites=with_whole_rows(spots, self._data.shape, data.shape),
                    )
                )
            terms = useful_terms(data, x[0], {"background"}, least=0)
            data = data.under(refitted(data, data.intensity(x[0]), terms))
        self.pool = ranked(resumed(leaders, x, data, self._watch))
        self._calibrated = self.pool[0] if self.pool else None

    def _enlarged(self, one: Candidate) -> Tensor:
        return self.whole.cut(resampled(padded(one.x[None], one.data.shape), self.whole.shape))

    def _watch(self, iterate: Iterate) -> None:
        if len(iterate.objects):
            self._latest = iterate
            if self._callback:
                self._callback(iterate)
        # A recipe's stages are not known in advance, so each report takes a share of what is left.
        self._ticks = max(self._ticks, self._number * _TICKS)
        self._ticks += math.ceil(
            ((self._number + 1) * _TICKS - 1 - self._ticks) * iterate.done / 50
        )
        self._progress(self._ticks, self._total * _TICKS, f"round {self.rounds}: {iterate.stage}")
        _check_time(self._deadline, iterate)


def _working_part(data: Measurement) -> Measurement:
    """The middle of a large pattern: at least its core, and else in proportion."""
    if (pixels := data.counts.numel()) <= LARGE:
        return data
    share = (_WORKING_PIXELS / pixels) ** (1 / len(data.shape))
    sizes = zip(data.shape, core_shape(data), strict=True)
    return data.cropped(tuple(min(n, max(core, 16 * round(share * n / 16))) for n, core in sizes))
