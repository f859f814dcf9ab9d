"""No dust that isn't there, and the dust that is."""

import numpy as np
import pytest
from astropy.io import fits

import pirates_fast as pf
from pirates_fast.interferometry.data.image import azimuthal
from simulators import bare_stars

G18 = pf.mask_coverage("g18", 750e-9)


def on_sky(data, name, diameter_mas=24):
    stem = data / "on_sky_noise" / name
    seen = pf.read_vector(f"{stem}.noisy.npy", "g18", 750e-9, f"{stem}.errors.npy", angle_deg=0)
    given = None if "vis2" in seen.coverage.blocks else diameter_mas
    return pf.reconstruct(seen, star_diameter_mas=given)


def assert_is_bare(result):
    assert (result.detected, result.dust_share, result.failure) == (False, 0, None)
    assert "NOT detected" in result.verdict
    beyond = (
        result.image.pixel_mas * np.hypot(*result.image.offsets)
        > 0.5 * result.star_diameter_mas + 12
    )
    assert abs(result.stokes[1:, beyond]).sum() < 1e-5
    assert result.companions or result.stokes[0, beyond].sum() < 1e-3


@pytest.mark.parametrize("number", range(1000, 1005))
def test_simulated_bare_stars(number):
    seen, diameter = bare_stars.observed(number)
    assert_is_bare(pf.reconstruct(seen, star_diameter_mas=diameter))


@pytest.mark.parametrize(
    "kind", ["", "_ratio_offset", "_low_vis2", "_polarised_spot", "_limb_darkened"]
)
def test_bare_stars_of_another_simulator(data, kind):
    result = on_sky(data, f"bare{kind}")
    assert_is_bare(result)
    assert not result.companions
    assert result.detection.dust_limit < 0.2  # of any grains, even at the limb
    if "spot" not in kind:  # a bright spot near the centre passes for limb darkening
        assert abs(result.limb_diameter_mas.value - 24) < 3 * result.limb_diameter_mas.error


def test_a_companion_is_not_dust(data, tmp_path):
    pf.write_result(on_sky(data, "bare_companion"), tmp_path / "a.fits")
    assert_is_bare(result := pf.read_result(tmp_path / "a.fits"))
    ((separation, angle, ratio),) = result.companions
    assert (separation.value, angle.value) == pytest.approx((58.3, 59.0), rel=0.01)
    assert ratio.value == pytest.approx(0.05, rel=0.1)
    assert "NOT detected" in pf.plot_result(result).get_suptitle()


@pytest.mark.parametrize(
    ("name", "plane", "within"), [("large_star", 0, 0.2), ("ring_twisted", 1, 0.25)]
)
def test_total_azimuthal_polarisation(data, name, plane, within):
    result, truth = on_sky(data, name, 44), fits.getdata(data / f"on_sky_noise/{name}.fits.gz")
    assert result.detected
    assert result.azimuthal[plane].sum() == pytest.approx(azimuthal(truth)[plane].sum(), rel=within)


def test_unpolarised_dust_is_shown_without_polarisation(scene):
    image = pf.StokesImage(scene.stokes * np.array([1, 0, 0])[:, None, None], 2)
    result = pf.reconstruct(pf.observe(image, G18, pf.OnSkyNoise()))
    assert result.detected
    assert abs(result.azimuthal[0].sum()) < 0.03 * result.dust_share
    assert pf.evaluate(result.image, scene, 22).dust_error < 0.5
