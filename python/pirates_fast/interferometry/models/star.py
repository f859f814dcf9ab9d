"""An analytic star of unit flux.

Along any direction, the Zernike polynomial of order n projects to √(1 − s²) Uₙ(s) / (n + 1), and
the cosine μ of a sphere to 1 − s². One quadrature over s therefore gives every Bessel function
that the visibilities need, with gradients, on any device.
"""

import math

import numpy as np
import torch
from torch import Tensor

from ...common.errors import InputError, require_range
from ...common.units import in_unit
from ...ops.sky_tables import StarTables
from ...ops.sky_twin import DARKENINGS, MAX_POLARISATION, darkened_radius, star_spectrum
from .gaussian import Gaussian
from .grid import Grid
from .sky import AnalyticPart, Setup

_GIVEN_SIZE, _FREE_SIZE = 0.02, 0.3  # σ of the diameter's logarithm
_DARKENING = 0.4, 0.35  # mean and σ of the linear coefficient
_SOFTNESS = 0.1, 0.06  # mean and σ of the limb's blur over the radius, as from an atmosphere
_ELONGATION = 0.01  # relative change of the radius
_CONTRAST = 0.02  # of the brightness' lowest order, over the mean brightness
_POLARISATION = 2e-5  # the same of Q and U: most stars have none
_MOST_CONTRAST, _FIRST_POLARISATION, _MOST_POLARISATION = 0.3, 2e-3, 0.02
_TAILS = 2.0  # ν of those three priors
_SPARE_ORDERS, _MOST_ORDERS = 2, 12  # beyond the last that the longest baseline resolves
_SAMPLES = 96, 384  # the least and most across the disc, when it is drawn


