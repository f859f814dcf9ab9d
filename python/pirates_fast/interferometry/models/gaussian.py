"""Unknowns with a prior."""

import math

import torch
from torch import Tensor, nn


class Gaussian(nn.Module):
    """Numbers with a Gaussian prior. Calling it gives them: mean + spread × `white`.

    With finite `freedom` ν the spread is itself uncertain, as if it had been estimated from ν
    samples, and the fit sets it by the evidence, up to `widest`. The prior is then Student's t.
    """

    def __init__(
        self,
        shape: int | tuple[int, ...] = (),
        mean: float = 0.0,
        spread: float = 1.0,
        freedom: float = math.inf,
        widest: float = math.inf,
    ) -> None:
        super().__init__()
        self.white = nn.Parameter(torch.zeros(shape), requires_grad=spread > 0)
        self.mean, self.spread, self.freedom, self.widest = mean, spread, freedom, widest
        self.expected_spread = spread

    def forward(self) -> Tensor:
        return self.mean + self.spread * self.white

    def likeliest_spread(self, white_power: float, measured: float) -> float:
        """MacKay's update, from Σ white² at the best fit and how many numbers the data fix."""
        power = self.freedom * self.expected_spread**2 + self.spread**2 * white_power
        return min(self.widest, math.sqrt(power / (self.freedom + measured)))

    def set_spread(self, spread: float) -> None:
        """Change the prior, and keep the values."""
        with torch.no_grad():
            self.white.mul_(self.spread / spread)
        self.spread = spread
