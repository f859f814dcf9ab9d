"""`pirates crystals` and `pirates phase`, as users run them."""

import base64
import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from matplotlib.image import imread

import pirates_fast as pf
from pirates_fast.diffraction.analysis.ramps import phase_ramp

SMALL = pf.make_crystal(pf.CrystalSettings(size=24, photons=1e6), 2)


@pytest.mark.parametrize("options", ["--size 48 --beamstop 1.2", "--dimensions 3 --size 16"])
def test_simulate_then_phase(command, options):
    assert command(f"crystals -o sets/π$x^$ --count 2 --photons 1e7 --seed 3 {options}")[0] == 0
    source = Path("sets/π$x^$/crystal_00001.npz").rename("π$x^$.npz")
    assert command(f"phase {source} -o out.cxi --seed 2")[0] == 0
    with h5py.File("out.cxi") as file, np.load(source) as crystal:
        found, image = file["entry_1/data_1/data"][()], file["entry_1/image_1"]
        assert (found.dtype, found.shape) == (np.complex64, crystal["truth"].shape)
        assert pf.object_error(found, crystal["truth"]) < 0.03
        assert image["support"][()].sum() == np.count_nonzero(crystal["truth"])
        assert image["title"].asstr()[()] == "π$x^$"
        assert image["process_1/results/converged"][()]
        assert image["process_1/configuration/masked_pixels"][()] == np.sum(crystal.get("mask", 0))
        assert json.loads(image["process_1/configuration/settings"][()])["seed"] == 2
        assert abs(phase_ramp(found)).max() < 1e-5
        assert image["process_1/results/free_llk_poisson"][()] < 3
    back = pf.read_retrieval("out.cxi")
    # The R factor leaves out the held-out pixels, which fit worse.
    miss = np.where(back.pattern.mask, 0, np.sqrt(back.model) - np.sqrt(back.pattern.intensity))
    assert np.linalg.norm(miss) / back.pattern.intensity.sum() ** 0.5 == pytest.approx(
        back.r_factor, rel=0.1
    )
    assert command("plot out.cxi -o again.png")[0] == command(f"plot {source} -o data.png")[0] == 0
    assert abs(imread("again.png") - imread("out.png")).mean() < 1e-3
    assert pf.describe("out.cxi").endswith("converged")
    assert imread("out.png").std() > 0.1


def test_a_failure_is_written_and_named(command):
    np.save("noise.npy", np.random.default_rng(0).poisson(9, (32, 32)))
    code, error = command("phase noise.npy -o out.cxi --rounds 1 --method hes")
    assert code == 3
    assert "no trustworthy solution" in error
    with h5py.File("out.cxi") as file:
        assert not file["entry_1/image_1/process_1/results/converged"][()]


def test_options_for_the_file_and_other_outputs(command):
    data = np.pad(SMALL.data, ((8, 8), (0, 0)))
    np.savez("a.npz", first=np.sqrt(data), second=data)
    np.save("good.npy", np.indices(data.shape)[1] != 3)
    options = "--dataset first --amplitudes --good good.npy --crop 48 --centre 32,24 --also vti"
    geometry = "--energy 12.398keV --distance 1m --detector-pixel 100um"
    assert command(f"phase a.npz {options} {geometry} -o out.npz")[0] == 0
    with np.load("out.npz") as saved:
        found = saved["obj"]
        assert pf.object_error(found, SMALL.truth) < 0.05
        assert saved["voxel_size"] == pytest.approx(1e-10 / (48 * 1e-4), rel=1e-4)
    root = ElementTree.parse("out.vti").getroot()
    assert float(root[0].get("Spacing").split()[0]) == pytest.approx(20.83, abs=0.01)
    amplitude = np.frombuffer(base64.b64decode(root.find(".//DataArray").text)[8:], "<f4")
    assert np.array_equal(amplitude, abs(found).ravel())
    assert "some of the options" in command("info a.npz --angle 2deg")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("phase absent.npy -o out.cxi", "no such file"),
        ("phase good.npy -o old.cxi", "exists"),
        ("phase good.npy -o drawn.cxi", "drawn.png exists"),
        ("phase good.npy -o good.npy --overwrite", "also an input"),
        ("phase good.npy -o out.png", "CXI file"),
        ("phase good.npy -o out.cxi --method er", "method must be"),
        ("phase old.cxi -o out.cxi", "old.cxi"),
        ("phase cut.npy -o out.cxi", "cut.npy"),
        ("phase cut.npz -o out.cxi", "cut.npz"),
        ("phase pickled.npz -o out.cxi", "not real numbers"),
        ("phase unnamed.npz -o out.cxi", "--dataset: arr_0, arr_1"),
        ("phase good.npy --bin 4 -o out.cxi", "after crop and binning"),
        ("phase good.npy --centre 3,99 -o out.cxi", "centre"),
        ("phase good.npy --energy 9 -o out.cxi", "with a unit"),
        ("phase good.npy --support good.npy -o out.cxi", "too little oversampling"),
        ("phase vast.h5 -o out.cxi", "limits"),
        ("phase masked.npz -o out.cxi", "(16, 16), but the data (48, 48)"),
        ("phase later.npz -o out.cxi", "format version 2"),
        ("phase vast.npz -o out.cxi", "limits"),
        ("crystals -o old.cxi", "give a folder"),
        ("crystals -o set --count 0", "number of crystals"),
        ("crystals -o set --photons nan", "photons"),
    ],
)
def test_bad_input_gets_one_line(command, tmp_path, line, message):
    np.save("good.npy", SMALL.data)
    np.savez("unnamed.npz", SMALL.data, SMALL.data)
    with h5py.File("vast.h5", "w") as file:
        file.create_dataset("data", (4000, 4000, 4000), "f4", chunks=True)
    np.savez("pickled.npz", data=SMALL.data.astype(object))
    np.savez("masked.npz", data=SMALL.data, mask=np.zeros((16, 16)))
    np.savez("later.npz", data=SMALL.data, pirates_fast_crystal=2)
    with zipfile.ZipFile("vast.npz", "w") as archive, archive.open("data.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (4000, 4000, 4000)}
        np.lib.format.write_array_header_1_0(member, header)
    for name in "cut.npy", "cut.npz", "old.cxi", "drawn.png":
        Path(name).write_bytes(Path("good.npy").read_bytes()[:500])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, error = command(line)
    assert (code in (1, 2), error.count("\n")) == (True, 1)
    assert message in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
