"""How much closure phases repeat each other.

Real phase noise arises on baselines, so the 816 triangles of g18 hold only 136 independent numbers,
and χ² would count each six times. Simulated noise is often independent per triangle instead. The
residuals tell the two apart: baseline noise closes, that is, baselines' phases explain it.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from ...ops.fringes import Fringes

_FEWEST_SPARE = 20  # triangles beyond the independent ones that it takes to tell
_PROBES = 4
_ITERATIONS, _CONVERGED = 50, 1e-5  # of a least-squares fit; the share that a step adds to it


class Closures:
    """Which of the fringes' powers and phases each measurement sums."""

    def __init__(self, fringes: Fringes, blocks: Iterable[slice]) -> None:
        count, outputs = len(fringes.point), fringes.terms.shape[1]
        used = fringes.terms < 3 * count
        rows = np.broadcast_to(np.arange(outputs), used.shape)[used]
        terms = (fringes.legs + count * fringes.is_phase)[used]
        columns = np.unique(terms, return_inverse=True)[1]
        self.design = csr_array((fringes.signs[used], (rows, columns)))  # (measurements, terms)
        self._blocks = list(blocks)

    @cached_property
    def independent(self) -> list[Tensor]:
        """For each block, dense columns (k, its measurements) of the design that span it."""
        found = []
        for design in (self.design[block] for block in self._blocks):
            columns = design[:, np.unique(design.indices)].T
            gram = (columns @ columns.T).toarray() + 1e-9 * np.eye(columns.shape[0])
            is_new = np.linalg.cholesky(gram).diagonal() > 0.01
            found.append(torch.from_numpy(columns.toarray()[is_new].astype(np.float32)))
        return found


class Triangles:
    """One block's phases."""

    def __init__(self, design: csr_array, rows: np.ndarray) -> None:
        self.rows, self._design = rows, design[rows]
        self._transpose = self._design.T.tocsr()
        white = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, len(rows)))
        self.rank = np.mean([self._closing_power(probe, np.ones(len(rows))) for probe in white])

    def repeats(self, residuals: np.ndarray, errors: np.ndarray) -> float:
        """The variance of what baselines can explain, over that of all residuals (in errors)."""
        count = len(self.rows)
        if count - self.rank < _FEWEST_SPARE or not residuals.any():
            return 1.0
        closing = self._closing_power(residuals, errors.min() / errors)
        return max(1.0, float(closing / (residuals @ residuals) * count / self.rank))

    def _closing_power(self, phases: np.ndarray, weights: np.ndarray) -> float:
        """The power of their least-squares fit by the weighted design, by conjugate gradients."""
        left, direction, norm, power = phases, np.zeros(self._design.shape[1]), np.inf, 0.0
        for _ in range(_ITERATIONS):
            pull = self._transpose @ (weights * left)
            previous, norm = norm, pull @ pull
            direction = pull + norm / previous * direction
            change = weights * (self._design @ direction)
            step = norm / (change @ change + 1e-300)
            left, power = left - step * change, power + step * norm
            if not step * norm > _CONVERGED * power:
                break
        return power
