"""Correlation matrices of errors. SciPy is imported late, since it would slow `pirates info`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...common.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_CHANCE = 0.25


def checked_correlation(matrix: np.ndarray | csr_array, count: int) -> csr_array:
    from scipy.sparse import csr_array

    matrix = csr_array(matrix, dtype=float)
    if matrix.shape != (count, count):
        raise InputError(f"expected correlations of shape {(count, count)}, not {matrix.shape}")
    flaws = abs(matrix.data) - 1, abs(matrix.diagonal() - 1), abs((matrix - matrix.T).data)
    if not all((flaw < 1e-4).all() for flaw in flaws):
        raise InputError("the correlations must be symmetric, from -1 to 1, and 1 on the diagonal")
    return matrix


def is_correlated(matrix: csr_array) -> np.ndarray:
    """Which measurements are correlated with another."""
    return (matrix != 0).sum(1) > 1


def side_by_side(matrices: Sequence[csr_array | None], sizes: Sequence[int]) -> csr_array:
    """The correlations of independent sets of measurements. None stands for no correlations."""
    from scipy import sparse

    pairs = zip(matrices, sizes, strict=True)
    return sparse.block_diag([sparse.eye_array(n) if m is None else m for m, n in pairs], "csr")


def rescaled(matrix: csr_array | None, factors: np.ndarray) -> csr_array | None:
    """The correlations after each measurement's share in them is multiplied by its factor: -1 for
    one that changes sign, or less than 1 for one that gains independent noise."""
    if matrix is None:
        return None
    matrix = (matrix * factors * factors[:, None]).tocsr()
    matrix.setdiag(1)
    return matrix


def from_samples(samples: np.ndarray) -> csr_array | None:
    """An estimate from resampled data (samples, n), shrunk by the share of it that is chance.

    It is None if that share is large: what is left would hide how much phases repeat each other.
    """
    from scipy.sparse import csr_array

    count, size = samples.shape
    with np.errstate(invalid="ignore", divide="ignore"):
        found = np.nan_to_num(np.corrcoef(samples, rowvar=False)).reshape(size, size)
    np.fill_diagonal(found, 0)
    chance = (((1 - found**2) ** 2).sum() - size) / (count - 1) / max((found**2).sum(), 1e-30)
    return csr_array((1 - chance) * found + np.eye(size)) if chance < _MOST_CHANCE else None
