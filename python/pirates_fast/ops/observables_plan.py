"""The tables of the observables kernel, as csrc/observables/plan.h lays them out."""

from dataclasses import dataclass

import numpy as np
import torch

from .._core import PAD
from .fringes import Fringes

# The largest L2 error, over a row of pixels, of any one wave: at the level of rounding.
_TOLERANCE = {torch.float32: 5e-7, torch.float64: 2e-14}


@dataclass(frozen=True, eq=False)
class Tables:
    """The kernel's `Shape`, and its `Plan`'s arrays in order."""

    shape: tuple[int, ...]
    arrays: tuple[torch.Tensor, ...]


def build_tables(
    fringes: Fringes, planes: int, size: tuple[int, int], dtype: torch.dtype
) -> Tables:
    """Tables on the CPU, for images of `size` (rows, columns)."""
    basis_y, weights_y, even_y = _axis(fringes.frequency[:, 0], size[0], _TOLERANCE[dtype])
    basis_x, weights_x, even_x = _axis(fringes.frequency[:, 1], size[1], _TOLERANCE[dtype])
    weights_y, weights_x = _pad(weights_y), _pad(weights_x)
    points, count, outputs = weights_y.shape[1], len(fringes.point), fringes.terms.shape[1]
    reals = basis_y, _pad(basis_x), _pad(basis_x.T), weights_y, weights_x, _pad(weights_x.T)

    terms = fringes.terms.ravel()
    used = np.flatnonzero(terms < 3 * count)
    subtracted = terms[used] >= 2 * count
    value = terms[used] - count * subtracted
    order = np.argsort(value, kind="stable")
    indices = (
        fringes.point,
        np.searchsorted(fringes.point, np.arange(points + 1)),
        fringes.terms,
        np.searchsorted(value[order], np.arange(2 * count + 1)),
        np.where(subtracted, ~(used % outputs), used % outputs)[order],
    )
    return Tables(
        (planes, *size, len(basis_y), even_y, len(basis_x), even_x, points, count, outputs),
        tuple(
            torch.tensor(np.ascontiguousarray(array), dtype=kind, device="cpu")
            for arrays, kind in (((*reals, fringes.analyser), dtype), (indices, torch.int32))
            for array in arrays
        ),
    )


def _axis(frequency: np.ndarray, n: int, tolerance: float) -> tuple[np.ndarray, np.ndarray, int]:
    """A basis (rank, n) of one axis's waves, their weights (rank, points), and its even count."""
    offset, radius = np.arange(n) - n // 2, np.arange(n // 2 + 1)
    # Many points are stood in for by an even sample of their range, several to each cycle.
    samples = np.abs(frequency)
    if len(samples) > 4 * len(radius):
        samples = np.linspace(0, min(samples.max(), 0.5), 4 * len(radius))
    bases, weights = [], []
    for wave, parity in (np.cos, 1), (np.sin, np.sign(offset)):
        _, strength, rows = np.linalg.svd(wave(2 * np.pi * np.outer(samples, radius)), False)
        rows = rows[: max(1, np.count_nonzero(strength > tolerance))]
        bases.append(rows[:, np.abs(offset)] * parity)
        chunks = np.array_split(frequency, 1 + len(frequency) // 8192)
        weights.append(np.hstack([rows @ wave(2 * np.pi * np.outer(radius, f)) for f in chunks]))
    return np.vstack(bases), np.vstack(weights), len(bases[0])


def _pad(table: np.ndarray) -> np.ndarray:
    return np.pad(table, ((0, 0), (0, -table.shape[1] % PAD)))
