"""Bandwidth smearing.

A channel measures the mean of V over its band. Another wavelength sees the same image at another
scale, so that mean is the V of the image averaged over scales: a radial blur about the centre.
"""

import math

import numpy as np
import torch
from torch import Tensor

from ..data.observation import Coverage

_LEAST_LOSS = 0.01  # of fringe contrast at the field's edge, below which smearing is ignored
_SIMILAR = 1.2  # fractional bandwidths within this factor share one blur


def bands(coverage: Coverage, radius_mas: float) -> list[tuple[np.ndarray, float]]:
    """Sets of measurements with their fractional bandwidth, which is 0 if it does not matter."""
    widths = coverage.column("bandwidth") / coverage.column("wavelength")
    left, found = np.ones(len(widths), bool), []
    ignored = ~left
    while left.any():
        members = left & (widths >= widths[left].max() / _SIMILAR)
        width = float(widths[members].mean())
        if (
            1 - np.sinc(min(1, width * coverage.frequency[members].max() * radius_mas))
            > _LEAST_LOSS
        ):
            found.append((members, width))
        else:
            ignored |= members
        left &= ~members
    return found + [(ignored, 0.0)] * bool(ignored.any())


class Blur:
    """Averages images over a flat band of this fractional width, on a grid with room for that.

    The result is right for frequencies up to `highest`, in cycles per pixel.
    """

    def __init__(self, size: tuple[int, int], width: float, highest: float) -> None:
        rows, columns = (side + 2 * math.ceil(side * width / 4 + 3) for side in size)
        self.size = rows, columns
        turn = math.pi * width * highest * math.hypot(*size) / 2  # of the phase, over half the band
        nodes, weights = np.polynomial.legendre.leggauss(math.ceil(0.6 * turn + 1.5))
        scales = 1 + width * nodes / 2
        self.scales, self.weights = scales, weights / 2  # of the mean over the band
        down, across = (
            _scalings(n, m, scales, highest) for n, m in zip(size, self.size, strict=True)
        )
        # Side by side, so that the sum over scales is part of one product.
        self._arrays = np.hstack(list(down * weights[:, None, None] / 2)), across.swapaxes(1, 2)
        self._tensors: dict[tuple[torch.dtype, torch.device], list[Tensor]] = {}

    def __call__(self, images: Tensor) -> Tensor:
        key = images.dtype, images.device
        if key not in self._tensors:
            with torch.inference_mode(False):
                self._tensors[key] = [
                    torch.tensor(a).to(images.dtype).to(key[1]) for a in self._arrays
                ]
        down, across = self._tensors[key]
        return down @ (images.unsqueeze(-3) @ across).flatten(-3, -2)


def _scalings(old: int, new: int, scales: np.ndarray, highest: float) -> np.ndarray:
    """Matrices (scales, new, old) that stretch an axis, fitted to the waves that are measured."""
    frequencies = np.linspace(0, min(highest, 0.5), 2 * math.ceil(new * min(highest, 0.5)) + 16)

    def waves(places: np.ndarray) -> np.ndarray:
        phase = 2 * np.pi * np.outer(frequencies, places)
        return np.vstack([np.cos(phase), np.sin(phase)])

    before, after = np.arange(old) - old // 2, np.arange(new) - new // 2
    same, inverse = after[:, None] == before, np.linalg.pinv(waves(after), 1e-6)
    return np.array([same + inverse @ (waves(scale * before) - waves(before)) for scale in scales])
