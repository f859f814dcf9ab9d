"""How much closure phases repeat each other.

Real phase noise arises on baselines, so the 816 triangles of g18 hold only 136 independent numbers,
and χ² would count each six times. Simulated noise is often independent per triangle instead. The
data tell the two apart: baseline noise closes, that is, some set of baseline phases explains it.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsmr

from ...ops.fringes import Fringes
from ..data.correlation import is_correlated
from ..data.observation import PHASE_BLOCKS, Observation

_MIN_SPARE = 20  # triangles beyond the independent ones that it takes to tell


def independent_errors(
    observation: Observation, errors: np.ndarray, fringes: Fringes
) -> np.ndarray:
    """Errors with which the measurements can be fitted as if they were independent.

    Measurements that come with their correlations are left to those.
    """
    widened, correlation = errors.copy(), observation.correlation
    stated = np.zeros(len(errors), bool) if correlation is None else is_correlated(correlation)
    for name in PHASE_BLOCKS:
        rows = np.flatnonzero(observation.coverage.within([name]) & ~stated)
        widened[rows] *= np.sqrt(_repeats(fringes, rows, observation.values[rows], errors[rows]))
    return widened


def _repeats(fringes: Fringes, rows: np.ndarray, phases: np.ndarray, errors: np.ndarray) -> float:
    """The variance of what the baselines can explain, over that of independent noise."""
    # Phases add up only if none has wrapped; a null turns them by π, which changes no noise.
    phases = phases - np.pi * np.round(phases / np.pi)
    usable = abs(phases) + 2 * errors < np.pi / 4
    count = int(usable.sum())
    if count < _MIN_SPARE:
        return 1.0
    legs, signs = (table[:, rows[usable]] for table in (fringes.legs, fringes.signs))
    errors = errors[usable]
    cells = np.tile(np.arange(count), 3), legs.ravel()
    closure = csr_array(((signs / errors).ravel(), cells), shape=(count, len(fringes.point)))

    def unexplained(data: np.ndarray) -> np.ndarray:
        return (data - closure @ lsmr(closure, data, atol=1e-8, btol=1e-8, maxiter=200)[0]) ** 2

    white = np.random.default_rng(0).choice([-1.0, 1.0], count)
    if_independent = unexplained(white)
    spare = if_independent.sum()
    if spare < _MIN_SPARE:
        return 1.0
    share = unexplained(phases[usable] / errors).sum() / spare
    # Independent noise gives a share of 1, give or take; only a clear shortfall counts.
    independent = min(1.0, share / 0.6)
    return independent + (1 - independent) * count / max(count - spare, 1)
