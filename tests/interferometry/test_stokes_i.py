"""Stars, companions and environments in Stokes I, against direct sums."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from astropy.io import fits

import pirates_fast as pf
from harness import scores
from pirates_fast.cli.main import main
from pirates_fast.interferometry.data.beam import beam_of
from pirates_fast.interferometry.likelihood.noise import Noise
from simulators.stokes_i_scenes import environment_error, observed, of_disc, young_star


def array(snapshots=16, channels=4, width=0.05e-6):
    """Four telescopes on two nights, with errors but no values."""
    random, colours = np.random.default_rng(0), 1.55e-6 + width * np.arange(channels)
    stations, days = random.uniform(-45, 45, (snapshots, 4, 2)), 6e4 + np.arange(snapshots) % 2
    blocks = {}
    for name, ends in ("vis2", 2), ("closure", 3):
        legs = np.diff(stations[:, list(combinations(range(4), ends))], axis=2)
        uv = np.repeat(legs.reshape(-1, *[2] * (ends - 1)), channels, 0)
        mjd = np.repeat(days, len(uv) // snapshots)
        blocks[name] = pf.Samples(uv, np.resize(colours, len(uv)), mjd=mjd, bandwidth=width)
    coverage = pf.Coverage(blocks, aperture=1.8)
    return pf.Observation(coverage, np.zeros(len(coverage)), np.full(len(coverage), 0.01))


LIKE = array()
STAR = (1, -4, of_disc(1.2))


@pytest.fixture(scope="module")
def young():
    truth = young_star(LIKE, 0)
    return truth, pf.reconstruct(truth.observation)


def test_young_star(young):
    truth, result = young
    parts = {part.name: part for part in result.components}
    assert (result.kind, result.failure, result.companions) == ("environment", None, ())
    assert parts["star"].share.value == pytest.approx(truth.share, abs=0.03)
    assert result.parameter("dust", "slope").value == pytest.approx(truth.slope, abs=0.3)
    assert environment_error(result, truth) < 0.3


def test_its_file_holds_everything(young, tmp_path):
    result = young[1]
    pf.write_result(result, tmp_path / "a.fits")
    read, header = pf.read_result(tmp_path / "a.fits"), fits.getheader(tmp_path / "a.fits")
    for name in "kind", "components", "fitted_errors", "evidence", "weights", "failure":
        assert getattr(read, name) == getattr(result, name)
    assert np.array_equal(read.environment, result.environment)
    assert np.array_equal(read.limits, result.limits)
    assert 3.6e6 * header["BMAJ"] == pytest.approx(result.beam.major_mas)
    assert header["WAVELEN"] == pytest.approx((1.55e-6 * 1.7e-6) ** 0.5)
    assert len(fits.getdata(tmp_path / "a.fits", "COMPANIONS")) == 0
    assert "environment" in [axes.get_title() for axes in pf.plot_result(read).axes]


@pytest.mark.parametrize(("east", "north", "ratio"), [(-31, 22, 0.02), (3, -4, 0.7)])
def test_companion(east, north, ratio):
    result = pf.reconstruct(observed(LIKE, [STAR, (ratio, -4, of_disc(0.3, east, north))], 1))
    ((separation, angle, found),) = result.companions
    wanted = np.hypot(east, north), np.degrees(np.arctan2(east, north)) % 360, ratio
    for figure, truth in zip((separation, angle, found), wanted, strict=True):
        assert abs(figure.value - truth) < 4 * figure.error < 0.2 * truth
    assert result.kind == "stars"
    pixel, middle = result.image.pixel_mas, len(result.stokes[0]) // 2
    row, column = middle + round(north / pixel), middle - round(east / pixel)
    near = result.stokes[0, row - 3 : row + 4, column - 3 : column + 4].sum()
    assert near == pytest.approx(ratio / (1 + ratio), rel=0.15)


def test_bad_calibration_is_fitted_and_is_neither_a_companion_nor_a_failure():
    seen = observed(LIKE, [STAR], 2, shared=0.04)
    result = pf.reconstruct(replace(seen, errors=seen.errors / 2), model="stars")
    assert (result.companions, result.failure) == ((), None)
    vis2, closure = result.fitted_errors.values()
    assert vis2.shared == pytest.approx(0.04, rel=0.25)
    assert np.hypot(closure.scale * 0.005, closure.floor) == pytest.approx(0.01, rel=0.25)


def test_the_limit_divides_what_is_found_from_what_is_not():
    limit = np.interp(20, *pf.reconstruct(observed(LIKE, [STAR], 3), model="stars").limits)
    for factor, count in (1.6, 1), (0.3, 0):
        seen = observed(LIKE, [STAR, (factor * limit, -4, of_disc(0, 12, 16))], 3)
        assert len(pf.reconstruct(seen, model="stars").companions) == count


def test_a_spot_is_put_on_the_star():
    parts = [(1, 0, of_disc(9)), (0.04, 0, of_disc(2, 2, -1.5))]
    seen = observed(LIKE, parts, 0, np.where(LIKE.coverage.within(["vis2"]), 1e-3, 0.02))
    result = pf.reconstruct(seen, model="surface")
    north, west = result.image.offsets.reshape(2, -1)[:, result.stokes.argmax()]
    pixel = result.image.pixel_mas
    assert (-west * pixel, north * pixel) == pytest.approx((2, -1.5), abs=0.7)
    assert (result.kind, result.companions) == ("surface", ())
    assert result.limb_diameter_mas.value == pytest.approx(9, rel=0.03)


def test_the_wrong_model_fails(young):
    assert "misses the" in pf.reconstruct(young[0].observation, model="stars").failure


@pytest.mark.parametrize("cause", ["colour", "nights", "structure"])
def test_the_cause_of_a_failure_is_named(cause):
    seen = observed(like := array(40), [STAR], 0)
    coverage = like.coverage
    pattern = {
        "colour": 4e6 * (coverage.column("wavelength") - 1.625e-6),
        "nights": (coverage.column("mjd") - 6e4)
        * np.sin(300 * coverage.frequency * coverage.column("wavelength") / 1.6e-6),
        "structure": 0.5
        * np.sin(300 * coverage.frequency * coverage.column("wavelength") / 1.6e-6),
    }[cause]
    seen = replace(seen, values=seen.values + pattern * coverage.within(["closure"]))
    assert cause in pf.reconstruct(seen, model=pf.Sky(pf.Star())).failure


def test_shared_errors_are_whitened():
    samples = array(1, 16, 1e-8).coverage.blocks["vis2"][np.random.default_rng(0).permutation(96)]
    ones = torch.ones(96).double()
    noise = Noise(pf.Coverage({"vis2": samples}), ones, ones, True, 0)
    noise.variances = np.array([[1, 0, 1.5**2, 0]])
    noise.respond(ones, 2 * ones)
    covariance = np.eye(96) + 9 * (samples.uv[:, None] == samples.uv).all(-1)
    whitening = noise.unshared(torch.eye(96).double()).numpy()
    assert np.allclose(whitening.T @ covariance @ whitening, np.eye(96))


def test_binning():
    parts = [STAR, (0.3, 0, of_disc(0, 5, 3))]
    fine, wide = array(2, 240, 2e-10), array(2, 6, 8e-9)
    binned = pf.bin_channels(observed(fine, parts, 0, fine.errors * 1e-6), 40)
    assert binned.coverage.column("bandwidth") == pytest.approx(8e-9)
    assert binned.errors == pytest.approx(1e-8 / 40**0.5)
    assert binned.values == pytest.approx(observed(binned, parts, 0).values, abs=2e-3)
    assert len(pf.bin_channels(fine)) < len(fine) / 10
    assert np.array_equal(pf.bin_channels(wide).values, wide.values)
    with pytest.raises(pf.InputError, match="240 channels"):
        pf.by_filter(fine)
    with pytest.raises(pf.InputError, match="channels in a bin"):
        pf.bin_channels(fine, 0)


def test_relative_floors():
    seen = observed(LIKE, [STAR], 0)
    errors = pf.with_error_floors(seen, {"closure": 0.02}, {"vis2": 0.05}).errors
    assert errors == pytest.approx(np.where(seen.coverage.within(["vis2"]), seen.values / 20, 0.02))
    with pytest.raises(pf.InputError, match="an angle"):
        pf.with_error_floors(seen, relative={"closure": 0.05})


def test_beam_is_the_dirty_beams_peak():
    uv = np.random.default_rng(0).normal(size=(20000, 2)) * [40, 20] @ [[0.6, 0.8], [-0.8, 0.6]]
    samples = pf.Samples(uv, 1.6e-6)
    major, minor, angle = beam_of(pf.Coverage({"vis2": samples}))
    for width, turn in (major, np.radians(angle)), (minor, np.radians(angle + 90)):
        offset = width / 2 * np.array([np.sin(turn), np.cos(turn)])
        assert np.cos(2 * np.pi * samples.legs @ offset).mean() == pytest.approx(0.5, abs=0.02)
    assert major / minor == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize(
    ("kind", "value"), [(pf.Smoothness, 4), (pf.Entropy, np.log(25)), (pf.Compactness, 0)]
)
def test_regularisers_of_a_point(kind, value):
    point = torch.zeros(1, 5, 5).index_put(tuple(torch.tensor([[0], [2], [2]])), torch.ones(1))
    assert float(kind()(point)) == pytest.approx(value, abs=1e-5)


def test_an_artefact_test_with_a_regulariser_and_a_start(young, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    truth = young[0]
    pf.write_oifits(truth.observation, "real.oifits")
    pf.write_image(pf.StokesImage(truth.ring[None], truth.pixel_mas), "ring.fits")
    assert main(["observe", "ring.fits", "--like", "real.oifits", "-o", "test.oifits"]) == 0
    seen = pf.read_oifits("test.oifits")
    assert (len(seen), seen.errors) == (len(LIKE), pytest.approx(0.01))
    options = "--model image --start ring.fits --regulariser tv --sweep --no-companions --steps 30"
    floors = "--error-floor vis2=1%,closure=0.1deg --bin-channels 2"
    assert main(f"reconstruct test.oifits {options} {floors} -o found.fits".split()) == 0
    assert "weights: tv" in capsys.readouterr().out
    found = pf.read_result("found.fits")
    assert (len(found.observation), found.limits) == (len(LIKE) // 2, None)
    error = scores.contest_error(
        found.stokes[0], found.image.pixel_mas, truth.ring, truth.pixel_mas
    )
    assert error < 0.2
    assert (tmp_path / "found.sweep.png").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "ring"}, "or one of"),
        ({"regularisers": ["sparsity"]}, "unknown regulariser"),
        ({"regularisers": [(-1, "tv")]}, "weight"),
        ({"model": "stars", "sweep": True}, "no image"),
        ({"freeze_first": 1}, "has none"),
    ],
)
def test_refuses_bad_settings(young, settings, message):
    with pytest.raises(pf.InputError, match=message):
        pf.reconstruct(young[0].observation, **settings)


def public(data, name):
    result = pf.reconstruct(pf.read_oifits(data / "oifits" / name))
    assert result.failure is None
    return result


def test_2004_contest(data):
    truth = fits.getdata(data / "oifits/contest2004_data1_truth.fits")
    image = public(data, "contest2004_data1.oifits").image
    assert scores.contest_error(image.stokes[0], image.pixel_mas, truth) < 0.15


def test_pi_gruis(data):
    result = public(data, "pionier_piGru.oifits")
    assert result.chi2 < 3
    diameter = scores.disc_diameter(result.stokes[0], result.image.pixel_mas)
    assert diameter == pytest.approx(18.2, rel=0.05)


@pytest.mark.parametrize(
    ("name", "separation", "angle", "ratio"),
    [
        ("contest2008_binary.oifits", 5.0, 30, 1 / 8.9),
        ("pionier_AXCir.oifits", 29.2, 167.6, 0.01),
        ("niriss_amical_simbinary.oifits", 147.7, 46.6, 1 / 251),
    ],
)
def test_known_binaries(data, name, separation, angle, ratio):
    (found,) = public(data, name).companions
    assert found.separation_mas.value == pytest.approx(separation, rel=0.03)
    assert found.angle_deg.value == pytest.approx(angle, abs=2)
    assert found.ratio.value == pytest.approx(ratio, rel=0.25)
