import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

import pirates_fast as pf
from pirates_fast.interferometry.formats.images import image_hdu

IMAGE = pf.StokesImage(
    np.random.default_rng(0).random((3, 6, 6), "f4") / [[[1]], [[4]], [[4]]],
    2.0,
    pf.Target("a", 30, 60),
)
STEP = 2 / 3600e3


def read(folder, change, stokes=IMAGE.stokes, **options):
    header = image_hdu(IMAGE).header
    for key, value in change.items():
        header.remove(key) if value is None else header.set(key, value)
    fits.writeto(folder / "image.fits", stokes, header)
    return pf.read_image(folder / "image.fits", **options)


def test_world_coordinates():
    world = WCS(image_hdu(IMAGE).header)
    (star, other), stokes = world.pixel_to_world([3, 2], [3, 4], [0, 2])
    assert (star.ra.deg, star.dec.deg) == pytest.approx((30, 60))
    assert star.position_angle(other).deg == pytest.approx(45, abs=1e-3)
    assert star.separation(other).mas == pytest.approx(8**0.5, rel=1e-4)
    assert list(stokes.symbol) == ["I", "U"]


@pytest.mark.parametrize(
    ("change", "stokes"),
    [
        ({}, IMAGE.stokes),
        ({}, IMAGE.stokes[None]),
        ({"CDELT1": STEP}, IMAGE.stokes[..., ::-1]),
        ({"CDELT2": -STEP}, IMAGE.stokes[:, ::-1]),
        ({"CROTA2": 180.0}, IMAGE.stokes[:, ::-1, ::-1]),
        ({"CDELT1": None, "CDELT2": None, "CD1_1": -STEP, "CD2_2": STEP}, IMAGE.stokes),
        (
            {
                "CTYPE1": None,
                "CTYPE2": None,
                "CUNIT1": "mas",
                "CUNIT2": "mas",
                "CDELT1": -2,
                "CDELT2": 2,
            },
            IMAGE.stokes,
        ),
        ({"POLCCONV": "COSMO"}, IMAGE.stokes * [[[1]], [[1]], [[-1]]]),
    ],
)
def test_same_sky_in_other_layouts(tmp_path, change, stokes):
    image = read(tmp_path, change, stokes)
    assert np.array_equal(image.stokes, IMAGE.stokes)
    assert image.pixel_mas == pytest.approx(2)


@pytest.mark.parametrize(
    ("change", "stokes", "message"),
    [
        ({"CROTA2": 30.0}, IMAGE.stokes, "rotated"),
        ({"CDELT1": None, "CDELT2": None}, IMAGE.stokes, "--pixel"),
        ({"CTYPE3": "FREQ"}, IMAGE.stokes, "FREQ"),
        ({"CRVAL3": -1}, IMAGE.stokes, "STOKES"),
        ({}, IMAGE.stokes[:2], "shape"),
        ({}, IMAGE.stokes * np.nan, "finite"),
        ({}, IMAGE.stokes[[0, 0, 0]], "cannot be I, Q, U"),
        ({}, IMAGE.stokes * 0, "no flux"),
    ],
)
def test_refusals(tmp_path, change, stokes, message):
    with pytest.raises(pf.InputError, match=message):
        read(tmp_path, change, stokes)