class Star(AnalyticPart):
    """A limb-darkened ellipse with a soft edge, and low orders of brightness and polarisation.

    `diameter_mas`, that of the equivalent uniform disc, is a prior of 2% that V² can overrule.
    """

    def __init__(self, diameter_mas: float | None = None) -> None:
        super().__init__()
        self.given_mas = in_unit(diameter_mas, "mas", "the star's diameter")

    def start(self, setup: Setup, first_mas: float | None = None) -> None:
        """From this diameter, or else that of a single star's V²."""
        grid, coverage = setup.grid, setup.observation.coverage
        if self.given_mas is not None:
            field = grid.size * grid.pixel_mas
            require_range("the star's diameter in mas", self.given_mas, field / 1e6, field)
        elif "vis2" not in coverage.blocks:
            problem = (
                "the data have no V² to size the star by; give `star_diameter_mas=`, "
                "or add OIFITS data"
            )
            raise InputError("; ".join([*setup.observation.notes, problem]))
        first = first_mas or 2 * grid.cell_mas * float(setup.dirty.star_radius)
        if self.given_mas is None:
            self.size = Gaussian((), math.log(first), _FREE_SIZE)
        else:
            self.size = Gaussian((), math.log(self.given_mas), _GIVEN_SIZE, freedom=8)
            self.resize(first)
        self.darkening = Gaussian((), *_DARKENING)
        self.softness = Gaussian((), *_SOFTNESS)
        self.elongation = Gaussian(2, 0, _ELONGATION, _TAILS, widest=0.1)
        self._tabulate(math.pi * first / coverage.resolution_mas)
        modes = len(self._modes)
        self.brightness = Gaussian(modes, 0, _CONTRAST, _TAILS, _MOST_CONTRAST)
        polarisation = _POLARISATION * coverage.polarised
        self.polarisation = Gaussian((2, modes), 0, polarisation, _TAILS, _MOST_POLARISATION)
        if coverage.polarised:  # the evidence narrows a prior far more surely than it widens one
            self.polarisation.set_spread(_FIRST_POLARISATION)

    def resize(self, diameter_mas: float) -> None:
        """Move to this diameter, under the same prior."""
        with torch.no_grad():
            self.size.white.fill_((math.log(diameter_mas) - self.size.mean) / self.size.spread)

    def _tabulate(self, highest: float) -> None:
        """For frequencies up to `highest` radians per radius."""
        top = min(math.ceil(highest) + _SPARE_ORDERS, _MOST_ORDERS)
        nodes = 24 + math.ceil(highest)
        angle = np.pi * np.arange(1, nodes + 1)[:, None] / (nodes + 1)
        above = np.arange(1, top + 2)
        zernike = 2 / (nodes + 1) * np.sin(angle) * np.sin(above * angle) / above
        sphere = 2 / 3 * np.sin(angle) ** 3 / np.sum(np.sin(angle) ** 3)
        n, m = np.array([(n, m) for n in range(top + 1) for m in range(-n, n + 1, 2)]).T
        unit = np.sqrt((n + 1) * (2 - (m == 0)))  # gives each mode a mean square of 1
        # The diameter and the limb stand for the lowest round modes of brightness.
        strengths = unit * np.array(
            [((m != 0) | (n > 2)) / np.sqrt(n.clip(1)), *np.ones((2, len(n)))]
        )
        self._modes = np.column_stack([n, m])
        self._arrays = np.cos(angle[:, 0]), np.hstack([zernike, sphere]), strengths
        self._tables: dict[torch.device, StarTables] = {}

    def tables(self, device: torch.device) -> StarTables:
        if device not in self._tables:
            along, projections, strengths = (
                torch.tensor(x).float().to(device) for x in self._arrays
            )
            orders, turns = torch.tensor(self._modes.T, device=device).contiguous()
            self._tables[device] = StarTables(along, projections, orders, turns, strengths)
        return self._tables[device]

    @property
    def gaussians(self) -> list[Gaussian]:
        """In the order of the sky kernel's values."""
        shape = [self.size, self.darkening, self.softness, self.elongation]
        return [*shape, self.brightness, self.polarisation]

    @property
    def diameter_mas(self) -> Tensor:
        """Of the uniform disc that has the same first lobe."""
        return self.size().exp()

    @property
    def limb_diameter_mas(self) -> Tensor:
        """The limb-darkened diameter."""
        return darkened_radius(self.diameter_mas, self.darkening().clamp(*DARKENINGS))

    def _values(self) -> tuple[Tensor, Tensor]:
        """Its shape, and its modes in I, Q and U."""
        values = [gaussian().flatten() for gaussian in self.gaussians]
        return torch.cat(values[:4]), torch.cat(values[4:]).view(3, -1)

    def visibilities(self, frequencies: Tensor) -> Tensor:
        spectrum = star_spectrum(self.tables(frequencies.device), frequencies, *self._values())
        return torch.complex(*spectrum.unbind(1))

    @torch.no_grad()
    def forward(self, grid: Grid) -> Tensor:
        shape, modes = self._values()
        numbers = torch.cat([self.limb_diameter_mas[None], shape, modes.flatten()]).tolist()
        limb_mas, size, darkening, softness, plus, cross, *values = numbers
        stretch = limb_mas / 2 * np.array([[1 + plus, cross], [cross, 1 - plus]])  # of a unit disc
        reach = np.linalg.norm(stretch, 2)
        offsets = np.linspace(-reach, reach, int(np.clip(6 * reach / grid.pixel_mas, *_SAMPLES)))
        x, y = np.tensordot(np.linalg.inv(stretch), np.meshgrid(-offsets, offsets), 1)
        inside = x**2 + y**2 < 1
        place, darkening = (x + 1j * y)[inside], np.clip(darkening, *DARKENINGS)
        i, q, u = _zernike_sums(self._modes, self._arrays[2] * np.reshape(values, (3, -1)), place)
        i += (1 - darkening * (1 - np.sqrt((1 - abs(place) ** 2).clip(0)))) / (1 - darkening / 3)
        i = i.clip(0)
        possible = np.minimum(1, MAX_POLARISATION * i / np.hypot(q, u).clip(1e-300))
        fine = np.zeros((3, *inside.shape))
        fine[:, inside] = np.array([i, possible * q, possible * u]) / i.sum()
        shares = grid.shares(offsets, abs(softness) * math.exp(size) / 2)
        return torch.from_numpy(shares @ fine @ shares.T).float()


def _zernike_sums(modes: np.ndarray, weights: np.ndarray, place: np.ndarray) -> np.ndarray:
    """At complex places on the unit disc, for modes (n, m) with these weights (sums, modes).

    A mode is a polynomial in |z|², times the real part of zᵐ, or for a negative m the imaginary.
    """
    top = int(modes[:, 0].max())
    terms = np.zeros((len(weights), top + 1, top // 2 + 1), complex)  # of zᵐ |z|²ᵏ
    for (n, m), weight in zip(modes.tolist(), weights.T, strict=True):
        degree = (n - abs(m)) // 2
        for k in range(degree + 1):
            factor = math.comb(n - degree + k, degree) * math.comb(degree, k) * (-1) ** (degree - k)
            terms[:, abs(m), k] += factor * weight * (-1j if m < 0 else 1)
    turns, squares = (
        np.vander(x, n, True).T for x, n in ((place, top + 1), (abs(place) ** 2, top // 2 + 1))
    )
    return ((terms.swapaxes(1, 2) @ turns).real * squares).sum(1)
