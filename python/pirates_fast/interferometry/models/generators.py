"""Networks bound to one observation: each gives an image and a penalty in units of χ²."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from .dirty_maps import CELLS, FirstLook, polar_maps
from .grid import Grid
from .network import FIELDS, CompactNetwork
from .output_layer import Canvas, spline_matrix, star_radius
from .paper_network import PaperNetwork

_LIMB_BLUR = 0.7  # σ in pixels: a FWHM of 1.5 pixels, as in the probes, and the pixel's own width
# χ² of a unit drift in each field; then of a unit change in the shapes of dust and polarisation.
_ANCHORS = (1000.0, 500.0, 3000.0, 500.0, 300.0, 1000.0)
_UNTRAINED_ANCHORS = (100.0, 1000.0, 1000.0, 300.0, 0.0, 0.0)
_DOUBT = 0.2  # the squared change beyond which the anchors on the image give way
_SIZE_ANCHOR = 500.0  # χ² of a unit change in the logarithm of the polarisation, if V² is noise
_DIAMETER_ERROR = 0.02  # relative; of a diameter that the user gives
_TOTAL_VARIATION = 100.0  # χ² of the sketch's own total variation
_COMPACTNESS = 500.0  # χ² of moving all flux from the centre to the edge
_FREE_ANCHOR = 5.0
_FREE_RANGE = 8.0  # of the logarithm by which the image can depart from the sketch


class Generator(nn.Module):
    """Calling one gives Stokes images (planes, n, n) and the penalty."""


class PaperGenerator(Generator):
    """The paper's network, which has no penalty of its own."""

    def __init__(self, network: PaperNetwork, vector: Tensor) -> None:
        super().__init__()
        self.network, self.vector = network, vector

    def forward(self) -> tuple[Tensor, Tensor]:
        return self.network.decoded(self.network(self.vector[None]))[0], self.vector.new_zeros(())


class FieldGenerator(Generator, ABC):
    """The compact network, whose fields and corrections are painted as an image."""

    spread: tuple[float, ...]
    """How far each field in use, then each correction, may typically lie from the truth."""

    def __init__(self, network: CompactNetwork, look: FirstLook, grid: Grid) -> None:
        super().__init__()
        self.network, self.look, self.grid = network, look, grid
        self.planes = network.planes(look, grid.cells)
        with torch.no_grad():
            self.first_fields, self.first_corrections = network(self.planes, look.summary)
        knots = torch.arange(2 * grid.cells, device=self.planes.device)
        binomial = (2.0 - (knots[:, None] - knots).abs()).clamp(min=0)
        self.smooth = binomial / binomial.sum(1, keepdim=True)

    def drift(self) -> tuple[Tensor, Tensor, Tensor]:
        """How far the fields have moved, each one's mean square, and the network's corrections.

        The filter removes the chequerboard that the last layer makes and the data cannot see.
        """
        fields, corrections = self.network(self.planes, self.look.summary)
        drift = fields - self.first_fields
        # A uniform drift is one number, which the data can well afford to set.
        uneven = drift - 0.9 * drift.mean((2, 3), keepdim=True)
        power = uneven.square().sum((0, 2, 3)) / (2 * CELLS) ** 2
        return self.smooth @ drift @ self.smooth.T, power, corrections

    def state(self) -> tuple[Tensor, Tensor]:
        """The present fields and corrections, as a batch of one."""
        drift, _, corrections = self.drift()
        return self.first_fields + drift, corrections

    @abstractmethod
    def paint(self, fields: Tensor, corrections: Tensor) -> Tensor:
        """A batch of images."""

    def outside_knowledge(self, corrections: Tensor) -> Tensor:
        """The residual, in units of its error, of what the user knows about the star."""
        return corrections.new_zeros(len(corrections))

    def figures(self, fields: Tensor, corrections: Tensor) -> tuple[Tensor, ...]:
        """The star's diameter in mas and the dust's share of the flux, if the two are separate."""
        return ()


