"""Detectors' own images: TIFF stacks, EDF and the other formats of fabio, and folders of frames."""

import logging
import re
from collections import Counter
from pathlib import Path

import numpy as np

from ...common.errors import InputError
from ..analysis.geometry import HC_EV_M, LENGTHS, Geometry
from ..pattern import check_layout
from .stored import Stored

_ESRF_KEYS = {"wavelength": "WaveLength", "distance": "SampleDistance", "pixel_size": "PSize_1"}
_FRAME_SUFFIXES = re.compile(
    r".*?(\.(tiff?|edf|cbf|img|mccd|sfrm|npy)(\.gz|\.bz2)?)", re.IGNORECASE
)


def read_tiff(path: Path, role: str, dataset: str | None) -> Stored:
    import tifffile

    with tifffile.TiffFile(path) as file:
        first, pages = file.series[0], len(file.series)
        check_layout((pages, *first.shape), first.dtype, role)
        return Stored(np.squeeze([series.asarray() for series in file.series]))


def read_detector_image(path: Path, role: str, dataset: str | None) -> Stored:
    import fabio

    logging.getLogger("fabio").setLevel(logging.CRITICAL)
    header = fabio.openheader(str(path)).header
    if all(sides := [int(header.get(f"Dim_{n}", n == 3)) for n in (3, 2, 1)]):
        check_layout(tuple(sides), np.dtype(float), role)
    with fabio.open(str(path)) as image:
        check_layout((image.nframes, *image.shape), np.dtype(image.dtype), role)
        values = np.squeeze([frame.data for frame in image.frames()])
        if getattr(image, "incomplete_file", False):
            raise InputError("is cut short")
    known = {}
    for name, key in _ESRF_KEYS.items():
        found = re.fullmatch(
            r"\s*(\d*\.?\d+(?:e[-+]?\d+)?)\s*(\w*)\s*", str(header.get(key, "")).lower()
        )
        if found and (unit := found[2] or "m") in LENGTHS:
            known[name] = float(found[1]) * LENGTHS[unit]
    if header.get("PSize_2", header.get("PSize_1")) != header.get("PSize_1"):
        known.pop("pixel_size", None)
    if known.get("wavelength"):
        known["energy_ev"] = HC_EV_M / known["wavelength"]
    return Stored(values, geometry=Geometry.plausible(known))


def frame_files(folder: Path) -> list[Path]:
    """The numbered series in a folder, in the order of its numbers."""
    files = [p for p in folder.iterdir() if _FRAME_SUFFIXES.fullmatch(p.name) and p.name[0] != "."]
    series = Counter(re.sub(r"\d+", "#", path.name) for path in files)
    if not series:
        raise InputError("holds no frames: TIFF, EDF, CBF or .npy")
    if len(long := [name for name, count in series.items() if count > 1]) != 1:
        raise InputError(
            f"must hold one numbered series of frames, not {', '.join(long or series)}"
        )
    numbered = {
        tuple(map(int, re.findall(r"\d+", path.name))): path
        for path in files
        if re.sub(r"\d+", "#", path.name) == long[0]
    }
    numbers = np.array(sorted(numbered))
    steps = np.diff(numbers, axis=0)
    if len(numbers) != series[long[0]] or (uneven := (steps != steps[0]).any(1)).any():
        at = (
            numbered[tuple(numbers[uneven.argmax()])].name
            if len(numbers) == series[long[0]]
            else long[0]
        )
        raise InputError(f"has frames missing, or of another scan, after {at}")
    return [numbered[key] for key in sorted(numbered)]
