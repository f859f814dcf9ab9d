"""Unknowns with a prior."""

import math
from collections.abc import Callable, Sequence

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
        self.expected_spread = self.usual_spread = spread  # for errors, and for the evidence
        self.understatement = 1.0  # of the variance, by the evidence

    def forward(self) -> Tensor:
        return self.mean + self.spread * self.white

    def set_spread(self, spread: float) -> None:
        """Change the prior, and keep the values."""
        with torch.no_grad():
            self.white.mul_(self.spread / spread)
        self.spread = spread


def likeliest_spreads(
    gaussians: Sequence[Gaussian], like: Tensor
) -> Callable[[Tensor, Tensor], Tensor]:
    """MacKay's update: from each one's Σ white² at the best fit, and how many of its numbers the
    data fix, to its variance over the present one."""
    freedom, understatement, usual, widest = like.new_tensor(
        [
            (g.freedom, g.understatement, g.usual_spread / g.spread, g.widest / g.spread)
            for g in gaussians
        ]
    ).T
    guess, most = freedom * usual**2, widest**2
    return lambda power, fixed: ((guess + understatement * power) / (freedom + fixed)).minimum(most)
