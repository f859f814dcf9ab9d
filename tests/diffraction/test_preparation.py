"""Masks, corrections, centring and cropping, on patterns whose flaws are known."""

import numpy as np
import pytest

import pirates_fast as pf
from flaws import flawed
from pirates_fast.diffraction.preparation.centring import find_centre


def counts(number=0, **settings):
    return pf.make_crystal(
        pf.CrystalSettings(**{"size": 64, "photons": 1e7} | settings), number
    ).data


def in_place(data, **options):
    return pf.prepare(
        data, pf.Preparation(centre=np.array(data.shape) // 2, crop="none"), **options
    )


@pytest.mark.parametrize("number", range(4))
@pytest.mark.parametrize(
    "settings",
    [{"photons": None}, {}, {"photons": 1e5}, {"dimensions": 3, "size": 24, "photons": 2e5}],
)
def test_clean_patterns_lose_nothing(number, settings):
    data = counts(number, **settings)
    pattern = pf.prepare(data)
    assert (pattern.shape, pattern.mask.sum()) == (data.shape, 0)
    assert pattern.intensity.sum() == pytest.approx(data.sum())


@pytest.mark.parametrize("settings", [{}, {"dimensions": 3, "size": 24, "photons": 1e6}])
def test_finds_every_flaw_and_the_peak_behind_them(settings):
    clean = counts(3, **settings)
    stored = flawed(clean, np.random.default_rng(0))
    changed = stored != np.roll(clean, (6, -8), (-2, -1))
    mask = in_place(stored).mask
    assert (changed & ~mask).sum() <= 0.02 * changed.sum()
    assert (mask & ~changed).sum() <= 0.1 * changed.sum()
    stored[(slice(5, 11),) * clean.ndim] = 3 * clean.max()  # a parasitic spot
    middle = np.array(clean.shape) // 2
    middle[-2:] += 6, -8
    assert find_centre(stored * ~mask, mask) == pytest.approx(middle, abs=2)


def test_hot_pixels_in_clusters_and_in_gaps():
    data = counts().astype(int)
    data[40:44], data[41, 9], data[43, 30], data[90:92, 17:19] = -1, 10**5, 10**5, 10**4
    assert in_place(data).mask.sum() == 4 * 128 + 4


def test_gaps_and_saturation_stored_as_plain_numbers():
    data = counts().clip(0, 20_000)
    data[40:43], data[:, -5:], data[70:76, 70:76] = 0, 0, 0
    expected = data == 20_000
    expected[40:43] = expected[:, -5:] = expected[70:76, 70:76] = True
    assert (in_place(data).mask != expected).sum() < 5
    assert "saturated" in in_place(data).notes[0]


def test_dark_and_flat_fields():
    clean, random = counts(dimensions=3, size=16), np.random.default_rng(0)
    flat, dark = random.uniform(900, 1100, (32, 32)), random.uniform(5, 6, (32, 32))
    flat[3, 4], dark[5, 6] = 0, 500
    pattern = in_place(clean * flat / np.median(flat[flat > 0]) + dark, dark=dark, flat=flat)
    assert np.argwhere(pattern.mask.any(0)).tolist() == [[3, 4], [5, 6]]
    assert pattern.intensity == pytest.approx(clean * ~pattern.mask, abs=1e-6)


@pytest.mark.parametrize("background", [0, 0.3])
def test_only_margins_without_signal_are_cropped(background):
    data = counts(size=32)
    wide = np.pad(data, 96) + np.random.default_rng(0).poisson(background, (256, 256))
    assert all(64 <= size <= 96 for size in pf.prepare(wide).shape)


def test_binning_sums_and_the_rocking_axis_comes_first():
    data = counts(dimensions=3, size=16)
    settings = pf.Preparation(centre=(16, 16, 16), bin=(2, 1, 1), rocking_axis=2, crop="none")
    found = pf.prepare(np.moveaxis(data, 0, 2), settings)
    assert np.array_equal(found.intensity, data[:, ::2] + data[:, 1::2])


def test_saturation_under_a_dark_field():
    dark = np.random.default_rng(0).uniform(100, 110, (128, 128))
    stored = (counts() + dark).clip(max=4095).round()
    assert np.array_equal(in_place(stored, dark=dark).mask, stored == 4095)


def test_a_peak_near_the_edge_of_a_detector_with_background():
    wide = np.zeros((300, 300))
    wide[100:228, :94] = counts(photons=1e6)[:, 34:]
    wide = np.random.default_rng(0).poisson(wide + np.linspace(0.3, 1, 300))
    assert find_centre(wide, wide < 0) == pytest.approx((164, 30), abs=2)
    pattern = pf.prepare(wide, pf.Preparation(centre=(164, 30), crop=128))
    assert pattern.notes[0] == f"masked {34 * 128} pixels: {34 * 128} beyond the detector"
