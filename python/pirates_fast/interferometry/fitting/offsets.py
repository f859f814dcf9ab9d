"""Instrumental offsets of the ratios: a free factor on each block, at each angle and wavelength."""

import numpy as np
import torch
from torch import Tensor

from ..data.observation import RATIO_BLOCKS, Observation


class RatioOffsets:
    """The factors are solved for whenever an image is compared with the data."""

    def __init__(self, observation: Observation, device: torch.device) -> None:
        coverage = observation.coverage
        rows = np.flatnonzero(coverage.within(RATIO_BLOCKS))
        columns = (
            coverage.within(["u_ratio"]),
            coverage.column("angle"),
            coverage.column("wavelength"),
        )
        keys, group = np.unique(np.column_stack(columns)[rows], axis=0, return_inverse=True)
        self.names = [
            f"{'QU'[int(is_u)]} at {np.degrees(angle):g} deg, {1e9 * colour:.4g} nm"
            for is_u, angle, colour in keys
        ]
        # Azimuthal polarisation moves as many ratios up as down, so the median is a first guess.
        medians = [np.median(observation.values[rows][group == k]) for k in range(len(keys))]
        self._first = torch.tensor(medians, dtype=torch.float32, device=device).clamp(0.5, 2)
        self._rows, self._group = (torch.tensor(x, device=device) for x in (rows, group))

    def first_guess(self, like: Tensor) -> Tensor:
        return self.spread(self._first.to(like.device), like)

    def solve(self, model: Tensor, values: Tensor, weights: Tensor) -> Tensor:
        """The factors (..., groups) that best take the model to the values, despite outliers."""
        model, values = ((x * weights)[..., self._rows] for x in (model, values))
        factors = self._first
        for _ in range(3):
            trust = 1 / (9 + (factors.detach()[..., self._group] * model.detach() - values) ** 2)
            zeros = model.new_zeros(*model.shape[:-1], len(self._first))
            above, below = (
                zeros.index_add(-1, self._group, trust * model * x) for x in (values, model)
            )
            factors = above / (below + 1e-30)
        return factors

    def spread(self, factors: Tensor, like: Tensor) -> Tensor:
        """A factor for every measurement."""
        rows, group = self._rows.to(like.device), self._group.to(like.device)
        return torch.ones_like(like).index_copy(-1, rows, factors[..., group].to(like.dtype))
