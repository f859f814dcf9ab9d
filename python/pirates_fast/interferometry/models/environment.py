"""The dust round a star, from the compact network."""

import math
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...common.errors import InputError
from .dirty_maps import CELLS, cell_centres, polar_maps
from .fields import WIDEST, SmoothField
from .gaussian import Gaussian
from .grid import Grid
from .network import CompactNetwork, NetworkSettings
from .output_layer import (
    CROSS_POLARISATION,
    MAX_POLARISATION,
    OutputLayer,
    density,
    dust_level,
    spline_matrix,
    star_radius,
)
from .prior import BUNDLED, Prior, read_prior
from .sky import Part, Setup
from .symmetries import undo_symmetry

UNTRAINED = NetworkSettings((16, 32, 48))
_SYMMETRIES = 8  # of the square, over which a network's answer is averaged
# How far the truth typically lies from that answer. Triples are for the three fields.
_WEIGHTS = (0.15, 0.08, 0.1)  # σ of the drift that the last layer's weights give
_BIASES = (0.2, 0.08, 0.15)  # the same of its biases, which reach where the features are blank
_FREEDOM = 1  # ν of those spreads: the answer may need no change, or Uφ may be strong
_LENGTH = 1.0  # of the biases' correlation, in cells
_INTENSITY, _POLARISED = 0.45, 0.2  # relative σ of the dust's total I, and of its polarised light
_FAINT = 0.2  # of a typical cell's light; fainter dust is no less free to be polarised
_HAZE = 0.6  # how much more uncertain such faint dust's logarithm is
_FORWARD = 0.1  # of that freedom, for dust in front of the star
_TWIST = math.radians(1.5)  # σ of a turn of all the polarisation, as from a wrong angle
_ANCHORS = (1000.0, 500.0, 300.0)  # χ² of a unit drift in each field, when all layers are fitted
_UNTRAINED_ANCHORS = (100.0, 1000.0, 300.0)


def as_prior(prior: str | Path | Prior, seed: int = 0) -> Prior:
    """A prior of its own from "bundled", "none" for an untrained network, a file or a prior."""
    if isinstance(prior, Prior):
        return deepcopy(prior)
    if prior == "none":
        return Prior(CompactNetwork(UNTRAINED, seed), {}, name="none")
    return read_prior(BUNDLED if prior == "bundled" else prior)


class NetworkPart(Part):
    """A part that a network draws. Its weights are held unless `unfreeze` frees them."""

    def __init__(self, prior: Prior) -> None:
        super().__init__()
        self.network, self.fisher = prior.network.eval().requires_grad_(False), prior.fisher
        self.trained, self.fits_all_layers = bool(prior.recipe), False

    def unfreeze(self, first: int = 0, last: int = 0) -> None:
        """Free all layers but so many at each end."""
        layers = self.network.layers()
        for layer in layers[first : len(layers) - last]:
            layer.requires_grad_(True)
        self.fits_all_layers = True

    def freeze(self) -> None:
        """Hold the weights as they now are."""
        self.network.requires_grad_(False)
        self.fits_all_layers = False


