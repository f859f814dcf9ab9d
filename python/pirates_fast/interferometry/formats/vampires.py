"""Read the two VAMPIRES pipelines' files: IDL `diffdata` and vampires_dpp `nrm_results`."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...common.arrays import member_shapes, read_member
from ...common.errors import InputError, reading, require_range
from ...common.units import wrap
from ..data.correlation import from_samples, side_by_side
from ..data.masks import MAX_HOLES, hole_sets
from ..data.observation import PHASE_BLOCKS, Coverage, Observation, Samples, Target

_MOST_IDL_BYTES, _MOST_VALUES, _MOST_FILTERS = 100_000_000, 200_000_000, 64
_IDL_NAMES = {"q_ratio": "vhvv", "q_phase": "cp", "u_ratio": "vhvvu", "u_phase": "cpu"}
_DPP_PLANES = {"q": 2, "u": 3}  # after IQ and IU, which are uncalibrated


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

    def observation(self, number: int, wavelength: float, bandwidth: float) -> Observation:
        """One filter's data."""
        blocks, holes = self.filters[number], _hole_count(len(self.uv))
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


def read_idl(path: Path | str) -> VampiresFile:
    """Ratios are of amplitudes, H over V; phases are V - H in radians. Old files have no phases,
    no wavelength, and their baselines as lengths and azimuths."""
    from scipy.io import readsav

    with reading(path, "an IDL save file"):
        require_range("the size in bytes", Path(path).stat().st_size, 0, _MOST_IDL_BYTES)
        stored = readsav(str(path))

        def column(name: str, length: int | None = None) -> np.ndarray:
            if name not in stored:
                raise InputError(f"has no {name}, so it is not a diffdata file of VAMPIRES")
            values = np.array(stored[name], float).ravel()
            if length not in (None, len(values)):
                raise InputError(f"has {len(values)} values of {name}, where {length} are needed")
            return values

        count, wavelength = len(column("vhvv")), None
        lengths = column("blengths", count)
        if "u_coords" in stored:
            uv = np.column_stack([column("u_coords", count), column("v_coords", count)])
            wavelength = float(f"{lengths.sum() / np.hypot(*uv.T).sum():.6g}")
            uv *= wavelength
        else:
            azimuths = column("bazims", count)
            uv = lengths[:, None] * np.column_stack([np.cos(azimuths), np.sin(azimuths)])
        phased = "cp" in stored and "u_coords" in stored
        triangles = (column("bs2bl_ix") if phased else np.zeros(0)).astype(int).reshape(-1, 3)
        blocks = {}
        for block, name in _IDL_NAMES.items():
            if block not in PHASE_BLOCKS:
                blocks[block] = _inverted(column(name, count), column(f"{name}err", count), 2)
            elif phased:
                phases, errors = (column(key, len(triangles)) for key in (name, f"{name}err"))
                blocks[block] = Block(phases, errors)
        kind, name = "VAMPIRES diffdata (IDL)", Path(path).stem.removeprefix("diffdata_")
        name = name.partition("_PABinNum")[0]
        return VampiresFile(kind, name, _closed(uv, triangles), triangles, [blocks], wavelength)


def read_dpp(path: Path | str) -> VampiresFile:
    """Ratios are of V², H over V; phases are (H - V) / 2 in degrees. Arrays are (IQ IU Q U, filter,
    measurement), and bootstrap samples have one more axis in front."""
    with reading(path, "a NumPy archive"):
        names = member_shapes(path)

        def array(name: str, shape: tuple[int, ...]) -> np.ndarray:
            if name not in names:
                raise InputError(f"has no {name}, so it is not an nrm_results file of vampires_dpp")

            def check(found: tuple[int, ...], _: np.dtype, name: str) -> None:
                if len(found) != len(shape) or any(n not in (-1, m) for n, m in zip(shape, found)):  # noqa: B905
                    wanted = ", ".join("any" if n < 0 else str(n) for n in shape)
                    raise InputError(f"has {name} of shape {found}, not ({wanted})")
                require_range(f"the size of {name}", math.prod(found), 1, _MOST_VALUES)

            return np.asarray(read_member(path, name, check), float)

        count = array("visibilities", (4, -1, -1)).shape[1:]
        require_range("the number of filters", count[0], 1, _MOST_FILTERS)
        uv = np.column_stack([array(axis, count[1:]) for axis in "uv"])
        if (holes := _hole_count(len(uv))) < 3:
            raise InputError(f"has {len(uv)} baselines, which is not all pairs of a mask's holes")
        triangles = _all_triangles(holes)
        filters: list[dict[str, Block]] = [{} for _ in range(count[0])]
        for kind, name, n in (
            ("ratio", "visibilities", len(uv)),
            ("phase", "closure_phases", len(triangles)),
        ):
            shape = 4, len(filters), n
            values, errors = array(name, shape), array(f"{name}_err", shape)
            samples = array(f"{name}_samples", (-1, *shape)) if f"{name}_samples" in names else None
            for number, blocks in enumerate(filters):
                for stokes, plane in _DPP_PLANES.items():
                    x, sigma = values[plane, number], errors[plane, number]
                    block = (
                        _inverted(x, sigma, 1)
                        if kind == "ratio"
                        else Block(wrap(np.radians(-2 * x)), np.radians(2 * sigma))
                    )
                    # Both conversions reverse every sign in a block, which keeps its correlations.
                    drawn = (
                        None if samples is None or len(samples) < 3 else samples[:, plane, number]
                    )
                    blocks[f"{stokes}_{kind}"] = Block(block.values, block.errors, drawn)
        name = Path(path).stem.removesuffix("_nrm_results")
        return VampiresFile(
            "vampires_dpp results", name, _closed(uv, triangles), triangles, filters
        )


def _inverted(ratios: np.ndarray, errors: np.ndarray, power: int) -> Block:
    """From (H / V)^(1 / power) to V / H."""
    ratios = np.where(ratios > 0, ratios, np.nan)
    return Block(ratios**-power, power * errors * ratios ** -(power + 1))


def _hole_count(baselines: int) -> int:
    """Of a mask with so many baselines, or 0 if there is none."""
    holes = round((1 + math.sqrt(1 + 8 * baselines)) / 2)
    require_range("the number of holes", holes, 2, MAX_HOLES)
    return holes if math.comb(holes, 2) == baselines else 0


def _all_triangles(holes: int) -> np.ndarray:
    baseline = np.zeros((holes, holes), int)
    baseline[tuple(hole_sets(holes, 2).T)] = np.arange(math.comb(holes, 2))
    i, j, k = hole_sets(holes, 3).T
    return np.column_stack([baseline[i, j], baseline[j, k], baseline[i, k]])


def _closed(uv: np.ndarray, triangles: np.ndarray) -> np.ndarray:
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
