"""Moves that add dust of a simple shape, and the limits that they leave."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from ..sky.gaussian import Gaussian
from ..sky.grains import SIZE_CLASSES
from ..sky.haze import Cloud, dust_cost
from ..sky.part import Part
from ..sky.points import Points
from ..sky.scatterers import Ring, Scatterer, Shell
from ..sky.sky import Sky
from ..sky.wind import Wind
from .laplace import Fit
from .model import Model
from .proposing import added, adding, best_starts, flux_of
from .search import Move, Proposal

MOST_SHAPES = 2  # more are better drawn as an image
_NEAREST, _LEAST_RADIUS, _FARTHEST = 1.1, 0.2, 5.5  # in stellar radii; in λ/B; in λ/B
_GROWTH, _STRIDE = 1.3, 0.35  # from one radius to the next: this factor, up to this step in λ/B
_STARTS = 2
_SLACK = 8.0  # in cost: by so much may a fit beat the best of its starts
_WIND = 0.7, 2.0  # its first inner radius over that of what it replaces; its outer one over that
_RESIZED = 0.1  # the change in the star's logarithm at which the starts are made again


class DustLimits(NamedTuple):
    """The largest share of the flux that any shell or ring of each radius could have, at 3σ."""

    radius_mas: np.ndarray
    share: np.ndarray


def thin_dust(sky: Sky) -> list[Scatterer]:
    """The shells and rings that the search has added, brightest first."""
    parts = [cast(Scatterer, part) for part in added(sky, "dust") if hasattr(part, "grains")]
    return sorted(parts, key=flux_of, reverse=True)


def _radii(fit: Fit) -> Tensor:
    resolution = fit.model.points.resolution_mas
    radii = [max(_NEAREST * fit.sky.limb_mas, _LEAST_RADIUS * resolution)]
    while radii[-1] < _FARTHEST * resolution:
        radii.append(min(_GROWTH * radii[-1], radii[-1] + _STRIDE * resolution))
    return torch.tensor(radii, dtype=torch.float64)


def _grain_radii_nm(points: Points, classes: slice = slice(None)) -> Tensor:
    return torch.tensor(SIZE_CLASSES[classes], dtype=torch.float64) * (
        points.reference * 1e9 / (2 * math.pi)
    )


class _AddShape(Move):
    """It tests a table of starts to first order, and proposes the best."""

    _kept: tuple[Points, float, Tensor, Tensor] | None = None

    def table(self, fit: Fit) -> tuple[Tensor, Tensor]:
        """The starts (k, arguments), and their visibilities (k, planes, points) at unit flux."""
        raise NotImplementedError

    def part(self, flux: float, *arguments: float) -> Part:
        raise NotImplementedError

    def starts(self, fit: Fit) -> tuple[Tensor, Tensor]:
        """The table, which is kept while the star keeps its size."""
        points, kept = fit.model.points, self._kept
        size = math.log(max(fit.sky.limb_mas, _LEAST_RADIUS * points.resolution_mas))
        if not (kept and kept[0] is points and abs(size - kept[1]) < _RESIZED):
            with torch.no_grad():
                kept = self._kept = points, size, *self.table(fit)
        return kept[2:]

    def __call__(self, fit: Fit) -> Iterator[Proposal]:
        dust = fit.sky.having("dust")
        is_drawn = any(not part.batched for part in dust)
        if (
            len(dust) < MOST_SHAPES
            and not is_drawn
            and fit.sky.beside_star(fit.model.setup).star_size
        ):
            arguments, lights = self.starts(fit)
            for index, flux, promise in best_starts(
                fit, lights, dust_cost(fit.model.points) - _SLACK, _STARTS
            ):
                yield Proposal(
                    partial(adding, fit, self.part(flux, *arguments[index].tolist())), promise
                )


def _scattered(fit: Fit, part: Scatterer, starts: Tensor, more: dict[Gaussian, Tensor]) -> Tensor:
    """For starts whose first two numbers are the radius and the grains' radius, in rising order."""
    part.prepare(fit.sky.beside_star(fit.model.setup))
    gaps = (starts[:, 0] - part.star_size().exp() / 2).log()
    values = {part.log_gap: gaps, part.grains.log_radius: (1e-9 * starts[:, 1]).log(), **more}
    found, points = [], fit.model.points.in_float32()
    for rows in torch.arange(len(starts)).chunk(3):
        part.resolve(float(starts[rows[-1], 0]))
        found.append(part.variants(points, {x: own[rows] for x, own in values.items()}))
    return torch.cat(found)


class AddShell(_AddShape):
    """A thin shell, at any radius beyond the star and of any grains."""

    def table(self, fit: Fit) -> tuple[Tensor, Tensor]:
        starts = torch.cartesian_prod(_radii(fit), _grain_radii_nm(fit.model.points))
        return starts, _scattered(fit, Shell(1, 1), starts, {})

    def part(self, flux: float, *arguments: float) -> Part:
        return Shell(arguments[0], flux, arguments[1])


