"""Strain maps of crystals whose displacement is known."""

import base64
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from scipy import ndimage

import pirates_fast as pf
from known_objects import phased_by_truth, retrieval_of
from pirates_fast.cli.main import main
from simulators.bragg_scans import DIRECT_BEAM, DISTANCE, ENERGY_EV, PIXEL
from strain import CASES, energy_scan, prepared, scores

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def crystal(tmp_path_factory):
    scan, pattern = prepared(0, tmp_path_factory.mktemp("scan"), 44, points=11)
    return scan, phased_by_truth(scan, pattern)


def assert_on_target(found):
    assert found["volume"] == pytest.approx(1, abs=0.05)
    assert found["overlap"] > 0.95
    assert (found["slope"], found["displacement slope"]) == pytest.approx((1, 1), abs=0.05)
    assert abs(found["spacing"]) < 1e-5


@pytest.mark.parametrize("number", range(len(CASES)))
def test_raw_frames_with_their_true_phases(tmp_path, number):
    scan, pattern = prepared(number, tmp_path, 44, points=11)
    assert_on_target(scores(scan, phased_by_truth(scan, pattern)))


@pytest.mark.parametrize("number", range(2))
def test_an_energy_scan(tmp_path, number):
    scan, pattern = energy_scan(number, tmp_path, 44, points=11)
    assert (pattern.geometry.rocking_motor, pattern.geometry.lacking) == (None, [])
    assert_on_target(scores(scan, phased_by_truth(scan, pattern)))


def with_phase(crystal, phase_at):
    """A ball on the crystal's voxels, with a phase that is a function of r in nm."""
    pattern = crystal[1].pattern
    r = (np.indices((22,) * 3).T - 11).T
    ball = np.linalg.norm(r, axis=0) < 9
    r = np.moveaxis(np.tensordot(1e9 * pattern.geometry.voxel_matrix, r, 1), 0, -1)
    return retrieval_of(1e3 * ball * np.exp(1j * phase_at(r)), pattern)


def test_a_ramp_is_a_change_of_spacing_and_no_strain(crystal):
    g = 1e-9 * crystal[1].pattern.geometry.scattering_vector
    result, spacing = with_phase(crystal, lambda r: -6e-4 * r @ g), 2 * np.pi / np.linalg.norm(g)
    found = pf.strain_map(result)
    assert found.mean_spacing_nm == pytest.approx(spacing / (1 - 6e-4), rel=1e-7)
    assert np.nanmax(abs(found.strain)) < 1e-7
    stretched = pf.strain_map(result, reference_nm=spacing, frame="laboratory")
    along = stretched.voxel_nm * np.argwhere(stretched.support) @ stretched.scattering_vector
    slope = np.polyfit(along, stretched.displacement_nm[stretched.support], 1)[0]
    assert (np.nanmean(stretched.strain), slope * np.linalg.norm(g)) == pytest.approx(
        (6e-4,) * 2, 0.01
    )


def test_strain_about_a_dislocation_and_across_wraps(crystal):
    g, scale = 1e-9 * crystal[1].pattern.geometry.scattering_vector, crystal[0].radius
    a, b = crystal[0].frame.T[:2]

    def phase_at(r):
        return np.arctan2(r @ b - 3, r @ a - 4) + 4 * (r @ a / scale) ** 2

    found = pf.strain_map(with_phase(crystal, phase_at))
    r = found.voxel_nm * np.argwhere(found.support)
    r -= r.mean(0)
    step = g / np.linalg.norm(g) / 2
    expected = -np.angle(np.exp(1j * (phase_at(r + step) - phase_at(r - step)))) / np.linalg.norm(g)
    far = np.hypot(r @ a, r @ b) > 2.5 * found.voxel_nm
    miss = (found.strain[found.support] - expected)[far]
    assert miss.std() < 0.03 * expected[far].std()
    assert abs(miss - miss.mean()).max() < 0.3 * expected[far].std()


