"""The dust round a star, from the compact network."""

import math
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...common.errors import InputError
from ...ops.sky_tables import DustTables
from ...ops.sky_twin import CROSS_POLARISATION, FAINT, density, dust_drift, paint_dust
from .cells import CELLS
from .fields import cosine_modes
from .gaussian import Gaussian
from .grid import Grid
from .network import CompactNetwork, NetworkSettings
from .output_layer import OutputLayer, dust_level, spline_matrix, star_radius
from .prior import BUNDLED, Prior, read_prior
from .sky import Part, Setup
from .symmetries import undo_symmetry

UNTRAINED = NetworkSettings((16, 32, 48))
_SYMMETRIES = 8  # of the square, over which a network's answer is averaged
# How far the truth typically lies from that answer. Triples are for the three fields.
_WEIGHTS = (0.15, 0.08, 0.1)  # σ of the drift that the last layer's weights give
_BIASES = (0.2, 0.08, 0.15)  # the same of its biases, which reach where the features are blank
_FREEDOM = 1  # ν of those spreads: the answer may need no change, or Uφ may be strong
# That answer has already taken from the data what the network could, noise included. So the drift
# that they can still justify is usually a part of its error, and their evidence understates it.
_USUAL, _UNDERSTATEMENT = (0.5, 0.25, 0.25), 1.5
_BRIGHTNESS_ERROR = 3  # times its spread, with which error maps of I cover simulated truths
_FEATURES = 96  # the strongest combinations of the last layer's inputs
_WIDEST = 30  # times a spread that was expected, to which it may grow
_LENGTH = 1.0  # of the biases' correlation, in cells
_INTENSITY, _POLARISED = 0.45, 0.2  # relative σ of the dust's total I, and of its polarised light
_UNSEEN_INTENSITY = 1.5  # the first, without V²: large grains polarise little
_HAZE = 0.6  # how much more uncertain faint dust's logarithm is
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
    level: Tensor

    def __init__(self, prior: str | Path | Prior = "bundled") -> None:
        super().__init__(source := as_prior(prior))
        if not isinstance(self.network, CompactNetwork):
            raise InputError("this prior is of the paper's network, which draws its own star")
        self.averages = source.recipe.get("averages_symmetries", False)

    @torch.no_grad()
    def start(self, setup: Setup) -> None:
        features, cells = self.see(setup), setup.grid.cells
        patches = functional.unfold(features, 3, padding=1).unflatten(2, (cells, cells))
        patches = torch.stack([undo_symmetry(own, k, False) for k, own in enumerate(patches)])
        self.register_buffer("basis", _whitened(patches.mean(0)))
        self.unpolarised = Gaussian((), 0, _INTENSITY)
        if "vis2" not in setup.observation.coverage.blocks:
            self.unpolarised.expected_spread = _UNSEEN_INTENSITY
        self.log_polarised = Gaussian((), 0, _POLARISED, freedom=2, widest=1)
        self.log_polarised.set_spread(1.0)  # the evidence narrows more surely than it widens
        self.twist = Gaussian((), 0, _TWIST, freedom=2)
        waves = tuple(cosine_modes(cells, _LENGTH)[1].shape)
        self.weights, self.biases = _drifts(len(self.basis), _WEIGHTS), _drifts(waves, _BIASES)

    @torch.no_grad()
    def see(self, setup: Setup) -> Tensor:
        """Take the network's answer to these data, and keep any drift. Returns its features."""
        dirty, cells = setup.dirty, setup.grid.cells
        self.network.cpu()
        views = range(_SYMMETRIES if self.averages else 1)
        planes = torch.cat([self.network.planes(dirty.turned(view), cells) for view in views])
        features, corrections = self.network.features(planes, dirty.summary.expand(len(views), -1))
        fields, corrections = self.network.fields(features), corrections.mean(0, keepdim=True)
        buffers = {
            "level": dust_level(corrections, dirty)[0],
            "planes": planes[:1],
            "summary": dirty.summary,
            "plain": fields[0],
            "first": torch.stack([undo_symmetry(fields[k], k, True) for k in views]).mean(0),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)
        self.cells, self._radius = cells, float(star_radius(corrections, dirty))
        self.star_diameter_mas = 2 * setup.grid.cell_mas * self._radius
        self._layers: dict[Grid, OutputLayer] = {}
        self._tables: dict[Grid, DustTables] = {}
        return features

    def freeze(self) -> None:
        if self.fits_all_layers:
            with torch.no_grad():
                self.first += self._drift_of_all_layers()[0]
            self._tables = {}
        super().freeze()

    @property
    def gaussians(self) -> list:
        """In the order of the sky kernel's values."""
        return [self.unpolarised, self.log_polarised, self.twist, *self.weights, *self.biases]

    def tables(self, grid: Grid) -> DustTables:
        if grid not in self._tables:
            cells, layer = self.cells, self._layer(grid)
            knots = spline_matrix((torch.arange(2 * cells) - cells + 0.5) / 2, cells)
            cosines, spectrum = (x.to(grid.device) for x in cosine_modes(cells, _LENGTH))
            maps, basis = self._maps(grid, self.first), self.basis.view(-1, cells, cells)
            spline = layer.spline @ knots.to(grid.device)
            self._tables[grid] = DustTables(maps, basis, spectrum, cosines, spline)
        return self._tables[grid]

    def forward(self, grid: Grid) -> tuple[Tensor, Tensor]:
        tables, values = self.tables(grid), [gaussian() for gaussian in self.gaussians]
        if self.fits_all_layers:
            change, penalty = self._drift_of_all_layers()
            maps = torch.cat([self._maps(grid, self.first + change)[:3], tables.maps[3:]])
            drift = torch.zeros_like(maps[:3])
        else:
            maps, penalty = tables.maps, self.first.new_zeros(())
            drift = dust_drift(tables, torch.stack(values[3:6]), torch.stack(values[6:]))
        return paint_dust(maps, drift, torch.stack(values[:3])), penalty

    def _layer(self, grid: Grid) -> OutputLayer:
        if grid not in self._layers:
            self._layers[grid] = OutputLayer(grid.axis, self.cells).to(grid.device)
        return self._layers[grid]

    def _maps(self, grid: Grid, fields: Tensor) -> Tensor:
        """What `paint_dust` needs of each pixel."""
        layer = self._layer(grid)
        brightness, azimuthal, cross = layer.spline @ fields @ layer.spline.T
        first = density(brightness)
        haze = 1 + _HAZE * FAINT / (first + FAINT)
        # Dust in front of the star scatters forwards, and hardly polarises.
        sideways = _FORWARD + (1 - _FORWARD) * (4 * (layer.radius - self._radius)).sigmoid()
        flux = (layer.area * self.level).expand_as(first)
        maps = brightness, azimuthal, CROSS_POLARISATION * cross, first, haze, sideways, flux
        return torch.stack([*maps, *layer.pattern])

    def _drift_of_all_layers(self) -> tuple[Tensor, Tensor]:
        drift = self.network(self.planes, self.summary)[0][0] - self.plain
        # A uniform drift is one number, which the data can well afford to set.
        power = (drift - 0.9 * drift.mean((1, 2), keepdim=True)).square().sum((1, 2)) / (
            2 * CELLS
        ) ** 2
        anchors = power.new_tensor(_ANCHORS if self.trained else _UNTRAINED_ANCHORS)
        return without_chequers(drift), power @ anchors


def _drifts(shape: int | tuple[int, ...], spreads: tuple[float, ...]) -> nn.ModuleList:
    """One for each field."""
    drifts = [Gaussian(shape, 0, spread, _FREEDOM, _WIDEST * spread) for spread in spreads]
    for drift, usual in zip(drifts, _USUAL, strict=True):
        drift.usual_spread, drift.understatement = usual * drift.spread, _UNDERSTATEMENT
    drifts[0].expected_spread *= _BRIGHTNESS_ERROR
    return nn.ModuleList(drifts)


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
    powers, mixing = (x[..., -_FEATURES:] for x in torch.linalg.eigh(rows @ rows.T))
    basis = (mixing * powers.maximum(1e-9 * powers[-1] + 1e-30).rsqrt()).T @ rows
    return (basis / (basis.square().sum(0).mean().sqrt() + 1e-30)).float()
