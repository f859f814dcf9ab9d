"""Bandwidth smearing, offsets of the ratios, wrong conventions and quantities."""

from dataclasses import replace

import astropy.units as u
import numpy as np
import pytest
import torch

import pirates_fast as pf
from oracle import MAS, random_stokes
from pirates_fast.interferometry.data.conventions import with_swapped_beams


def test_a_binarys_fringes_fade_as_a_sinc():
    random = np.random.default_rng(0)
    uv, widths = random.uniform(-60, 60, (60, 2)), random.choice([0, 1e-4, 0.03, 0.2], 60)
    samples = pf.Samples(uv, 2e-6, bandwidth=2e-6 * widths)
    image = torch.zeros(1, 61, 80, dtype=torch.float64)
    image[0, 30, 40], image[0, 60, 3] = 0.7, 0.3
    cycles = uv @ [37, 30] * MAS / 2e-6
    expected = abs(0.7 + 0.3 * np.sinc(widths * cycles) * np.exp(-2j * np.pi * cycles)) ** 2
    model = pf.StokesObservables(pf.Coverage({"vis2": samples}), 1.0, (61, 80))
    assert model(image).numpy() == pytest.approx(expected, abs=2e-3)
    assert model(image.float()).numpy() == pytest.approx(expected, abs=2e-3)


def test_smearing_has_gradients_and_is_skipped_where_it_does_not_matter():
    wide, narrow = (
        pf.StokesObservables(pf.mask_coverage("g7", 750e-9, bandwidth=width), 8, 6)
        for width in (2e-7, 1e-9)
    )
    assert (wide.smeared, narrow.smeared) == (True, False)
    stokes = random_stokes(np.random.default_rng(0), 2, 3, 6, 6).requires_grad_()
    assert torch.autograd.gradcheck(wide, stokes, fast_mode=True)
    assert wide(stokes[:, :1]).detach() == pytest.approx(wide(stokes)[:, :56].detach())


@pytest.fixture(scope="module")
def seen(scene):
    return pf.observe(scene, pf.mask_coverage("g18", 750e-9, 25), pf.PaperNoise(), seed=2)


def test_the_instruments_faults_are_fitted_and_stored(scene, seen, tmp_path):
    factors = (
        1 + 0.02 * seen.coverage.within(["q_ratio"]) - 0.01 * seen.coverage.within(["u_ratio"])
    )
    factors -= 0.1 * seen.coverage.within(["vis2"])
    result = pf.reconstruct(replace(seen, values=factors * seen.values))
    assert result.vis2_scale.value == pytest.approx(0.9, abs=0.02)
    assert list(result.ratio_offsets.values()) == pytest.approx([0.02, -0.01], abs=2e-3)
    assert result.chi2 < 1.2
    assert pf.evaluate(result.image, scene).polarised_error < 0.2
    pf.write_result(result, tmp_path / "a.fits")
    back = pf.read_result(tmp_path / "a.fits")
    assert (back.ratio_offsets, back.block_chi2) == (result.ratio_offsets, result.block_chi2)
    assert (back.summary, back.verdict, back.notes[-2:]) == (
        result.summary,
        result.verdict,
        result.notes[-2:],
    )
    assert np.array_equal(back.stokes, result.stokes)


@pytest.mark.parametrize(
    ("q", "u", "remedy"),
    [
        (0, 0, None),
        (1, 1, "`swap_hv=True`"),
        (0, 1, "`swap_u=True`"),
        (1, 0, "`swap_hv=True` and `swap_u=True`"),
    ],
)
def test_radial_polarisation_is_called_a_wrong_convention(seen, q, u, remedy):
    warning = pf.reconstruct(with_swapped_beams(seen, q, u), stage=1).convention_warning
    assert (warning and warning.split("dropping ")[1]) == remedy


def test_a_few_wild_points_do_not_ruin_a_stokes_i_image():
    north, west = np.indices((48, 48)) - 24
    disc = np.exp(-((np.hypot(north, 1.4 * west) / 7) ** 4))
    truth = pf.StokesImage(disc[None], 3.0)
    clean = pf.observe(
        truth, pf.mask_coverage("g18", 750e-9), pf.BlockNoise({"vis2": 3e-3, "closure": 0.03})
    )
    values = clean.values.copy()
    values[[3, 40, 90, 300, 500, 700]] = 25, -4, 0.95, 3, -2, 1.5
    calm, wild = (
        pf.reconstruct(data, pixel_mas=3, size=48, steps=200)
        for data in (clean, replace(clean, values=values))
    )
    assert np.std(wild.model[:153] - calm.model[:153]) < 3e-3
    assert wild.failure is None


def test_fields_beyond_the_baselines_and_holes_are_named(scene):
    assert pf.observe(scene, pf.mask_coverage("g18", 750e-9)).notes == ()
    notes = pf.observe(scene, pf.mask_coverage("g7", 750e-9)).notes
    assert "shortest baseline" in notes[0]
    assert "140.6 mas" in notes[1]  # λ / 1.1 m


def test_quantities_equal_plain_numbers(scene):
    plain = pf.mask_coverage([[0, 0], [1, 0], [0, 3]], 750e-9, 90, bandwidth=5e-8)
    other = pf.mask_coverage(
        [[0, 0], [100, 0], [0, 300]] * u.cm, 0.75 * u.um, np.pi / 2 * u.rad, bandwidth=50 * u.nm
    )
    noises = (
        pf.BlockNoise({"vis2": v, "closure": p, "ratio": v, "phase": p})
        for v, p in ((0.01, np.pi / 180), (1 * u.percent, 1 * u.deg))
    )
    a = pf.observe(scene, plain, next(noises))
    b = pf.observe(replace(scene, pixel_mas=0.002 * u.arcsec), other, next(noises))
    assert b.values == pytest.approx(a.values)
    assert pf.SceneSettings(star_diameter_mas=0.02 * u.arcsec).star_diameter_mas == pytest.approx(
        20
    )
    with pytest.raises(pf.InputError, match="does not convert"):
        pf.StokesObservables(plain, 2 * u.m, 16)
