"""Refined objects, their order, and which of them back the best."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..analysis.comparison import distance
from ..arrays import made_real, occupied, support_of
from .peak import Peak
from .problem import Problem, description_length

_KEPT = 4  # starts of each prior
ALIKE = 0.15  # the object error within which two objects count as one
_DIFFERENT = 0.25  # the object error past which two objects count as two
_AS_WELL = 0.05  # of the best object's description length: a score so near is about as good


@dataclass(eq=False)
class Candidate:
    x: Tensor  # of `data.object_shape`, and scaled to the data
    problem: Problem  # with the detector that it was refined under
    start: tuple[int, int] = 0, 0  # the numbers of its search, and of its start there
    prior: str | None = None  # the name of its model of the object
    fit: Any = None  # the stage that refined it
    first_fit: Any = None  # of its recipe, whose prior is the firmest
    _distances: dict["Candidate", float] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.x = self.data.scaled(made_real(self.x[None])[0])

    @property
    def data(self) -> Peak:
        return self.problem.peaks[0]

    @cached_property
    def score(self) -> float:
        return self.problem.score([self.x])

    @cached_property
    def length(self) -> float:
        """The object's own part of the score."""
        return description_length(self.data, self.x)

    @cached_property
    def support(self) -> Tensor:
        return support_of(self.x)

    def distance(self, other: "Candidate") -> float:
        """The object error between the two."""
        if other not in self._distances:
            pair = torch.stack([other.x, self.x])
            self._distances[other] = distance(*pair[occupied(pair)])
        return self._distances[other]


def ranked(candidates: list[Candidate]) -> list[Candidate]:
    """The best few starts of each prior, best first, less any that diverged."""
    finite = (one for one in candidates if one.score < torch.inf)
    pool, starts = [], defaultdict[str | None, set[tuple[int, int]]](set)
    for one in sorted(finite, key=lambda one: one.score):
        if len(kept := starts[one.prior]) < _KEPT and one.start not in kept:
            kept.add(one.start)
            pool.append(one)
    return pool


def witness(pool: list[Candidate]) -> Candidate | None:
    """The nearest to the best, of the other starts that were refined under another prior. Starts
    that share a prior share its bias, so they count only in a search that has no other."""
    best = pool[0]
    others = [one for one in pool if one.prior != best.prior] or pool
    return min((one for one in others if one.start != best.start), key=best.distance, default=None)


def disagreement(pool: list[Candidate]) -> float:
    nearest = witness(pool)
    return pool[0].distance(nearest) if nearest else 1.0


def equals(pool: list[Candidate]) -> list[Candidate]:
    """The others that score about as well as the best."""
    return [one for one in pool[1:] if one.score < pool[0].score + _AS_WELL * pool[0].length]


def rival(pool: list[Candidate]) -> Candidate | None:
    """A different object that scores about as well as the best."""
    return next((one for one in equals(pool) if pool[0].distance(one) > _DIFFERENT), None)
