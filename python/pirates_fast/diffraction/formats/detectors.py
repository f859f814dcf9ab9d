"""Detectors' own images: EDF, CBF and the other formats of fabio."""

import base64
import hashlib
import logging
import math
import re
from collections.abc import Mapping

import numpy as np

from ...common.errors import InputError
from ...common.unit_names import converted
from ..geometry import HC_EV_M, Geometry
from ..pattern import check_layout
from .stored import Request, Stored

_ESRF_KEYS = {"wavelength": "WaveLength", "distance": "SampleDistance", "pixel_size": "PSize_1"}
_CBF_MARK, _CBF_SECTION, _CBF_DATA = (
    b"###CBF",
    b"--CIF-BINARY-FORMAT-SECTION--",
    b"\x0c\x1a\x04\xd5",
)
_CBF_TYPE = re.compile(r"(un)?signed (8|16|32|64)-bit integer")


def read_detector_image(request: Request) -> Stored:
    import fabio

    logging.getLogger("fabio").setLevel(logging.CRITICAL)
    path, role = request.path, request.role
    with path.open("rb") as file:
        if is_cbf := file.peek().upper().startswith(_CBF_MARK) or path.suffix.lower() == ".cbf":
            _verify_cbf(file.read())
    header = fabio.openheader(str(path)).header
    if is_cbf and not _CBF_TYPE.fullmatch(header.get("X-Binary-Element-Type", "")):
        raise InputError("is damaged: it names no type of integer")  # fabio would guess one
    if all(sides := [int(header.get(f"Dim_{n}", n == 3)) for n in (3, 2, 1)]):
        check_layout(tuple(sides), np.dtype(float), role)
    with fabio.open(str(path)) as image:
        shape = (image.nframes, *image.shape)
        check_layout(shape, np.dtype(image.dtype), role, lazy=image.nframes < 16)
        frames = [_without_dummies(frame.data, frame.header, role) for frame in image.frames()]
        if getattr(image, "incomplete_file", False):
            raise InputError("is cut short")
    return Stored(np.ma.stack(frames).squeeze(), geometry=_geometry(header))


def _verify_cbf(data: bytes) -> None:
    """fabio only logs a wrong checksum, and searches for ever if one of the marks is missing."""
    header, mark, rest = data.partition(_CBF_DATA)
    size = re.search(rb"X-Binary-Size:\s*(\d+)", header)
    if not (mark and size and _CBF_SECTION in header and _CBF_SECTION in rest[int(size[1]) :]):
        raise InputError("is cut short or damaged")
    count = re.search(rb"X-Binary-Number-of-Elements:\s*(\d+)", header)
    sides = re.findall(rb"X-Binary-Size-\w+-Dimension:\s*(\d+)", header)
    if count and int(count[1]) != math.prod(map(int, sides)):
        raise InputError("is damaged: its sizes disagree")
    stated = re.search(rb"[\w+/]{22}==", header.partition(_CBF_SECTION)[2])  # Content-MD5
    digest = hashlib.md5(rest[: int(size[1])], usedforsecurity=False).digest()
    if stated and stated[0] != base64.b64encode(digest):
        raise InputError("is damaged: its checksum is wrong")


def _without_dummies(values: np.ndarray, header: Mapping[str, str], role: str) -> np.ndarray:
    """EDF marks bad pixels with `Dummy`, give or take `DDummy`. A dummy of 0 means none."""
    dummy, tolerance = (float(header.get(key) or 0) for key in ("Dummy", "DDummy"))
    if abs(dummy) <= tolerance or role in ("mask", "support"):
        return values
    return np.ma.array(values, mask=np.isclose(values, dummy, 1e-7, tolerance))


def _geometry(header: Mapping[str, str]) -> Geometry:
    known = {}
    for name, key in _ESRF_KEYS.items():
        text = str(header.get(key, "")).lower()
        if found := re.fullmatch(r"\s*(\d*\.?\d+(?:e[-+]?\d+)?)\s*(\w*)\s*", text):
            known[name] = converted(float(found[1]), found[2] or "m", "m")
    if header.get("PSize_2", header.get("PSize_1")) != header.get("PSize_1"):
        known.pop("pixel_size", None)
    if wavelength := known.get("wavelength"):
        known["energy_ev"] = HC_EV_M / wavelength
    return Geometry.plausible(known)
