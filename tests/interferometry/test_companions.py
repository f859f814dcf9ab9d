"""Companions beside dust, against the points that were put into the scenes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import pirates_fast as pf
from simulators import bare_stars

G18 = pf.mask_coverage("g18", 750e-9)
PLACE = 36 - 24j  # mas north, and east


def fitted(scene, flux, polarisation=0.0, blur=0.0):
    source, turn = np.zeros_like(scene.stokes[0]), -polarisation * (PLACE / abs(PLACE)) ** 2
    source[64 + 18, 64 + 12] = flux
    source = np.multiply.outer([1, turn.real, turn.imag], gaussian_filter(source, blur))
    image = replace(scene, stokes=(scene.stokes + source) / (1 + flux))
    return pf.reconstruct(pf.observe(image, G18, pf.OnSkyNoise(), seed=5))


@pytest.fixture(scope="module")
def single(scene):
    return fitted(scene, 0)


@pytest.mark.parametrize("flux", [0.02, 0.7])
def test_a_companion_is_not_counted_as_dust(scene, single, flux):
    result = fitted(scene, flux)
    (found,) = result.companions
    assert (result.detected, result.failure, single.companions) == (True, None, ())
    place = found.separation_mas.value * np.exp(1j * np.radians(found.angle_deg.value))
    assert abs(place - PLACE) < 1
    assert found.ratio.value * (1 - single.dust_share) == pytest.approx(flux, rel=0.1)
    error = np.hypot(result.dust_share_error * (1 + flux), single.dust_share_error)
    assert result.dust_share * (1 + flux) == pytest.approx(single.dust_share, abs=2 * error)
    assert result.star_diameter_mas == pytest.approx(22, rel=0.05)


def test_the_result_says_what_could_hide(single):
    assert 0.001 < np.interp(abs(PLACE), *single.limits) < 0.02  # since one of 2% is found


def test_a_polarised_clump_is_no_companion(scene):
    assert not fitted(scene, 0.02, polarisation=0.4, blur=1).companions


@pytest.mark.parametrize(("number", "count"), [(488, 1), (417, 0), (554, 0)])
def test_stars_without_dust(number, count):
    """A companion that moves the star's nulls; a polarised spot, without Stokes I; an ellipse."""
    seen, diameter = bare_stars.observed(number)
    result = pf.reconstruct(seen, star_diameter_mas=diameter)
    assert (len(result.companions), result.dust_share) == (count, 0)
