"""Images with no separate star."""

from pathlib import Path

import torch
from torch import Tensor

from ...common.errors import InputError
from .dirty_maps import CELLS
from .environment import NetworkPart, as_prior, without_chequers
from .fields import SmoothField
from .grid import Grid
from .network import CompactNetwork
from .output_layer import spline_matrix
from .paper_network import PaperNetwork
from .prior import Prior
from .sky import Setup

_ANCHOR = 5.0  # χ² of a unit drift of the logarithm
_RANGE = 8.0  # of the logarithm by which the image can depart from the rough one
_SPREAD, _LENGTH = 0.7, 0.6  # of the logarithm's uncertainty where the data say nothing; cells


class FreeImage(NetworkPart):
    """Any positive Stokes I image of unit flux: a rough image, fitted from several starts, times
    the exponential of an untrained network's first field."""

    network: CompactNetwork
    rough: Tensor
    planes: Tensor
    summary: Tensor
    plain: Tensor
    spline: Tensor
    enlarge: Tensor
    fitted: Tensor

    def __init__(self, seed: int = 0) -> None:
        super().__init__(as_prior("none", seed))

    def start(self, setup: Setup) -> None:
        grid, dirty = setup.grid, setup.dirty.blank()
        planes = self.network.cpu().planes(dirty, grid.cells)
        with torch.no_grad():
            plain = self.network(planes, dirty.summary)[0][0, 0]
        buffers = {"rough": setup.rough_image(setup), "planes": planes, "summary": dirty.summary}
        buffers |= {"plain": plain, "fitted": torch.zeros(grid.size, grid.size)}
        buffers["spline"] = spline_matrix(2 * grid.axis, 2 * grid.cells)
        buffers["enlarge"] = spline_matrix(grid.axis, grid.cells)
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)
        self.biases = SmoothField(grid.cells, _SPREAD, _LENGTH)

    def freeze(self) -> None:
        if self.fits_all_layers:
            with torch.no_grad():
                self.fitted = self._drift()[0]
        super().freeze()

    def forward(self, grid: Grid) -> tuple[Tensor, Tensor]:
        if self.fits_all_layers:
            field, penalty = self._drift()
        else:
            field = self.fitted + self.enlarge @ self.biases() @ self.enlarge.T
            penalty = field.new_zeros(())
        image = self.rough * (_RANGE * (field / _RANGE).tanh()).exp()
        return (image / image.sum())[None], penalty

    def _drift(self) -> tuple[Tensor, Tensor]:
        drift = self.network(self.planes, self.summary)[0][0, 0] - self.plain
        power = (drift - 0.9 * drift.mean()).square().sum() / (2 * CELLS) ** 2
        return self.spline @ without_chequers(drift) @ self.spline.T, _ANCHOR * power


class PaperImage(NetworkPart):
    """The whole image, star and all, from a prior of the paper's network."""

    network: PaperNetwork
    vector: Tensor

    def __init__(self, prior: str | Path | Prior) -> None:
        super().__init__(as_prior(prior))
        if not isinstance(self.network, PaperNetwork):
            raise InputError("this prior is not of the paper's network")

    def start(self, setup: Setup) -> None:
        self.register_buffer("vector", self.network.vector(setup.observation))

    def forward(self, grid: Grid) -> Tensor:
        return self.network.decoded(self.network(self.vector[None]))[0]
