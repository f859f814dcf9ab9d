"""Smooth phases as series of Legendre polynomials, on arrays that span −1 to 1 along each axis."""

import itertools
from functools import lru_cache, reduce

import numpy as np
import torch
from torch import Tensor

from .arrays import power

_BODY, _SKIN = 0.77, 0.06  # the radius of a typical object, and how far that varies
_SAMPLES = 20  # along each axis of such an object's array
_MOST_SAMPLES = 3000  # of a phase's slope along each axis


def places(size: int) -> Tensor:
    """The middles of so many voxels."""
    return (torch.arange(size) - (size - 1) / 2) / (size / 2)


def legendre(size: int, degree: int) -> Tensor:
    """(size, degree + 1)."""
    return torch.from_numpy(np.polynomial.legendre.legvander(places(size).numpy(), degree)).float()


def powers(rank: int, degree: int) -> np.ndarray:
    """Each term's degree along each axis, in rising order of their sum."""
    every = itertools.product(range(degree + 1), repeat=rank)
    return np.array(sorted((term for term in every if sum(term) <= degree), key=sum))


class Orthonormal:
    """The terms of `powers`, made orthonormal over a typical object.

    `series` has a row of Legendre coefficients for each, and `orders` their total degrees.
    """

    def __init__(self, rank: int, degree: int) -> None:
        terms, basis = powers(rank, degree), legendre(_SAMPLES, degree).double().contiguous()
        columns = np.ravel_multi_index(tuple(terms.T), (degree + 1,) * rank)
        self.points = torch.cartesian_prod(*[places(_SAMPLES)] * rank)
        weights = torch.sigmoid((_BODY - self.points.norm(dim=1)) / _SKIN).double()
        values = reduce(torch.kron, [basis] * rank)[:, columns]
        weighted = values * weights[:, None] / weights.sum()
        mixing = torch.linalg.cholesky(values.T @ weighted).inverse()
        self.orders = torch.from_numpy(terms.sum(1)).float()
        self.series = torch.zeros(len(columns), (degree + 1) ** rank)
        self.series[:, columns] = mixing.float()
        self._analysis = (weighted @ mixing.T).float()

    def terms_of(self, values: Tensor) -> Tensor:
        """The coefficients of fields that are given at `points`."""
        return values @ self._analysis


orthonormal = lru_cache(8)(Orthonormal)


def carrier(x: Tensor, degree: int) -> Tensor:
    """The polynomial whose slopes best match those of one object's phase."""
    own, rows, slopes = x.nan_to_num(), [], []
    terms, bases, tables = _tables(tuple(x.shape), degree, x.device)
    for axis, size in enumerate(x.shape):
        turn = own.narrow(axis, 1, size - 1) * own.narrow(axis, 0, size - 1).conj()
        strength = power(turn).sqrt().sqrt()
        strength /= strength.max()
        lit = torch.nonzero(strength > 0.3)
        at = lit[:: 1 + len(lit) // _MOST_SAMPLES].unbind(1)
        factors = (table[i] for table, i in zip(tables[axis], at, strict=True))
        weight = strength[at]
        rows.append(reduce(torch.mul, factors, weight[:, None]))
        slopes.append(turn[at].angle() * weight)
    design, wanted = torch.cat(rows).double(), torch.cat(slopes).double()
    normal = design.T @ design
    normal.diagonal().add_(1e-7 * normal.trace() / len(normal) + 1e-12)
    series = torch.linalg.solve(normal.cpu(), (wanted @ design).cpu())
    phase = torch.zeros([degree + 1] * x.ndim).index_put_(terms, series.float()).to(x.device)
    for basis in bases:
        phase = phase.movedim(0, -1) @ basis.T
    return phase


@lru_cache(8)
def _tables(
    shape: tuple[int, ...], degree: int, device: torch.device
) -> tuple[tuple[Tensor, ...], list[Tensor], list[list[Tensor]]]:
    """Each term's degree along each axis; that axis's polynomials; and for the slope along each
    axis, the terms' factors (places, terms) along all."""
    terms = torch.from_numpy(powers(len(shape), degree)[1:]).unbind(1)
    bases = [legendre(size, degree) for size in shape]
    plain = [basis[:, own].to(device) for basis, own in zip(bases, terms, strict=True)]
    tables = [[*plain[:k], own.diff(dim=0), *plain[k + 1 :]] for k, own in enumerate(plain)]
    return terms, [basis.to(device) for basis in bases], tables
