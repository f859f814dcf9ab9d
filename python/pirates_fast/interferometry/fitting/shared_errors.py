"""Errors that the channels of one baseline or triangle share."""

import numpy as np
import torch
from torch import Tensor

from ..data.binning import spectra
from ..data.observation import Samples

_FEWEST_CHANNELS, _CHANNELS_PER_RIPPLE, _MOST_RIPPLES = 12, 4, 16


class Spectra:
    """One block's rows by spectrum, and the slow cosines along each long one."""

    def __init__(self, samples: Samples) -> None:
        labels = spectra(samples)
        sizes, order = np.bincount(labels), np.lexsort([samples.wavelength, labels])
        self.labels, self.sizes = torch.from_numpy(labels), torch.from_numpy(sizes)
        self.long = np.flatnonzero(sizes >= _FEWEST_CHANNELS)
        lengths, starts = sizes[self.long, None], (sizes.cumsum() - sizes)[self.long, None]
        channel = np.arange(lengths.max(initial=0))
        self.rows = torch.from_numpy(order[starts + np.minimum(channel, lengths - 1)])
        k = 1 + np.arange(min(len(channel) // _CHANNELS_PER_RIPPLE, _MOST_RIPPLES))[:, None]
        n = lengths[:, None]
        is_used = (channel < n) & (k <= n // _CHANNELS_PER_RIPPLE)
        cosines = np.sqrt(2 / n) * np.cos(np.pi * k * (channel + 0.5) / n) * is_used
        self.cosines = torch.from_numpy(cosines).float()  # (long, k, channels), orthonormal
        self.strengths = torch.from_numpy(is_used[..., :1].sum(-1) / k.T).float()

    def sums(self, x: Tensor) -> Tensor:
        """From (..., rows) to (..., spectra)."""
        return x.new_zeros(*x.shape[:-1], len(self.sizes)).index_add(-1, self.labels, x)


class Sharing:
    """Called on residuals (..., n), it makes them independent.

    In units of each channel's own error, a spectrum is off by `offset` × `exposure`, and ripples
    by `ripple` times as much. `volume` is the logarithm of that covariance's determinant.
    """

    def __init__(
        self, of: Spectra, exposure: Tensor, offset: Tensor | float, ripple: Tensor | float
    ) -> None:
        self._of, self._shared = of, offset * exposure
        power = of.sums(exposure**2)
        root = (1 + offset**2 * power).sqrt()
        self._removed = self._shared / (root * (1 + root))[of.labels]
        ripples = (ripple * of.strengths) ** 2 * power[of.long, None]
        self._damping = 1 - (1 + ripples).rsqrt()
        self.volume = 2 * root.log().sum() + ripples.log1p().sum()

    def __call__(self, residuals: Tensor) -> Tensor:
        of = self._of
        sums = of.sums(self._shared * residuals)
        white = residuals - self._removed * sums.index_select(-1, of.labels)
        if not len(of.long):
            return white
        cosines = of.cosines.to(white.dtype)
        amplitudes = self._damping * torch.einsum("gkc,...gc->...gk", cosines, white[..., of.rows])
        ripples = torch.einsum("gkc,...gk->...gc", cosines, amplitudes)
        return white.index_add(-1, of.rows.flatten(), ripples.flatten(-2), alpha=-1)
