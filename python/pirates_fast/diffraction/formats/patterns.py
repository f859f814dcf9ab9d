"""From a file in any format to a prepared pattern."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...common.errors import InputError, reading
from ..pattern import Pattern, check_layout
from ..preparation.steps import Preparation, prepare
from . import archives, frames
from .stored import Stored

Source = Path | str
"""A file or a folder of frames. `FILE::NAME` names an array within a file."""

_HDF5_MARK, _HDF5_OFFSETS = b"\x89HDF\r\n\x1a\n", (0, 512, 1024, 2048)
_MOST_MASKED = 0.7
_READERS = {
    ".npy": archives.read_npy,
    ".npz": archives.read_npz,
    ".mat": archives.read_mat,
    ".tif": frames.read_tiff,
    ".tiff": frames.read_tiff,
}


def read_pattern(
    path: Source,
    settings: Preparation | None = None,
    *,
    dataset: str | None = None,
    mask: Source | None = None,
    good: Source | None = None,
    dark: Source | None = None,
    flat: Source | None = None,
) -> Pattern:
    """Read a 2D or 3D pattern, and `prepare` it with whatever its file says about it.

    `mask` is not zero at bad pixels, and `good` is zero there. They add to the file's own mask,
    unless they name an array of that file. `dark` and `flat` take the place of the file's own.
    "none" does without the file's mask, dark or flat field.
    """
    settings, stored = settings or Preparation(), read_stored(path, "data", dataset)
    is_own = (
        str(given) == "none" or _file_of(given) == _file_of(path) for given in (mask, good) if given
    )
    masks = {} if any(is_own) else dict(stored.masks)
    if any(bad.mean() > _MOST_MASKED for bad in masks.values()):
        raise InputError(
            f"{path}: its mask hides most pixels; if 1 means good, give --good FILE::mask"
        )
    if mask is not None and str(mask) != "none":
        masks["in the given mask"] = read_stored(mask, "mask").values != 0
    if good is not None:
        masks["outside the given good pixels"] = read_stored(good, "mask").values == 0
    settings = replace(
        settings,
        amplitudes=stored.amplitudes if settings.amplitudes is None else settings.amplitudes,
        saturation=stored.saturation if settings.saturation is None else settings.saturation,
        geometry=settings.geometry.over(stored.geometry),
    )
    dark_field, flat_field = (
        own if given is None else None if str(given) == "none" else read_stored(given, role).values
        for own, given, role in ((stored.dark, dark, "dark"), (stored.flat, flat, "flat"))
    )
    name = Path(_file_of(path).name.removesuffix(".gz")).stem
    with reading(path, "a pattern"):
        return prepare(
            stored.values, settings, masks=masks, dark=dark_field, flat=flat_field, name=name
        )


def read_support(path: Source) -> np.ndarray:
    """Where an array is not zero."""
    return read_stored(path, "support").values != 0


def read_stored(source: Source, role: str, dataset: str | None = None) -> Stored:
    """An array as its file has it. Its size is checked before it is loaded."""
    name, _, inner = str(source).partition("::")
    path = Path(name)
    with reading(path, "a pattern" if role == "data" else f"a {role}"):
        if not path.is_dir():
            return _read_file(path, role, dataset or inner or None)
        files = frames.frame_files(path)
        first = _read_file(files[0], role, None)
        check_layout(shape := (len(files), *first.values.shape), first.values.dtype, role)
        stack = np.empty(shape, first.values.dtype)
        for frame, file in zip(stack, files, strict=True):
            values = _read_file(file, role, None).values
            if (values.shape, values.dtype) != (frame.shape, frame.dtype):
                raise InputError(f"{file.name} differs in shape or type from {files[0].name}")
            frame[...] = values
        return replace(first, values=stack)


def _file_of(source: Source) -> Path:
    return Path(str(source).partition("::")[0]).resolve()


def is_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_HDF5_OFFSETS[-1] + len(_HDF5_MARK))
    return any(start.startswith(_HDF5_MARK, offset) for offset in _HDF5_OFFSETS)


def _read_file(path: Path, role: str, dataset: str | None) -> Stored:
    if path.suffix.lower() in (".cxi", ".h5", ".hdf5", ".nxs") or is_hdf5(path):
        from .hdf5 import read_hdf5

        return read_hdf5(path, role, dataset)
    if dataset and path.suffix.lower() not in (".npz", ".mat"):
        raise InputError("has no named arrays for --dataset to choose from")
    return _READERS.get(path.suffix.lower(), frames.read_detector_image)(path, role, dataset)
