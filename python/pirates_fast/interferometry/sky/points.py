"""The points of the Fourier plane at which a sky is seen."""

import math
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ...ops.transform import TransformOp
from ..data.observation import Coverage
from ..data.spectra import nights
from .grid import Grid

_SAME_FREQUENCY, _SAME_DAY = 1e-6, 0.02  # of the highest frequency, and in days
_LEAST_SMEARING = 0.25  # radians over half the band, which costs a fringe 1% of its contrast


class Points:
    """The distinct legs of a coverage's baselines and triangles, in float64.

    The first lies at zero frequency and at the reference wavelength λ₀. Then comes zero frequency
    at each wavelength, for the flux by which the visibilities there are divided.
    """

    frequencies: Tensor  # (n, 2): cycles per mas east and north
    wavelength: Tensor  # (n,): metres
    width: Tensor  # (n,): the fractional bandwidth
    mjd: Tensor  # (n,)

    def __init__(self, coverage: Coverage, grid: Grid) -> None:
        self.grid, self.resolution_mas = grid, coverage.resolution_mas
        self.planes, self.reference = 3 if coverage.polarised else 1, coverage.reference_wavelength
        tables = []
        for samples in coverage.blocks.values():
            own = samples.wavelength, samples.bandwidth / samples.wavelength, samples.mjd
            legs = samples.legs
            each = np.repeat(np.stack(own, 1), legs.shape[1], 0)
            tables.append(np.column_stack([legs.reshape(-1, 2), each]))
        table = np.concatenate(tables)
        signs = np.where(table[:, :2] @ [1, math.e] < 0, -1.0, 1.0)
        table[:, :2] *= signs[:, None]
        colours, colour = np.unique(table[:, 2], return_inverse=True)
        steps = table[:, :2] * (self.resolution_mas / _SAME_FREQUENCY)
        first, point = distinct(*steps.T, colour, 1e6 * table[:, 3], table[:, 4] / _SAME_DAY)
        self.middle_mjd, self.days = (
            (table[:, 4].min() + table[:, 4].max()) / 2,
            np.ptp(table[:, 4]),
        )
        night = nights(table[:, 4])
        self.epochs = np.bincount(night, table[:, 4]) / np.bincount(night)
        """Each night's mean MJD."""
        colours = np.r_[self.reference, colours]
        zeros = np.zeros((len(colours), 5))
        zeros[:, 2], zeros[:, 4] = colours, self.middle_mjd
        columns = torch.as_tensor(np.concatenate([zeros, table[first]]))
        self.frequencies = columns[:, :2].contiguous()
        self.wavelength, self.width, self.mjd = columns[:, 2:].T.contiguous()
        self.is_chromatic, self.is_smeared = len(colours) > 2, bool(table[:, 3].any())
        self.wavelengths = torch.as_tensor(colours)
        self.colour = torch.as_tensor(np.r_[np.arange(len(colours)), 1 + colour[first]])
        """Each point's place among `wavelengths`, which is also the point that has its flux."""
        ends = np.cumsum([len(part) for part in tables])[:-1]
        parts = zip(np.split(len(colours) + point, ends), np.split(signs, ends), strict=True)
        self.legs = {
            name: [x.reshape(len(samples), -1) for x in part]
            for (name, samples), part in zip(coverage.blocks.items(), parts, strict=True)
        }
        """Each block's points (rows, legs), and signs that are −1 where a leg is reversed."""
        self._transforms: dict[tuple[Grid, int], tuple[TransformOp, Tensor]] = {}

    def __len__(self) -> int:
        return len(self.frequencies)

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def at_zero_frequency(self, wavelengths: Tensor) -> Self:
        """Points that give only fluxes: at λ₀, and then at these wavelengths."""
        other = copy(self)
        vars(other).pop("radius", None)
        other.wavelength = other.wavelengths = torch.cat([self.wavelengths[:1], wavelengths])
        other.width = torch.zeros_like(other.wavelength)
        other.frequencies, other.mjd = (
            other.width[:, None].repeat(1, 2),
            other.width + self.middle_mjd,
        )
        other.colour, other.legs, other._transforms = torch.arange(len(other.width)), {}, {}
        return other

    def in_float32(self) -> Self:
        """For tables of starts, which need no more."""
        other = copy(self)
        other.frequencies, other.radius = self.frequencies.float(), self.radius.float()
        return other

    @cached_property
    def radius(self) -> Tensor:
        """Each frequency's length."""
        return self.frequencies.norm(dim=1)

    def fading(self, cycles: Tensor) -> Tensor | float:
        """What a flat band leaves of fringes (..., n) that lie so many cycles from the centre."""
        if not self.is_smeared:
            return 1.0
        turn = (math.pi * self.width.to(cycles) * cycles).abs() + 1e-8
        return turn.sin() / turn  # torch's own sinc is not vectorised

    def fringes(self, cycles: Tensor, amplitude: Tensor | float = 1.0) -> Tensor:
        """The visibilities (..., n) of a source that lies so many cycles from the centre."""
        amplitude, phase = amplitude * self.fading(cycles), -2 * math.pi * cycles
        return torch.complex(amplitude * phase.cos(), amplitude * phase.sin())

    def transform(self, images: Tensor, grid: Grid, dtype: torch.dtype = torch.float64) -> Tensor:
        """The visibilities (..., planes, n) of grey images, averaged over each band."""
        key = grid, images.shape[-3]
        if key not in self._transforms:
            reach = grid.size * grid.pixel_mas / 2
            turn = math.pi * reach * float((self.width * self.radius).max())
            count = math.ceil(0.6 * turn + 1.5) if turn > _LEAST_SMEARING else 1
            nodes, weights = map(torch.as_tensor, np.polynomial.legendre.leggauss(count))
            scaled = self.frequencies * (1 + nodes[:, None] * self.width / 2)[..., None]
            per_pixel = scaled.view(-1, 2).cpu().numpy()[:, ::-1] * [1, -1] * grid.pixel_mas
            op = TransformOp(per_pixel[None], key[1], (grid.size, grid.size))
            self._transforms[key] = op, weights[:, None] / 2
        op, weights = self._transforms[key]
        seen = op(images.to(dtype).unsqueeze(-4)).squeeze(-3)
        return (seen.unflatten(-1, (len(weights), -1)) * weights.to(dtype)).sum(-2)


def distinct(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of rows that differ once they are rounded: the first of each kind, and each row's kind."""
    keys = np.rint(columns)
    order = np.lexsort(keys)
    is_new = np.r_[True, np.diff(keys[:, order]).any(0)]
    kinds = np.empty_like(order)
    kinds[order] = is_new.cumsum() - 1
    return order[is_new], kinds
