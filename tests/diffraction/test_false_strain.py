"""What looks like strain and is not: refraction, walls and the cores of dislocations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import pirates_fast as pf
from defects import GEOMETRY, KINDS, beyond_3_sigma, crystal, is_right
from known_objects import phased_by_truth, retrieval_of
from pirates_fast.cli.main import main
from pirates_fast.diffraction.analysis.refraction import Material, optical_paths
from simulators.bragg_scans import GOLD
from strain import gold


@pytest.fixture(scope="module", params=[0, 4])
def unstrained(request, tmp_path_factory):
    """A scan of gold, and its true object and that one's twin."""
    scan, pattern = gold(request.param, tmp_path_factory.mktemp("scan"), 44, points=11)
    result = phased_by_truth(scan, pattern)
    return scan, result, retrieval_of(np.flip(result.object).conj(), pattern)


def test_gold_has_no_strain_once_corrected_and_shows_which_twin_it_is(unstrained):
    scan, *twins = unstrained
    for is_twin, result in enumerate(twins):
        found = pf.strain_map(result, material="Au")
        assert (found.flipped, found.is_favoured, found.defects) == (is_twin, True, ())
        scores = scan.scores([found])
        assert scores["strain beyond 3σ"] < 0.02
        assert scores["overlap"] > 0.95
        assert abs(scores["spacing"]) < 1e-5
        assert np.nanstd(found.strain) < 0.4 * found.refraction_strain
    assert pf.strain_map(twins[1], material="Au", flip=False).is_favoured is False


def test_without_a_material_the_errors_cover_what_is_false(unstrained):
    scan, result, _ = unstrained
    ignored, unknown = (scan.scores([pf.strain_map(result, material=m)]) for m in ("none", None))
    assert ignored["strain beyond 3σ"] > 0.1
    assert unknown["strain beyond 3σ"] < 0.01
    assert unknown["displacement within 2σ"] > 0.95


def test_absorption_is_corrected_too(unstrained):
    scan, result, _ = unstrained
    plain, found = (pf.strain_map(result, material=material) for material in ("none", "Au"))
    r = found.voxel_nm * (np.argwhere(deep := ndimage.binary_erosion(found.support, iterations=2)))
    r += scan.r.mean(0) - found.voxel_nm * np.argwhere(found.support).mean(0)
    slope = np.polyfit(scan.path(r), np.log(found.magnitude[deep] / plain.magnitude[deep]), 1)[0]
    assert slope == pytest.approx(45.6 * GOLD[1], rel=0.1)  # kβ, per nm


def test_a_crystal_without_refraction_favours_no_twin():
    assert pf.strain_map(crystal("none", 0)[0], material="Au").is_favoured is None


def test_paths_through_a_ball_on_sheared_voxels():
    edges = np.array([[1, 0.3, 0], [0, 1.2, -0.4], [0.2, 0, 0.9]])
    r = np.moveaxis(np.indices((30,) * 3) - 15, 0, -1) @ edges.T
    radius, beams = np.linalg.norm(r, axis=-1), 2 * np.array([[0, 0, 1], [0.6, 0, 0.8]])
    found, deep = optical_paths((10.5 - radius).clip(0, 1), edges, beams), radius < 8
    for paths, way in zip(found, (1, -1), strict=True):
        along = way * r[deep] @ (beams * [[-0.5], [0.5]]).T
        exact = np.sqrt(100 - radius[deep, None] ** 2 + along**2) - along
        assert np.sqrt(np.mean((paths[deep] / 2 - exact.sum(1)) ** 2)) < 0.2  # voxels


def test_optical_constants_are_those_of_xrayutilities():
    from xrayutilities.materials import Amorphous

    for formula, density, energy in ("Au", None, 9000), ("SrTiO3", 5.11, 33000):
        ours, theirs = (
            Material.of(formula, density, energy),
            Amorphous(formula, 1e3 * (density or 19.3)),
        )
        assert ours.delta == pytest.approx(theirs.delta(energy), rel=0.03)
        assert ours.beta == pytest.approx(theirs.ibeta(energy), rel=0.12)
    assert Material.of("Os", None, 33000).delta < Material.densest(33000).delta * 1.05


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"material": "gold"}, "a formula such as"),
        ({"material": "SrTiO3"}, "density="),
        ({"material": "Au", "density": 19300}, "g/cm3"),
        ({"material": "Es", "density": 9}, "no optical constants"),
        ({"density": 3}, "material="),
    ],
)
def test_a_material_that_is_unclear(given, message):
    with pytest.raises(pf.InputError, match=message):
        pf.strain_map(crystal("none", 0)[0], **given)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_each_defect_is_found_with_its_size_and_sense(kind, seed):
    result, planes, direction, strain = crystal(kind, seed)
    found = pf.strain_map(result, material="none")
    assert is_right(kind, planes, direction, found.defects), found.defects
    assert np.array_equal(np.isfinite(found.strain), found.support)
    assert not (found.support & (found.defect_labels > 0)).any()
    if kind == "wall":
        assert beyond_3_sigma(found, strain) < 0.01
        whole = pf.strain_map(crystal("none", seed)[0], material="none")
        assert found.volume_nm3 == pytest.approx(whole.volume_nm3, rel=0.03)
    twin = replace(result, object=np.flip(result.object).conj(), support=np.flip(result.support))
    assert is_right(kind, planes, direction, pf.strain_map(twin, flip=True).defects)


def test_the_shared_domains_and_dislocations(data):
    def mapped(name):
        stored = np.load(data / name)
        result = retrieval_of(1e3 * stored["truth"], pf.Pattern(stored["data"]))
        return pf.strain_map(result, replace(GEOMETRY, rocking_step_deg=0.016))

    domains = mapped("materials/domains_3d.npz")
    assert {(defect.kind, round(defect.planes, 2)) for defect in domains.defects} == {("wall", 0.5)}
    assert np.nanmax(abs(domains.strain)) < 3e-4  # across a wall, it would be 5e-3
    lines = mapped("crystals/3d_03defects_noisy.npz").defects
    assert [(defect.kind, defect.planes) for defect in lines] == [("line", 1)] * 3


def test_the_command_lists_stores_and_draws_them(tmp_path, capsys):
    pf.write_cxi(crystal("double line", 0)[0], path := tmp_path / "a.cxi")
    assert main(["strain", str(path), "--material", "SrTiO3", "--density", "5.11g/cm3"]) == 0
    printed, found = capsys.readouterr().out, pf.read_strain(tmp_path / "a_strain.cxi")
    assert "g.b = 2" in printed
    assert printed.splitlines()[:-1] == found.report
    figure = pf.plot_strain(found)
    assert [text.get_text() for text in figure.axes[-1].texts] == ["g·b = 2"]
    bars = [axes.child_axes[0]._colorbar for axes in figure.axes if axes.child_axes]
    assert [bar.extend != "neither" for bar in bars] == [False, True, True]
