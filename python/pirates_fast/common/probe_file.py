"""Probe sets on disk: what radiative transfer writes and training reads.

A probe set is an HDF5 file with `stokes` (count, 3, n, n), one chunk a probe, and
`star_radius_mas` (count). Probes of one scene are neighbours; `views` says how many there are.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from .errors import InputError, reading, require_version

FORMAT = "pirates_fast probes"
VERSION = 1


def create_probe_file(
    path: Path, count: int, size: int, attributes: dict[str, Any], parts: Iterable[dict]
) -> None:
    """Write parts in order. Each maps the two datasets' names to the next rows."""
    with h5py.File(path, "w") as file:
        file.attrs.update({"format": FORMAT, "version": VERSION, **attributes})
        cube = (3, size, size)
        file.create_dataset("stokes", (count, *cube), "f4", chunks=(1, *cube), compression="lzf")
        file.create_dataset("star_radius_mas", (count,), "f4")
        start = 0
        for part in parts:
            stop = min(start + len(part["stokes"]), count)
            for name in file:
                file[name][start:stop] = part[name][: stop - start]
            start = stop


class ProbeSet:
    """An open probe set, which reads images only when asked."""

    def __init__(self, file: h5py.File) -> None:
        if file.attrs.get("format") != FORMAT:
            raise InputError("is not a probe set; make one with `pirates probes`")
        require_version(file.attrs["version"], VERSION)
        self.attributes = {name: np.asarray(value).item() for name, value in file.attrs.items()}
        self.pixel_mas: float = self.attributes["pixel_mas"]
        self.views: int = self.attributes["views"]
        self.star_radius_mas: np.ndarray = file["star_radius_mas"][()]
        self._stokes = file["stokes"]

    def __len__(self) -> int:
        return len(self.star_radius_mas)

    def stokes(self, indices: Iterable[int]) -> np.ndarray:
        """Cubes (len(indices), 3, n, n), in any order."""
        return np.stack([self._stokes[index] for index in indices])


@contextmanager
def open_probes(path: Path | str) -> Iterator[ProbeSet]:
    """Open a probe set for reading."""
    with reading(path, "a probe set"):
        file = h5py.File(path)
    with file:
        with reading(path, "a probe set"):
            probes = ProbeSet(file)
        yield probes
