"""Networks bound to one observation: each gives an image and a penalty in units of χ²."""

import torch
from torch import Tensor, nn

from .canvas import Canvas, spline_matrix, star_radius
from .first_look import FirstLook
from .grid import Grid
from .network import CompactNetwork

_LIMB_BLUR = 0.7  # σ in pixels: a FWHM of 1.5 pixels, as in the probes, and the pixel's own width
_ANCHORS = (300.0, 1000.0, 300.0, 300.0)  # per field
_TOTAL_VARIATION = 300.0


class Generator(nn.Module):
    """Calling one gives Stokes images (planes, n, n) and the penalty."""

    planes: Tensor

    def __init__(self, network: CompactNetwork, look: FirstLook, grid: Grid) -> None:
        super().__init__()
        self.network, self.look, self.grid = network, look, grid
        self.register_buffer("planes", network.planes(look, grid.cells))

    def outputs(self) -> tuple[Tensor, Tensor]:
        return self.network(self.planes, self.look.summary)

    def star_diameter_mas(self) -> float | None:
        """The diameter of the star, if it is a component of its own."""
        return None


class DustyStarGenerator(Generator):
    """A star in polarised dust. Its fields are held near where they began, so that what the data
    do not constrain stays as the prior has it, and noise is not fitted."""

    def __init__(
        self, network: CompactNetwork, look: FirstLook, grid: Grid, anchored: bool
    ) -> None:
        super().__init__(network, look, grid)
        device = look.maps.device
        self.canvas = Canvas(grid.axis, grid.cells, _LIMB_BLUR * grid.pixel_cells).to(device)
        self.anchors = torch.tensor(_ANCHORS, device=device) * (1.0 if anchored else 0.03)
        with torch.no_grad():
            self.first_fields = self.outputs()[0]

    def forward(self) -> tuple[Tensor, Tensor]:
        fields, corrections = self.outputs()
        drift = (fields - self.first_fields).square().sum((0, 2, 3)) / 64**2
        return self.canvas(fields, corrections, self.look)[0], drift @ self.anchors

    def star_diameter_mas(self) -> float:
        with torch.no_grad():
            return 2 * self.grid.cell_mas * float(star_radius(self.outputs()[1], self.look))


class FreeGenerator(Generator):
    """Any positive Stokes I image: a sketch times the exponential of the network's first field,
    under a light total variation penalty."""

    def __init__(self, network: CompactNetwork, look: FirstLook, grid: Grid, sketch: Tensor):
        super().__init__(network, look, grid)
        self.spline = spline_matrix(2 * grid.axis, 2 * grid.cells).to(sketch.device)
        self.log_sketch = sketch.log()

    def forward(self) -> tuple[Tensor, Tensor]:
        logarithm = self.log_sketch + self.spline @ self.outputs()[0][0, 0] @ self.spline.T
        image = (
            logarithm.clamp(min=logarithm.detach().max() - 40)
            .flatten()
            .softmax(0)
            .view_as(logarithm)
        )
        slopes = image.diff(dim=0)[:, 1:] ** 2 + image.diff(dim=1)[1:] ** 2
        variation = (slopes + (1e-3 * image.detach().max()) ** 2).sqrt().sum()
        return image[None], _TOTAL_VARIATION * variation / (self.grid.pixel_cells / 0.46)
