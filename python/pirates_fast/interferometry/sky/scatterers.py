"""Thin dust that scatters the star's light once: a spherical shell, and an inclined ring."""

import math

import numpy as np
import torch
from torch import Tensor

from ...common.errors import InputError, require_range
from ...common.units import in_unit
from .bessel import j0_and_j2
from .gaussian import unknown
from .grains import Grains, Twist
from .grid import Grid
from .haze import dust_cost, dust_flux
from .mie import Material, index_of
from .part import AnalyticPart, Figure, Setup
from .points import Points
from .spectra import PowerLaw

_GAP = 0.7, 1.3  # the usual height above the star in λ/B, and the σ of its logarithm
_WIDTH = 0.05, 1.0  # the usual σ of its thickness over its radius, and the σ of that's logarithm
_SKEW = 0.3  # σ of its mean radius over that thickness, since the profile across it is not known
_TILT = 0.8  # σ of a ring's tilt about each axis, in radians
_FLATNESS = 2.0
_LOPSIDEDNESS = 0.25  # σ of the relative change of its density from one side to the other
_SLOPE = 0.4  # σ of the power of λ by which its flux departs from what its grains scatter
_UNSEEN = 0.05  # relative σ of its flux, for each unit of 2π × the grains' radius / λ
_SHADOW = 0.06  # the width of the edge of the star's shadow, over its radius


class Scatterer(AnalyticPart):
    """Dust at one distance from the star. The fit starts from this radius, flux and grain size.

    With polarimetry its colour is that of Mie scattering by its `material`, which is a name or a
    refractive index, times its spectrum. In Stokes I alone it may also glow, and only its spectrum
    sets its colour.
    """

    batched = True

    def __init__(
        self,
        radius_mas: float,
        flux: float = 0.05,
        grain_radius_nm: float = 100.0,
        material: Material | None = None,
    ) -> None:
        super().__init__()
        self.material = material
        index_of(material or "silicate")
        self.first_mas = in_unit(radius_mas, "mas", "the dust's radius")
        require_range("the dust's radius in mas", self.first_mas, 1e-9)
        self.grain_nm = in_unit(grain_radius_nm, "nm", "the grains' radius")
        require_range("the grains' radius in nm", self.grain_nm, 1e-3, 1e9)
        self.log_flux = dust_flux(flux)
        self.log_width = unknown(math.log(_WIDTH[0]), _WIDTH[1])
        self.skew, self.unseen = unknown(0, _SKEW), unknown(0, _UNSEEN)

    def start(self, setup: Setup) -> None:
        if setup.star_size is None:
            raise InputError(f"a {self.label} needs a star to light it")
        self.star_size, polarised = setup.star_size, setup.points.planes == 3
        gap = max(self.first_mas - self._limb.item(), 0.02 * self.first_mas)
        self.log_gap = unknown(math.log(_GAP[0] * setup.resolution_mas), _GAP[1], math.log(gap))
        self.grains = Grains(1e-9 * self.grain_nm, self.material or setup.material, polarised)
        self.twist, self._points = Twist(polarised), setup.points
        self.spectrum = self.spectrum or (PowerLaw(0, _SLOPE) if polarised else PowerLaw())
        self.odds_cost = dust_cost(setup.points)
        self.resolve(self.first_mas)

    def resolve(self, radius_mas: float) -> None:
        """Take enough elements for the longest baseline to see smooth dust at this radius."""
        self._elements = 4 * math.ceil(4 + 1.8 * radius_mas / self._points.resolution_mas)

    @property
    def _limb(self) -> Tensor:
        return self.star_size().exp() / 2

    @property
    def radius_mas(self) -> Tensor:
        return self._limb + self.log_gap().exp()

    @property
    def reach_mas(self) -> float:  # type: ignore[override]
        return self.radius_mas.item()

    @property
    def round_radius_mas(self) -> float:  # type: ignore[override]
        return self.reach_mas

    def flux(self, visibilities: Tensor) -> Tensor:
        """Large grains scatter forwards, and that light passes for the star's."""
        size = 2 * math.pi * self.grains.radius.item() / self._points.reference
        return super().flux(visibilities) * (size * self.unseen()).exp()

    def figures(self) -> dict[str, Figure]:
        middle = self.radius_mas * (1 + self.skew() * self.log_width().exp())
        grain = 1e9 * self.grains.radius
        return {
            "radius_mas": Figure(middle, "mas", True),
            "width_mas": Figure(self.radius_mas * self.log_width().exp(), "mas", True),
        } | ({"grain_radius_nm": Figure(grain, "nm", True)} if self._points.planes == 3 else {})

    def _scattered(self, cosines: Tensor, masses: Tensor, points: Points) -> tuple[Tensor, Tensor]:
        """I and Qφ (..., wavelengths, elements) of unit flux at λ₀, where the star hides what is
        behind it, and lights near dust from many sides."""
        brightness, degree = self.grains(cosines, points)
        near = (self._limb / self.radius_mas)[..., None]
        clear = (((1 + 1e-9 - cosines**2).sqrt() / near - 1) / _SHADOW).sigmoid()
        light = brightness * (masses * clear.where(cosines < 0, 1.0))[..., None, :]
        light = light / light[..., :1, :].sum(-1, keepdim=True)
        return light, light * degree * (1 + 1e-9 - near**2).sqrt()[..., None]

    def _envelope(self, points: Points, squares: Tensor) -> Tensor:
        """The flux, and the blur of its thickness, at these squared frequencies (..., n)."""
        width = (self.radius_mas * self.log_width().exp())[..., None]
        blur = (-2 * (math.pi * width) ** 2 * squares).clamp(min=-100).exp()
        return self.fluxes(points) * blur

    def _elements_of(self, count: int, points: Points) -> tuple[Tensor, Tensor, Tensor]:
        """Where they lie, and their I and Qφ (..., wavelengths, elements)."""
        raise NotImplementedError

    def azimuthal_degree(self, points: Points, colour: int) -> Tensor:
        _, light, azimuthal = self._elements_of(self._elements, points)
        return azimuthal[colour].sum() / light[colour].sum()

    def _image(self, grid: Grid, points: Points, colour: int) -> Tensor:
        """At this place among the grains' wavelengths, without its spectrum."""
        raise NotImplementedError

    @torch.no_grad()
    def forward(self, grid: Grid) -> Tensor:
        return self._image(grid, self._points, 0)

    def channels(self, grid: Grid, points: Points, colours: Tensor) -> Tensor:
        if points.planes == 1:
            return super().channels(grid, points, colours)[:, :1]
        images = torch.stack([self._image(grid, points, k) for k in colours.tolist()])
        return self.colours(points)[colours, None, None, None] * images

    def _deposited(
        self, grid: Grid, places: Tensor, light: Tensor, azimuthal: Tensor, spread: Tensor
    ) -> Tensor:
        """Elements at places (elements, 2) on the unit sphere, on pixels. `spread` (2, 2) is the
        covariance of its blur, over the square of its width."""
        angle = 2 * torch.atan2(*places.T) + self.twist()
        stokes = torch.stack([light, -azimuthal * angle.cos(), -azimuthal * angle.sin()])
        radius, flux = self.reach_mas, self.log_flux().exp()
        # The blur is round, plus a line of five points for what is left along its major axis.
        (least, most), axes = torch.linalg.eigh(spread)
        count = 5 if most > least else 1
        nodes, weights = map(torch.as_tensor, np.polynomial.hermite_e.hermegauss(count))
        width = math.exp(self.log_width())
        places = places + (width * (most - least).sqrt() * nodes)[:, None, None] * axes[:, 1]
        stokes = flux * (stokes[:, None] * weights[:, None] / weights.sum()).flatten(1)
        return grid.deposit(
            radius * places.view(-1, 2), stokes, radius * width * float(least.sqrt())
        )


