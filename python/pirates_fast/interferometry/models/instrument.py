"""What the instrument does to the observables."""

import numpy as np
import torch
from torch import Tensor, nn

from ...common.errors import require_range
from ..data.observation import RATIO_BLOCKS, Coverage
from .gaussian import Gaussian

_TAILS = 3.0  # ν of both priors: calibration sometimes fails by far more than is usual


class Instrument(nn.Module):
    """A factor on all V², and one on the Q and U ratios of each angle and wavelength.

    The first two arguments are the σ of their priors, and 0 holds them at 1. With `excess_noise`,
    the likelihood may find that each block's noise exceeds its errors.
    """

    group: Tensor

    def __init__(
        self, vis2_scale: float = 0.04, ratio_offset: float = 0.005, excess_noise: bool = True
    ) -> None:
        super().__init__()
        require_range("the uncertainty of the scale of V²", vis2_scale, 0, 1)
        require_range("the uncertainty of the ratios' offsets", ratio_offset, 0, 1)
        self.spreads, self.excess_noise = (vis2_scale, ratio_offset), excess_noise

    def start(self, coverage: Coverage) -> None:
        rows = np.flatnonzero(coverage.within(RATIO_BLOCKS))
        columns = [coverage.within(["u_ratio"]), *map(coverage.column, ("angle", "wavelength"))]
        keys, of_row = np.unique(np.column_stack(columns)[rows], axis=0, return_inverse=True)
        self.names = [
            f"{'QU'[int(is_u)]} at {np.degrees(angle):g} deg, {1e9 * colour:.4g} nm"
            for is_u, angle, colour in keys
        ]
        group = coverage.within(["vis2"]).astype(int)  # 0 has no factor, and 1 is V²
        group[rows] = 2 + of_row
        self.register_buffer("group", torch.tensor(group))
        self.log_scale = Gaussian(1, 0, self.spreads[0] * ("vis2" in coverage.blocks), _TAILS)
        self.log_offsets = Gaussian(len(keys), 0, self.spreads[1] * bool(len(keys)), _TAILS)

    @property
    def gaussians(self) -> list[Gaussian]:
        """In the order of the sky kernel's values."""
        return [self.log_scale, self.log_offsets]

    def forward(self) -> Tensor:
        """The factor of each group of measurements."""
        scale = self.log_scale()
        return torch.cat([torch.zeros_like(scale), scale, self.log_offsets()]).exp()
