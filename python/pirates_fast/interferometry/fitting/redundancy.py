"""How much closure phases repeat each other.

Real phase noise arises on baselines, so the 816 triangles of g18 hold only 136 independent numbers,
and χ² would count each six times. Simulated noise is often independent per triangle instead. The
residuals tell the two apart: baseline noise closes, that is, baselines' phases explain it.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsmr

from ...ops.fringes import Fringes

_FEWEST_SPARE = 20  # triangles beyond the independent ones that it takes to tell
_PROBES = 4


def design_matrix(fringes: Fringes) -> csr_array:
    """Which of the fringes' powers and phases (measurements, those in use) each one sums."""
    count, outputs = len(fringes.point), fringes.terms.shape[1]
    used = fringes.terms < 3 * count
    rows = np.broadcast_to(np.arange(outputs), used.shape)[used]
    columns = np.unique((fringes.legs + count * fringes.is_phase)[used], return_inverse=True)[1]
    return csr_array((fringes.signs[used], (rows, columns)))


class Triangles:
    """One block's phases."""

    def __init__(self, design: csr_array, rows: np.ndarray) -> None:
        self.rows, self._design = rows, design[rows]
        white = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, len(rows)))
        self.rank = np.mean([_closing_power(self._design, probe) for probe in white])

    def repeats(self, residuals: np.ndarray, errors: np.ndarray) -> float:
        """The variance of what baselines can explain, over that of all residuals (in errors)."""
        count = len(self.rows)
        if count - self.rank < _FEWEST_SPARE or not residuals.any():
            return 1.0
        closing = _closing_power(self._design / (errors[:, None] / errors.min()), residuals)
        return max(1.0, float(closing / (residuals @ residuals) * count / self.rank))


def _closing_power(design: csr_array, phases: np.ndarray) -> float:
    explained = design @ lsmr(design, phases, atol=1e-3, btol=1e-3, maxiter=50)[0]
    return float(explained @ explained)
