"""What all FITS readers and writers share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from astropy.io import fits

from ...common.errors import reading
from ...common.files import atomic_path
from ...common.fits_input import whole_fits

_ESCAPE = re.compile(r"\\(\\|x[89a-f][0-9a-f]|u[0-9a-f]{4}|U000[0-9a-f]{5})")


@contextmanager
def open_fits(path: Path | str, kind: str) -> Iterator[fits.HDUList]:
    """Open a whole file, and name it in any error."""
    with reading(path, kind), whole_fits(path) as hdus:
        yield hdus


def write_fits(hdus: list, path: Path | str, overwrite: bool) -> None:
    """Write HDUs atomically, with checksums."""
    with atomic_path(path, overwrite) as temporary:
        fits.HDUList(hdus).writeto(temporary, checksum=True)


def table_hdu(name: str, columns: list[fits.Column]) -> fits.BinTableHDU:
    """`BinTableHDU.from_columns`, without its slow import of astropy's other tables."""
    table = fits.BinTableHDU(name=name)
    table.data = fits.FITS_rec.from_columns(columns)
    return table


def fits_text(text: str) -> str:
    """Text with backslash escapes for what FITS cannot hold."""
    return text.encode("unicode_escape").decode("ascii")


def from_fits_text(text: str) -> str:
    """Undo `fits_text`, and leave other backslashes alone."""
    return _ESCAPE.sub(lambda found: found[0].encode().decode("unicode_escape"), text)
