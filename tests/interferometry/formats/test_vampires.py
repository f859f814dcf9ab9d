"""Files are made here from each pipeline's own definition of what it stores."""

import itertools
import math

import astropy.units as u
import numpy as np
import pytest

import pirates_fast as pf
from oracle import MAS, random_stokes
from pirates_fast.interferometry.data.masks import mask_holes

HOLES = mask_holes("g7")
PAIRS = list(itertools.combinations(range(7), 2))
UV = np.array([HOLES[i] - HOLES[j] for i, j in PAIRS])
TRIANGLES = np.array(
    [
        [PAIRS.index(pair) for pair in ((i, j), (j, k), (i, k))]
        for i, j, k in itertools.combinations(range(7), 3)
    ]
)
SKY = pf.StokesImage(random_stokes(np.random.default_rng(0), 3, 9, 9).numpy(), 6.0)


def beams(wavelength, plane):
    """|V| and the closure phase of H, then of V, in the instrument's frame."""
    north, west = (np.indices((9, 9)) - 4) * 6.0 * MAS / wavelength
    waves = np.exp(
        -2j * np.pi * (np.multiply.outer(UV[:, 1], north) - np.multiply.outer(UV[:, 0], west))
    )
    for sign in 1, -1:
        image = SKY.stokes[0] + sign * SKY.stokes[plane]
        visibility = (waves * image).sum((1, 2)) / image.sum()
        ij, jk, ik = visibility[TRIANGLES.T]
        yield from (abs(visibility), np.angle(ij * jk * ik.conj()))


def expected(observation, sky=SKY):
    return pf.observe(sky, observation.coverage).values


@pytest.fixture
def idl(tmp_path, monkeypatch):
    """SciPy cannot write IDL's files, so their contents are handed to its reader's caller."""
    stored = {"blengths": np.hypot(*UV.T), "bazims": np.arctan(UV[:, 1] / UV[:, 0])}
    stored |= {"u_coords": UV[:, 0] / 675e-9, "v_coords": UV[:, 1] / 675e-9, "bs2bl_ix": TRIANGLES}
    for plane, tail in (1, ""), (2, "u"):
        h, h_phase, v, v_phase = beams(675e-9, plane)
        stored |= {f"vhvv{tail}": h / v, f"vhvv{tail}err": 0.01 * h / v}
        stored |= {f"cp{tail}": v_phase - h_phase, f"cp{tail}err": np.full(35, 0.02)}
    monkeypatch.setattr(
        "scipy.io.readsav", lambda _: {k: x.astype(">f4") for k, x in stored.items()}
    )
    paths = [tmp_path / f"diffdata_star_PABinNum{n}_0.idlvar" for n in range(2)]
    for path in paths:
        path.touch()
    return paths, stored


def write_dpp(path, wavelengths, samples=0):
    ratios, phases = np.ones((4, len(wavelengths), 21)), np.ones((4, len(wavelengths), 35))
    for (number, wavelength), plane in itertools.product(enumerate(wavelengths), (1, 2)):
        h, h_phase, v, v_phase = beams(wavelength, plane)
        ratios[plane + 1, number] = h**2 / v**2
        phases[plane + 1, number] = np.degrees(h_phase - v_phase) / 2
    arrays = {"u": UV[:, 0], "v": UV[:, 1], "visibilities": ratios, "closure_phases": phases}
    arrays |= {"visibilities_err": 0.01 * ratios, "closure_phases_err": 0 * phases + 0.5}
    if samples:
        noise = np.random.default_rng(1).normal(size=(2, samples, *ratios.shape))
        arrays["visibilities_samples"] = ratios + 0.01 * noise[0]
        arrays["closure_phases_samples"] = phases + noise[1][..., TRIANGLES] @ [1, 1, -1]
    np.savez(path, **arrays)
    return path


def test_idl_conventions(idl):
    seen = pf.read_observation(idl[0][0], angle_deg=0)
    assert list(seen.coverage.blocks) == ["q_ratio", "q_phase", "u_ratio", "u_phase"]
    assert seen.values == pytest.approx(expected(seen), abs=1e-5)
    assert seen.errors[:56] == pytest.approx([*(0.02 * seen.values[:21]), *[0.02] * 35])
    assert (seen.target.name, seen.coverage.column("wavelength")[0]) == ("star", 675e-9)
    assert len(pf.StokesObservables(seen.coverage, 6, 9).op.fringes.frequency) == 22


