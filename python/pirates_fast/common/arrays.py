"""NumPy's archives, read without unpickling and without inflating what is too large."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from .errors import InputError

Check = Callable[[tuple[int, ...], np.dtype, str], None]
"""Refuses an array by its shape and type. The last argument is its name."""


def read_member(path: Path | str, name: str, check: Check) -> np.ndarray:
    """An array of an .npz archive."""
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
        check(*_header(member), name)
        member.seek(0)
        array = npy.read_array(member)
        if member.read(1):  # the checksum is verified only at the end
            raise InputError(f"is damaged: {name} is longer than its header says")
        return array


def member_shapes(path: Path | str) -> dict[str, tuple[int, ...]]:
    """The arrays of an .npz archive."""
    shapes = {}
    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as member:
                shapes[name.removesuffix(".npy")] = _header(member)[0]
    return shapes


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    old = npy.read_magic(member) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(member)
    return shape, dtype
