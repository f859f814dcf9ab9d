import bz2
import gzip
import io
import lzma

import numpy as np
import pytest
from astropy.io import fits

from pirates_fast import InputError
from pirates_fast.common import compression
from pirates_fast.common.errors import reading
from pirates_fast.common.fits_input import whole_fits

ARRAYS = np.random.default_rng(0).random((3, 20, 20))


@pytest.fixture(scope="module")
def whole():
    file = io.BytesIO()
    fits.HDUList([fits.PrimaryHDU(ARRAYS[0]), *map(fits.ImageHDU, ARRAYS[1:])]).writeto(file)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def arrays(content):
        (path := tmp_path / "a.fits").write_bytes(content)
        with reading(path, "FITS"), whole_fits(path) as hdus:
            return [hdu.data for hdu in hdus]

    return arrays


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("tail", [b"", b"\n", b"\0", b"\x1a", b"end\r\n", b" " * 2880, bytes(9000)])
def test_stray_bytes_are_passed_over(read, whole, pack, tail):
    assert np.array_equal(read(pack(whole + tail)), ARRAYS)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("length", [0, 80, 2880, 8639, 8641, 8648, 9000, 11520, 25919])
def test_a_cut_file_is_refused_even_if_compressed_since(read, whole, pack, length):
    with pytest.raises(InputError):
        read(pack(whole[:length]))


@pytest.mark.parametrize("filler", [b"\0", b" ", b"?"])
def test_a_damaged_header_does_not_end_the_file(read, whole, filler):
    with pytest.raises(InputError):
        read(whole[:8640] + filler * 2880 + whole[11520:])


def test_gzips_checksum_and_size(read, whole, monkeypatch):
    packed = bytearray(gzip.compress(whole, 0))
    packed[4000] ^= 1
    with pytest.raises(InputError, match="CRC"):
        read(packed)
    monkeypatch.setattr(compression, "MAX_INFLATED_BYTES", 10_000)
    with pytest.raises(InputError, match="inflates"):
        read(gzip.compress(whole))
