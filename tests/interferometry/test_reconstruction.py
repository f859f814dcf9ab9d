"""Whole reconstructions, against the images that the data came from."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from astropy.io import fits

import pirates_fast as pf
from harness import scores
from oracle import direct_sum, random_coverage
from pirates_fast.interferometry.data.observation import INTENSITY_BLOCKS

G18 = pf.mask_coverage("g18", 750e-9)


@pytest.fixture(scope="module")
def observation(scene):
    return pf.observe(scene, G18, pf.PaperNoise(), seed=5)


def test_dusty_star(scene, observation):
    result = pf.reconstruct(observation)
    assert (result.stokes.shape, result.image.pixel_mas) == ((3, 128, 128), 2.0)
    polarised, dust = scores.stokes_errors(result.stokes, scene.stokes, 11)
    assert polarised < min(0.1, scores.stokes_errors(result.stage1.stokes, scene.stokes, 11)[0])
    assert dust < 0.2
    assert result.star_diameter_mas == pytest.approx(22, rel=0.03)
    assert result.failure is None
    assert result.chi2 < 1.1
    assert (result.detected, result.overfitted) == (True, False)
    assert np.all(result.stokes[0] >= np.hypot(*result.stokes[1:]))
    # The star is analytic in the fit, and its pixels tell the same story.
    of_pixels = direct_sum(torch.tensor(result.stokes), G18, 2.0).numpy()
    assert np.mean((observation.residuals(of_pixels) / observation.errors) ** 2) < 1.3
    assert result._repr_png_().startswith(b"\x89PNG")
    assert result.polarised_significance.flat[np.hypot(*scene.stokes[1:]).argmax()] > 3


def test_differentials_alone_from_two_turned_exposures(scene):
    coverage = pf.Coverage.join([pf.mask_coverage("g9", 675e-9, a) for a in (20, 75)])
    seen = pf.observe(scene, coverage.select(~coverage.within(INTENSITY_BLOCKS)), pf.PaperNoise())
    with pytest.raises(pf.InputError, match="`star_diameter_mas=`"):
        pf.reconstruct(seen)
    result = pf.reconstruct(seen, pixel_mas=2, size=128, star_diameter_mas=22, steps=200)
    assert scores.stokes_errors(result.stokes, scene.stokes, 11)[0] < 0.25


def test_without_errors_on_a_wide_odd_grid(scene):
    result = pf.reconstruct(pf.observe(scene, G18), pixel_mas=2, size=171, steps=200)
    assert scores.stokes_errors(result.stokes[:, 21:149, 21:149], scene.stokes, 11)[0] < 0.12


def test_untrained_network_on_polarised_data(scene, observation):
    result = pf.reconstruct(observation, prior="none", steps=400)
    assert scores.stokes_errors(result.stage1.stokes, scene.stokes, 11)[0] > 0.9
    assert scores.stokes_errors(result.stokes, scene.stokes, 11)[0] < 0.25


def test_long_baseline_binary_is_not_mirrored():
    north, west = (np.indices((128, 128)) - 64) * 0.1
    sky = (np.hypot(north, west) < 0.8) + 0.5 * (np.hypot(north + 2, west + 3) < 0.5)
    coverage = random_coverage(np.random.default_rng(0), 200, INTENSITY_BLOCKS, reach=60)
    noise = pf.BlockNoise({"vis2": 0.005, "closure": 0.03})
    result = pf.reconstruct(
        pf.observe(pf.StokesImage(sky[None], 0.1), coverage, noise),
        size=64,
        pixel_mas=0.2,
        steps=200,
    )
    assert len(result.stokes) == 1
    found = scores.companion(result.stokes[0], 0.2, 1.6)
    assert found == pytest.approx(scores.companion(sky, 0.1, 1.6), rel=0.05)


def test_impossible_data_are_reported_as_a_failure(observation):
    shuffled = observation.values.copy()
    np.random.default_rng(0).shuffle(shuffled[G18.slices["q_phase"]])
    assert "q_phase" in pf.reconstruct(replace(observation, values=shuffled), steps=150).failure


def test_wild_points_spoil_neither_stage(scene, observation):
    values = observation.values.copy()
    values[[3, G18.slices["q_ratio"].start + 7]] = 1e4, 50
    result = pf.reconstruct(replace(observation, values=values), steps=150)
    for image in result.stage1, result.image:
        assert scores.stokes_errors(image.stokes, scene.stokes, 11)[0] < 0.12
    assert (result.failure, result.outliers.sum()) == (None, 2)


def test_a_fit_far_below_its_errors_is_called_overfitted(observation):
    result = pf.reconstruct(replace(observation, errors=3 * observation.errors))
    assert result.overfitted
    assert any("overfitted" in note for note in result.notes)


def test_noisy_data_without_errors_do_not_fail(scene):
    noisy = pf.observe(scene, G18, pf.PaperNoise(3))
    assert pf.reconstruct(replace(noisy, errors=None), steps=60).failure is None


def test_seeds_repeat_and_leave_torch_alone(observation):
    state = torch.get_rng_state()
    with torch.no_grad():
        a, b, c = (
            pf.reconstruct(observation, prior="none", steps=5, seed=s).stokes for s in (1, 1, 2)
        )
    torch.set_default_dtype(torch.float64)
    try:
        assert np.array_equal(a, pf.reconstruct(observation, prior="none", steps=5, seed=1).stokes)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pixel_mas": 20}, "too coarse"),
        ({"pixel_mas": 0.01}, "limit"),
        ({"pixel_mas": 0.1, "size": 32}, "must span"),
        ({"size": 100_000}, "image size"),
        ({"prior": "missing.safetensors"}, "no such file"),
        ({"device": "abacus"}, "cannot be used"),
        ({"star_diameter_mas": -1}, "diameter"),
    ],
)
def test_refuses_bad_settings(observation, settings, message):
    with pytest.raises(pf.InputError, match=message):
        pf.reconstruct(observation, **settings)


def test_radmc_scenes(data):
    errors = {}
    for path in data.glob("scenes/*.fits"):
        seen = pf.read_vector(
            path.with_suffix(".noisy.npy"), "g18", 750e-9, path.with_suffix(".errors.npy")
        )
        truth, header = fits.getdata(path, header=True)
        found = pf.reconstruct(seen).stokes
        errors[path.stem] = scores.stokes_errors(found, truth, header["STARRAD"])
    assert len(errors) == 6
    assert np.all(np.median(list(errors.values()), 0) < (0.1, 0.14))
    assert all(x[0] < 0.15 for name, x in errors.items() if name != "shell_smooth")


def test_the_smooth_shell_over_several_draws(data):
    """A ring of its baselines lies at the star's null, which makes the paper's error of a ratio
    0.03. That fixes the shell's polarised light only to some 15%, so one draw shows little."""
    truth = pf.read_image(data / "scenes/shell_smooth.fits")
    results = [pf.reconstruct(pf.observe(truth, G18, pf.PaperNoise(), seed)) for seed in range(5)]
    first, final = (
        np.array([pf.evaluate(image, truth).polarised_error for image in images])
        for images in zip(*((result.stage1, result.image) for result in results), strict=True)
    )
    assert np.median(final) < 0.25
    assert np.all(final < first)