def _weighted_sum(weights: Tensor, waves: Tensor, points: Points) -> Tensor:
    """Of waves (..., elements, n), with weights (..., wavelengths, sums, elements)."""
    weights = weights.to(waves)
    if weights.shape[-3] == 1:
        return weights[..., 0, :, :] @ waves
    return (weights.movedim(-3, -1)[..., points.colour] * waves[..., None, :, :]).sum(-2)


class Shell(Scatterer):
    """A thin sphere of dust about the star. Each circle of equal scattering angle gives J₀ to I,
    and J₂ to Q and U."""

    def _elements_of(self, count: int, points: Points) -> tuple[Tensor, Tensor, Tensor]:
        """The circles' radii on the unit sphere, and their I and Qφ from its near and far side."""
        angles = (torch.arange(count, dtype=torch.float64) + 0.5) * (math.pi / 2 / count)
        cosines, sines = angles.cos(), angles.sin()
        both = self._scattered(torch.cat([cosines, -cosines]), sines.repeat(2), points)
        light, azimuthal = (x[..., :count] + x[..., count:] for x in both)
        return sines, light, azimuthal

    def visibilities(self, points: Points) -> Tensor:
        sines, light, azimuthal = self._elements_of(self._elements // 2, points)
        cycles = (self.radius_mas[..., None] * sines).to(points.radius)[..., None] * points.radius
        (j0, j2), fading = j0_and_j2(2 * math.pi * cycles), points.fading(cycles)
        real = _weighted_sum(light[..., None, :], j0 * fading, points)
        if points.planes == 3:
            polarised = _weighted_sum(azimuthal[..., None, :], j2 * fading, points)
            angle = (2 * torch.atan2(*points.frequencies.T) + self.twist()[..., None])[..., None, :]
            planes = real, polarised * angle.cos(), polarised * angle.sin()
            real = torch.cat(torch.broadcast_tensors(*planes), -2)
        real = real * self._envelope(points, points.radius**2)[..., None, :]
        return torch.complex(real, torch.zeros_like(real))

    def _image(self, grid: Grid, points: Points, colour: int) -> Tensor:
        count = min(16 + math.ceil(3 * self.reach_mas / grid.pixel_mas), 100)
        sines, light, azimuthal = self._elements_of(count, points)
        places = sines[:, None, None] * _circle(3 * count)
        light, azimuthal = (
            x[colour].repeat_interleave(3 * count) / (3 * count) for x in (light, azimuthal)
        )
        return self._deposited(grid, places.view(-1, 2), light, azimuthal, torch.eye(2).double())


class Ring(Scatterer):
    """A thin, slightly lopsided ring of dust about the star. Its near side starts at the position
    angle `near_side_deg`."""

    def __init__(
        self,
        radius_mas: float,
        flux: float = 0.05,
        grain_radius_nm: float = 100.0,
        inclination_deg: float = 30.0,
        near_side_deg: float = 0.0,
        material: Material | None = None,
    ) -> None:
        super().__init__(radius_mas, flux, grain_radius_nm, material)
        tilt, side = (
            math.radians(in_unit(x, "deg", "a ring's angle"))
            for x in (inclination_deg, near_side_deg)
        )
        self.flatness = unknown(0, _FLATNESS)  # a logit: it may be thinner than it is wide
        first = tilt * torch.tensor([math.sin(side), math.cos(side)])
        self.tilt, self.lopsidedness = (
            unknown(0, _TILT, first, 2),
            unknown(0, _LOPSIDEDNESS, shape=2),
        )

    def _elements_of(self, count: int, points: Points) -> tuple[Tensor, Tensor, Tensor]:
        """The arcs' places (..., elements, 2) east and north on the unit sphere, and I and Qφ."""
        circle, tilt = _circle(count), self.tilt()
        along = tilt @ circle.T
        shrinking = along * _sine_over_angle(tilt / 2) ** 2 / 2  # (1 − cos i) / i² along the tilt
        masses = (self.lopsidedness() @ circle.T).exp()
        light = self._scattered(along * _sine_over_angle(tilt), masses, points)
        return circle - shrinking[..., None] * tilt[..., None, :], *light

    def visibilities(self, points: Points) -> Tensor:
        places, light, azimuthal = self._elements_of(self._elements, points)
        weights = light[..., None, :]
        if points.planes == 3:
            angle = (2 * torch.atan2(*places.unbind(-1)) + self.twist()[..., None])[..., None, :]
            planes = light, -azimuthal * angle.cos(), -azimuthal * angle.sin()
            weights = torch.stack(torch.broadcast_tensors(*planes), -2)
        # Opposite arcs share their cosines and sines.
        (near, far), half = weights.chunk(2, -1), places[..., : self._elements // 2, :]
        cycles = (self.radius_mas[..., None, None] * half).to(points.radius) @ points.frequencies.T
        phase, fading = 2 * math.pi * cycles, points.fading(cycles)
        real = _weighted_sum(near + far, phase.cos() * fading, points)
        imaginary = _weighted_sum(far - near, phase.sin() * fading, points)
        tilt = self.tilt()
        foreshortened = (tilt @ points.frequencies.T.double() * _sine_over_angle(tilt)) ** 2
        squares = points.radius**2 - self.flatness().sigmoid()[..., None] * foreshortened
        return torch.complex(real, imaginary) * self._envelope(points, squares)[..., None, :]

    def figures(self) -> dict[str, Figure]:
        tilt = self.tilt()
        return super().figures() | {
            "inclination_deg": Figure(90 - (tilt.norm().rad2deg() % 180 - 90).abs(), "deg"),
            "position_angle_deg": Figure((torch.atan2(*tilt).rad2deg() + 90) % 180, "deg"),
        }

    def _image(self, grid: Grid, points: Points, colour: int) -> Tensor:
        count = min(32 + math.ceil(12 * self.reach_mas / grid.pixel_mas), 4096)
        places, light, azimuthal = self._elements_of(count, points)
        along = self.tilt() * _sine_over_angle(self.tilt())
        spread = torch.eye(2) - self.flatness().sigmoid() * along.outer(along)
        return self._deposited(grid, places, light[colour], azimuthal[colour], spread)


def _sine_over_angle(tilt: Tensor) -> Tensor:
    """sin i / i (..., 1), where i is the length of the tilt (..., 2)."""
    return ((tilt.square().sum(-1, keepdim=True) + 1e-12).sqrt() / math.pi).sinc()


def _circle(count: int) -> Tensor:
    angles = torch.arange(count, dtype=torch.float64) * (2 * math.pi / count)
    return torch.stack([angles.sin(), angles.cos()], 1)
