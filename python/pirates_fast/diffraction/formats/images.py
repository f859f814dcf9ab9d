"""General formats for images: TIFF, PNG, FITS and MRC."""

import logging
import math
import struct
import warnings
from typing import Any

import numpy as np

from ...common.errors import InputError
from ..pattern import check_layout
from ..preparation.stacks import Frames
from .stored import Request, Stored, among_named


def read_tiff(request: Request) -> Stored:
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    file = request.files.enter_context(tifffile.TiffFile(request.path))
    _require_whole(file)
    pages = [page.aspage() for page in file.pages]
    pages = [page for page in pages if not page.is_reduced]  # those are previews
    first, series = pages[0], file.series[0]
    if len(pages) == 1:  # which ImageJ and tifffile may follow with more frames
        check_layout(series.shape, series.dtype, request.role, lazy=series.size < 2**24)
        is_colour = first.photometric == tifffile.PHOTOMETRIC.RGB and series.axes.endswith("S")
        return Stored(_grey(series.asarray()) if is_colour else series.asarray())
    if any((page.shape, page.dtype) != (first.shape, first.dtype) for page in pages):
        raise InputError("has pages of different shapes or types")
    shape = series.shape if series.size == len(pages) * first.size else (len(pages), *first.shape)
    check_layout(shape, series.dtype, request.role, lazy=True)
    return Stored(Frames((len(pages), *first.shape), series.dtype, lambda n: pages[n].asarray()))


def _require_whole(file: Any) -> None:
    """tifffile gives the pages that it can find, and says nothing of the rest."""
    handle, layout = file.filehandle, file.tiff
    handle.seek(file.pages.next_page_offset)
    goes_on = handle.read(layout.offsetsize) != struct.pack(layout.offsetformat, 0)
    ends = (np.add(page.dataoffsets, page.databytecounts).max() for page in file.pages)
    stated = (file.imagej_metadata or {}).get("images", 1) * file.pages.first.size
    stated = max(stated, math.prod((file.shaped_metadata or [{}])[0].get("shape", ())))
    if goes_on or max(ends) > handle.size or stated > sum(series.size for series in file.series):
        raise InputError("is cut short")


def read_png(request: Request) -> Stored:
    import imagecodecs

    data = request.path.read_bytes()
    if b"IEND" not in data:
        raise InputError("is cut short")
    check_layout(struct.unpack(">II", data[16:24])[::-1], np.dtype(int), request.role)
    values = imagecodecs.png_decode(data)
    return Stored(_grey(values) if values.ndim == 3 else values)


def _grey(values: np.ndarray) -> np.ndarray:
    """Without alpha, and only if the colours are all the same."""
    if values.shape[-1] > 2 and (values[..., 1:3] != values[..., :1]).any():
        raise InputError("is a picture in colour, not counts")
    return values[..., 0]


def read_fits(request: Request) -> Stored:
    from ...common.fits_input import whole_fits

    with whole_fits(request.path) as hdus:
        images = {
            hdu.name if hdu.name and [h.name for h in hdus].count(hdu.name) == 1 else str(n): hdu
            for n, hdu in enumerate(hdus)
            if hdu.is_image
        }
        if "PRIMARY" in images and not {name.lower() for name in images} & {request.role, "data"}:
            images = {"data" if name == "PRIMARY" else name: hdu for name, hdu in images.items()}

        def load(name: str, role: str) -> np.ndarray:
            check_layout(images[name].shape, np.dtype(float), role)
            return np.asarray(images[name].data)

        return among_named({name: hdu.shape for name, hdu in images.items()}, load, request)


def read_mrc(request: Request) -> Stored:
    import mrcfile  # type: ignore[import-untyped]

    # Older programs leave out the file's mark, which only a permissive reading forgives.
    with warnings.catch_warnings(action="ignore"):
        values = request.files.enter_context(mrcfile.mmap(request.path, permissive=True)).data
    if values is None:
        raise InputError("is cut short or damaged")
    return Stored(values)
