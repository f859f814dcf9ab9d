"""The observables kernel in pure torch, as a separable DFT in real arithmetic."""

import numpy as np
import torch
from torch import Tensor

from ..common.units import wrap
from .fringes import Fringes


class ObservablesTwin:
    """Serves devices without a native kernel, checks the kernel, and exposes visibilities."""

    def __init__(
        self, fringes: Fringes, size: tuple[int, int], dtype: torch.dtype, device: torch.device
    ) -> None:
        def waves(axis: int) -> Tensor:
            offset = np.arange(size[axis]) - size[axis] // 2
            phase = 2 * np.pi * np.outer(offset, fringes.frequency[:, axis])
            return torch.tensor(np.stack([np.cos(phase), np.sin(phase)], 1), dtype=dtype).to(device)

        self._waves_y = waves(0)  # (rows, 2, points)
        self._waves_x = waves(1).flatten(1)  # (columns, 2 points)
        self._analyser = torch.tensor(fringes.analyser, dtype=dtype).to(device)
        self._point, self._terms, self._analysed, self._is_phase = (
            torch.tensor(array, device=device)
            for array in (fringes.point, fringes.terms, fringes.analysed, fringes.is_phase)
        )
        self._floor = 1e-32 if dtype == torch.float64 else 1e-14

    def __call__(self, stokes: Tensor, analytic: Tensor | None = None) -> Tensor:
        """Images (..., planes, rows, columns) to observables (..., outputs)."""
        return self.assemble(*self.beams(stokes, analytic))

    def spectrum(self, stokes: Tensor) -> Tensor:
        """The DFT of each plane, (..., planes, 2, points), with the real part first."""
        cos_x, sin_x = (stokes @ self._waves_x).chunk(2, -1)
        cos_y, sin_y = self._waves_y.unbind(1)
        real = (cos_y * cos_x - sin_y * sin_x).sum(-2)
        return torch.stack([real, -(sin_y * cos_x + cos_y * sin_x).sum(-2)], -2)

    def beams(self, stokes: Tensor, analytic: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Visibilities of I + P and of I - P, each (..., 2, fringes)."""
        spectrum = self.spectrum(stokes)
        planes = (spectrum if analytic is None else spectrum + analytic).unbind(-3)
        # Planes are mixed one by one: torch 2.13 compiles a sum over a slice of them wrongly.
        (i, flux_i), *rest = ((x.index_select(-1, self._point), x[..., :1, :1]) for x in planes)
        if not rest:
            return i / flux_i, i / flux_i
        cos, sin = self._analyser
        p, flux_p = (cos * q + sin * u for q, u in zip(*rest, strict=True))
        return (i + p) / (flux_i + flux_p), (i - p) / (flux_i - flux_p)

    def assemble(self, h: Tensor, v: Tensor) -> Tensor:
        """The observables of these beams."""
        (h_re, h_im), (v_re, v_im) = h.unbind(-2), v.unbind(-2)
        power_h, power_v = h_re**2 + h_im**2, v_re**2 + v_im**2
        ratio = (power_v + self._floor) / (power_h + self._floor)
        real = torch.where(self._analysed, v_re * h_re + v_im * h_im, v_re)
        imaginary = torch.where(self._analysed, (v_im - h_im) * h_re - (v_re - h_re) * h_im, v_im)
        null = real**2 + imaginary**2 < self._floor**2
        phase = torch.atan2(imaginary, torch.where(null, 1.0, real))
        total = self.gather(torch.where(self._analysed, ratio, power_v), phase, -phase)
        return torch.where(self._is_phase, wrap(total), total)

    def gather(self, power: Tensor, phase: Tensor, reversed_phase: Tensor) -> Tensor:
        """Sum per-fringe quantities (..., fringes) over the legs of each output."""
        values = torch.cat([power, phase, reversed_phase, torch.zeros_like(power[..., :1])], -1)
        return values.index_select(-1, self._terms.flatten()).unflatten(-1, (3, -1)).sum(-2)
