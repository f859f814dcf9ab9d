"""The double prior at its smallest: a faceted body for the magnitude, a polynomial for the phase.

A curved phase acts as a lens, and free pixels collapse onto its focus. These generators cannot.
They start as a ball with a quadratic phase, and are fitted to a blurred pattern, which has few
minima. As the blur fades the polynomial gains terms, and the worse starts are dropped. The best
are then brought into focus on a finer grid.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ...common.graphs import replayed
from ...ops.facets import STEEPEST, FacetsLoss
from ...ops.facets_twin import faceted
from ..arrays import best_first, padded, resampled, squared_frequencies
from ..polynomials import legendre, orthonormal, places
from .bfgs import Bfgs
from .facets_grid import Grid
from .starts import within
from .state import State

_ROOM = 1.5  # for the object: under a strong strain, its autocorrelation fades into noise early
_FINALISTS = 8  # starts, which share one vector of the kernel
_CURVATURE = 5.0  # of the loss's logarithm, as BFGS first takes it, in units of Adam's rates
_TOLERANCE, _ROUNDING = 1e-4, 0.01  # of that logarithm: a fall that is not worth a step; its error
_MEMORY = 12  # steps, over which Adam averages the squared gradient
_CHECKS = 10  # steps between changes of the blur and the rates


@dataclass(frozen=True)
class Facets:
    """Proposes convex bodies with a polynomial phase, which suit smoothly strained crystals.

    Lengths are in half widths of the generators' array, and phases in radians.
    """

    starts: int = 64  # this and the next are multiplied by the effort
    steps: int = 200
    focusing: int = 200  # the most steps on the finer grid
    planes: tuple[int, int] = (18, 26)  # in 2D and in 3D
    degree: tuple[int, int] = (8, 7)  # that the phase reaches, likewise
    blur: tuple[float, float] = (2.0, 1.0)  # its first σ, in speckles, likewise
    widening: float = 1.2  # of the part of the pattern that is fitted
    vortices: bool = False  # multiply by a second polynomial, complex, whose zeros are dislocations
    keep: int = 4
    bumps: float = 0.35  # the share of starts whose phase is first a bump, as an inclusion gives
    slender: float = 0.7  # the share of starts that are as long and thin as the autocorrelation
    floor: tuple[float, float] = (0.1, 0.01)  # of the mean, muting fainter pixels; and in focusing
    radius: tuple[float, float] = (0.6, 0.85)  # the range of the first balls'
    plane_rate: float = 0.025
    height_rate: float = 0.015
    phase_rate: float = 0.4
    vortex_rate: float = 0.2

    def __call__(self, state: State) -> State:
        data, fit = state.data, self._search(state, _ROOM)
        if fit.is_cramped():
            fit = self._search(state, _ROOM**2)
        x = torch.stack([data.scaled(one) for one in fit.objects(self.keep)])
        return state.with_objects(x if data.support is None else within(x, data.support))

    def _search(self, state: State, room: float) -> "_Fit":
        """Successive halving: all the starts, the better half, and the best on a finer grid."""
        own = replace(self, starts=self.starts * state.effort, steps=self.steps * state.effort)
        fit = _Fit(own, state, Grid(state.data, room))
        fit.descend(0.0, 0.5, own.starts // 2)
        fit.descend(0.5, 1.0, _FINALISTS)
        fit.focus()
        return fit


class _Fit:
    """Adam on rows of parameters: each plane's normal and height, then the polynomials' terms."""

    def __init__(self, settings: Facets, state: State, grid: Grid) -> None:
        self._settings, self._state, self._grid = settings, state, grid
        data, self._rank = state.data, len(grid.fields)
        self._shape = grid.shape(settings.widening)
        self._planes, self._degree, self._blur = (
            int(settings.planes[self._rank - 2]),
            int(settings.degree[self._rank - 2]),
            settings.blur[self._rank - 2],
        )
        self._has_vector = settings.vortices or data.positive
        self._basis = orthonormal(self._rank, self._degree)
        self._series, order = self._basis.series.to(data.device), self._basis.orders
        others = 2 * self._has_vector
        plane = torch.tensor([settings.plane_rate] * self._rank + [settings.height_rate])
        rates = [plane.repeat(self._planes), settings.phase_rate * (order.clamp(min=2) / 2) ** -0.5]
        self._rates = torch.cat([*rates, *[torch.full_like(order, settings.vortex_rate)] * others])
        self._orders = torch.cat([0 * rates[0], order, *[2 * order] * others])
        self._rows = self._drawn(order, grid.sampled(self._shape)[0].cpu()).to(data.device)
        if data.positive:
            # The phase stays flat, and the real part of the second polynomial is the density.
            for values in self._rates[None], self._rows:
                values[:, len(rates[0]) :].unflatten(1, (3, -1))[:, ::2] = 0
            self._rows[:, len(rates[0]) + len(order) :][:, : self._rank + 1] = torch.eye(
                self._rank + 1
            )[0]
        self._momentum, self._variance = torch.zeros_like(self._rows), torch.zeros_like(self._rows)
        self._rates, self._orders = self._rates.to(data.device), self._orders.to(data.device)

    def _drawn(self, order: Tensor, pattern: Tensor) -> Tensor:
        """Balls and ellipsoids whose phases bend about enough to give the pattern its width."""
        own, random, rank = self._settings, self._state.random, self._rank
        starts = own.starts
        turns = torch.linalg.qr(torch.randn(starts, rank, rank, generator=random))[0]
        radii = torch.empty(starts, 1, 1).uniform_(*own.radius, generator=random)
        normals = _directions(self._planes, rank) @ turns
        is_slender = torch.rand(starts, 1, 1, generator=random) < own.slender
        normals = torch.where(is_slender, normals @ self._grid.squeezing(), normals)
        planes = torch.cat([normals, radii.expand(-1, self._planes, 1)], 2)
        planes /= normals.norm(dim=2, keepdim=True)
        squares = squared_frequencies(pattern, [1] * rank)
        slope = math.pi * (squares * pattern / pattern.sum()).sum().sqrt().nan_to_num()
        sizes = slope * (0.17 * (order == 2) + 0.025 * (order == 3) + 0.025 * (order == 4))
        terms = torch.randn(starts, 1 + 2 * self._has_vector, len(order), generator=random)
        terms[:, 0] *= sizes * torch.rand(starts, 1, generator=random)
        count = round(own.bumps * starts)
        middles = 0.12 * torch.randn(count, 1, rank, generator=random)
        widths = torch.empty(count, 1).uniform_(0.22, 0.55, generator=random)
        distances = (self._basis.points - middles).square().sum(2)
        bumps = self._basis.terms_of((-distances / (2 * widths**2)).exp()) * (order >= 2)
        # A term's RMS slope grows with its order.
        heights = slope / (2.3 * bumps * order).norm(dim=1, keepdim=True)
        terms[:count, 0] = bumps * heights
        terms[:, 1:] *= 3.0 * (order <= 1)
        return torch.cat([planes.flatten(1), terms.flatten(1)], 1)

    def _planes_of(self, rows: Tensor) -> Tensor:
        """A view, whose normals have any length."""
        return rows[:, : self._planes * (self._rank + 1)].unflatten(1, (self._planes, -1))

    def _split(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The planes with unit normals, those normals' lengths before, and the Legendre series."""
        planes = self._planes_of(rows).clone()
        planes[..., :-1] /= (lengths := planes[..., :-1].norm(dim=2, keepdim=True))
        series = rows[:, planes[0].numel() :].unflatten(1, (-1, len(self._series))) @ self._series
        return planes, lengths, series.unflatten(2, (self._degree + 1,) * self._rank)

    def _loss(self, floor: float) -> tuple[FacetsLoss, Tensor]:
        """On the present grid; and the factors that bring the planes to its voxels."""
        shape = self._shape
        bases = [legendre(side, self._degree) for side in shape]
        units = torch.tensor([*(2 / n for n in shape), -1], device=self._rows.device)
        loss = FacetsLoss(*self._grid.sampled(shape), bases, floor)
        return loss, STEEPEST * min(shape) / 2 * units

    def _cost(self, loss: FacetsLoss, scales: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Each start's loss, and the gradient of its logarithm."""
        planes, lengths, series = self._split(rows)
        values, of_planes, of_series = loss(planes * scales, series)
        normals, of_planes = planes[..., :-1], of_planes * scales
        of_normals = of_planes[..., :-1]
        of_normals.sub_(normals * (of_normals * normals).sum(2, keepdim=True)).div_(lengths)
        of_terms = of_series.flatten(2) @ self._series.T
        gradient = torch.cat([of_planes.flatten(1), of_terms.flatten(1)], 1)
        return values, gradient.div_(values[:, None]).nan_to_num_(0, 0, 0)

    def descend(self, begin: float, end: float, kept: int) -> None:
        own, device = self._settings, self._rows.device
        forgetting = 1 / torch.arange(1, _MEMORY + 1, device=device)
        loss, scales = self._loss(own.floor[0])
        plain = partial(self.step, loss, scales)
        first, sigma = round(begin * own.steps), math.inf
        for step in range(first, max(first + 1, round(end * own.steps))):
            if (step - first) % _CHECKS == 0:
                done = step / own.steps
                if sigma:
                    loss.blur(sigma := self._blur * max(0, 1 - done / 0.6))
                    advance = plain if sigma else replayed(plain, device)
                grown = self._orders <= 2 + (self._degree - 2) * done / 0.5
                rates = self._rates * grown * min(1, 1.3 * (1.35 - done) ** 2)
                self._state.report(self._rows[:0], "Facets", done / 2)
            values = advance(rates, forgetting[min(step, len(forgetting) - 1)])
        best = best_first(values)[: max(kept, own.keep)]
        self._rows, self._momentum, self._variance = (
            x[best] for x in (self._rows, self._momentum, self._variance)
        )
        self._state.report(self.objects(1), "Facets", end / 2)

    def step(self, loss: FacetsLoss, scales: Tensor, rates: Tensor, forgetting: Tensor) -> Tensor:
        """Adam's, which returns the losses. Torch's optimiser has no rate for each number."""
        values, gradient = self._cost(loss, scales, self._rows)
        self._momentum.lerp_(gradient, 0.1)
        self._variance.lerp_(gradient.square_(), forgetting)
        self._rows.addcdiv_(rates * self._momentum, self._variance.sqrt() + 1e-8, value=-1)
        self._planes_of(self._rows)[..., -1].clamp_(0.02, 1.3)
        return values

    def focus(self) -> None:
        """A larger body with a flatter phase has nearly the same pattern, but for its faint
        fringes. Adam stalls in that valley, and BFGS follows it."""
        self._shape = self._grid.shape(2 * self._settings.widening)
        loss, scales = self._loss(self._settings.floor[1])
        values, gradient = self._cost(loss, scales, self._rows)
        search = Bfgs(self._rows, values.log(), gradient, self._rates**2 / _CURVATURE, _TOLERANCE)
        for step in range(steps := self._settings.focusing):
            values, gradient = self._cost(loss, scales, search.trials)
            values = values.log()
            # Rounding hides a small fall in the losses, but not in their gradients.
            rise = ((gradient + search.gradients) * (search.trials - search.points)).sum(1) / 2
            search.step(
                (search.values + rise).clamp(values - _ROUNDING, values + _ROUNDING), gradient
            )
            if step % _CHECKS == 0:
                self._state.report(self._rows[:0], "Facets", (1 + step / steps) / 2)
                if search.done.all():
                    break
        self._rows = search.points[best_first(search.values)]

    def is_cramped(self) -> bool:
        """Whether the best body reaches the end of its array, where that could be longer."""
        body = self._bodies(1, self._shape)[0].abs()
        ends = (body.movedim(k, 0)[[0, -1]] for k, n in enumerate(self._grid.fields) if n > 2)
        return any(bool(end.max() > body.max() / 2) for end in ends)

    def objects(self, count: int) -> Tensor:
        """The best, periodic on the whole pattern's grid, and on any scale."""
        whole, fields = self._state.data.shape, self._grid.fields
        sides = [max(n, size // f) for n, size, f in zip(self._shape, whole, fields, strict=True)]
        wide = tuple(side * field for side, field in zip(sides, fields, strict=True))
        return resampled(padded(self._bodies(count, sides), wide), whole)

    def _bodies(self, count: int, sides: Sequence[int]) -> Tensor:
        planes, _, series = self._split(self._rows[:count])
        signs = planes.new_tensor([1.0] * self._rank + [-1])
        return faceted(
            planes * signs * STEEPEST * max(sides) / 2,
            series,
            [places(side).to(planes) for side in sides],
            [legendre(side, self._degree).to(planes) for side in sides],
        )


def _directions(count: int, rank: int) -> Tensor:
    """Evenly spread over a circle, or along a Fibonacci spiral over a sphere."""
    share = (torch.arange(count) + 0.5) / count
    if rank == 2:
        return torch.view_as_real(torch.polar(torch.ones(count), 2 * math.pi * share))
    ring = torch.polar(2 * (share * (1 - share)).sqrt(), math.pi * (3 - 5**0.5) * count * share)
    return torch.stack([1 - 2 * share, ring.real, ring.imag], 1)
