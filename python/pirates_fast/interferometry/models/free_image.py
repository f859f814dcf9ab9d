"""Images that no trained prior of dust constrains."""

import math

import numpy as np
import torch
from torch import Tensor

from ...common.errors import InputError, require_range
from ..data.image import StokesImage
from .disc import SLOPE
from .gaussian import Gaussian
from .grid import Grid
from .sky import Part, Setup

_BAND = 1.5, 0.55  # of the cosines over the longest baseline: if that is cheap, and at least
_MODES = 32, 48  # along a side: what is cheap, and the most
_LENGTH, _ORDER = 1.0, 1.0  # of the Matérn field: in half-light radii, and its amplitudes' power
_DOUBT = 0.05  # how much of the round envelope a starting image keeps, in flux
_SPREAD, _FREEDOM = 0.5, 2.0  # of the field before the evidence sets it, and that guess's ν
_FLUX = 0.02  # σ of the flux of an image that has no star to be measured against


class FreeImage(Part):
    """Any positive Stokes I image: an envelope × (1 + a smooth Gaussian field)².

    The evidence sets the field's spread, which is the weight of this prior of smoothness. The
    envelope is a `start` image; or it is round, with the half-light radius `radius_mas`, and falls
    as r to the power −4 `wings`. Without either, both come from the best of several rough fits.
    Alone, the image has unit flux. Beside a star, it starts from `flux` times the star's, and has
    a spectral slope.
    """

    smooth = True
    spectrum: Tensor
    kept: Tensor

    def __init__(
        self,
        start: StokesImage | None = None,
        flux: float | None = None,
        radius_mas: float | None = None,
        wings: float = 8.0,
    ) -> None:
        super().__init__()
        if not (start is None or isinstance(start, StokesImage)):
            raise InputError("the starting image must be a StokesImage, as from read_image")
        require_range("the image's flux", 1 if flux is None else flux, 1e-9, 1e3)
        require_range("the power of the envelope's wings", wings, 0.75, 100)
        self.given, self.flux, self.radius_mas, self.wings = start, flux, radius_mas, wings
        self.slope = Gaussian((), 0, 0 if flux is None else SLOPE)

    def start(self, setup: Setup) -> None:
        grid, rough = setup.grid, None
        self.field_mas = grid.size * grid.pixel_mas
        fringes = self.field_mas / setup.observation.coverage.resolution_mas
        self.modes = modes_across(fringes)
        if self.given is not None:
            rough = resampled(self.given, grid)
        elif self.radius_mas is None:
            rough = setup.rough_image(setup).cpu()
        self._radius = self.radius_mas or half_light_radius(rough, grid)
        number = torch.arange(self.modes)
        number = torch.hypot(number[:, None].float(), number.float())
        rate = math.pi * number / self.field_mas
        spectrum = (1 + (_LENGTH * self._radius * rate) ** 2) ** -_ORDER * (number < self.modes)
        self.register_buffer("kept", spectrum.flatten().nonzero()[:, 0])
        self.register_buffer("spectrum", (spectrum / spectrum.norm()).flatten()[self.kept])
        self.weights = Gaussian(len(self.kept), 0, _SPREAD, _FREEDOM, widest=30 * _SPREAD)
        self._drawn: dict[Grid, tuple[Tensor, Tensor]] = {}
        if rough is not None and self.given is None:
            self.resemble(rough * (self.flux or 1), grid)

    @torch.no_grad()
    def resemble(self, image: Tensor, grid: Grid) -> None:
        """Move to the nearest smooth image to this one."""
        waves, envelope = (x.cpu() for x in self._on(grid))
        field, inverse = (
            (image.sqrt() - envelope) * envelope / (envelope**2 + 1e-3 * envelope.max() ** 2),
            waves.pinverse(1e-3),
        )
        amplitudes = (inverse @ field @ inverse.T).flatten()[self.kept]
        self.weights.white.copy_(amplitudes / self.spectrum / self.weights.spread)

    def forward(self, grid: Grid) -> tuple[Tensor, Tensor]:
        waves, envelope = self._on(grid)
        amplitudes = waves.new_zeros(self.modes**2)
        amplitudes = amplitudes.index_put((self.kept,), self.spectrum * self.weights())
        image = (envelope * (1 + waves @ amplitudes.view(self.modes, -1) @ waves.T)) ** 2
        return image[None], self.excess(image) ** 2

    def excess(self, image: Tensor) -> Tensor:
        """How many σ its flux lies from what it is held to."""
        return (image.sum() - 1) / _FLUX * (self.flux is None)

    def _on(self, grid: Grid) -> tuple[Tensor, Tensor]:
        """The cosines (size, modes), and the envelope's root."""
        if grid not in self._drawn:
            place = grid.north.cpu() / self.field_mas + 0.5
            waves = (math.pi * place * torch.arange(self.modes)).cos()
            waves[:, 1:] *= 2**0.5
            edges = torch.linspace(-0.5, 0.5, 256)[:, None] * self.field_mas
            total = self._profile(edges).square().mean() * (self.field_mas / grid.pixel_mas) ** 2
            envelope = self._profile(grid.north.cpu()) * ((self.flux or 1) / total).sqrt()
            if self.given is not None:
                given = resampled(self.given, grid) * (self.flux or 1) * (envelope > 0)
                envelope = given.lerp(envelope**2, _DOUBT).sqrt()
            self._drawn[grid] = waves.to(grid.device), envelope.to(grid.device)
        return self._drawn[grid]

    def _profile(self, axis: Tensor) -> Tensor:
        core = self._radius**2 / (2 ** (1 / (2 * self.wings - 1)) - 1)
        square = axis**2 + axis.T**2
        taper = (1 - (4 * square / self.field_mas**2) ** 6).clamp(min=0)  # the field is round
        return (1 + square / core) ** -self.wings * taper


def modes_across(fringes: float) -> int:
    """How many cosines span a field of so many λ/B."""
    finest, least = (math.ceil(2 * band * fringes) for band in _BAND)
    return min(max(min(finest, _MODES[0]), least), _MODES[1])


def half_light_radius(image: Tensor | None, grid: Grid) -> float:
    """About the centre, and no less than a cell."""
    assert image is not None
    radii, order = torch.hypot(grid.north, grid.east).cpu().flatten().sort()
    within = image.flatten()[order].cumsum(0)
    return max(float(radii[within >= within[-1] / 2][0]), grid.cell_mas)


def resampled(image: StokesImage, grid: Grid) -> Tensor:
    """Stokes I on a grid, with unit flux."""
    from scipy import ndimage

    step, plane = grid.pixel_mas / image.pixel_mas, image.stokes[0].clip(0)
    plane = ndimage.gaussian_filter(plane, min(0.4 * step, max(plane.shape)), mode="constant")
    axes = ((np.arange(grid.size) - grid.size // 2) * step + side // 2 for side in plane.shape)
    found = ndimage.map_coordinates(plane, np.meshgrid(*axes, indexing="ij"), order=1)
    if not found.sum() > 0:
        raise InputError("the starting image has no light in the field; check its pixel size")
    return torch.from_numpy(found / found.sum()).float()
