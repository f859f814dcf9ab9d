"""What lies between an object's intensities and a detector's counts."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .arrays import Shape, along_axes, frequencies, lags, per_item


@dataclass(frozen=True, eq=False)
class Instrument:
    """A Gaussian blur along each axis, as partial coherence gives; a flux for each frame; and a
    flat background. It serves any crop of its pattern, in FFT order."""

    background: float = 0.0  # photons in each pixel
    variances: tuple[float, ...] = ()  # of the blur, in pixels²
    flux: Tensor | None = None  # of each frame; any beyond have their nearest's
    parasites: Tensor | None = None  # (pixels, rank): the frequencies that hold foreign light

    def __call__(self, intensity: Tensor) -> Tensor:
        seen = self.blur(intensity)
        if self.flux is not None:
            seen = seen * self.exposure(intensity)
        return seen + self.background if self.background else seen

    def blur(self, intensity: Tensor) -> Tensor:
        if not any(self.variances):
            return intensity
        sizes = intensity.shape[-len(self.variances) :]
        pairs = zip(sizes, self.variances, strict=True)
        return along_axes(
            intensity, [_blurring(*pair, intensity.dtype, intensity.device) for pair in pairs]
        )

    def exposure(self, pattern: Tensor) -> Tensor:
        """The flux, shaped to multiply this pattern."""
        if self.flux is None:
            return pattern.new_ones(())
        frames = frequencies(len(pattern)).clamp(-(len(self.flux) // 2), (len(self.flux) - 1) // 2)
        return per_item(self.flux[frames], pattern).to(pattern.dtype)

    def excluded(self, shape: Shape) -> Tensor:
        """True at the parasites' pixels."""
        mask, sizes = torch.zeros(shape, dtype=torch.bool), torch.tensor(shape)
        if self.parasites is not None:
            within = ((self.parasites + sizes // 2) // sizes == 0).all(1)
            mask[tuple(self.parasites[within].T)] = True
        return mask


@lru_cache(6)
def _blurring(size: int, variance: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The discrete Gaussian, which has exactly this variance, however small."""
    kernel = special.ive(np.arange(size // 2 + 1), variance)
    return torch.from_numpy(np.where(kernel > 1e-9, kernel, 0)[lags(size)]).to(device, dtype)
