"""What the files of both VAMPIRES pipelines hold, in this package's conventions."""

import math
from dataclasses import dataclass

import numpy as np

from ...common.errors import InputError, require_range
from ..data.correlation import from_samples, side_by_side
from ..data.masks import MAX_HOLES, hole_sets
from ..data.observation import PHASE_BLOCKS, Coverage, Observation, Samples, Target


@dataclass(frozen=True, eq=False)
class Block:
    """One filter's measurements, in this package's conventions."""

    values: np.ndarray
    errors: np.ndarray
    samples: np.ndarray | None = None  # (samples, n), which vary as the values do


@dataclass(frozen=True, eq=False)
class VampiresFile:
    """What a file stores, in the instrument's frame."""

    kind: str
    name: str
    uv: np.ndarray  # (baselines, 2), in metres
    triangles: np.ndarray  # (triangles, 3): the baselines ij, jk and ik
    filters: list[dict[str, Block]]
    wavelength: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def holes(self) -> np.ndarray | None:
        """Their positions about their mean, if the baselines are all pairs of them, in order."""
        if not (count := hole_count(len(self.uv))):
            return None
        holes = -np.vstack([[0, 0], self.uv[: count - 1]])
        fits = np.allclose(baselines_of(holes), self.uv, atol=1e-3)
        return holes - holes.mean(0) if fits else None

    def observation(self, number: int, wavelength: float, bandwidth: float) -> Observation:
        """One filter's data."""
        blocks, holes = self.filters[number], hole_count(len(self.uv))
        pairs = hole_sets(holes, 2) if holes else np.tile([0, 1], (len(self.uv), 1))
        ij, jk, _ = self.triangles.T
        places = (
            (self.uv, pairs),
            (np.stack([self.uv[ij], self.uv[jk]], 1), np.column_stack([pairs[ij], pairs[jk, 1]])),
        )
        baselines, triangles = (
            Samples(uv, np.array(wavelength), stations=ends, bandwidth=np.array(bandwidth))
            for uv, ends in places
        )
        coverage = Coverage(
            {name: triangles if name in PHASE_BLOCKS else baselines for name in blocks},
            self.holes,
            on_sky=False,
        )
        ordered = [blocks[name] for name in coverage.blocks]
        values, errors = np.hstack([[block.values, block.errors] for block in ordered])
        correlation = None
        if any(block.samples is not None for block in ordered):
            correlation = side_by_side(
                [None if b.samples is None else from_samples(b.samples) for b in ordered],
                [len(block.values) for block in ordered],
            )
        return Observation.from_usable(coverage, values, errors, Target(self.name), correlation)


def baselines_of(holes: np.ndarray) -> np.ndarray:
    first, second = hole_sets(len(holes), 2).T
    return holes[first] - holes[second]


def inverted(ratios: np.ndarray, errors: np.ndarray, power: int) -> Block:
    """From (H / V)^(1 / power) to V / H."""
    ratios = np.where(ratios > 0, ratios, np.nan)
    return Block(ratios**-power, power * errors * ratios ** -(power + 1))


def hole_count(baselines: int) -> int:
    """Of a mask with so many baselines, or 0 if there is none."""
    holes = round((1 + math.sqrt(1 + 8 * baselines)) / 2)
    require_range("the number of holes", holes, 2, MAX_HOLES)
    return holes if math.comb(holes, 2) == baselines else 0


def closed_baselines(uv: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The nearest baselines whose triangles close exactly. Rounding in a file would otherwise make
    each triangle's third leg a baseline of its own."""
    if not len(triangles):
        return uv
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import lsmr

    if not np.isfinite(uv).all() or triangles.min() < 0 or triangles.max() >= len(uv):
        raise InputError("has baselines that are not finite, or triangles that name none")
    cells = np.arange(triangles.size) // 3, triangles.ravel()
    closure = csr_array((np.tile([1.0, 1, -1], len(triangles)), cells), (len(triangles), len(uv)))
    gaps = closure @ uv
    if abs(gaps).max() > 0.02 * abs(uv).max():
        raise InputError("has triangles that do not close: its baselines are in an unknown order")
    return uv - np.column_stack([lsmr(closure, gap, atol=1e-12, btol=1e-12)[0] for gap in gaps.T])
