"""The simulator against elasticity theory, and the error measure against its invariances."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.distance import pdist
from skimage.morphology import convex_hull_image
from skimage.registration import phase_cross_correlation
from skimage.restoration import unwrap_phase

from fourier_oracle import direct_transform
from pirates_fast import CrystalSettings, InputError, make_crystal, object_error
from pirates_fast.diffraction.analysis.comparison import distance
from pirates_fast.diffraction.simulation.phases import POISSON_RATIO, dislocation_displacement


def test_displacement_closes_on_the_burgers_vector():
    above, below = (dislocation_displacement(np.array(-3.0), y, 0.7, 0.4) for y in (1e-9, -1e-9))
    assert np.subtract(above, below) == pytest.approx([0.7, 0, 0.4], abs=1e-8)


def test_displacement_solves_naviers_equation():
    y, x = np.meshgrid(*[np.linspace(1, 2, 201)] * 2, indexing="ij")

    def slope(field, axis):
        return np.gradient(field, 0.005, axis=1 - axis)

    u = dislocation_displacement(x, y, 1.0, 1.0)
    dilation = slope(u[0], 0) + slope(u[1], 1)
    for axis, part in enumerate(u):
        laplacian = sum(slope(slope(part, k), k) for k in range(2))
        pressure = slope(dilation, axis) / (1 - 2 * POISSON_RATIO) if axis < 2 else 0
        assert abs(laplacian + pressure)[3:-3, 3:-3].max() < 1e-4


@pytest.mark.parametrize("number", range(6))
def test_a_dislocation_is_one_vortex(number):
    truth = make_crystal(CrystalSettings(dislocations=1, seed=1), number).truth
    corners = [truth[:-1, :-1], truth[1:, :-1], truth[1:, 1:], truth[:-1, 1:]]
    turns = sum(np.angle(corners[k] * corners[k - 1].conj()) for k in range(4)) / (2 * np.pi)
    assert abs(turns[np.all(corners, 0)].sum()) == pytest.approx(1, abs=1e-3)


def test_the_papers_set():
    crystals = [make_crystal(number=number) for number in range(28)]
    convex = [convex_hull_image(c.truth != 0).sum() < 1.06 * np.sum(c.truth != 0) for c in crystals]
    assert all(convex[::2])
    assert sum(convex[1::2]) < 3
    for half in crystals[::2], crystals[1::2]:
        assert sorted(crystal.dislocations for crystal in half) == list(range(1, 15))
    for crystal in crystals:
        assert not (crystal.truth != 0)[np.r_[:9, 119:128]].any()
        assert abs(crystal.truth[crystal.truth != 0]) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_pattern_noise_beamstop_and_void(dimensions):
    settings = {"dimensions": dimensions, "size": 32, "uneven": True}
    exact = make_crystal(CrystalSettings(**settings))
    spectrum = direct_transform(torch.from_numpy(exact.truth), exact.data.shape).abs().numpy()
    expected = np.fft.fftshift(spectrum**2) * exact.data.size
    assert exact.data == pytest.approx(expected, rel=1e-5, abs=1e-9)
    assert ndimage.binary_fill_holes(exact.truth != 0).sum() > np.count_nonzero(exact.truth)

    noisy = make_crystal(CrystalSettings(**settings, photons=1e8, beamstop=2))
    assert np.array_equal(noisy.truth, exact.truth)
    assert noisy.mask.sum() == 3**dimensions
    assert noisy.mask[(32,) * dimensions]
    assert not noisy.data[noisy.mask].any()
    mean = expected * 1e8 / expected.sum()
    used = ~noisy.mask & (mean > 5)
    assert np.mean((noisy.data - mean)[used] ** 2 / mean[used]) == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize(
    "settings", [{"dimensions": 4}, {"size": 0}, {"dimensions": 3, "size": 300}, {"photons": 0}]
)
def test_refuses_bad_settings(settings):
    with pytest.raises(InputError):
        CrystalSettings(**settings)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_error_ignores_what_the_pattern_does(dimensions):
    truth = make_crystal(CrystalSettings(dimensions, 24), 5).truth
    twin = np.pad(np.flip(truth).conj(), (7, 2)) * 3e4 * np.exp(1j)
    assert object_error(twin, truth) < 1e-6
    smooth = ndimage.gaussian_filter(np.pad(truth, 6), 1.5)
    moved = np.fft.ifftn(ndimage.fourier_shift(np.fft.fftn(smooth), 0.3))
    assert object_error(moved, smooth) < 2e-3
    assert object_error(truth.conj(), truth) > 0.3
    assert object_error(0 * truth, truth) == 1


def test_error_finds_any_shift_of_a_strained_object():
    """Whose correlation with itself is a narrow, slanting ridge."""
    y, x = np.indices((96, 96)) - 48
    truth = np.exp(-(x**2 + y**2) / 200 + 0.03j * (x + 0.3 * y) ** 2)
    for shift in np.random.default_rng(0).uniform(-1, 1, (8, 2)):
        moved = np.fft.ifftn(ndimage.fourier_shift(np.fft.fftn(truth), shift))
        assert object_error(moved, truth) < 0.01


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_shifted_noisy_object_has_scikit_images_error(dimensions):
    random, truth = np.random.default_rng(0), make_crystal(CrystalSettings(dimensions, 24)).truth
    for noise in 0.01, 0.1, 0.5:
        x = ndimage.shift(truth, random.uniform(-2, 2, dimensions))
        x *= 1 + noise * random.normal(size=x.shape)
        wide = (np.pad(a, (0, 24)).astype(complex) for a in (truth, x))
        expected = phase_cross_correlation(*wide, upsample_factor=25, normalization=None)[1]
        assert distance(*map(torch.tensor, (x, truth))) == pytest.approx(expected, abs=1e-4)


def test_error_is_the_sine_of_the_angle():
    truth = make_crystal(CrystalSettings(size=64), 3).truth
    noise = np.random.default_rng(0).normal(size=truth.shape) * (truth == 0)
    noise *= 0.2 * np.linalg.norm(truth) / np.linalg.norm(noise)
    assert object_error(truth + noise, truth) == pytest.approx(0.2 / np.hypot(1, 0.2), abs=1e-3)


@pytest.mark.parametrize("strain", ["quadratic", "saddle", "gaussian", "interface", "random"])
def test_a_specimen_has_its_range_of_phase_and_its_pattern(strain):
    made = make_crystal(
        CrystalSettings(size=96, strain=strain, phase_range=10, outline="symmetric")
    )
    inside = abs(made.truth) > 0.5
    assert np.median(abs(made.truth[inside])) == pytest.approx(1, abs=0.02)
    phase = unwrap_phase(np.ma.array(np.angle(made.truth), mask=~inside))
    assert np.ptp(phase.compressed()) == pytest.approx(10, rel=0.1)
    amplitudes = abs(np.fft.fftshift(np.fft.fft2(made.truth, (192, 192))))
    assert np.linalg.norm(amplitudes - made.data**0.5) < 0.02 * np.linalg.norm(amplitudes)
    assert pdist(np.argwhere(inside)).max() == pytest.approx(192 / 2.5, abs=2)


def test_the_monitor_records_a_drift():
    steady, drifting = (
        make_crystal(CrystalSettings(3, 16, outline="pair", flux_drift=drift)) for drift in (0, 0.4)
    )
    assert np.array_equal(steady.truth, drifting.truth)
    assert drifting.data == pytest.approx(steady.data * drifting.monitor[:, None, None], rel=1e-5)
    assert drifting.monitor[-1] / drifting.monitor[0] == pytest.approx(0.6, abs=0.03)
