"""How much closure phases repeat each other.

Real phase noise arises on baselines, so the 816 triangles of g18 hold only 136 independent numbers,
and χ² would count each six times. Simulated noise is often independent per triangle instead. The
residuals tell the two apart: baseline noise closes, that is, baselines' phases explain it.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...ops.fringes import Fringes

_FEWEST_SPARE = 20  # triangles beyond the independent ones that it takes to tell
_PROBES = 4
_ITERATIONS, _CONVERGED = 50, 1e-5  # of a least-squares fit; the share that a step adds to it


class Design:
    """Each measurement as a signed sum of a few terms. Importing SciPy's sparse matrices would take
    longer than all that a fit does with this one."""

    def __init__(self, terms: np.ndarray, signs: np.ndarray) -> None:
        """Both are (legs, measurements). A sign of 0 marks a leg that is not used."""
        used, self._columns = signs != 0, np.zeros(terms.shape, int)
        labels, self._columns[used] = np.unique(terms[used], return_inverse=True)
        self._signs, self.width = signs.astype(float), len(labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Design":
        """Those measurements, with only the terms that they use."""
        return Design(self._columns[:, rows], self._signs[:, rows])

    def times(self, terms: np.ndarray) -> np.ndarray:
        return (self._signs * terms[self._columns]).sum(0)

    def transpose_times(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._columns.ravel(), (self._signs * values).ravel(), self.width)

    def dense(self) -> np.ndarray:
        """(terms, measurements)."""
        matrix = np.zeros((self.width, count := self._signs.shape[1]), np.float32)
        np.add.at(matrix, (self._columns, np.arange(count)), self._signs)
        return matrix


class Closures:
    """Which of the fringes' powers and phases each measurement sums."""

    def __init__(self, fringes: Fringes, blocks: Iterable[slice]) -> None:
        count = len(fringes.point)
        signs = fringes.signs * (fringes.terms < 3 * count)
        self.design = Design(fringes.legs + count * fringes.is_phase, signs)
        self._blocks = list(blocks)

    @cached_property
    def independent(self) -> list[Tensor]:
        """For each block, dense columns (k, its measurements) of the design that span it."""
        found = []
        for columns in (self.design[block].dense() for block in self._blocks):
            gram = columns @ columns.T + 1e-9 * np.eye(len(columns))
            found.append(torch.from_numpy(columns[np.linalg.cholesky(gram).diagonal() > 0.01]))
        return found


class Triangles:
    """One block's phases."""

    def __init__(self, design: Design, rows: np.ndarray) -> None:
        self.rows, self._design = rows, design[rows]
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
        left, direction, norm, power = phases, np.zeros(self._design.width), np.inf, 0.0
        for _ in range(_ITERATIONS):
            pull = self._design.transpose_times(weights * left)
            previous, norm = norm, pull @ pull
            direction = pull + norm / previous * direction
            change = weights * self._design.times(direction)
            step = norm / (change @ change + 1e-300)
            left, power = left - step * change, power + step * norm
            if not step * norm > _CONVERGED * power:
                break
        return power
