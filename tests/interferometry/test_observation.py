import astropy.units as u
import numpy as np
import pytest
from astropy.table import MaskedColumn
from astropy.utils.masked import Masked

import pirates_fast as pf
from pirates_fast.interferometry.data.masks import hole_diameter, mask_holes

COVERAGE = pf.mask_coverage("g7", 750e-9, polarised=False)
VALUES, BAD = np.linspace(0.1, 0.9, 56), np.arange(56) % 10 == 3


@pytest.mark.parametrize("masked", [np.ma.array, Masked, MaskedColumn])
@pytest.mark.parametrize("name", ["values", "errors"])
def test_masked_measurements_are_left_out(masked, name):
    correlation = 0.5 ** abs(np.arange(56) - np.arange(56)[:, None])
    vectors = {"values": VALUES, "errors": VALUES, name: masked(VALUES - 99 * BAD, mask=BAD)}
    seen = pf.Observation(COVERAGE, **vectors, correlation=correlation)
    assert np.array_equal([seen.values, seen.errors], [VALUES[~BAD]] * 2)
    assert np.array_equal(seen.coverage.frequency, COVERAGE.frequency[~BAD])
    assert np.array_equal(seen.correlation.toarray(), correlation[~BAD][:, ~BAD])
    assert seen.notes == ("left out 6 masked measurements",)


def test_masked_places_and_pixels_are_refused():
    with pytest.raises(pf.InputError, match="uv must be finite"):
        pf.Samples(np.ma.masked_equal([[1, 2], [3, -99]], -99), 1e-6)
    with pytest.raises(pf.InputError, match="1 values that are masked"):
        pf.StokesImage(np.ma.masked_equal([[[1, 2], [3, 99]]], 99), 1)


def test_phases_in_degrees_need_their_unit():
    phases = pf.Coverage({"closure": COVERAGE.blocks["closure"]})
    degrees = np.linspace(-30, 30, 35)
    for errors in None, np.full(35, 2.0):
        with pytest.raises(pf.InputError, match="not degrees"):
            pf.Observation(phases, degrees, errors)
    for given in degrees * u.deg, MaskedColumn(degrees, unit="deg"):
        assert pf.Observation(phases, given).values == pytest.approx(np.radians(degrees))
    assert pf.Observation(phases, np.linspace(0, 2 * np.pi, 35)).values[-1] == 2 * np.pi


def test_a_masks_name_in_capitals():
    assert np.array_equal(mask_holes("G18"), mask_holes("g18"))
    assert hole_diameter("G18") == 0.324
