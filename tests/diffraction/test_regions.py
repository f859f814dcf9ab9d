"""Of a whole detector's scan, only the region about the peak is loaded."""

import tracemalloc

import h5py
import numpy as np
import pytest
import tifffile

import pirates_fast as pf

PEAK = pf.make_crystal(pf.CrystalSettings(dimensions=3, size=16, photons=1e6), 0).data
SHAPE = (32, 1100, 1000)


def frames(row=700, column=200):
    """With gaps, hot pixels that outshine the peak, and a brighter but smaller spot."""
    random = np.random.default_rng(0)
    for part in PEAK:
        frame = np.zeros(SHAPE[1:], "u2")
        frame[row : row + 32, column : column + 32] = part[:, : SHAPE[2] - column]
        frame[500:520], frame[90, 90], frame[40:42, 900:902] = 65535, random.integers(60000), 60000
        frame[300:303, 300:303] = random.integers(50000)
        yield frame


def hdf5(chunks):
    def write(path):
        with h5py.File(path / "a.h5", "w") as file:
            file.create_dataset("data", data=[*frames()], chunks=chunks, compression="lzf")
            file["pixel_mask"] = np.eye(*SHAPE[1:], -490, "u1")
        return path / "a.h5"

    return write


def folder(path):
    for number, frame in enumerate(frames()):
        tifffile.imwrite(path / f"{number}.tif", frame, compression="zstd")
    return path


def npz(path):
    np.savez(path / "a.npz", data=[*frames()])
    return path / "a.npz"


@pytest.mark.parametrize("write", [hdf5((1, 1100, 1000)), hdf5((10, 100, 100)), folder, npz])
def test_the_peak_is_found_and_little_is_loaded(tmp_path, write):
    path = write(tmp_path)
    tracemalloc.start()
    pattern = pf.read_pattern(path, pf.Preparation(crop=(32, 32, 32)))
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < 2 * np.prod(SHAPE)
    _, row, column = np.int64(pattern.geometry.sampling.centre) - (0, 716, 216)
    expected = np.pad(PEAK, ((0, 0), (3, 3), (3, 3)))[:, 3 + row :, 3 + column :][:, :32, :32]
    assert np.array_equal(pattern.intensity, expected * ~pattern.mask)
    assert pattern.intensity.sum() > 0.9 * PEAK.sum()
    assert all(32 <= side <= 80 for side in pf.read_pattern(path).shape)


def test_a_peak_at_the_detectors_edge_and_a_given_centre():
    scan = np.array([*frames(column=975)])
    found = pf.prepare(scan)
    assert found.geometry.sampling.centre == pytest.approx((16, 716, 991), abs=2)
    assert found.mask[..., found.shape[2] // 2 + 12 :].all()
    given = pf.prepare(scan, pf.Preparation(centre=(16, 716, 991), crop=32, auto_mask=False))
    assert np.array_equal(given.intensity[..., :25], PEAK[..., :25])


def test_the_shared_bliss_scan(data):
    pattern = pf.read_pattern(data / "awkward/bliss_full_detector.h5")
    assert pattern.geometry.sampling.centre == pytest.approx((32, 932, 432), abs=1)
    assert max(pattern.shape) <= 96
