"""The sky as a sum of parts. Fluxes are in units of the star's, if there is one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import torch
from torch import Tensor, nn

from ...common.errors import InputError
from ..data.observation import Observation
from .dirty_maps import DirtyMapper, DirtyMaps
from .grid import Grid

_Kind = TypeVar("_Kind")


@dataclass(frozen=True, eq=False)
class Setup:
    """What a part may use to choose its first state."""

    observation: Observation
    values: Tensor  # corrected for what is known of the instrument
    errors: Tensor  # infinite for an outlier
    grid: Grid
    seed: int
    star_diameter_mas: float | None  # if it is known
    rough_image: Callable[["Setup"], Tensor]  # fits Stokes I on the grid, from several starts
    mapper: Callable[[], DirtyMapper]  # made when it is first wanted, and then kept

    @cached_property
    def dirty(self) -> DirtyMaps:
        radius = torch.tensor([(self.star_diameter_mas or torch.nan) / 2])
        values = self.values.masked_fill(self.errors.isinf(), 0)
        return self.mapper()(values[None], self.errors[None], radius)


class Part(nn.Module):
    """Light on pixels. `forward(grid)` gives each pixel's flux, (1 or 3, size, size), or that and a
    penalty in units of χ². Any module that does so will serve; this class only adds hooks."""

    smooth = False
    """Whether it is smooth at half the resolution, and so may be fitted on a coarser grid."""

    fixed_grid: tuple[float, int] | None = None
    """The pixel in mas and the size, if it can be drawn on only one grid."""

    has_posterior = True
    """Whether its unknowns have priors from which errors follow."""

    def start(self, setup: Setup) -> None:
        """Called before the fit."""


class AnalyticPart(Part):
    """Light whose Fourier transform is known, and which needs no pixels until it is shown."""

    def visibilities(self, frequencies: Tensor) -> Tensor:
        """Complex (1 or 3, n), at (n, 2) cycles per mas east and north; its flux at zero."""
        raise NotImplementedError


class Sky(nn.Module):
    """The sum of its parts. Those that are not analytic make up the environment."""

    def __init__(self, *parts: nn.Module) -> None:
        super().__init__()
        if not parts or not all(isinstance(part, nn.Module) for part in parts):
            raise InputError("a sky needs one or more parts, each a torch module")
        self.parts = nn.ModuleList(parts)
        self.polarised = True  # if not, the environment's Q and U are left out

    def each(self, kind: type[_Kind]) -> Iterator[_Kind]:
        """The parts of one class."""
        return (part for part in self.parts if isinstance(part, kind))

    @property
    def on_pixels(self) -> list[nn.Module]:
        return [part for part in self.parts if not isinstance(part, AnalyticPart)]

    @property
    def has_posterior(self) -> bool:
        return all(part.has_posterior for part in self.each(Part))

    def start(self, setup: Setup) -> None:
        for part in self.each(Part):
            part.start(setup)

    def environment(self, grid: Grid) -> tuple[Tensor, Tensor]:
        """The light on pixels (3, size, size), and its parts' penalty."""
        image = torch.zeros(3, grid.size, grid.size, device=grid.device)
        penalty = image.new_zeros(())
        for part in self.on_pixels:
            light = part(grid)
            if isinstance(light, tuple):
                light, penalty = light[0], penalty + light[1]
            if light.shape[1:] != image.shape[1:] or len(light) not in (1, 3):
                raise InputError(
                    f"{type(part).__name__} must give an image of shape (1 or 3, {grid.size}, "
                    f"{grid.size}), not {tuple(light.shape)}"
                )
            image = image + _three_planes(light if self.polarised else light[:1])
        return image, penalty

    def visibilities(self, frequencies: Tensor) -> Tensor | None:
        """Those of the analytic parts (3, n), if there are any."""
        each = [_three_planes(part.visibilities(frequencies)) for part in self.each(AnalyticPart)]
        return sum(each[1:], each[0]) if each else None

    @torch.no_grad()
    def forward(self, grid: Grid) -> Tensor:
        """All the light in the field (3, size, size), with ΣI = 1."""
        image = self.environment(grid)[0]
        for part in self.each(AnalyticPart):
            image += _three_planes(part(grid)).to(image)
        return image / image[0].sum()


def _three_planes(light: Tensor) -> Tensor:
    return light if len(light) == 3 else torch.cat([light, *[torch.zeros_like(light)] * 2])
