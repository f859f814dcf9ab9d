"""The search, on skies that an independent simulator makes by direct sums."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits

import pirates_fast as pf
from simulators import random_stars

G9 = pf.mask_coverage("g9", 750e-9)


def observed(
    shape=None, share=0.1, radius=15, grain=100e-9, companion=None, seed=0, coverage=G9, limb=10
):
    """A uniform star, whose radius is `limb` mas, at on-sky noise."""
    random, instrument = np.random.default_rng(seed), random_stars.Instrument(coverage)
    places = limb * np.sqrt((np.arange(2000) + 0.5) / 2000) * np.exp(2.39996j * np.arange(2000))
    light = np.array([[1 / 2000], [0], [0]]) * np.ones(2000)
    spectrum = instrument.spectrum(np.column_stack([places.real, places.imag]), light)
    if companion:
        spectrum += instrument.spectrum(np.array([companion[:2]]), companion[2] * np.eye(3)[:, :1])
    if shape:
        points = random_stars.dust_points(random, shape, radius, limb)
        light = random_stars.scattered(
            points, random_stars.grain_matrix(random, grain, 750e-9), limb, 0
        )
        spectrum += instrument.spectrum(
            points[:, :2], light * spectrum[0, -1].real * share / (1 - share)
        )
    exact, errors = instrument.values(spectrum), np.empty(len(coverage))
    for name, part in coverage.slices.items():
        errors[part] = random_stars.ON_SKY[name.split("_")[-1]]
    errors = np.hypot(errors, 0.05 * exact * coverage.within(["vis2"]))
    return pf.Observation(coverage, random.normal(exact, errors), errors)


def assert_covers(result, part, name, truth, within):
    """The error covers the truth, and is itself `within` this share of it."""
    value, error = result.parameter(part, name)
    assert abs(value - truth) < 4 * error < 4 * within * truth


@pytest.fixture(scope="module")
def shell():
    return pf.reconstruct(observed("shell", 0.12))


def test_a_shell_at_the_limb(shell):
    assert (shell.detected, shell.failure, shell.companions) == (True, None, ())
    assert_covers(shell, "dust", "radius_mas", 15, 0.1)
    assert_covers(shell, "dust", "share", 0.12, 1)
    assert_covers(shell, "star", "diameter_mas", 20, 0.1)


def test_a_wind():
    """The simulator spreads equal masses evenly in r, so their density falls as r⁻²."""
    random = np.random.default_rng(0)
    points = random_stars.dust_points(random, "wind", 30, 10)
    result = pf.reconstruct(observed("wind", 0.1, 30, coverage=pf.mask_coverage("g18", 750e-9)))
    assert_covers(result, "wind", "inner_radius_mas", 30, 0.1)
    assert_covers(result, "wind", "outer_radius_mas", np.linalg.norm(points, axis=1).max(), 0.2)
    assert_covers(result, "wind", "density_power", 2, 0.4)
    assert_covers(result, "dust", "share", 0.1, 0.3)


def test_a_lattices_other_places_for_a_companion_are_ties():
    """Holes on a lattice of 1 m see alike any places that are λ / 1 m apart, which is 155 mas."""
    holes = np.array([[0, 0], [1, 0], [4, 1], [6, 3], [2, 5], [0, 4], [5, 6]], float)
    lattice = pf.mask_coverage(holes, 750e-9, polarised=False)
    result = pf.reconstruct(observed(companion=(70, 20, 0.05), coverage=lattice))
    assert result.companions[0].separation_mas.value == pytest.approx(np.hypot(70, 20), abs=2)
    assert any("at 87." in tie or "at 86." in tie for tie in result.ties)


@pytest.mark.parametrize("place", [(60, 20), (10, -45)])
def test_a_resolved_star_is_not_taken_for_its_companions_background(place):
    """Both lie within 65 mas, beyond which this mask's lattice has a nearer alias."""
    result = pf.reconstruct(observed(companion=(*place, 0.4), limb=25))
    assert_covers(result, "star", "diameter_mas", 50, 0.1)
    (found,) = result.companions
    assert found.separation_mas.value == pytest.approx(np.hypot(*place), abs=2)
    assert found.ratio.value == pytest.approx(0.4, rel=0.1)


def test_its_parameters_are_stored(shell, tmp_path):
    pf.write_result(shell, tmp_path / "a.fits")
    table, read = (
        fits.getdata(tmp_path / "a.fits", "PARAMETERS"),
        pf.read_result(tmp_path / "a.fits"),
    )
    assert table.names == ["PART", "NAME", "VALUE", "ERROR", "UNIT"]
    np.testing.assert_equal(read.parameters, shell.parameters)
    assert (read.verdict, read.summary, read.ties) == (shell.verdict, shell.summary, shell.ties)
    assert np.array_equal(read.limits_3_sigma, shell.limits_3_sigma)


