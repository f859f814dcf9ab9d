"""The magnitude kernel in pure torch: its reference, and the back end of other devices."""

import torch
from torch import Tensor


class MagnitudeTwin:
    """The loss, which autograd differentiates, and the projection's step."""

    def __init__(
        self, amplitudes: Tensor, weights: Tensor | None, background: float | None
    ) -> None:
        """A `background` selects the Poisson likelihood."""
        self.amplitudes, self.weights, self.background = amplitudes, weights, background
        self.axes = tuple(range(-amplitudes.ndim, 0))
        # Not norm="ortho": torch 2.13 on the CPU applies that twice at some sizes, such as 2048².
        self.scale = amplitudes.numel() ** -0.5

    def __call__(self, x: Tensor) -> Tensor:
        return self._total(self._transform(x))

    def residual(self, x: Tensor, muting: float = 0.0) -> tuple[Tensor, Tensor]:
        """The loss, and half its gradient."""
        spectrum = self._transform(x)
        if self.background is None:
            miss = spectrum - self.amplitudes * spectrum.sgn()
        else:
            model = spectrum.abs() ** 2 + (self.background + muting)
            miss = spectrum * (1 - (self.amplitudes**2 + muting) / model)
        if self.weights is not None:
            miss *= self.weights
        crop = (..., *(slice(x.shape[axis]) for axis in self.axes))
        back = torch.fft.ifftn(miss, dim=self.axes, norm="forward")[crop]
        return self._total(spectrum, muting), back * self.scale

    def _transform(self, x: Tensor) -> Tensor:
        return torch.fft.fftn(x * self.scale, self.amplitudes.shape, self.axes)

    def _total(self, spectrum: Tensor, muting: float = 0.0) -> Tensor:
        if self.background is None:
            loss = (spectrum.abs() - self.amplitudes).square()
        else:
            model = spectrum.abs().square() + (self.background + muting)
            ratio = (self.amplitudes.square() + muting) / model
            loss = model * (1 - ratio + ratio * torch.where(ratio > 0, ratio, 1).log())
        return (loss if self.weights is None else loss * self.weights).sum(self.axes)
