"""A recipe, and one run of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ...common.errors import InputError
from ..measurement import Measurement
from ..validation.candidates import Candidate
from .maximum_likelihood import MaximumLikelihood
from .state import Stage, State, Watch, chained


@dataclass(frozen=True)
class Recipe:
    """Stages that search from many starts and rank them, and last stages that fit the best.

    Each of the `fits` gives its own candidates, so they may hold rival models of the object.
    """

    search: Sequence[Stage]
    fits: Sequence[Stage] = ()
    family: str = ""  # an object that is not the simplest must withstand one recipe of each
    suits: Callable[[Measurement], bool] | None = None  # by default, every pattern
    independent: bool = True  # whether its starts can confirm each other
    blur: float = 0.0  # the σ in pixels that it assumes, while none is known
    sequels: Sequence["Recipe"] = ()  # take on its objects if they lead, but are uneven

    def assumed(self, data: Measurement) -> Measurement:
        if not self.blur or any(data.instrument.variances):
            return data
        return data.under(replace(data.instrument, variances=(self.blur**2,) * len(data.shape)))

    @property
    def endings(self) -> Sequence[Stage | None]:
        """Without a fit, the search's own objects are the candidates."""
        return self.fits or (None,)


def as_recipes(given: Recipe | Sequence[Recipe] | Sequence[Stage]) -> list[Recipe]:
    """From one recipe, several, or a chain of stages, whose fit is any likelihood that ends it."""
    parts: list[Any] = list(given) if isinstance(given, Sequence) else [given]
    if parts and all(isinstance(part, Recipe) for part in parts):
        return parts
    if not parts or not all(callable(part) and not isinstance(part, type) for part in parts):
        raise InputError("a recipe is a list of stages, such as [RAAR(500, Shrinkwrap()), ER(20)]")
    if len(parts) > 1 and isinstance(parts[-1], MaximumLikelihood):
        return [Recipe(parts[:-1], parts[-1:])]
    return [Recipe(parts)]


def fitted(state: State, fit: Stage | None, starts: Sequence[tuple[int, int]]) -> list[Candidate]:
    """A fit must keep its batch in order, since agreement counts only between different starts."""
    state = chained([fit], state) if fit else state
    pairs = zip(state.windowed().detach(), starts, strict=False)
    return [Candidate(x, state.data, start, fit) for x, start in pairs]


def continued(candidates: Sequence[Candidate], sequel: Recipe, watch: Watch) -> list[Candidate]:
    """By a recipe whose stages keep their batch in order."""
    x, starts = torch.stack([one.x for one in candidates]), [one.start for one in candidates]
    state = chained(sequel.search, State(candidates[0].data, x, torch.Generator(), watch))
    return [one for fit in sequel.endings for one in fitted(state, fit, starts)]


def resumed(
    candidates: Sequence[Candidate],
    x: Tensor,
    data: Measurement,
    watch: Watch,
    **changes: Any,
) -> list[Candidate]:
    """These objects of the candidates, fitted on by the first's last stage to other data."""
    first = candidates[0].fit
    state = State(data, x, torch.Generator(), watch)
    again = fitted(state, replace(first.resumed(), **changes), [one.start for one in candidates])
    return [replace(one, fit=first) for one in again]