def test_the_default_is_made_of_public_names(shell):
    moves = [pf.AddBackground(), pf.AddOblateness(), pf.DropPart()]
    moves += [pf.AddCompanion(), pf.AddMotion(), pf.SwapStars(), pf.OtherPlaces(), pf.AddSpots()]
    moves += [pf.FindPrimary()]
    moves += [pf.AddShell(), pf.AddRing(), pf.AddCloud(), pf.AddWind(), pf.OtherGrains()]
    moves += [pf.AddEnvironment(), pf.AddEnvironment(beside=True), pf.Redraw()]
    built = pf.reconstruct(observed("shell", 0.12), model=pf.Sky(pf.Star()), moves=moves)
    assert np.array_equal(built.stokes, shell.stokes)


def test_the_order_of_the_rows_changes_nothing(shell):
    seen, random = observed("shell", 0.12), np.random.default_rng(0)
    orders = {name: random.permutation(len(samples)) for name, samples in G9.blocks.items()}
    coverage = replace(G9, blocks={name: G9.blocks[name][x] for name, x in orders.items()})
    rows = np.concatenate([G9.slices[name].start + x for name, x in orders.items()])
    other = pf.reconstruct(pf.Observation(coverage, seen.values[rows], seen.errors[rows]))
    for one, two in zip(shell.parameters, other.parameters, strict=True):
        assert not abs(one.value - two.value) > one.error / 2


@pytest.mark.parametrize("radius", [12, 25, 70])
def test_the_limit_on_dust_lies_between_what_is_found_and_what_is_not(radius):
    bare = pf.reconstruct(observed())
    assert (bare.detected, bare.dust_share) == (False, 0)
    limit = np.interp(radius, *bare.detection.limits)
    assert bare.parameter("dust", "share_limit").value >= limit
    assert pf.reconstruct(observed("shell", limit, radius)).detected
    assert not pf.reconstruct(observed("shell", 1e-4, radius)).detected


def test_large_grains_are_named_before_the_convention():
    result = pf.reconstruct(observed("shell", 0.2, 30, 330e-9, seed=1))
    assert result.failure is None
    assert result.convention_warning.index("grains") < result.convention_warning.index("swap_hv")


def test_the_primary_is_the_brighter_star_in_a_ring():
    result = pf.reconstruct(observed("ring", 0.08, 60, companion=(30, -25, 0.4)))
    ((separation, angle, ratio),) = result.companions
    assert (separation.value, angle.value, ratio.value) == pytest.approx(
        (39.05, 129.8, 0.4), rel=0.05
    )
    assert_covers(result, "dust", "share", 0.08, 1)


def test_a_given_sky_keeps_its_parts_and_may_gain_more():
    seen, sky = observed(companion=(30, -25, 0.05)), pf.Sky(pf.Star(), pf.Ring(50))
    assert pf.reconstruct(seen, model=sky).sky.labels == ["star", "ring"]
    grown = pf.reconstruct(seen, model=sky, moves=pf.default_moves())
    assert (grown.sky.labels, grown.detected) == (["star", "ring", "companion"], False)


def test_no_calibration_excuses_a_gross_misfit():
    seen = observed()
    result = pf.reconstruct(replace(seen, values=seen.values * (1 + G9.within(["vis2"]))))
    assert "misses the vis2" in result.failure
    assert result.vis2_scale.value < 1.18


@pytest.mark.parametrize(
    ("name", "diameter", "share", "radius"),
    [
        ("shell_at_limb", 18.7, 0.12, 14),
        ("shell_large_grains", 37.4, 0.17, 38),
        ("shell_and_clump", 20, 0.1, 0),
    ],
)
def test_shells_of_another_simulator(data, name, diameter, share, radius):
    result = pf.reconstruct(pf.read_oifits(data / f"dusty_stars/{name}.oifits.gz"))
    assert (result.detected, result.failure, result.companions) == (True, None, ())
    assert_covers(result, "star", "diameter_mas", diameter, 0.05)
    assert_covers(result, "dust", "share", share, 1)
    if radius:
        found = result.parameter("dust", "radius_mas")
        assert found.value == pytest.approx(radius, rel=0.05)
        # The error also spans rival skies, which widen it to 5.7% for the large grains.
        assert_covers(result, "dust", "radius_mas", radius, 0.06)
        assert f"a shell of radius {found:.3g} mas" in result.summary


def test_achernar_is_oblate_and_its_companion_moves(data):
    early, late = (
        pf.reconstruct(pf.read_observation(sorted(data.glob(f"stars/achernar/*{x}*"))))
        for x in ("2014", "2016-1")
    )
    assert_covers(early, "star", "diameter_mas", 1.99, 0.05)
    assert_covers(early, "star", "axis_ratio", 1.3, 0.1)
    assert_covers(early, "star", "position_angle_deg", 127, 0.1)
    ((separation, angle, _),) = late.companions
    assert (separation.value, angle.value) == pytest.approx((169, 266.5), abs=2)
    assert late.parameter("companion", "east_mas_per_year").value == pytest.approx(-120, rel=0.25)