def test_old_idl_files_ask_for_their_wavelength(idl):
    (path, _), stored = idl
    for name in "u_coords", "v_coords", "bs2bl_ix", "cp", "cpu", "cperr", "cpuerr":
        del stored[name]
    with pytest.raises(pf.InputError, match="`wavelength=`"):
        pf.read_observation(path)
    seen = pf.read_observation(path, wavelength=675 * u.nm)
    assert seen.values == pytest.approx(expected(seen), abs=1e-5)
    assert (len(seen), seen.coverage.on_sky) == (42, False)


def test_dpp_conventions(tmp_path):
    path = write_dpp(tmp_path / "a_nrm_results.npz", [610e-9, 760e-9])
    seen = pf.read_observation(path, wavelength=[610, 760] * u.nm, angle_deg=0 * u.rad)
    assert seen.values == pytest.approx(expected(seen), abs=1e-10)
    assert seen.errors[:112] == pytest.approx([*(0.01 * seen.values[:42]), *[np.radians(1)] * 70])
    assert list(pf.by_filter(seen)) == pytest.approx([610e-9, 760e-9])
    assert len(pf.select(seen, wavelengths=[760 * u.nm])) == len(seen) // 2


def test_bootstrap_samples_give_correlations(tmp_path):
    path = write_dpp(tmp_path / "a.npz", [750e-9], samples=1000)
    found = pf.read_observation(path, wavelength=750e-9).correlation.toarray()
    closure = np.eye(21)[TRIANGLES].swapaxes(1, 2) @ [1, 1, -1]
    assert found[21:56, 21:56] == pytest.approx(closure @ closure.T / 3, abs=0.12)
    assert found[:21, :21] == pytest.approx(np.eye(21), abs=0.03)


@pytest.mark.parametrize(
    ("options", "seen_as"),
    [
        ({"swap_hv": True}, SKY.stokes * [[[1]], [[-1]], [[-1]]]),
        ({"swap_u": True}, SKY.stokes * [[[1]], [[1]], [[-1]]]),
        ({"flip_parity": True}, SKY.stokes[..., ::-1] * [[[1]], [[1]], [[-1]]]),
        ({"angle_deg": 90}, np.rot90(SKY.stokes, -1, (1, 2)) * [[[1]], [[-1]], [[-1]]]),
    ],
)
def test_swaps_flips_and_angles_change_the_sky_as_stated(idl, options, seen_as):
    seen = pf.read_observation(idl[0][0], **options)
    assert seen.values == pytest.approx(expected(seen, pf.StokesImage(seen_as, 6.0)), abs=1e-5)


def test_files_of_all_kinds_join(idl, tmp_path):
    intensity = pf.observe(SKY, pf.mask_coverage("g9", 1e-6, polarised=False), pf.PaperNoise(1e-6))
    pf.write_oifits(intensity, tmp_path / "i.oifits")
    paths = [idl[0][0], tmp_path / "i.oifits", write_dpp(tmp_path / "a.npz", [6e-7, 7e-7], 500)]
    seen = pf.read_observation(paths, wavelength=[6e-7, 7e-7], angle_deg=[0, 0])
    assert len(seen) == 3 * 112 + 120
    assert seen.values == pytest.approx(expected(seen), abs=1e-5)
    linked = np.diff((seen.correlation != 0).indptr) > 1
    assert set(seen.coverage.column("wavelength")[linked]) == {6e-7, 7e-7}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "`angle_deg=`"),
        ({"angle_deg": 20}, "each of the 2 files"),
        ({"angle_deg": [1, 2], "wavelength": 750e-9}, "is at 675 nm"),
        ({"angle_deg": [1, 2] * u.m}, "does not convert"),
        ({"angle_deg": [1, 2], "mask": "g18"}, "not from that `mask=`"),
        ({"angle_deg": [1, 2], "target": "star"}, "for OIFITS"),
    ],
)
def test_nothing_is_guessed(idl, options, cause):
    with pytest.raises(pf.InputError, match=cause):
        pf.read_observation(idl[0], **options)


