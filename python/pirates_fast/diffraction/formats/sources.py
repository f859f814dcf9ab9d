"""From a file, a folder, a glob or a list of frames to the array that it holds."""

import glob
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...common.compression import open_inflated
from ...common.errors import InputError, reading
from ..pattern import check_layout
from ..preparation.stacks import Frames, loaded
from . import archives, detectors, folders, images, text
from .stored import Request, Stored

Source = Path | str
"""A file, a folder of frames, or a glob. `FILE::NAME` names an array within a file."""
Sources = Source | Sequence[Source]

_HDF5_MARK, _HDF5_OFFSETS = b"\x89HDF\r\n\x1a\n", (0, 512, 1024, 2048)
_COMPRESSED = ".gz", ".bz2", ".xz"
_READERS: dict[str, Callable[[Request], Stored]] = {
    suffix: reader
    for suffixes, reader in {
        ".npy": archives.read_npy,
        ".npz": archives.read_npz,
        ".mat": archives.read_mat,
        ".tif .tiff .btf .tf8": images.read_tiff,
        ".png": images.read_png,
        ".fits .fit .fts": images.read_fits,
        ".mrc .mrcs .map .ccp4": images.read_mrc,
        ".txt .csv .tsv .dat .asc": text.read_text,
    }.items()
    for suffix in suffixes.split()
}
_WITH_NAMES = archives.read_npz, archives.read_mat, images.read_fits


def split_source(source: Source) -> tuple[Path, str | None]:
    name, _, inner = str(source).partition("::")
    return Path(name), inner or None


def first_of(sources: Sources) -> Source:
    if not isinstance(sources, Source) and not len(sources):
        raise InputError("no file was given")
    return sources if isinstance(sources, Source) else sources[0]


def is_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_HDF5_OFFSETS[-1] + len(_HDF5_MARK))
    return any(start.startswith(_HDF5_MARK, offset) for offset in _HDF5_OFFSETS)


@contextmanager
def open_stored(sources: Sources, role: str, dataset: str | None = None) -> Iterator[Stored]:
    """An array as its files have it. Where the format allows, nothing is loaded yet."""
    path, inner = split_source(first_of(sources))
    with ExitStack() as files:
        with reading(path, "a pattern" if role == "data" else f"a {role}"):
            request = Request(path, role, dataset or inner, files)
            if not isinstance(sources, Source) and len(sources) > 1:
                paths = folders.in_order([split_source(source)[0] for source in sources])
            elif path.is_dir():
                paths = folders.frames_in(path, role)
            elif not path.exists() and (matches := sorted(glob.glob(str(path)))):  # noqa: PTH207
                paths = folders.in_order(list(map(Path, matches)))
            else:
                paths = [path]
            is_one = len(paths) == 1
            stored = (
                _read_file(replace(request, path=paths[0])) if is_one else _stack(request, paths)
            )
            check_layout(stored.values.shape, stored.values.dtype, role, lazy=True)
        yield stored


def _stack(request: Request, paths: list[Path]) -> Stored:
    def read(path: Path) -> tuple[Stored, np.ndarray]:
        with reading(path.name, "a frame"), ExitStack() as files:
            stored = _read_file(replace(request, path=path, files=files))
            check_layout(stored.values.shape, stored.values.dtype, request.role)
            values = loaded(stored.values).squeeze().copy()
            if values.ndim != 2:
                raise InputError("holds several frames, so it cannot be one frame of a scan")
            for bad in stored.masks.values():
                values = np.ma.array(values, mask=loaded(bad).squeeze())
            return stored, values

    def frame(number: int) -> np.ndarray:
        values = read(paths[number])[1]
        if (values.shape, values.dtype) != (first.shape, first.dtype):
            raise InputError(f"{paths[number].name} differs in shape or type from {paths[0].name}")
        return values

    stored, first = read(paths[0])
    return Stored(
        Frames((len(paths), *first.shape), first.dtype, frame),
        stored.amplitudes,
        saturation=stored.saturation,
        geometry=stored.geometry,
        taken=f"{len(paths)} frames, from {paths[0].name} to {paths[-1].name}",
    )


def _read_file(request: Request) -> Stored:
    path = request.path
    if path.suffix.lower() in _COMPRESSED:
        plain = Path(request.files.enter_context(tempfile.TemporaryDirectory()), path.stem)
        with open_inflated(path) as inflated, plain.open("wb") as copy:
            shutil.copyfileobj(inflated, copy)
        request = replace(request, path=(path := plain))
    if path.suffix.lower() in (".cxi", ".h5", ".hdf5", ".nxs") or is_hdf5(path):
        from .hdf5 import read_hdf5

        return read_hdf5(request)
    reader = _READERS.get(path.suffix.lower(), detectors.read_detector_image)
    if request.name and reader not in _WITH_NAMES:
        raise InputError("has no named arrays to choose from")
    return reader(request)
