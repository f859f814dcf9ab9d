"""Masks, corrections, centring and cropping, on patterns whose flaws are known."""

import numpy as np
import pytest

import pirates_fast as pf
from pirates_fast.diffraction.preparation.centring import find_centre
from simulators.flaws import flawed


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
    """At 10⁴ photons, margins with 1 or 2% of them look like a flat background, and are cropped."""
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


@pytest.mark.parametrize("photons", [None, 1e6, 1e9])
@pytest.mark.parametrize("shape", [(128, 128), (48, 48, 48)])
def test_sharp_boxes_lose_nothing(shape, photons):
    random, half = np.random.default_rng(0), shape[0] // 2
    for side in (half, half - 1, half - 4, 3 * half // 4, half // 2, half // 3, 13):
        box = np.ones((side,) * (len(shape) - 1) + (random.choice([side, half // 2]),))
        data = np.fft.fftshift(abs(np.fft.fftn(box, shape, range(len(shape)))) ** 2)
        data = random.poisson(data * photons / data.sum()) if photons else data.round(9)
        assert not pf.prepare(data).mask.any(), box.shape


def test_a_shadow_in_a_few_frames_is_masked():
    settings = pf.CrystalSettings(dimensions=3, size=24, photons=1e8)
    counts = pf.make_crystal(settings).data.copy()
    counts[(shadow := np.s_[26:31, 27:32, 25:30])] = 0
    pattern = pf.prepare(counts, pf.Preparation(centre=(24, 24, 24), crop="none"))
    assert pattern.mask[shadow].all()
    assert pattern.mask.sum() < 150


def test_a_single_dead_row_is_still_found():
    for number, row in enumerate((3, 40, 60, 67)):
        data = counts(number)
        data[row] = 0
        assert in_place(data).mask.all(1).nonzero() == ([row],)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_a_peak_that_fills_its_type_is_no_gap(dtype):
    data = counts(photons=None)
    data = (data * ((255 if dtype == "u1" else 65535) / data.max())).round().astype(dtype)
    assert not in_place(data).mask[data > 0].any()


def test_automatic_masking_can_be_turned_off():
    data = counts().astype("u2")
    data[40:43], data[9, 9], data[70:76, 70:76] = 65535, 10**4, 0
    settings = pf.Preparation(centre=(64, 64), crop="none", auto_mask=False)
    assert np.array_equal(pf.prepare(data, settings).intensity, data)


def test_masked_arrays_keep_their_masks():
    data = np.ma.array(counts(), mask=np.eye(128))
    dark = np.ma.array(np.zeros((128, 128)), mask=np.eye(128)[::-1])
    assert np.array_equal(pf.Pattern(data).mask, data.mask)
    assert np.array_equal(in_place(data, dark=dark).mask, data.mask | dark.mask)


@pytest.mark.parametrize("corner", [(54, 20), (58, 60)])
def test_only_a_pattern_in_fft_order_wraps(corner):
    data = counts(photons=1e8)
    seen = data[corner[0] :, corner[1] :][:64, :64]
    pattern = pf.prepare(seen, pf.Preparation(crop="none"))
    top, left = np.add(pattern.geometry.sampling.centre, corner).astype(int) - 32
    measured = np.zeros(data.shape, bool)
    measured[corner[0] :, corner[1] :][:64, :64] = True
    assert np.array_equal(~pattern.mask, measured[top:, left:][:64, :64])
    assert np.array_equal(pattern.intensity, (data * measured)[top:, left:][:64, :64])
    assert np.array_equal(pf.prepare(np.fft.ifftshift(data)).intensity, data)


def test_a_real_objects_pattern_is_centred_to_the_pixel():
    shape = abs(pf.make_crystal(pf.CrystalSettings(size=64), 0).truth)
    data = np.fft.fftshift(abs(np.fft.fft2(shape, (160, 160))) ** 2)[15:143, 18:146]
    noisy = np.random.default_rng(0).poisson(data * 1e6 / data.sum())
    assert pf.prepare(noisy).geometry.sampling.centre == (65, 62)


def test_a_broad_lopsided_peak_is_not_pushed_off_the_array():
    data = counts(16, seed=100, outline="winterbottom", strain="saddle", phase_range=15 * np.pi)
    assert max(abs(np.array(find_centre(data * 1.0, data < 0)) - 64)) > 15
    assert pf.prepare(data).intensity.sum() > 0.998 * data.sum()


@pytest.mark.parametrize(("peak", "background"), [(1000, 5), (300, 1), (100, 1), (30, 0.1)])
def test_a_background_is_no_part_of_a_broad_peak(peak, background):
    y, x = np.indices((128, 128)) - 64
    phase = 0.05 * x**2 + 0.003 * y**3 + 0.03 * x * y + 0.03 * y**2
    crystal = (abs(x) < 11) * (abs(y) < 9) * (abs(x + y) < 15) * np.exp(1j * phase)
    mean = np.roll(np.fft.fftshift(abs(np.fft.fft2(crystal)) ** 2), (14, -20), (0, 1))
    data = np.random.default_rng(0).poisson(peak * mean / mean.max() + background)
    found = pf.prepare(data, pf.Preparation(crop="none"))
    assert find_centre(found.intensity, found.mask) == pytest.approx((64, 64), abs=3)


def test_the_monitor_follows_the_frames():
    data, flux = counts(dimensions=3, size=24), 100.0 + np.arange(48)
    flux[20] = 0
    settings = pf.Preparation(centre=(26, 24, 24), crop=(36, 48, 48), bin=(2, 1, 1))
    pattern = pf.prepare(data, settings, monitor=flux)
    assert np.array_equal(pattern.intensity[0], data[8] + data[9])
    assert pattern.monitor[[0, 17]] == pytest.approx([108.5, 142.5])
    assert pattern.mask.all((1, 2)).nonzero() == ([6],)
    with pytest.raises(pf.InputError, match="47 values"):
        pf.prepare(data, monitor=flux[1:])


def test_fields_and_masks_of_a_larger_frame():
    data, flat = counts(), np.random.default_rng(0).uniform(0.9, 1.1, (200, 300))
    flat[15, 27] = 0
    with pytest.raises(pf.InputError, match="give the origin"):
        pf.prepare(data, flat=flat)
    part = flat[10:138, 20:148]
    settings = pf.Preparation(centre=(64, 64), crop="none", origin=(10, 20))
    found = pf.prepare(data * part, settings, flat=flat, masks={"bad": flat > 1.0999})
    assert np.array_equal(found.mask, (part == 0) | (part > 1.0999))
    assert found.intensity == pytest.approx(data * ~found.mask * np.median(part[part > 0]))
