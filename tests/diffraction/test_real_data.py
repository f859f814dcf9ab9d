"""Flawed detectors, background, partial coherence, known constraints, and the figures of trust."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import pirates_fast as pf
from pirates_fast.diffraction.model import middle
from pirates_fast.diffraction.model.calibration import Calibration, islands
from pirates_fast.diffraction.model.candidates import Candidate
from pirates_fast.diffraction.model.grid import Grid
from pirates_fast.diffraction.validation.trust import assess
from pirates_fast.phasing import Detector, Peak, Problem
from simulators.flaws import flawed

MADE = pf.make_crystal(pf.CrystalSettings(size=48, seed=7, photons=1e7), 2)


def mean_counts(truth, shape, photons=1e7):
    intensity = np.fft.fftshift(abs(np.fft.fft2(truth, shape)) ** 2)
    return intensity * photons / intensity.sum()


def test_a_flawed_detector_costs_little():
    made = pf.make_crystal(pf.CrystalSettings(size=96, seed=7, photons=1e7), 5)
    patterns = made.data, pf.prepare(flawed(made.data, np.random.default_rng(0)))
    clean, spoilt = (pf.object_error(pf.retrieve(p).object, made.truth) for p in patterns)
    assert spoilt < 1.5 * clean < 0.06


@pytest.mark.parametrize(("background", "sigma"), [(0, 0), (8, 0), (0, 0.7)])
def test_background_and_blur_are_modelled_only_where_present(background, sigma):
    mean = gaussian_filter(mean_counts(MADE.truth, (160, 160)), sigma) + background
    result = pf.retrieve(np.random.default_rng(0).poisson(mean))
    assert result.background == pytest.approx(background, abs=0.25 * background + 2 * sigma)
    assert result.blur == pytest.approx((sigma,) * 2 if sigma else (), abs=0.15)
    assert pf.object_error(result.object, MADE.truth) < 0.08


@pytest.mark.parametrize("method", ["auto", "hes"])
def test_a_known_support_and_positivity(method):
    truth = abs(MADE.truth) * np.random.default_rng(0).uniform(0.7, 1, MADE.truth.shape)
    data = np.random.default_rng(0).poisson(mean_counts(truth, (128, 128), 1e9))
    wrapped = np.fft.ifftshift(np.pad(truth > 0, 40))
    result = pf.retrieve(data, method, support=wrapped, positive=True, rounds=1)
    assert np.count_nonzero(result.object) <= np.count_nonzero(truth)
    assert (result.object.real.min(), abs(result.object.imag).max()) == (0, 0)
    assert pf.object_error(result.object, truth) < 0.05


def test_held_out_pixels_never_reach_the_fit():
    held = np.fft.fftshift(islands(MADE.data.shape))
    assert np.array_equal(held[1:, 1:], held[:0:-1, :0:-1])
    data = Calibration(pf.Pattern(MADE.data)).peak
    assert not data.counts[data.unseen >= 0].any()
    assert not data.measured[data.unseen >= 0].any()
    result = pf.retrieve(MADE.data)
    n, m = (x[held] / result.photon_intensity for x in (MADE.data, result.model))
    expected = 2 * np.mean(m - n + n * np.log(n.clip(1e-9) / m))
    assert result.trust.free_llk == pytest.approx(expected, rel=1e-3)
    assert result.trust.free_llk > result.trust.llk


def test_modes_and_prtf_of_starts_that_agree_only_on_coarse_detail():
    x = np.pad(MADE.truth, 8)
    data, voxel = Calibration(pf.Pattern(mean_counts(x, (128, 128)))).peak, np.array([2.0, 2.0])
    twin = 1j * np.roll(x[::-1, ::-1].conj(), 3, 0)
    trust, *_ = assess(data, [torch.tensor(a).cfloat() for a in (x, twin)], voxel, "nm")
    assert (trust.mode_weights[0], *trust.prtf) == pytest.approx([1] * 33, abs=0.01)
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(64)] * 2))
    other = np.fft.ifft2(np.fft.fft2(x) * (frequency < 0.25))
    trust, *_ = assess(data, [torch.tensor(a).cfloat() for a in (x, other)], voxel, "nm")
    overlap = np.linalg.norm(other) / np.linalg.norm(x)
    assert trust.mode_weights[0] == pytest.approx((1 + overlap) / 2, abs=0.01)
    trust, *_ = assess(data, [torch.tensor(other).cfloat()] * 2, voxel, "nm")
    assert (trust.resolution, trust.unit) == (pytest.approx(8, rel=0.1), "nm")


@pytest.mark.parametrize("whole", [(320, 256), (301, 203)])
def test_a_finely_sampled_pattern_is_phased_in_bins(whole):
    truth = pf.make_crystal(pf.CrystalSettings(size=24, seed=7), 2).truth
    pattern = pf.Pattern(np.random.default_rng(0).poisson(mean_counts(truth, whole) + 4))
    assert min(Calibration(pattern).grid.factors) >= 2
    result = pf.retrieve(pattern)
    assert result.converged, result.failure
    assert result.object.shape == tuple((n + 1) // 2 for n in whole)
    assert pf.object_error(result.object, truth) < 0.08
    assert result.background == pytest.approx(4, rel=0.45)  # the object takes up some
    assert result.model.sum() == pytest.approx(pattern.intensity.sum(), rel=0.01)


def test_a_large_pattern_loses_only_its_dark_outskirts():
    made = pf.make_crystal(pf.CrystalSettings(size=40, outline="irregular", strain="saddle"))
    expected = np.pad(made.data * 1e7 / made.data.sum(), 120)
    pattern = pf.Pattern(np.random.default_rng(0).poisson(expected))
    assert Calibration(pattern).grid.shape == (80, 80)
    result = pf.retrieve(pattern)
    assert result.object.shape == (160, 160)
    miss = np.sqrt(result.model) - np.sqrt(expected)
    assert np.linalg.norm(miss) < 0.06 * expected.sum() ** 0.5


@pytest.mark.parametrize("sigma", [0, 0.6])
def test_a_large_pattern_is_searched_on_its_middle_and_keeps_its_detail(monkeypatch, sigma):
    monkeypatch.setattr(middle, "_LARGE", 0)
    settings = {"size": 96, "photons": 1e7, "outline": "irregular", "oversampling": 3}
    made = pf.make_crystal(pf.CrystalSettings(strain="saddle", blur=sigma, **settings))
    grids = []
    result = pf.retrieve(made.data, callback=lambda now: grids.append(now.grid))
    assert 2 * np.prod(grids[len(grids) // 2]) < np.prod(grids[-1]) == made.data.size
    assert result.converged, result.failure
    assert result.blur == pytest.approx((sigma,) * 2 if sigma else (), abs=0.15)
    assert pf.object_error(result.object, made.truth) < 0.08


def test_the_middles_flux_and_parasites_keep_their_pixels_on_the_whole():
    whole = Peak(torch.ones(8, 8, 8), torch.ones(8, 8, 8, dtype=torch.bool))
    parasites = torch.zeros(4, 4, 4, dtype=torch.bool)
    parasites[1, -1, -2] = True
    found = Detector(flux=torch.tensor([1.0, 2, 3, 4]), parasites=parasites)
    one = Candidate(torch.ones(2, 2, 2).cfloat(), Problem((whole.middle((4, 4, 4)).under(found),)))
    detector = middle.on_whole([one], whole)[0].data.detector
    assert detector.flux.tolist() == [1, 2, 2, 2, 3, 3, 3, 4]
    assert detector.parasites.nonzero().tolist() == [[1, 7, 6]]


@pytest.mark.parametrize(
    ("factors", "shape"), [((2, 3), (20, 15)), ((1, 1), (32, 24)), ((2, 1), (28, 52))]
)
def test_an_object_keeps_its_spectrum_from_a_grid_to_the_whole(factors, shape):
    """Against a Gaussian's analytic transform, on a binned, a cropped and a widened grid."""
    grid = Grid((40, 45), factors, shape)

    def gaussian(window, voxel):
        r, s = (
            v * (at - at.size // 2)
            for at, v in zip(np.indices(window, sparse=True), voxel, strict=True)
        )
        return np.exp(-((r - 0.3) ** 2 + s**2) / 4.5 + 0.2j * s) * np.prod(voxel) ** 0.5

    own = torch.from_numpy(gaussian([(n + 1) // 2 for n in shape], grid.voxel))
    whole = gaussian((20, 23), np.ones(2))
    assert np.linalg.norm(grid.object_on_whole(own).numpy() - whole) < 0.08 * np.linalg.norm(whole)
    assert (grid.object_on_grid(torch.from_numpy(whole)) - own).norm() < 0.08 * own.norm()
