"""The `nrm_results` files of vampires_dpp."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...common.arrays import member_shapes, read_member
from ...common.errors import InputError, reading, require_range
from ...common.units import wrap
from ..data.masks import Mask, bundled_masks, hole_sets, mask_holes
from .vampires_file import Block, VampiresFile, baselines_of, closed_baselines, hole_count, inverted

_MOST_VALUES, _MOST_FILTERS = 200_000_000, 64
_DPP_PLANES = {"q": 2, "u": 3}  # after IQ and IU, which are uncalibrated
_SAME_MASK = 0.01  # the relative r.m.s. misfit of baselines' lengths, for rounding in a hole table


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
        if (holes := hole_count(len(uv))) < 3:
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
                        inverted(x, sigma, 1)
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
            "vampires_dpp results", name, closed_baselines(uv, triangles), triangles, filters
        )


def in_true_metres(file: VampiresFile, mask: Mask | None) -> VampiresFile:
    """vampires_dpp stores its mask turned, and times a factor that was tuned to put the fringes in
    place. The mask is known by the pattern of its baselines' lengths, which neither changes."""
    stored, candidates = np.hypot(*file.uv.T), [] if mask is None else [mask]
    for candidate in *candidates, *bundled_masks():
        true = np.hypot(*baselines_of(mask_holes(candidate)).T)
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


def _all_triangles(holes: int) -> np.ndarray:
    baseline = np.zeros((holes, holes), int)
    baseline[tuple(hole_sets(holes, 2).T)] = np.arange(math.comb(holes, 2))
    i, j, k = hole_sets(holes, 3).T
    return np.column_stack([baseline[i, j], baseline[j, k], baseline[i, k]])
