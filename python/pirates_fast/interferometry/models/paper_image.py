"""The whole sky, from the paper's network."""

from pathlib import Path

from torch import Tensor

from ...common.errors import InputError
from .environment import NetworkPart, as_prior
from .grid import Grid
from .paper_network import PIXEL_MAS, SIZE, PaperNetwork
from .prior import Prior
from .sky import Setup


class PaperImage(NetworkPart):
    """The whole image, star and all, from a prior of the paper's network."""

    fixed_grid, has_posterior = (PIXEL_MAS, SIZE), False
    network: PaperNetwork
    inputs: Tensor
    size: Tensor  # of Q and U

    def __init__(self, prior: str | Path | Prior) -> None:
        super().__init__(as_prior(prior))
        if not isinstance(self.network, PaperNetwork):
            raise InputError("this prior is not of the paper's network")

    def start(self, setup: Setup) -> None:
        vector = self.network.cpu().vector(setup.observation)
        inputs, size = self.network.scaling.inputs(vector[None])
        self.register_buffer("inputs", inputs)
        self.register_buffer("size", size)

    def forward(self, grid: Grid) -> Tensor:
        return self.network.scaling.decoded(self.network(self.inputs), self.size)[0]