class DustyStarGenerator(FieldGenerator):
    """A star in polarised dust. Its fields and image are held near where they began, so that
    what the data do not constrain stays as the prior has it, and noise is not fitted."""

    spread = (0.45, 0.2, 0.5, 0.5, 0.3, 1.0)

    def __init__(
        self,
        network: CompactNetwork,
        look: FirstLook,
        grid: Grid,
        trained: bool,
        known_diameter_mas: float | None,
        vis2_noise: float,
    ) -> None:
        """`vis2_noise` is the typical error of V² over its mean. Ratios measure the polarisation
        over V, so where V is uncertain the fit could trade one for the other."""
        super().__init__(network, look, grid)
        device = self.planes.device
        self.canvas = Canvas(grid.axis, grid.cells, _LIMB_BLUR * grid.pixel_cells).to(device)
        anchors = torch.tensor(_ANCHORS if trained else _UNTRAINED_ANCHORS, device=device)
        of_size = anchors.new_tensor([trained * _SIZE_ANCHOR * min(1, 3 * vis2_noise) ** 2])
        self.field_anchors, self.image_anchors = torch.cat([anchors, of_size]).split([FIELDS, 3])
        self.outside = self.canvas.radius > look.star_radius + 0.7
        first = self.canvas(self.first_fields, self.first_corrections, look)[0]
        self.first_shapes, self.first_size = self._shapes(first), _size(first[1:])
        self.known_diameter_mas = known_diameter_mas

    def forward(self) -> tuple[Tensor, Tensor]:
        drift, power, corrections = self.drift()
        penalty = power @ self.field_anchors + self.outside_knowledge(corrections)[0] ** 2
        stokes = self.paint(self.first_fields + drift, corrections)[0]
        i, q, u = (self._shapes(stokes) - self.first_shapes).square().sum((1, 2))
        change = torch.stack([i, q + u, (_size(stokes[1:]) / self.first_size).log() ** 2])
        # The logarithm lets data that plainly contradict the prior overrule it.
        return stokes, penalty + self.image_anchors @ (_DOUBT * (change / _DOUBT).log1p())

    def _shapes(self, stokes: Tensor) -> Tensor:
        """The dust's intensity and the polarisation, each scaled to unit norm."""
        parts = stokes[:1] * self.outside, stokes[1:]
        return torch.cat([part / _size(part) for part in parts])

    def paint(self, fields: Tensor, corrections: Tensor) -> Tensor:
        return self.canvas(fields, corrections, self.look)

    def outside_knowledge(self, corrections: Tensor) -> Tensor:
        if not self.known_diameter_mas:
            return super().outside_knowledge(corrections)
        excess = self._diameter_mas(corrections) / self.known_diameter_mas - 1
        return excess / _DIAMETER_ERROR

    def figures(self, fields: Tensor, corrections: Tensor) -> tuple[Tensor, ...]:
        flux = self.canvas.in_starlight(fields, corrections, self.look)[:, 0].sum((1, 2))
        return self._diameter_mas(corrections), (1 - 1 / flux).clamp(min=0)

    def _diameter_mas(self, corrections: Tensor) -> Tensor:
        return 2 * self.grid.cell_mas * star_radius(corrections, self.look)


def _size(planes: Tensor) -> Tensor:
    return (planes.square().sum() + 1e-24).sqrt()


class FreeGenerator(FieldGenerator):
    """Any positive Stokes I image: a sketch times the exponential of the network's first field,
    under light penalties on total variation and on flux far from the centre."""

    spread = (0.7, 0.0, 0.0)

    def __init__(
        self, network: CompactNetwork, look: FirstLook, grid: Grid, sketch: Tensor
    ) -> None:
        super().__init__(network, look, grid)
        self.spline = spline_matrix(2 * grid.axis, 2 * grid.cells).to(sketch.device)
        self.sketch = sketch
        self.distance = polar_maps(grid.axis / grid.axis[0])[0].to(sketch.device)
        self.floor = (1e-3 * sketch.max()) ** 2
        self.sketch_variation = self._variation(sketch)

    def forward(self) -> tuple[Tensor, Tensor]:
        drift, power, corrections = self.drift()
        image = self.paint(self.first_fields + drift, corrections)[0, 0]
        variation = self._variation(image) / self.sketch_variation
        spread = (image * self.distance).sum()
        penalty = _TOTAL_VARIATION * variation + _COMPACTNESS * spread + _FREE_ANCHOR * power[0]
        return image[None], penalty

    def paint(self, fields: Tensor, corrections: Tensor) -> Tensor:
        field = self.spline @ (fields[:, :1] - self.first_fields[:, :1]) @ self.spline.T
        images = self.sketch * (_FREE_RANGE * (field / _FREE_RANGE).tanh()).exp()
        return images / images.sum((2, 3), keepdim=True)

    def _variation(self, image: Tensor) -> Tensor:
        slopes = image.diff(dim=0)[:, 1:] ** 2 + image.diff(dim=1)[1:] ** 2
        return (slopes + self.floor).sqrt().sum()
