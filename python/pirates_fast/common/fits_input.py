"""FITS files, opened whole or not at all."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from .compression import open_inflated
from .errors import InputError

_BLOCK = 2880
_FILLERS = b"\0 \t\r\n\x1a"


@contextmanager
def whole_fits(path: Path | str) -> Iterator[fits.HDUList]:
    """A local file's HDUs. One that is cut or damaged is an error; a sloppy header is not, nor are
    stray bytes after the last HDU. Use it inside `reading`, which names the file."""
    with warnings.catch_warnings(), open_inflated(path) as file:
        warnings.simplefilter("ignore", AstropyWarning)
        size, found = os.fstat(file.fileno()).st_size, []
        with fits.open(file, memmap=False, lazy_load_hdus=True) as hdus:
            # Astropy takes a header that it cannot read for the end of the file.
            for hdu in hdus:
                found.append(hdu)
                place = hdu.fileinfo()
                if (end := place["datLoc"] + place["datSpan"]) > size:
                    raise InputError(f"is cut short: it has {size} bytes of at least {end}")
                if end <= place["hdrLoc"]:
                    break
                if _ends_at(file, end):
                    yield fits.HDUList(found)
                    return
        raise InputError(f"is cut short or damaged after HDU {len(found) - 1}")


def _ends_at(file: IO[bytes], end: int) -> bool:
    """Whether what follows can be neither an HDU nor the start of one."""
    file.seek(end)
    rest = file.read(_BLOCK)
    if len(rest) < _BLOCK:
        return not rest or not b"XTENSION".startswith(rest[:8])
    while rest and not rest.strip(_FILLERS):
        rest = file.read(_BLOCK)
    return not rest
