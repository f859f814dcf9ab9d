"""Arrays in NumPy's and MATLAB's files."""

import math
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.lib import format as npy

from ...common.arrays import member_shapes, read_member
from ...common.errors import InputError, require_version
from ..pattern import MOST_PIXELS, check_layout
from ..preparation.regions import MOST_UNASKED
from ..preparation.stacks import Frames, Stack
from .scans import Scan
from .stored import Request, Stored, among_named, is_image

CRYSTAL_KEY, CRYSTAL_VERSION = "pirates_fast_crystal", 1
_LONGEST_COLUMN = 2**20


def read_npy(request: Request) -> Stored:
    mapped = partial(npy.open_memmap, request.path, "r")
    values = mapped()
    if values.ndim == 3 and values.size > MOST_UNASKED and values.flags.c_contiguous:
        # One mapping would keep every page that was ever read in memory.
        return Stored(Frames(values.shape, values.dtype, lambda number: mapped()[number]))
    return Stored(values)


def read_npz(request: Request) -> Stored:
    path, shapes = request.path, member_shapes(request.path)
    if shapes.get(CRYSTAL_KEY) == ():
        require_version(int(read_member(path, CRYSTAL_KEY, lambda *_: None)), CRYSTAL_VERSION)

    def load(name: str, role: str) -> Stack:
        is_large = len(shapes[name]) == 3 and math.prod(shapes[name]) > MOST_UNASKED
        if is_large and (frames := _member_frames(request, name)):
            return frames
        return read_member(path, name, lambda shape, dtype, _: _check(shape, dtype, role))

    return replace(among_named(shapes, load, request), scan=npz_columns(request))


def npz_columns(request: Request) -> Scan:
    shapes = member_shapes(request.path)
    names = (n for n, s in shapes.items() if not is_image(s) and math.prod(s) <= _LONGEST_COLUMN)
    read = partial(read_member, request.path, check=lambda *_: None)
    return Scan({name: partial(read, name) for name in names})


def _check(shape: tuple[int, ...], dtype: np.dtype, role: str) -> None:
    """Whether an array may be loaded whole."""
    check_layout(shape, dtype, role, lazy=math.prod(shape) <= MOST_PIXELS)


def _member_frames(request: Request, name: str) -> Frames | None:
    archive = request.files.enter_context(zipfile.ZipFile(request.path))
    member = request.files.enter_context(archive.open(f"{name}.npy"))
    if npy.read_magic(member) != (1, 0):
        return None
    shape, by_columns, dtype = npy.read_array_header_1_0(member)
    start, size = member.tell(), math.prod(shape[1:]) * dtype.itemsize

    def frame(number: int) -> np.ndarray:
        member.seek(start + number * size)
        return np.frombuffer(member.read(size), dtype).reshape(shape[1:])

    return None if by_columns else Frames(shape, dtype, frame)


def read_mat(request: Request) -> Stored:
    """Up to version 7; later ones are HDF5. A struct's field is `scan/data` or `scan.data`."""
    arrays = _matlab_arrays(request)
    request = replace(request, name=request.name and request.name.replace(".", "/"))
    shapes = {name: values.shape for name, values in arrays.items()}
    stored = among_named(shapes, lambda name, _: arrays[name], request)
    return replace(stored, scan=Scan.of(arrays), taken=stored.taken.replace("/", "."))


def matlab_columns(request: Request) -> Scan:
    return Scan.of(_matlab_arrays(request))


def _matlab_arrays(request: Request) -> dict[str, np.ndarray]:
    """All are read, since a file that was cut may have lost the mask."""
    from scipy.io import loadmat, whosmat

    for name, shape, _ in whosmat(request.path):
        if math.prod(shape) > MOST_PIXELS:
            raise InputError(f"{name} has shape {shape}, past the limits; save it as version 7.3")
    return dict(_fields(loadmat(request.path, simplify_cells=True), ""))


def _fields(item: Any, path: str) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(item, dict | list):
        for name, inner in item.items() if isinstance(item, dict) else enumerate(item, 1):
            yield from _fields(inner, f"{path}/{name}")
    elif (values := np.asarray(item)).dtype.kind in "biufc":
        yield path[1:], values
