"""What describes a sky of a star, companions and dust, and the data that it is fitted to.

All tensors are float32 or indices, on one device. csrc/sky/plan.h gives the order of the values.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .._core import PAD
from .fringes import Fringes
from .observables_plan import Tables, build_tables
from .observables_twin import ObservablesTwin

STAR_SHAPE = 5  # log diameter, darkening, softness and two of elongation
DUST_SCALARS = 3  # unpolarised, log polarised and twist


def padded(table: Tensor) -> Tensor:
    """With rows of whole vectors."""
    return torch.nn.functional.pad(table, (0, -table.shape[-1] % PAD)).contiguous()


@dataclass(frozen=True, eq=False)
class StarTables:
    """A quadrature along a diameter of the unit disc, and the Zernike modes that it serves."""

    along: Tensor  # (nodes,)
    projections: Tensor  # (nodes, orders): of each order, and last of a sphere's cosine
    orders: Tensor  # (modes,): n
    turns: Tensor  # (modes,): m, which is negative for a sine
    strengths: Tensor  # (3, modes): in I, Q and U, of a unit value

    @cached_property
    def native(self) -> list[Tensor]:
        """Even orders are sums of cosines, and odd ones of sines; their slopes are the reverse."""
        weights = self.projections.T
        odd = torch.arange(len(weights), device=weights.device)[:, None] % 2
        odd[-1] = 0
        slopes = -2 * math.pi * self.along * weights
        values = torch.cat([weights * (1 - odd), weights * odd], 1)
        table = torch.cat([values, torch.cat([slopes * odd, slopes * (odd - 1)], 1)])
        modes = torch.stack([self.orders, self.turns]).int()
        return [x.contiguous() for x in (self.along, table, modes, self.strengths)]


@dataclass(frozen=True, eq=False)
class DustTables:
    """A first image of the dust, and the fields by which it may drift."""

    maps: Tensor  # (9, size, size), as `paint_dust` takes them
    basis: Tensor  # (features, cells, cells)
    spectrum: Tensor  # (waves, waves)
    cosines: Tensor  # (cells, waves)
    spline: Tensor  # (size, cells)

    @cached_property
    def native(self) -> list[Tensor]:
        basis, pairs = padded(self.basis), (self.cosines, self.spline)
        tables = [self.maps.contiguous(), basis, padded(basis.flatten(1).T)]
        return [*tables, self.spectrum.contiguous(), *(padded(y) for x in pairs for y in (x, x.T))]


@dataclass(frozen=True, eq=False)
class SkyTables:
    frequencies: Tensor  # (points, 2) in cycles per mas east and north; the first is zero
    star: StarTables
    places: Tensor  # (companions, 2) in mas east and north, before their shifts
    dust: DustTables | None
    size: int  # of the image
    polarised: bool  # if not, the dust's Q and U are left out
    gains: int
    prior: Tensor  # (2, values): a value is its mean + its spread × its white
    held: Tensor  # (values,): the whites that are not unknowns
    source: Tensor  # (values,), int32: each white's place among the unknowns, or -1
    unknowns: int
    dust_moves: bool  # whether any of them is the dust's

    @property
    def sections(self) -> list[int]:
        """How many values the star's shape, its modes, the companions, the dust's scalars, weights
        and biases, and the gains have."""
        dust, of_dust = self.dust, [0, 0, 0]
        if dust:
            of_dust = [DUST_SCALARS, 3 * len(dust.basis), 3 * dust.spectrum.numel()]
        analytic = STAR_SHAPE, self.star.strengths.numel(), 3 * len(self.places)
        return [*analytic, *of_dust, self.gains - 1]


class Outputs:
    """The observables of I, Q and U on `size`² pixels: measurements, then V² at each point."""

    def __init__(self, fringes: Fringes, size: int) -> None:
        self.fringes, self.size = fringes, size
        self._tables: dict[torch.device, Tables] = {}

    def native(self, device: torch.device) -> Tables:
        if device not in self._tables:
            tables = build_tables(self.fringes, 3, (self.size, self.size), torch.float32)
            self._tables[device] = Tables(tables.shape, tuple(x.to(device) for x in tables.arrays))
        return self._tables[device]

    def twin(self, like: Tensor) -> ObservablesTwin:
        return ObservablesTwin(self.fringes, (self.size, self.size), like.dtype, like.device)


@dataclass(frozen=True, eq=False)
class Measurements:
    outputs: Outputs
    values: Tensor
    precision: Tensor  # one over the errors
    counts: Tensor  # how much of an independent number each is
    group: Tensor  # which gain each has
    tail: float  # Student's ν
    leverages: Tensor  # (points,), of the Occam term
    least_power: float  # of that term
    noise: Tensor | None = None  # (batch, measurements), added to the residuals
    centres: Tensor | None = None  # (batch, unknowns), of the prior; by default 0
