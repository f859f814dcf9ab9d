"""Several Bragg peaks of one crystal, against the truth of direct sums."""

import base64
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

import pirates_fast as pf
from pirates_fast.cli.main import main
from pirates_fast.diffraction.analysis.burgers import find_vector_defects
from pirates_fast.diffraction.analysis.indexing import cell_of, indexed
from pirates_fast.diffraction.joint.likelihood import Likelihood
from pirates_fast.diffraction.simulation.grains import LATTICE_NM, Dislocation
from pirates_fast.diffraction.simulation.peak_sets import aimed_at
from pirates_fast.phasing import Detector, Peak
from simulators.peak_sets import pixel_q, placed, relative_error, scores, symmetric

ROOT = Path(__file__).parents[2]
SMALL = pf.PeakSetSettings(size=16, oversampling=2.3)


def patterns_of(found):
    pairs = zip(found.counts, found.geometries, strict=True)
    return [pf.prepare(counts, pf.Preparation(geometry=own)) for counts, own in pairs]


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Four peaks of a dislocated crystal, and their files."""
    found = pf.make_peak_set(replace(SMALL, dislocations=1))
    return found, pf.write_peak_set(found, tmp_path_factory.mktemp("scans") / "gold")


@pytest.fixture(scope="module")
def phased(scans):
    path = scans[1][0].with_name("crystal.cxi")
    options = ["--joint", "--lattice", "4.0782A", "-o", str(path)]
    assert main(["phase", *map(str, scans[1]), *options]) == 0
    assert main(["strain", str(path), "--material", "Au"]) == 0
    return path


def test_the_tensor_the_volume_the_twin_and_the_burgers_vector(scans, phased):
    found = pf.read_strain(phased.with_name("crystal_strain.cxi"))
    figures, places = scores(found, scans[0].grain)
    assert figures["error"] < 0.15
    assert abs(figures["volume"]) < 0.03
    assert figures["within 2σ"] > 0.9
    assert figures["miss / error"] > 0.3
    assert (figures["twin"], found.is_favoured, figures["burgers"]) == (1, True, True)
    assert sorted(np.abs(found.defects[0].burgers_lattice)) == pytest.approx(
        [0, 0.5, 0.5], abs=0.01
    )
    slopes = scans[0].grain.distortion(places)
    assert relative_error(found.rotation[found.support], slopes - symmetric(slopes)) < 0.2


def test_refraction_is_corrected_or_else_in_the_errors(scans, phased):
    result = pf.read_joint(phased)
    right, wrong, unknown = (
        scores(pf.strain_map(result, material=name), scans[0].grain)[0]
        for name in ("Au", "none", None)
    )
    assert wrong["error"] > 1.2 * right["error"]
    assert unknown["within 2σ"] > max(0.9, wrong["within 2σ"])


def test_peaks_are_indexed_and_predicted_by_the_rest(scans, phased):
    result = pf.read_joint(phased)
    assert result.hkl @ result.hkl.T == pytest.approx(scans[0].hkl @ scans[0].hkl.T)
    is_known = np.isfinite(result.predicted)
    fitted = np.array([peak.excess_r_factor for peak in result.peaks])
    assert is_known.sum() >= 3
    assert (fitted < result.predicted)[is_known].all()
    assert np.nanmax(result.predicted) < 0.1
    assert "when predicted by the rest" in pf.describe(phased)


def test_the_files_hold_the_tensor(phased):
    found = pf.read_strain(path := phased.with_name("crystal_strain.cxi"))
    with h5py.File(path) as file:
        image, shape = file["entry_1/image_1"], found.support.shape
        assert image["displacement_vector_nm"].shape == (*shape, 3)
        assert image["strain_tensor"].shape == image["rotation_error"].shape == (*shape, 3, 3)
    array = ElementTree.parse(path.with_suffix(".vti")).find(".//*[@Name='rotation']")
    assert array.get("NumberOfComponents") == "9"
    # In VTK, the components run fastest, and then x.
    values = np.frombuffer(base64.b64decode(array.text)[8:], "<f4").reshape(*shape[::-1], 3, 3)
    assert values.transpose(2, 1, 0, 3, 4)[found.support] == pytest.approx(
        found.rotation[found.support]
    )


def test_the_manuals_facet_analysis(phased, monkeypatch):
    monkeypatch.chdir(phased.parent)
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: None)
    page, names = (ROOT / "docs/several-peaks.md").read_text("utf-8"), {}
    exec(re.search(r"## Facets.*?```py\n(.*?)```", page, re.S)[1], names)
    labels, crystal = names["labels"], names["found"].crystal
    assert len(np.unique(labels[labels > 0])) >= 6
    assert not labels[~crystal].any()


def test_two_peaks_give_what_they_determine_under_a_blur_and_a_background(tmp_path):
    exact = pf.make_peak_set(replace(SMALL, peaks=2, photons=1e12, oversampling=2.6))
    means = exact.counts[0] / 1e5, ndimage.gaussian_filter(exact.counts[1] / 1e5, 0.6) + 2
    counts = tuple(map(np.random.default_rng(0).poisson, means))
    result = pf.retrieve_jointly(patterns_of(replace(exact, counts=counts)))
    assert result.converged
    assert result.peaks[1].blur == pytest.approx([0.6] * 3, abs=0.15)
    pf.write_strain(pf.strain_map(result, material="Au"), tmp_path / "map.cxi")
    found = pf.read_strain(tmp_path / "map.cxi")
    assert np.isnan(found.strain_tensor).all()
    assert list(found.determined) == ["aa", "bb", "ab"]
    assert "are not determined" in "\n".join(found.report)
    places = placed(found.magnitude, found.voxel_nm * np.eye(3), exact.grain)[1]
    truth = found.span @ symmetric(exact.grain.distortion(places[found.support])) @ found.span.T
    assert relative_error(found.in_span["strain_tensor"][found.support], truth) < 0.15
    assert len(pf.plot_strain(found).axes) == 9


def test_peaks_of_two_crystals_do_not_converge(scans):
    other = pf.make_peak_set(replace(SMALL, peaks=2, outline="irregular"), 1)
    result = pf.retrieve_jointly([patterns_of(scans[0])[0], patterns_of(other)[0]], rounds=1)
    assert not result.converged


@pytest.mark.parametrize("direction", [(1, 1, 0), (1, -1, 2), (1, 0, 0.4)])  # screw, edge, mixed
def test_a_burgers_vector_is_found_though_one_peak_does_not_see_it(direction):
    line = Dislocation(
        np.full(3, 0.3), direction / np.linalg.norm(direction), np.array([0.5, 0.5, 0]) * LATTICE_NM
    )
    places = 10.0 * (np.moveaxis(np.indices((20,) * 3), 0, -1) - 9.4)
    vectors = 2 * np.pi / LATTICE_NM * np.array([[1, 1, 1], [1, -1, 1], [-2, 0, 0], [2, 2, 0]])
    u, body = np.moveaxis(line.displacement(places), -1, 0), np.linalg.norm(places, axis=-1) < 80
    (found,) = find_vector_defects(u, body, vectors, 10.0, places[0, 0, 0])[1]
    sense = np.sign(found.direction @ line.direction)
    assert sense * np.array(found.burgers_nm) == pytest.approx(line.burgers_nm, abs=1e-6)


@pytest.mark.parametrize("lattice", [0.392, (0.325, 0.325, 0.521, 90, 90, 120)])
def test_indexing_finds_the_cell_and_refuses_a_stray_peak(lattice):
    cell, hkl = cell_of(lattice), np.array([[1, 0, 1], [0, 0, 2], [1, -2, 0], [-1, 1, 1]])
    vectors = Rotation.random(random_state=1).apply(2 * np.pi * hkl @ np.linalg.inv(cell))
    found, turned = indexed(vectors, cell)
    assert 2 * np.pi * found @ np.linalg.inv(turned) == pytest.approx(vectors)
    assert turned.T @ turned == pytest.approx(cell.T @ cell)
    vectors[3] = Rotation.from_rotvec([0.1, 0.1, 0]).apply(vectors[3])
    with pytest.raises(pf.InputError, match="cannot be of one crystal"):
        indexed(vectors, cell)


def test_the_simulators_geometry_is_that_of_xrayutilities():
    peak, shape = np.array([10.0, -20, 14]), (20, 24, 28)
    geometry = aimed_at(np.random.default_rng(0), peak, "34idc", shape, 1000)
    q = pixel_q(geometry, shape)
    assert q[3, 4, 25] == pytest.approx(1e-9 * geometry.q((3, 4, 25)), abs=1e-6)
    assert np.linalg.norm(q - peak, axis=-1).min() < 2 * np.pi / 1000


def test_the_likelihoods_gradient_under_a_whole_detector():
    random = torch.Generator().manual_seed(0)
    spectrum = 3 * torch.randn(6, 5, 4, dtype=torch.complex128, generator=random)
    counts = torch.poisson(spectrum.abs() ** 2, random)
    detector = Detector(0.7, (0.5, 0.3, 0.8), torch.linspace(0.5, 1.2, 6))
    likelihood = Likelihood(Peak(counts, counts != 3, detector), counts != 5)
    assert torch.autograd.gradcheck(likelihood, spectrum.requires_grad_(), fast_mode=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("phase A --joint", "number of peaks"),
        ("phase A B --joint --lattice 3A", "this lattice"),
        ("phase A B --joint --method hio", "--method does not go with --joint"),
        ("phase A B --joint --time-limit 0.01s", "before the first joint fit"),
        ("phase A --lattice 4A", "goes with --joint"),
        ("phase A --start C", "several peaks"),
        ("strain C --energy 9keV", "whole geometry"),
        ("strain C --axes laboratory", "sample's frame"),
        ("crystals --peaks 3 --beamstop 2", "--beamstop does not go with --peaks"),
    ],
)
def test_refusals(words, message, scans, tmp_path, capsys):
    paths = {"A": scans[1][0], "B": scans[1][1], "C": ROOT / "tests/stored/joint.cxi"}
    words = [str(paths.get(word, word)) for word in words.split()]
    assert main([*words, "-o", str(tmp_path / "out.cxi")]) == 1
    assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_a_pattern_without_its_geometry_is_refused(scans):
    with pytest.raises(pf.InputError, match="geometry of peak 2 lacks"):
        pf.retrieve_jointly([patterns_of(scans[0])[0], pf.Pattern(scans[0].counts[1])])
