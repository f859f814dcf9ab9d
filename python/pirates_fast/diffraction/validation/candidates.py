"""Fitted objects, and the one rule that chooses among starts, models and instruments."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..analysis.comparison import distance
from ..arrays import made_real, occupied, padded, resampled, support_of
from ..measurement import Measurement
from .held_out import LEAST_GAIN, free_losses, wins

_EVEN = 0.08  # the relative scatter of a crystal's magnitude, away from its surface
_FEWEST_VOXELS, _LEAST_INTERIOR = 20, 0.05  # of an interior; its share of the support
_PLAIN_LEAD = 0.1  # of the loss: a freer model gains half that from a detector's flaws alone
_BY_FREEDOM = "positive", "cell", "crystal", "textured"


@dataclass(eq=False)
class Candidate:
    x: Tensor  # of `data.object_shape`, and scaled to the data
    data: Measurement  # with the instrument that it was fitted under
    start: tuple[int, int]  # the numbers of its search, and of its start there
    fit: Any = None  # the stage that finished it
    _distances: dict[int, tuple["Candidate", float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.x = self.data.scaled(made_real(self.x[None])[0])

    @property
    def kind(self) -> str | None:
        """The name of its model of the object."""
        return getattr(self.fit, "kind", None)

    @cached_property
    def losses(self) -> Tensor:
        return free_losses(self.data, self.data.expected(self.x))

    @cached_property
    def loss(self) -> float:
        """Their mean, which is infinite if the object has diverged."""
        return float(self.losses.nanmean().nan_to_num(torch.inf))

    @cached_property
    def support(self) -> Tensor:
        return support_of(self.x)

    @cached_property
    def interior(self) -> tuple[np.ndarray, np.ndarray]:
        """The places and magnitudes of its voxels, less the surface's, which are part full."""
        box = occupied(self.x[None])[1:]
        inner = ndimage.binary_erosion(self.support[box].cpu().numpy(), iterations=2)
        return np.argwhere(inner), abs(self.x[box].cpu().numpy()[inner])

    @cached_property
    def scatter(self) -> float:
        """Of the interior's magnitude, over its mean; or 1, if there is too little to tell."""
        magnitude = self.interior[1]
        is_solid = magnitude.size > max(_FEWEST_VOXELS, _LEAST_INTERIOR * int(self.support.sum()))
        return float(np.std(magnitude / magnitude.mean())) if is_solid else 1.0

    @property
    def is_even(self) -> bool:
        return self.scatter < _EVEN

    @property
    def is_plain(self) -> bool:
        """An even crystal, with any phase. No wrong object is one by chance."""
        return self.kind == "crystal" and self.is_even

    @property
    def freedom(self) -> tuple[bool, bool, int]:
        """Sorts the models from the simplest: an even magnitude with any phase, and no blur."""
        if self.kind not in _BY_FREEDOM:
            return False, False, 0
        place = self.kind != "crystal" if self.is_even else _BY_FREEDOM.index(self.kind)
        return not self.is_even, any(self.data.instrument.variances), place

    def on_voxels_of(self, data: Measurement) -> Tensor:
        """The object for a wider or narrower part of its pattern."""
        if data.shape == self.data.shape:
            return self.x
        return data.cut(resampled(padded(self.x[None], self.data.shape), data.shape))[0]

    def under(self, data: Measurement) -> "Candidate":
        return Candidate(self.on_voxels_of(data), data, self.start, self.fit)

    def beats(self, other: "Candidate") -> bool:
        is_freer = other.is_plain and not self.is_plain
        return wins(self.losses, other.losses, _PLAIN_LEAD if is_freer else LEAST_GAIN)

    def distance(self, other: "Candidate") -> float:
        """The object error between the two."""
        if id(other) not in self._distances:
            pair = torch.stack([other.x, self.x])
            self._distances[id(other)] = other, distance(*pair[occupied(pair)].cpu().numpy())
        return self._distances[id(other)][1]


def ranked(candidates: list[Candidate]) -> list[Candidate]:
    """Best first: that of the simplest model, unless another predicts better by more than chance.
    Any that diverged are dropped, and so are repeats, which a recipe without chance gives."""
    finite: list[Candidate] = []
    for one in candidates:
        is_new = not any(torch.equal(one.x, other.x) for other in finite)
        finite += [one] * (is_new and bool(one.x.isfinite().all() & one.x.any()))
    if not finite:
        return []
    totals = torch.stack([one.losses for one in finite]).nan_to_num(torch.nan, 1e6)
    totals = totals[:, ~totals.isnan().any(0)].sum(1)
    by_loss = [finite[k] for k in totals.argsort(stable=True)]
    unbeaten = (one for k, one in enumerate(by_loss) if not any(o.beats(one) for o in by_loss[:k]))
    best = min(unbeaten, key=lambda one: one.freedom)
    return [best, *(one for one in by_loss if one is not best)]
