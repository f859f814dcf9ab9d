"""Compressed files, inflated to their end so that their checksums are verified."""

import bz2
import gzip
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from .errors import InputError, one_line

MAX_INFLATED_BYTES = 2**32


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    if len(names := archive.namelist()) != 1:
        raise InputError(f"is an archive of {len(names)} files; unpack it")
    return archive.open(names[0])


_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"PK\x03\x04": _only_member,
}


@contextmanager
def open_inflated(path: Path | str) -> Iterator[IO[bytes]]:
    """The file itself or, if it is compressed, a temporary one with all of its contents."""
    with Path(path).open("rb") as file:
        start = file.peek()
        opener = next((call for mark, call in _OPENERS.items() if start.startswith(mark)), None)
        if opener is None:
            yield file
            return
        with opener(file) as packed, tempfile.TemporaryFile() as plain:
            try:
                while chunk := packed.read(2**20):
                    plain.write(chunk)
                    if plain.tell() > MAX_INFLATED_BYTES:
                        raise InputError(f"inflates to over {MAX_INFLATED_BYTES >> 30} GiB")
            except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
                raise InputError(f"is cut short or damaged: {one_line(error)}") from None
            plain.seek(0)
            with open(plain.fileno(), "rb", closefd=False) as inflated:
                yield inflated
