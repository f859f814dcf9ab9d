"""An analytic star of unit flux.

Along any direction, the Zernike polynomial of order n projects to √(1 − s²) Uₙ(s) / (n + 1), and
the cosine μ of a sphere to 1 − s². One quadrature over s therefore gives every Bessel function
that the visibilities need, with gradients, on any device.
"""

import math

import numpy as np
import torch
from scipy.special import eval_jacobi
from torch import Tensor

from ...common.errors import InputError, require_range
from ...common.units import in_unit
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


def darkened_radius(radius: Tensor, darkening: Tensor) -> Tensor:
    """The limb of a linearly darkened disc whose first lobe is that of a uniform one."""
    return radius * ((1 - darkening / 3) / (1 - 7 * darkening / 15)).sqrt()


class Star(AnalyticPart):
    """A limb-darkened ellipse with a soft edge, and low orders of brightness and polarisation.

    `diameter_mas`, that of the equivalent uniform disc, is a prior of 2% that V² can overrule.
    """

    along: Tensor
    projections: Tensor
    orders: Tensor
    turns: Tensor
    phases: Tensor
    strengths: Tensor

    def __init__(self, diameter_mas: float | None = None) -> None:
        super().__init__()
        self.given_mas = in_unit(diameter_mas, "mas", "the star's diameter")

    def start(self, setup: Setup) -> None:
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
        first = 2 * grid.cell_mas * float(setup.dirty.star_radius)
        if self.given_mas is None:
            self.size = Gaussian((), math.log(first), _FREE_SIZE)
        else:
            self.size = Gaussian((), math.log(self.given_mas), _GIVEN_SIZE, freedom=8)
            self.resize(first)
        self.darkening = Gaussian((), *_DARKENING)
        self.softness = Gaussian((), *_SOFTNESS)
        self.elongation = Gaussian(2, 0, _ELONGATION, _TAILS, widest=0.1)
        self._tabulate(math.pi * first / coverage.resolution_mas)
        modes = len(self.orders)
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
        self.register_buffer("orders", torch.tensor(n))
        tables = {"along": np.cos(angle[:, 0]), "projections": np.hstack([zernike, sphere])}
        tables |= {"turns": abs(m), "phases": np.pi / 2 * (m < 0), "strengths": strengths}
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table).float())

    @property
    def diameter_mas(self) -> Tensor:
        """Of the uniform disc that has the same first lobe."""
        return self.size().exp()

    @property
    def limb_diameter_mas(self) -> Tensor:
        """The limb-darkened diameter."""
        return darkened_radius(self.diameter_mas, self.darkening().clamp(-1, 1.5))

    def _stretch(self) -> Tensor:
        """The symmetric matrix that takes the unit disc to the star, in mas east and north."""
        plus, cross = self.elongation()
        shape = torch.stack([1 + plus, cross, cross, 1 - plus]).view(2, 2)
        return self.limb_diameter_mas / 2 * shape

    def _structure(self) -> Tensor:
        """The modes' coefficients in I, Q and U."""
        return self.strengths * torch.cat([self.brightness()[None], self.polarisation()])

    def visibilities(self, frequencies: Tensor) -> Tensor:
        east, north = (frequencies @ self._stretch() + 1e-9).T
        phase = (-2 * math.pi * torch.hypot(east, north))[:, None] * self.along
        real, imaginary = torch.stack([phase.cos(), phase.sin()]) @ self.projections
        around = (torch.atan2(north, east)[:, None] * self.turns - self.phases).cos()
        modes = torch.stack([real, imaginary]).index_select(-1, self.orders) * around
        real_parts, imaginary_parts = self._structure() @ modes.mT
        darkening = self.darkening().clamp(-1, 1.5)
        disc = torch.lerp(real[:, 0], real[:, -1], darkening) / (1 - darkening / 3)
        real_parts = torch.cat([real_parts[:1] + disc, real_parts[1:]])
        blur = math.pi * self.softness() * self.diameter_mas
        taper = (-0.5 * blur**2 * frequencies.square().sum(1)).exp()
        return torch.complex(taper * real_parts, taper * imaginary_parts)

    @torch.no_grad()
    def forward(self, grid: Grid) -> Tensor:
        stretch = self._stretch().cpu().double().numpy()
        reach = np.linalg.norm(stretch, 2)
        offsets = np.linspace(-reach, reach, int(np.clip(6 * reach / grid.pixel_mas, *_SAMPLES)))
        x, y = np.tensordot(np.linalg.inv(stretch), np.meshgrid(-offsets, offsets), 1)
        inside = x**2 + y**2 < 1
        rho, angle = np.hypot(x, y)[inside, None], np.arctan2(y, x)[inside, None]
        n, m = self.orders.cpu().numpy(), self.turns.cpu().numpy().astype(int)
        modes = rho**m * eval_jacobi((n - m) // 2, 0, m, 2 * rho**2 - 1)
        modes *= np.cos(m * angle - self.phases.cpu().numpy())
        i, q, u = self._structure().cpu().numpy() @ modes.T
        darkening = float(self.darkening().clamp(-1, 1.5))
        i += (1 - darkening * (1 - np.sqrt(1 - rho[:, 0] ** 2))) / (1 - darkening / 3)
        i = i.clip(0)
        possible = np.minimum(1, 0.999 * i / np.hypot(q, u).clip(1e-300))
        fine = np.zeros((3, *inside.shape))
        fine[:, inside] = np.array([i, possible * q, possible * u]) / i.sum()
        shares = grid.shares(offsets, abs(float(self.softness() * self.diameter_mas / 2)))
        return torch.from_numpy(shares @ fine @ shares.T).float()
