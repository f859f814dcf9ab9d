"""Read the two VAMPIRES pipelines' files: IDL `diffdata` and vampires_dpp `nrm_results`."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...common.arrays import member_shapes, read_member
from ...common.errors import InputError, reading, require_range
from ...common.units import wrap
from ..data.correlation import from_samples, side_by_side
from ..data.masks import MAX_HOLES, Mask, bundled_masks, hole_sets, mask_holes
from ..data.observation import PHASE_BLOCKS, Coverage, Observation, Samples, Target

_MOST_IDL_BYTES, _MOST_VALUES, _MOST_FILTERS = 100_000_000, 200_000_000, 64
_IDL_NAMES = {"q_ratio": "vhvv", "q_phase": "cp", "u_ratio": "vhvvu", "u_phase": "cpu"}
_DPP_PLANES = {"q": 2, "u": 3}  # after IQ and IU, which are uncalibrated
_IDL_SUFFIXES = ".idlvar", ".sav"
VAMPIRES_SUFFIXES = *_IDL_SUFFIXES, ".npz"
_SAME_MASK = 0.01  # the relative r.m.s. misfit of baselines' lengths, for rounding in a hole table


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
        if not (count := _hole_count(len(self.uv))):
            return None
        holes = -np.vstack([[0, 0], self.uv[: count - 1]])
        fits = np.allclose(_baselines(holes), self.uv, atol=1e-3)
        return holes - holes.mean(0) if fits else None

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


def read_vampires(path: Path, mask: Mask | None = None) -> VampiresFile:
    """A file of either pipeline. `mask` is the one that it was taken with, if that is known."""
    return read_idl(path) if _is_idl(path) else _in_true_metres(read_dpp(path), mask)


def without_diagnostics(
    paths: list[Path], angles: list[float]
) -> tuple[list[Path], list[float], list[str]]:
    """Pass over IDL files of other calibration types in a list that has type 0, and note it.

    There may be an angle for each of the given files or for each of those that remain.
    """
    kept = [path for path in paths if not _diagnostic_type(path)]
    if kept == paths or not any(map(_is_idl, kept)):
        return paths, angles, []
    if len(angles) == len(paths):
        angles = [angle for angle, path in zip(angles, paths, strict=True) if path in kept]
    types = ", ".join(sorted(set(filter(None, map(_diagnostic_type, paths)))))
    note = f"left out {len(paths) - len(kept)} IDL files of the diagnostic calibrations {types}"
    return kept, angles, [note]


def _is_idl(path: Path) -> bool:
    return path.suffix.lower() in _IDL_SUFFIXES


def _diagnostic_type(path: Path) -> str | None:
    """An IDL file's calibration type, unless that is 0. Only the end of its name records it."""
    found = re.search(r"_([1-6][a-h])$", path.stem, re.IGNORECASE)
    return found[1] if found and _is_idl(path) else None


def read_idl(path: Path | str) -> VampiresFile:
    """Ratios are of amplitudes, H over V; phases are V - H in radians. Old files have no phases,
    no wavelength, and their baselines as lengths and azimuths."""
    from scipy.io import readsav

    with reading(path, "an IDL save file"):
        if diagnostic := _diagnostic_type(Path(path)):
            raise InputError(
                f"is named as calibration type {diagnostic}, a diagnostic whose ratios are "
                "inverted; give the full calibration, whose name ends in _0"
            )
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


def _in_true_metres(file: VampiresFile, mask: Mask | None) -> VampiresFile:
    """vampires_dpp stores its mask turned, and times a factor that was tuned to put the fringes in
    place. The mask is known by the pattern of its baselines' lengths, which neither changes."""
    stored, candidates = np.hypot(*file.uv.T), [] if mask is None else [mask]
    for candidate in *candidates, *bundled_masks():
        true = np.hypot(*_baselines(mask_holes(candidate)).T)
        if len(true) != len(stored):
            continue
        scale = stored @ true / (true @ true)
        if np.linalg.norm(stored - scale * true) < _SAME_MASK * np.linalg.norm(stored):
            name = f"the mask {candidate}" if isinstance(candidate, str) else "the given mask"
            note = f"u and v were {scale:.4f} times those of {name}, and were rescaled to it"
            return replace(file, uv=file.uv / scale, notes=(note,) * int(abs(scale - 1) > 1e-4))
    note = (
        "u and v are from no known mask, so the pipeline's factor on them remains and the image's "
        "scale may be 10% off; give the mask's holes, in the pipeline's order"
    )
    return replace(file, notes=(note,))


def _baselines(holes: np.ndarray) -> np.ndarray:
    first, second = hole_sets(len(holes), 2).T
    return holes[first] - holes[second]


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
