"""The Gauss-Newton curvature of a posterior whose unknowns have priors of unit variance."""

import torch
from torch import Tensor

from ...ops.gram import lower_gram

_MOST_SINGLE = 3e4  # a row's sum of squares, up to which float32's rounding is far below the noise


class Curvature:
    """For a Jacobian R (rows, unknowns), the unknowns have the covariance (1 + RᵀR)⁻¹, and the
    residuals, before any fit, 1 + RRᵀ. Only the smaller of these is factorised, as LLᵀ; a square
    root of the other follows by Andrews's formula (1968, AIAA Journal 6, 1165)."""

    def __init__(self, rows: Tensor, precise: bool) -> None:
        """Unless it must be `precise`, it takes float32 where that will do."""
        self._is_tall = len(rows) >= rows.shape[1]
        wide = rows.T if self._is_tall else rows
        if precise or not wide.square().sum(1).max() < _MOST_SINGLE:
            wide = wide.double()
        self._wide, self.rows = wide, wide.T if self._is_tall else wide
        gram = lower_gram(wide) if wide.numel() else wide @ wide.T
        gram.diagonal().mul_(1 + 10 * torch.finfo(wide.dtype).eps).add_(1)
        self._factor, failed = torch.linalg.cholesky_ex(gram)
        self._raised = self._factor.clone()
        self._raised.diagonal().add_(1)
        self.log_volume = torch.inf if failed else 2 * float(self._factor.diagonal().log().sum())
        """The logarithm of the prior's determinant over the posterior's."""

    def root(self, vectors: Tensor) -> Tensor:
        """S × vectors (unknowns, k), where SSᵀ is the unknowns' covariance."""
        vectors = vectors.to(self._wide)
        if self._is_tall:
            return _solve(self._factor.T, vectors, upper=True).double()
        return self._less(vectors, self._raised, self._factor)

    def root_transposed(self, vectors: Tensor) -> Tensor:
        """Sᵀ × vectors (unknowns, k)."""
        return self._whitened(vectors, self._is_tall)

    def covariance(self, vectors: Tensor) -> Tensor:
        """SSᵀ × vectors (unknowns, k)."""
        if self._is_tall:
            return self.root(self.root_transposed(vectors))
        return self._less(vectors.to(self._wide), self._factor, self._factor)

    def marginalised(self, changes: Tensor) -> Tensor:
        """Changes (rows, k) of the residuals, in units of the noise and of all that the unknowns
        could imitate."""
        return self._whitened(changes, not self._is_tall)

    def _whitened(self, vectors: Tensor, is_factorised: bool) -> Tensor:
        vectors = vectors.to(self._wide)
        if is_factorised:
            return _solve(self._factor, vectors).double()
        return self._less(vectors, self._factor, self._raised)

    def _less(self, vectors: Tensor, first: Tensor, second: Tensor) -> Tensor:
        # Rows times a matrix are several times quicker than its transpose times columns.
        solved = _solve(second.T, _solve(first, self._wide @ vectors), upper=True)
        return (vectors - (solved.T @ self._wide).T).double()


def _solve(triangle: Tensor, vectors: Tensor, upper: bool = False) -> Tensor:
    return torch.linalg.solve_triangular(triangle, vectors, upper=upper)