class AddRing(_AddShape):
    """A thin ring, at any radius and tilt."""

    def table(self, fit: Fit) -> tuple[Tensor, Tensor]:
        tilts = [(10, 0), *((45, 45 * k) for k in range(4)), *((70, 30 * k) for k in range(6))]
        radii = _radii(fit)
        # Small grains scatter alike to both sides; larger ones mark the ring's near side.
        small, large = _grain_radii_nm(fit.model.points, slice(0, 4, 3)).tolist()
        kinds = [(small, *x) for x in tilts] + [(large, 55, 45 * k) for k in range(8)]
        starts = torch.cat(
            [
                radii.repeat_interleave(len(kinds))[:, None],
                torch.tensor(kinds).repeat(len(radii), 1),
            ],
            1,
        )
        inclination, side = starts[:, 2:].deg2rad().T
        ring, tilt = Ring(1, 1), inclination[:, None] * torch.stack([side.sin(), side.cos()], 1)
        return starts, _scattered(fit, ring, starts, {ring.tilt: tilt})

    def part(self, flux: float, *arguments: float) -> Part:
        return Ring(arguments[0], flux, *arguments[1:])


class AddCloud(_AddShape):
    """A Gaussian, about the star or beside it."""

    def table(self, fit: Fit) -> tuple[Tensor, Tensor]:
        points, limb = fit.model.points, fit.sky.limb_mas
        resolution, rows = points.resolution_mas, []
        for size in 0.5, 1, 2, 4, 8:
            rows += [(0.0, 0.0, size * resolution)] * (size * resolution > 2 * limb)
        radius = limb + 0.25 * resolution
        while radius < limb + 4 * resolution:
            size = 0.3 * resolution + 0.3 * radius
            angles = np.linspace(0, 2 * np.pi, math.ceil(8 * radius / size), endpoint=False)
            rows += [(radius * math.sin(x), radius * math.cos(x), size) for x in angles]
            radius += 0.8 * size
        shapes, cloud = torch.tensor(rows, dtype=torch.float64), Cloud(0, 0, 1, 1, 0.5)
        cloud.prepare(fit.model.setup)
        lights = cloud.variants(
            points, {cloud.place: shapes[:, :2], cloud.size: shapes[:, 2].log()}
        )
        degrees = (0.5, 0.05, -0.15) if points.planes == 3 else (0.5,)
        starts = torch.cat([torch.nn.functional.pad(shapes, (0, 1), value=x) for x in degrees])
        scales = torch.tensor([[1, 2 * x, 2 * x][: points.planes] for x in degrees])
        return starts, (lights * scales[:, None, :, None]).flatten(0, 1)

    def part(self, flux: float, *arguments: float) -> Part:
        east, north, size, degree = arguments
        return Cloud(east, north, size, flux, degree)


class AddWind(Move):
    """A wind in place of all the shapes of dust, if one lies about the star. A thin shell of large
    grains can mimic a wind of small ones, so it starts from both sizes."""

    tier, once = 0, True  # it goes before a second shape can patch the first

    def __call__(self, fit: Fit) -> Iterator[Proposal]:
        old, small = (
            added(fit.sky, "dust", "background"),
            float(_grain_radii_nm(fit.model.points)[1]),
        )
        radii = [part.round_radius_mas for part in old if part.round_radius_mas]
        if radii and fit.is_small:
            inner = max(_WIND[0] * radii[0], _NEAREST * fit.sky.limb_mas)
            found = [1e9 * math.exp(x.grains.log_radius.mean) for x in thin_dust(fit.sky)[:1]]
            for grain in [small, *(x for x in found if x > 1.1 * small)]:
                wind = Wind(inner, _WIND[1] * inner, sum(map(flux_of, old)), grain)
                yield Proposal(partial(adding, fit, wind, old), is_rough=True)


class OtherGrains(Move):
    """The brightest shell or ring, with grains of each other class of size. Large grains polarise
    little and scatter forwards, so more of them can look like fewer small ones."""

    tier, once = 4, True

    def __call__(self, fit: Fit) -> Iterator[Proposal]:
        if (parts := thin_dust(fit.sky)) and fit.is_small:
            part = parts[0]
            for radius in (1e-9 * _grain_radii_nm(fit.model.points)).log().tolist():
                if abs(radius - part.grains.log_radius.mean) > 0.1:
                    yield Proposal(partial(self._with, fit, radius))

    @torch.no_grad()
    def _with(self, fit: Fit, log_radius: float) -> Model:
        """At the flux whose light is most like the old."""
        model = fit.model.copy()
        part = thin_dust(model.sky)[0]
        old, grains = part.visibilities(model.points), part.grains.log_radius
        grains.mean = log_radius
        grains.move_to(log_radius)
        before, after = fit.response(torch.stack([old, part.visibilities(model.points)])).T
        factor = float(before @ after / (after @ after + 1e-30))
        part.log_flux.move_to(part.log_flux() + math.log(min(max(factor, 0.1), 10)))
        return model


def dust_limits(fit: Fit) -> DustLimits:
    radii, shares = _radii(fit), []
    for move in AddShell(), AddRing():
        gain = fit.survey.gain(move.starts(fit)[1])
        flux = (gain.amounts.clamp(min=0) + 3 * gain.errors).view(len(radii), -1).amax(1)
        shares.append(flux / (flux + fit.visibilities[0, 0].real))
    return DustLimits(radii.cpu().numpy(), torch.maximum(*shares).cpu().numpy())