@pytest.mark.parametrize("number", [1, 3, 8])
def test_displacement_errors_cover_the_ramp_of_a_strained_crystal(tmp_path, number):
    scan, pattern = prepared(number, tmp_path, 44, points=11, phase=8, photons=1e8)
    assert scores(scan, phased_by_truth(scan, pattern))["displacement within 2σ"] > 0.9


def test_the_twin_and_other_voxels(crystal):
    found, twin = (pf.strain_map(crystal[1], flip=flip) for flip in (False, True))
    np.testing.assert_allclose(twin.strain, np.flip(found.strain), atol=1e-9)
    np.testing.assert_allclose(twin.displacement_nm, -np.flip(found.displacement_nm), atol=1e-5)
    fine = [pf.strain_map(crystal[1], voxel_nm=found.voxel_nm / 2, flip=flip) for flip in (0, 1)]
    assert_on_target(crystal[0].scores(fine))


def test_errors_are_the_scatter_that_noise_gives(crystal):
    clean, random = with_phase(crystal, lambda r: 0 * r[..., 0]), np.random.default_rng(0)
    noise = 30 * random.normal(size=(*clean.object.shape, 2)).view(complex)[..., 0]
    found = pf.strain_map(replace(clean, object=clean.object + noise), material="none")
    assert np.nanstd(found.displacement_nm / found.displacement_error_nm) == pytest.approx(
        1, abs=0.15
    )
    assert 0.5 < np.nanstd(found.strain / found.strain_error) < 1


def test_resolution_falls_along_a_blurred_axis(crystal):
    result = crystal[1]
    spectrum = np.fft.fftn(result.object)
    f = np.stack(np.meshgrid(*[np.fft.fftfreq(22)] * 3, indexing="ij"), -1)
    along_y = (f @ np.linalg.inv(1e9 * result.pattern.geometry.voxel_matrix))[..., 1]
    blurred = np.fft.ifftn(spectrum * np.exp(-((150 * along_y) ** 2)))
    sharp, found = (pf.strain_map(replace(result, first_mode=x)) for x in (result.object, blurred))
    assert found.resolution_nm[1] == pytest.approx(150, rel=0.1)
    assert found.resolution_nm[::2] == pytest.approx(sharp.resolution_nm[::2], rel=0.05)


