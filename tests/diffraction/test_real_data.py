"""Flawed detectors, background, partial coherence, known constraints, and the figures of trust."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import pirates_fast as pf
from flaws import flawed
from pirates_fast.diffraction.algorithms import large_patterns
from pirates_fast.diffraction.calibration import Calibration
from pirates_fast.diffraction.validation.held_out import islands
from pirates_fast.diffraction.validation.trust import assess

MADE = pf.make_crystal(pf.CrystalSettings(size=48, seed=7, photons=1e7), 2)


def mean_counts(truth, shape, photons=1e7):
    intensity = np.fft.fftshift(abs(np.fft.fft2(truth, shape)) ** 2)
    return intensity * photons / intensity.sum()


def test_a_flawed_detector_costs_little():
    made = pf.make_crystal(pf.CrystalSettings(seed=7, photons=1e7), 5)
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
    data = Calibration(pf.Pattern(MADE.data), False).measurement(torch.device("cpu"), None)
    assert not data.counts[data.unseen >= 0].any()
    assert not data.measured[data.unseen >= 0].any()
    result = pf.retrieve(MADE.data)
    n, m = (x[held] / result.photon_intensity for x in (MADE.data, result.model))
    expected = 2 * np.mean(m - n + n * np.log(n.clip(1e-9) / m))
    assert result.trust.free_llk == pytest.approx(expected, rel=1e-3)
    assert result.trust.free_llk > result.trust.llk


def test_modes_and_prtf_of_starts_that_agree_only_on_coarse_detail():
    x = np.pad(MADE.truth, 8)
    pattern = pf.Pattern(mean_counts(x, (128, 128)), voxel_size=(2e-9, 2e-9))
    data = Calibration(pattern, False).measurement(torch.device("cpu"), None)
    twin = 1j * np.roll(x[::-1, ::-1].conj(), 3, 0)
    trust, *_ = assess(data, [torch.tensor(a).cfloat() for a in (x, twin)], pattern)
    assert (trust.mode_weights[0], *trust.prtf) == pytest.approx([1] * 33, abs=0.01)
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(64)] * 2))
    other = np.fft.ifft2(np.fft.fft2(x) * (frequency < 0.25))
    trust, *_ = assess(data, [torch.tensor(a).cfloat() for a in (x, other)], pattern)
    overlap = np.linalg.norm(other) / np.linalg.norm(x)
    assert trust.mode_weights[0] == pytest.approx((1 + overlap) / 2, abs=0.01)
    trust, *_ = assess(data, [torch.tensor(other).cfloat()] * 2, pattern)
    assert (trust.resolution, trust.unit) == (pytest.approx(8, rel=0.1), "nm")


@pytest.mark.parametrize(("method", "error"), [("auto", 0.06), ("hes", 0.2)])
def test_large_patterns_are_solved_on_their_middle_first(monkeypatch, method, error):
    monkeypatch.setattr(large_patterns, "LARGE", 128**2)
    monkeypatch.setattr(large_patterns, "_WORKING_PIXELS", 128**2)
    result = pf.retrieve(
        np.random.default_rng(0).poisson(mean_counts(MADE.truth, (192, 192))), method
    )
    assert result.object.shape == (96, 96)
    assert pf.object_error(result.object, MADE.truth) < error