@pytest.mark.parametrize(
    ("pattern", "options", "truth"),
    [
        ("diffdata_*_PABinNum*", {"angle_deg": [20, 55, 110]}, "ring_i30"),
        ("*.npz", {"angle_deg": 40, "wavelength": [610, 670, 720, 760] * u.nm}, "bipolar"),
    ],
)
def test_simulated_files_give_their_scenes(data, pattern, options, truth):
    truth = pf.read_image(data / f"scenes/{truth}.fits")
    seen = pf.read_observation(sorted(data.glob(f"vampires/{pattern}")), **options)
    result = pf.reconstruct(seen, star_diameter_mas=truth.star_diameter_mas * u.mas, steps=300)
    assert pf.evaluate(result.image, truth).polarised_error < 0.15
    assert result.chi2_away_from_nulls < 1.2
    assert result.convention_warning is None


def scaled_dpp(path, holes, scale, turn=0.0):
    first, second = np.triu_indices(len(holes), 1)
    uv = (holes[first] - holes[second]) @ [1, 1j] * np.exp(1j * turn)
    ratios, phases = np.ones((4, 1, len(uv))), np.ones((4, 1, math.comb(len(holes), 3)))
    arrays = {"visibilities": ratios, "closure_phases": phases}
    arrays |= {f"{name}_err": values for name, values in arrays.items()}
    np.savez(path, u=scale * uv.real, v=scale * uv.imag, **arrays)
    return np.column_stack([uv.real, uv.imag])


@pytest.mark.parametrize("mask", [None, "g18", "g18-dpp"])
def test_dpp_baselines_are_rescaled_to_their_mask(tmp_path, mask):
    true = scaled_dpp(path := tmp_path / "a.npz", mask_holes("g18-dpp"), 1.08, turn=1.7)
    seen = pf.read_observation(path, wavelength=750e-9, mask=mask)
    assert seen.coverage.blocks["q_ratio"].uv == pytest.approx(true)
    assert seen.coverage.holes[0] - seen.coverage.holes[1] == pytest.approx(true[0])
    assert "1.0800 times those of the mask g18-dpp" in seen.notes[0]


def test_dpp_baselines_of_the_users_own_mask(tmp_path):
    holes = np.random.default_rng(0).uniform(-3, 3, (7, 2))
    true = scaled_dpp(path := tmp_path / "a.npz", holes, 0.9)
    assert "no known mask" in pf.read_observation(path, wavelength=750e-9).notes[0]
    seen = pf.read_observation(path, wavelength=750e-9, mask=holes)
    assert seen.coverage.blocks["q_ratio"].uv == pytest.approx(true)


def test_a_scaled_file_is_the_same_observation(data):
    true, scaled = (
        pf.read_observation(
            data / f"{name}_nrm_results.npz", wavelength=[61e-8, 67e-8, 72e-8, 76e-8]
        )
        for name in ("vampires/bipolar", "awkward/scaled")
    )
    assert scaled.coverage.frequency == pytest.approx(true.coverage.frequency, rel=1e-6)
    assert np.array_equal(scaled.values, true.values)
    assert (len(true.notes), "0.9007 times" in scaled.notes[0]) == (0, True)


@pytest.mark.parametrize("angles", [[20, 55], [20, 20, 55, 55]])
def test_diagnostic_calibrations_are_passed_over_or_refused(idl, angles):
    paths, _ = idl
    others = [p.with_name(p.name.replace("_0.", f"_{n}a.")) for n, p in enumerate(paths, 1)]
    seen = pf.read_observation([paths[0], others[0], others[1], paths[1]], angle_deg=angles)
    full = pf.read_observation(paths, angle_deg=[20, 55])
    assert np.array_equal(seen.coverage.blocks["q_ratio"].uv, full.coverage.blocks["q_ratio"].uv)
    assert seen.notes == ("left out 2 IDL files of the diagnostic calibrations 1a, 2a",)
    with pytest.raises(pf.InputError, match="calibration type 1a"):
        pf.read_observation(others, angle_deg=[20, 55])


def test_a_copy_at_the_same_angle_counts_once(idl):
    assert [len(pf.read_observation(idl[0], angle_deg=[20, a])) for a in (20, 55)] == [112, 224]