def test_cdiutils_agrees_from_its_own_geometry_and_from_the_hand_over(crystal):
    import cdiutils

    scan, result = crystal
    found, sampling = pf.strain_map(result, voxel_nm=15), result.pattern.geometry.sampling
    handed, x, q = pf.to_cdiutils(result, voxel_nm=15)
    size, (frame, *middle) = 44, sampling.centre
    beam = (np.array(DIRECT_BEAM) - middle) / 2 + size // 2
    detector = {"cch1": beam[0], "cch2": beam[1], "pwidth1": 2 * PIXEL, "pwidth2": 2 * PIXEL}
    setup = cdiutils.Geometry.from_setup("ID01")
    own = cdiutils.SpaceConverter(
        setup, detector | {"distance": DISTANCE}, ENERGY_EV, [0, size] * 2
    )
    eta = scan.angles["eta"][0] + scan.step * (frame + np.arange(size) - size // 2)
    own.init_q_space(eta, *(scan.angles[motor] for motor in ("phi", "delta", "nu")))
    assert own.index_det_to_q_lab((22, 22, 22)) == pytest.approx(handed.q_lab_shift, abs=1e-5)
    own.init_interpolator(15)
    matrices = (c.direct_lab_interpolator.original_to_target_matrix for c in (own, handed))
    assert next(matrices) == pytest.approx(next(matrices), abs=0.02)

    theirs = handed.orthogonalise_to_direct_lab(x)
    level = np.median(abs(x[abs(x) > abs(x).max() / 2])) / abs(theirs).max()
    process = cdiutils.process.PostProcessor
    maps = process.get_structural_properties(theirs, level / 2, q, (1, 1, 1), [15] * 3)
    inside = ndimage.binary_erosion(maps["support"], iterations=3)
    ours = found.strain[ndimage.binary_erosion(found.support, iterations=3)]
    assert maps["support"].sum() == pytest.approx(found.support.sum(), rel=0.05)
    quantiles = [
        np.quantile(a - a.mean(), (0.1, 0.9)) for a in (maps["het_strain"][inside] / 100, ours)
    ]
    assert quantiles[0] == pytest.approx(quantiles[1], rel=0.1)
    spacing = maps["dspacing"][maps["support"] > 0]
    assert 0.1 * np.nanmean(spacing) == pytest.approx(found.mean_spacing_nm, rel=5e-5)


def test_the_command_and_its_files(crystal, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pf.write_cxi(crystal[1], "a.cxi")
    assert main(["strain", "a.cxi", "--flip", "--voxel", "20nm"]) == 0
    found, expected = (
        pf.read_strain("a_strain.cxi"),
        pf.strain_map(crystal[1], voxel_nm=20, flip=True),
    )
    assert (found.flipped, found.geometry) == (True, expected.geometry)
    np.testing.assert_allclose(found.strain, expected.strain, atol=1e-8)
    arrays = {a.get("Name"): a.text for a in ElementTree.parse("a_strain.vti").iter("DataArray")}
    strain = np.frombuffer(base64.b64decode(arrays["strain"])[8:], "<f4")
    strain = strain.reshape(found.support.shape, order="F")
    assert np.array_equal(strain[found.support], found.strain[found.support])
    assert np.isfinite(strain).all()
    assert imread("a_strain.png").std() > 0.1
    assert pf.describe("a_strain.cxi").splitlines()[1:-1] == found.report
    for words in ["a.cxi"], ["a.cxi", "-o", "a.cxi", "--overwrite"], ["a.cxi", "-o", "b.tif"]:
        assert main(["strain", *words]) == 1
    assert capsys.readouterr().err.count("\n") == 3


def test_a_results_vti_has_the_crystals_own_shape(crystal, tmp_path):
    scan, result = crystal
    pf.write_vti(result, tmp_path / "a.vti")
    image = ElementTree.parse(tmp_path / "a.vti").find("ImageData")
    shape = np.array(image.get("WholeExtent").split()[1::2], int) + 1
    amplitude = np.frombuffer(base64.b64decode(next(image.iter("DataArray")).text)[8:], "<f4")
    inside = amplitude.reshape(shape, order="F") > np.median(abs(result.object[result.support])) / 2
    r = np.argwhere(inside) * np.array(image.get("Spacing").split(), float)
    assert scan.inside(r - r.mean(0) + scan.r.mean(0)).mean() > 0.95
    assert np.cov(r.T) == pytest.approx(np.cov(scan.r.T), abs=0.04 * scan.r.var())


def test_a_result_of_version_1_is_asked_for_its_geometry(tmp_path, capsys):
    command = ["strain", str(STORED / "bragg_retrieval.cxi"), "-o", str(tmp_path / "a.cxi")]
    assert main(command) == 1
    assert "--energy, --distance, --detector-pixel, --beamline" in (
        error := capsys.readouterr().err
    )
    assert "--direct-beam, --bin" in error
    options = (
        "--energy 9keV --distance 1m --detector-pixel 55um --beamline id01 --bin 1,2,2 --angles "
    )
    options += "mu=0deg,eta=9.686deg,phi=30deg,nu=2deg,delta=20deg --rocking-motor eta "
    assert (
        main(
            [
                *command,
                *options.split(),
                "--rocking-step",
                "0.018483deg",
                "--direct-beam",
                "-120,210",
            ]
        )
        == 3
    )
    found, stored = pf.read_strain(tmp_path / "a.cxi"), pf.read_strain(STORED / "strain.cxi")
    assert found.volume_nm3 == pytest.approx(stored.volume_nm3, rel=0.02)
    assert (found.mean_spacing_nm, stored.mean_spacing_nm) == pytest.approx(
        (0.402764,) * 2, rel=2e-4
    )
    with pytest.raises(pf.InputError, match="2D"):
        pf.strain_map(pf.read_retrieval(STORED / "retrieval.cxi"))
