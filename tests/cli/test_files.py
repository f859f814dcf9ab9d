"""From a pipeline's files to figures."""

import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from matplotlib.image import imread

import pirates_fast as pf
from pirates_fast.interferometry.data.masks import mask_holes


@pytest.fixture
def dpp(command, scene):
    """A vampires_dpp file of two filters."""
    coverages = [pf.mask_coverage("g9", wavelength) for wavelength in (670e-9, 760e-9)]
    values = np.array([pf.observe(scene, c).values.reshape(3, -1)[[0, 0, 1, 2]] for c in coverages])
    ratios, phases = np.split(values.swapaxes(0, 1), [36], -1)
    u, v = coverages[0].blocks["vis2"].uv.T
    arrays = {"visibilities": 1 / ratios, "closure_phases": -np.degrees(phases) / 2}
    errors = {f"{name}_err": np.full_like(x, 0.05) for name, x in arrays.items()}
    np.savez("a_nrm_results.npz", u=u, v=v, **arrays, **errors)
    return "a_nrm_results.npz --wavelength 670nm,760nm"


def test_an_image_per_filter_in_the_instruments_frame(command, dpp):
    assert "--star-diameter" in command(f"reconstruct {dpp} -o out.fits")[1]
    options = "--star-diameter 20mas --per-filter --steps 3 --error-floor phase=1deg"
    assert command(f"reconstruct {dpp} {options} -o out.fits")[0] == 0
    for name in "670", "760":
        header, table = (
            fits.getheader(f"out_{name}nm.fits"),
            fits.getdata(f"out_{name}nm.fits", "FIT"),
        )
        assert not WCS(header).has_celestial
        assert "instrument's frame" in "".join(header["COMMENT"])
        assert table["WAVELENGTH"] == pytest.approx(int(name) * 1e-9)
        assert table["ERROR"][table["BLOCK"] == "u_phase"] == pytest.approx(np.radians(1))
    assert command("plot out_670nm.fits -o again.png")[0] == 0
    assert np.array_equal(imread("again.png"), imread("out_670nm.png"))
    assert "instrument's frame" in pf.describe("out_670nm.fits")


def test_plot_and_info(command, dpp):
    assert command(f"plot {dpp} --angle 10deg --select 760nm")[0] == 0
    assert imread("a_nrm_results.png").std() > 0.05
    assert "--overwrite" in command(f"plot {dpp}")[1]
    assert "`wavelength=`" in pf.describe("a_nrm_results.npz")
    assert "resolution 21.1 mas" in pf.describe("a_nrm_results.npz", wavelength=[67e-8, 76e-8])
    code, message = command("info nothing.fits a_nrm_results.npz")
    assert (code, message.count("\n")) == (1, 1)


def test_own_mask_and_info_without_torch(command, scene):
    pf.write_image(scene, "sky.fits")
    np.savetxt("mask.csv", mask_holes("naco"), delimiter=",", header="x,y")
    assert (
        command("observe sky.fits --mask mask.csv --wavelength 1um --bandwidth 90nm -o a.oifits")[0]
        == 0
    )
    expected = pf.observe(scene, pf.mask_coverage("naco", 1e-6, bandwidth=9e-8))
    assert pf.read_oifits("a.oifits").values == pytest.approx(expected.values)
    script = (
        "import sys; from pirates_fast.cli.main import main;"
        "sys.exit(main(['info', 'a.oifits', 'sky.fits']) or 'torch' in sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert b"by the bandwidth" in shown


def test_a_lone_vector_without_an_angle_gets_no_sky_wcs(command, scene):
    np.save("v.npy", pf.observe(scene, pf.mask_coverage("g9", 750e-9)).values)
    assert command("reconstruct v.npy --mask G9 --wavelength 7500A --stage 1 -o v.fits")[0] == 0
    assert not WCS(fits.getheader("v.fits")).has_celestial


def test_a_batch_passes_over_diagnostic_calibrations(command, data, tmp_path):
    for name in "diffdata_a_0.idlvar", "diffdata_a_1a.idlvar":
        (tmp_path / name).symlink_to(data / "vampires/diffdata_ring_i30_PABinNum0_0.idlvar")
    options = "--each --angle 20° --star-diameter 24mas --stage 1 -o all"
    code, message = command(f"reconstruct diffdata_a_1a.idlvar diffdata_a_0.idlvar {options}")
    assert (code, "diagnostic calibrations 1a" in message) == (0, True)
    assert [path.name for path in tmp_path.glob("all/*.fits")] == ["diffdata_a_0.fits"]
