"""Runs of recipes, which need nothing from each other and so can go to an executor."""

import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ...common.executors import completed
from ..measurement import Measurement
from ..validation.candidates import Candidate
from .recipes import Recipe, fitted
from .state import Iterate, State, Watch, chained

PAIR = 2  # objects that are fitted together


class OutOfTimeError(Exception):
    """Stops a stage at the time limit."""


@dataclass(frozen=True)
class Task:
    recipe: Recipe
    number: int
    seed: int
    data: Measurement
    deadline: float

    def run(self, watch: Watch | None = None) -> tuple[list[Candidate], Tensor]:
        """The candidates of its best starts, and all its starts as the search left them."""
        entropy = int(np.random.default_rng([self.seed, self.number]).integers(2**62))
        none = torch.zeros(0, *self.data.shape, dtype=torch.complex64, device=self.data.device)
        watch = watch or partial(check_time, self.deadline)
        state = State(self.data, none, torch.Generator().manual_seed(entropy), watch)
        x = chained(self.recipe.search, state).objects
        return self.fit(x, 0, watch), x

    def fit(self, x: Tensor, first: int, watch: Watch) -> list[Candidate]:
        x = x[first : first + PAIR] if self.recipe.fits else x
        state = State(self.data, x, torch.Generator().manual_seed(self.seed), watch)
        starts = [(self.number, (first + k) * self.recipe.independent) for k in range(len(x))]
        return [one for fit in self.recipe.endings for one in fitted(state, fit, starts)]


Outcome = Callable[[], tuple[list[Candidate], Tensor]]


def in_order(
    tasks: Sequence[Task], executor: Executor | None, watch: Watch
) -> Generator[tuple[Task, Outcome], None, None]:
    """Each task with a call that gives its outcome. An executor runs ahead, unwatched."""
    work = Task.run if executor else partial(Task.run, watch=watch)
    done: dict[int, Outcome] = {}
    with closing(completed(work, tasks, executor)) as coming:
        for place, task in enumerate(tasks):
            while place not in done:
                done.update([next(coming)])
            yield task, done.pop(place)


def check_time(deadline: float, iterate: Iterate) -> None:
    if time.time() > deadline:
        raise OutOfTimeError