class Environment(NetworkPart):
    """Positive dust whose polarisation is given about the star, starting from a prior's answer.

    The fit changes the last layer: its weights on the cached features, and a smooth map of biases.
    """

    smooth = True
    network: CompactNetwork
    planes: Tensor
    summary: Tensor
    first: Tensor
    plain: Tensor
    basis: Tensor
    enlarge: Tensor
    level: Tensor
    sideways: Tensor  # dust in front of the star scatters forwards, and hardly polarises

    def __init__(self, prior: str | Path | Prior = "bundled") -> None:
        super().__init__(source := as_prior(prior))
        if not isinstance(self.network, CompactNetwork):
            raise InputError("this prior is of the paper's network, which draws its own star")
        self.averages = source.recipe.get("averages_symmetries", False)
        self._layers: dict[Grid, OutputLayer] = {}

    @torch.no_grad()
    def start(self, setup: Setup) -> None:
        dirty, cells = setup.dirty, setup.grid.cells
        self.network.cpu()
        views = range(_SYMMETRIES if self.averages else 1)
        turned = (dirty.turned(view) for view in views)
        planes = torch.cat([self.network.planes(maps, cells) for maps in turned])
        features, corrections = self.network.features(planes, dirty.summary.expand(len(views), -1))
        fields, corrections = self.network.fields(features), corrections.mean(0, keepdim=True)
        patches = functional.unfold(features, 3, padding=1).unflatten(2, (cells, cells))
        radius = float(star_radius(corrections, dirty))
        beyond = polar_maps(cell_centres(2 * cells) / 2)[0] - radius
        buffers = {
            "level": dust_level(corrections, dirty)[0],
            "sideways": _FORWARD + (1 - _FORWARD) * (4 * beyond).sigmoid(),
            "planes": planes[:1],
            "summary": dirty.summary,
            "plain": fields[0],
            "first": torch.stack([undo_symmetry(fields[k], k, True) for k in views]).mean(0),
            "basis": _whitened(
                torch.stack([undo_symmetry(patches[k], k, False) for k in views]).mean(0)
            ),
            "enlarge": spline_matrix((torch.arange(2 * cells) - cells + 0.5) / 2, cells),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)
        self.cells = cells
        self.star_diameter_mas = 2 * setup.grid.cell_mas * radius
        self.unpolarised = Gaussian((), 0, _INTENSITY)
        self.log_polarised = Gaussian((), 0, _POLARISED, freedom=2, widest=1)
        self.twist = Gaussian((), 0, _TWIST, freedom=2)
        self.weights = nn.ModuleList(
            Gaussian(len(self.basis), 0, spread, _FREEDOM, WIDEST * spread) for spread in _WEIGHTS
        )
        self.biases = nn.ModuleList(SmoothField(cells, s, _LENGTH, _FREEDOM) for s in _BIASES)

    def freeze(self) -> None:
        if self.fits_all_layers:
            with torch.no_grad():
                self.first += self._drift_of_all_layers()[0]
        super().freeze()

    def forward(self, grid: Grid) -> tuple[Tensor, Tensor]:
        first, penalty = self.first, self.first.new_zeros(())
        drift = torch.zeros_like(first)
        if self.fits_all_layers:
            change, penalty = self._drift_of_all_layers()
            first = first + change
        else:
            weights = torch.stack([weights() for weights in self.weights])
            biases = torch.stack([biases() for biases in self.biases])
            drift = (
                self.enlarge @ (biases + (weights @ self.basis).view_as(biases)) @ self.enlarge.T
            )
        # The drift is in units of the first image's light. If brighter dust made it cheaper, the
        # best fit would inflate the dust to save on the prior.
        brightness, azimuthal, cross = first
        haze = 1 + _HAZE * _FAINT / (density(brightness) + _FAINT)
        brighter = brightness + haze * drift[0]
        share = (density(brightness) + _FAINT) / (density(brighter) + _FAINT)
        share = share * self.sideways
        cross, degree = CROSS_POLARISATION * cross, self.log_polarised().exp()
        cos, sin = degree * (2 * self.twist()).cos(), degree * (2 * self.twist()).sin()
        turned = (
            cos * azimuthal - sin * cross + share * drift[1],
            (sin * azimuthal + cos * cross) / CROSS_POLARISATION + share * drift[2],
        )
        if grid not in self._layers:
            self._layers[grid] = OutputLayer(grid.axis, self.cells).to(grid.device)
        fields = torch.stack([brighter, *turned])
        i, q, u = self._layers[grid](fields, self.level)
        # How much light goes with the polarisation is the prior's least certain guess.
        i = i + self.unpolarised() * self._layers[grid].intensity(self.first[0], self.level)
        least = (q**2 + u**2 + 1e-30).sqrt() / MAX_POLARISATION
        return torch.stack([i.maximum(least), q, u]), penalty

    def _drift_of_all_layers(self) -> tuple[Tensor, Tensor]:
        drift = self.network(self.planes, self.summary)[0][0] - self.plain
        # A uniform drift is one number, which the data can well afford to set.
        power = (drift - 0.9 * drift.mean((1, 2), keepdim=True)).square().sum((1, 2)) / (
            2 * CELLS
        ) ** 2
        anchors = power.new_tensor(_ANCHORS if self.trained else _UNTRAINED_ANCHORS)
        return without_chequers(drift), power @ anchors


def without_chequers(fields: Tensor) -> Tensor:
    """Removes the pattern that the last layer's sub-pixels make, and the data cannot see."""
    knots = torch.arange(fields.shape[-1], device=fields.device)
    binomial = (2.0 - (knots[:, None] - knots).abs()).clamp(min=0)
    binomial = binomial / binomial.sum(1, keepdim=True)
    return binomial @ fields @ binomial.T


def _whitened(patches: Tensor) -> Tensor:
    """Orthogonal combinations (n, cells²) of the last layer's inputs, of unit mean square together.

    Evening out their strengths keeps the few strongest from taking all of the prior.
    """
    rows = (patches - patches.mean((1, 2), keepdim=True)).flatten(1).double()
    powers, mixing = torch.linalg.eigh(rows @ rows.T)
    powers = powers.clamp(min=1e-9 * float(powers[-1]) + 1e-30)
    basis = (mixing * powers.rsqrt()).T @ rows
    return (basis / (basis.square().sum(0).mean().sqrt() + 1e-30)).float()
