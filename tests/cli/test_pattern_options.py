"""The options that say how a pattern is read, as users type them."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.io import fits

import pirates_fast as pf
from pirates_fast.cli.main import main

FLAT, CUBE = (
    pf.make_crystal(pf.CrystalSettings(dimensions=rank, size=16, photons=1e6), 0).data.astype("i4")
    for rank in (2, 3)
)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_wavelength_gives_the_size_of_the_image():
    np.save("a.npy", FLAT)
    line = (
        "phase a.npy --wavelength 1A --distance 1m --detector-pixel 100um --center 16,16 -o a.cxi"
    )
    assert main(line.split()) == 0
    with h5py.File("a.cxi") as file:
        assert file["entry_last/image_1/image_size"][()] == pytest.approx([0.5e-6] * 2, rel=1e-6)


def test_info_takes_a_patterns_options(capsys):
    hot = FLAT.copy()
    hot[3, 3] = 10**7
    fits.writeto("a.fits", hot)
    assert main(["info", "a.fits", "--wavelength", "1.38A"]) == 0
    assert {"1 hot", "8984.4 eV"} < {
        x.split(": ")[-1].strip() for x in capsys.readouterr().out.splitlines()
    }
    assert main(["info", "a.fits", "--no-auto-mask"]) == 0
    assert "hot" not in capsys.readouterr().out


def test_frames_as_a_list_or_a_glob():
    for number, frame in enumerate(CUBE):
        np.save(f"f_{number}.npy", frame)
    assert main(["phase", *sorted(map(str, Path().glob("f_*"))), "-o", "a.cxi"]) == 0
    assert np.array_equal(pf.read_retrieval("a.cxi").pattern.intensity, pf.prepare(CUBE).intensity)
    assert main(["plot", "f_*.npy"]) == 0
    assert Path("f_.png").exists()
