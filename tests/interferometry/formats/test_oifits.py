import gzip
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits

import pirates_fast as pf
from oracle import BLOCKS, random_coverage


def table(observation):
    """Every measurement as a row, in an order that does not depend on the file's."""
    rows = []
    for name, samples in observation.coverage.blocks.items():
        part, uv = observation.coverage.slices[name], samples.uv.reshape(len(samples), -1)
        angle = samples.angle * (name not in BLOCKS[:2])
        columns = [observation.values[part], observation.errors[part], angle, uv[:, 0], uv[:, -1]]
        rows += zip([BLOCKS.index(name)] * len(uv), *columns, 1e6 * samples.wavelength, strict=True)
    return np.array(sorted(rows))


@pytest.fixture
def written(tmp_path, scene):
    observation = pf.observe(scene, pf.mask_coverage("g7", 750e-9, 20), pf.PaperNoise())
    pf.write_oifits(observation, tmp_path / "star.oifits")
    return tmp_path / "star.oifits", observation


@pytest.mark.parametrize("seed", range(6))
def test_round_trip(tmp_path, seed):
    random = np.random.default_rng(seed)
    once = random_coverage(random, 7, random.choice(BLOCKS, 1 + seed, replace=False).tolist())
    redder = pf.Coverage({n: replace(s, wavelength=1e-6) for n, s in once.blocks.items()})
    coverage = pf.Coverage.join([once, redder, once])  # shared rows, gaps and repeats
    values, errors = random.uniform(0.01, 3, (2, len(coverage)))
    observation = pf.Observation(coverage, values, errors, pf.Target("W Hya", 207.3, -28.4))
    pf.write_oifits(observation, tmp_path / "a.oifits")
    back = pf.read_oifits(tmp_path / "a.oifits")
    assert table(back) == pytest.approx(table(observation), rel=1e-7)
    assert (back.target, back.notes) == (observation.target, ())


def test_keeps_the_vectors_order_and_the_absence_of_errors(tmp_path, scene):
    exact = pf.observe(scene, pf.mask_coverage("g18", 750e-9))
    pf.write_oifits(exact, tmp_path / "a.oifits")
    back = pf.read_oifits(tmp_path / "a.oifits")
    assert back.errors is None
    assert back.values == pytest.approx(exact.values, abs=1e-14)


def test_follows_the_standard(written):
    path, observation = written
    with fits.open(path, checksum=True) as hdus:
        hdus.verify("exception")
        assert hdus[0].header["CONTENT"] == "OIFITS2"
        standard = [hdu.name for hdu in hdus if hdu.header.get("OI_REVN") == 2]
        assert standard == ["OI_TARGET", "OI_ARRAY", "OI_WAVELENGTH", "OI_VIS2", "OI_T3"]
        triangles = hdus["OI_T3"].data
        assert triangles["T3PHI"] == pytest.approx(np.degrees(observation.values[21:56]))
        assert (
            set(triangles["STA_INDEX"].flat)
            == set(hdus["OI_ARRAY"].data["STA_INDEX"])
            == set(range(1, 8))
        )


def test_leaves_out_flagged_and_unusable_points(written):
    path, observation = written
    with fits.open(path, "update") as hdus:
        vis2 = hdus["OI_VIS2"].data
        vis2["FLAG"][0], vis2["VIS2DATA"][1], vis2["VIS2ERR"][2:4] = True, np.nan, [0, -1]
        hdus["OI_T3"].data["T3PHI"] += 360
        hdus["OI_TARGET"].data["RAEP0"] = np.nan
    zipped = path.with_suffix(".gz")
    zipped.write_bytes(gzip.compress(path.read_bytes()))
    back = pf.read_oifits(zipped)
    assert back.values == pytest.approx(observation.values[4:])
    assert back.target.ra_deg == 0
    assert [note.split()[2] for note in back.notes] == ["1", "1", "2"]


def test_refuses_truncated_files_and_later_versions(written, tmp_path):
    path, _ = written
    for length in 0, 100, 3000, len(path.read_bytes()) - 3000, len(path.read_bytes()) - 6000:
        (tmp_path / "cut.oifits").write_bytes(path.read_bytes()[:length])
        with pytest.raises(pf.InputError, match="cut.oifits"):
            pf.read_oifits(tmp_path / "cut.oifits")
    fits.setval(path, "PF_REVN", value=99, extname="PF_Q_RATIO")
    with pytest.raises(pf.InputError, match="version 99"):
        pf.read_oifits(path)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("contest2004_data1.oifits", [195, 130]),
        ("contest2008_binary.oifits", [600, 800]),
        ("pionier_piGru.oifits", [909, 603]),
    ],
)
def test_reads_and_rewrites_public_files(data, tmp_path, name, counts):
    observation = pf.read_oifits(data / "oifits" / name)
    assert [len(samples) for samples in observation.coverage.blocks.values()] == counts
    pf.write_oifits(observation, tmp_path / name)
    assert table(pf.read_oifits(tmp_path / name)) == pytest.approx(table(observation))


def test_never_mixes_stars_or_a_fringe_tracker(data):
    with pytest.raises(pf.InputError, match="--target") as refusal:
        pf.read_oifits(data / "oifits/pionier_multitarget.fits")
    star = str(refusal.value).split(", ")[-1]
    assert pf.read_oifits(data / "oifits/pionier_multitarget.fits", star).target.name == star
    assert "fringe tracker" in pf.read_oifits(data / "oifits/gravity_2016.fits").notes[0]
