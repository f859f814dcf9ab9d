"""The IDL pipeline's `diffdata` files."""

import re
from pathlib import Path

import numpy as np

from ...common.errors import InputError, reading, require_range
from ..data.observation import PHASE_BLOCKS
from .vampires_file import Block, VampiresFile, closed_baselines, inverted

IDL_SUFFIXES = ".idlvar", ".sav"
_MOST_IDL_BYTES = 100_000_000
_IDL_NAMES = {"q_ratio": "vhvv", "q_phase": "cp", "u_ratio": "vhvvu", "u_phase": "cpu"}


def read_idl(path: Path | str) -> VampiresFile:
    """Ratios are of amplitudes, H over V; phases are V - H in radians. Old files have no phases,
    no wavelength, and their baselines as lengths and azimuths."""
    from scipy.io import readsav

    with reading(path, "an IDL save file"):
        if diagnostic := diagnostic_type(Path(path)):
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
                blocks[block] = inverted(column(name, count), column(f"{name}err", count), 2)
            elif phased:
                phases, errors = (column(key, len(triangles)) for key in (name, f"{name}err"))
                blocks[block] = Block(phases, errors)
        kind, name = "VAMPIRES diffdata (IDL)", Path(path).stem.removeprefix("diffdata_")
        name = name.partition("_PABinNum")[0]
        return VampiresFile(
            kind, name, closed_baselines(uv, triangles), triangles, [blocks], wavelength
        )


def without_diagnostics(
    paths: list[Path], angles: list[float]
) -> tuple[list[Path], list[float], list[str]]:
    """Pass over IDL files of other calibration types in a list that has type 0, and note it.

    There may be an angle for each of the given files or for each of those that remain.
    """
    kept = [path for path in paths if not diagnostic_type(path)]
    if kept == paths or not any(map(is_idl, kept)):
        return paths, angles, []
    if len(angles) == len(paths):
        angles = [angle for angle, path in zip(angles, paths, strict=True) if path in kept]
    types = ", ".join(sorted(set(filter(None, map(diagnostic_type, paths)))))
    note = f"left out {len(paths) - len(kept)} IDL files of the diagnostic calibrations {types}"
    return kept, angles, [note]


def is_idl(path: Path) -> bool:
    return path.suffix.lower() in IDL_SUFFIXES


def diagnostic_type(path: Path) -> str | None:
    """An IDL file's calibration type, unless that is 0. Only the end of its name records it."""
    found = re.search(r"_([1-6][a-h])$", path.stem, re.IGNORECASE)
    return found[1] if found and is_idl(path) else None
