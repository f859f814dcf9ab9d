"""The PIRATES paper's CNN: a dense layer and transposed convolutions, from one mask's vector."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...common.devices import seeded
from ...common.errors import InputError, require_range
from ...common.units import drop_units
from ..data.masks import bundled_masks, mask_coverage
from ..data.observation import Coverage, Observation

SIZE, PIXEL_MAS = 128, 2.0
_DOUBLINGS = 5
_SLOPE = 0.25
_FAINTEST = 1e-8  # of the flux, in a pixel; its logarithm stands for no light at all
_MOST_WEIGHTS = 10**9


@dataclass(frozen=True)
class PaperSettings:
    """The paper's network by default. `depth` counts the convolutions before the last two."""

    kind: ClassVar[str] = "paper"
    width: int = 200
    depth: int = 6
    kernel: int = 4
    dropout: float = 0.3
    mask: str = "g18"
    wavelength: float = 750e-9

    def __post_init__(self) -> None:
        drop_units(self, wavelength="m")
        require_range("the network's width", self.width, 1, 1024)
        require_range("the network's depth", self.depth, 1, 32)
        require_range("the kernel's size", self.kernel, 2, 16)
        require_range("the dropout", self.dropout, 0, 0.95)
        weights = self.depth * (self.width * self.kernel) ** 2
        require_range("the number of weights", weights, 1, _MOST_WEIGHTS)
        if self.mask not in bundled_masks():
            raise InputError(
                f"the paper's network needs a bundled mask: {', '.join(bundled_masks())}"
            )
        self.coverage()

    def coverage(self) -> Coverage:
        return mask_coverage(self.mask, self.wavelength)


class _Transposed(nn.ConvTranspose2d):
    """With 'same' padding: the output is `stride` times the input's size."""

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        start, size = (self.kernel_size[0] - self.stride[0]) // 2, x.shape[-1] * self.stride[0]
        return super().forward(x)[..., start : start + size, start : start + size]


class PaperNetwork(nn.Module):
    """From vectors (batch, n) to standardised log₁₀ I, Q and U (batch, 3, SIZE, SIZE)."""

    input_scales: Tensor  # mean and standard deviation of each measurement's block
    output_scales: Tensor  # the same of each plane

    def __init__(self, settings: PaperSettings, seed: int = 0) -> None:
        super().__init__()
        self.settings, self.coverage = settings, settings.coverage()
        self.register_buffer("input_scales", torch.ones(2, len(self.coverage)))
        self.register_buffer("output_scales", torch.ones(2, 3, 1, 1))
        # A shallow network starts from as many numbers, on a larger grid.
        doublings = min(settings.depth, _DOUBLINGS)
        self.side = SIZE >> doublings
        first = max(1, round(settings.width * 4096 / 200 / self.side**2))
        channels = [first, *[settings.width] * settings.depth, 8, 3]
        with seeded(seed):
            self.dense = nn.Linear(len(self.coverage), first * self.side**2)
            self.convolutions = nn.ModuleList(
                _Transposed(*pair, settings.kernel, 2 if number < doublings else 1)
                for number, pair in enumerate(pairwise(channels))
            )
            for weight in self.parameters():  # as Keras starts them
                (nn.init.xavier_uniform_ if weight.ndim > 1 else nn.init.zeros_)(weight)

    def forward(self, vectors: Tensor) -> Tensor:
        mean, deviation = self.input_scales
        x = functional.leaky_relu(self.dense(((vectors - mean) / deviation).nan_to_num()), _SLOPE)
        x = x.unflatten(1, (-1, self.side, self.side))
        *hidden, last = self.convolutions
        for layer in hidden:
            x = functional.leaky_relu(layer(x), _SLOPE)
            x = functional.dropout(x, self.settings.dropout, self.training)
        return last(x)

    def layers(self) -> list[nn.Module]:
        """From the input to the output."""
        return [self.dense, *self.convolutions]

    def standardise(self, vectors: Tensor, stokes: Tensor) -> None:
        """Take the scales of the inputs and outputs from training examples."""
        for part in self.coverage.slices.values():
            self.input_scales[:, part] = torch.stack(torch.std_mean(vectors[:, part])[::-1])[
                :, None
            ]
        scales = torch.std_mean(_logarithmic(stokes), (0, 2, 3))[::-1]
        self.output_scales[..., 0, 0] = torch.stack(scales)

    def encoded(self, stokes: Tensor) -> Tensor:
        """What the network should give for these images."""
        return (_logarithmic(stokes) - self.output_scales[0]) / self.output_scales[1]

    def decoded(self, outputs: Tensor) -> Tensor:
        """Stokes images with ΣI = 1. Polarisation beyond I is cut back to it."""
        planes = outputs * self.output_scales[1] + self.output_scales[0]
        intensity, polarised = 10 ** planes[:, :1].clamp(-12, 2), planes[:, 1:]
        excess = polarised.square().sum(1, keepdim=True) / intensity.square()
        stokes = torch.cat([intensity, polarised * excess.clamp(min=1).rsqrt()], 1)
        return stokes / stokes[:, :1].sum((2, 3), keepdim=True)

    def vector(self, observation: Observation) -> Tensor:
        """The observation in the network's order, with NaN for what is missing."""
        from scipy.spatial import KDTree  # slow to import, and only this network needs it

        vector = np.full(len(self.coverage), np.nan, np.float32)
        for name, samples in observation.coverage.blocks.items():
            known, given = (
                s.legs.reshape(len(s), -1) for s in (self.coverage.blocks[name], samples)
            )
            distance, rows = KDTree(known).query(given)
            if distance.max() * self.coverage.resolution_mas > 1e-3 or samples.angle.any():
                raise InputError(
                    f"this prior reads only {self.settings.mask} at "
                    f"{1e9 * self.settings.wavelength:g} nm and an angle of 0; "
                    "the bundled one reads any data"
                )
            values = observation.values[observation.coverage.slices[name]]
            vector[self.coverage.slices[name]][rows] = values
        return torch.from_numpy(vector)


def _logarithmic(stokes: Tensor) -> Tensor:
    return torch.cat([stokes[:, :1].clamp(min=_FAINTEST).log10(), stokes[:, 1:]], 1)
