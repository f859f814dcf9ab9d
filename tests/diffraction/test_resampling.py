"""An earlier object on a new pattern's voxels, against that pattern's own object."""

import numpy as np
import pytest

import pirates_fast as pf
from known_objects import phased_by_truth, retrieval_of
from strain import prepared


def blob(shape, extent):
    """Smooth, strained and lopsided, in a field of view that is `extent` across."""
    r = [(np.arange(n) - n // 2) * size / n for n, size in zip(shape, extent, strict=True)]
    y, x = np.meshgrid(*r, indexing="ij")
    return np.exp(-((((x - 0.1) / 0.3) ** 2 + ((y + x / 3) / 0.27) ** 2) ** 2) + 9j * x * y + 1j)


def pattern_of(x, **settings):
    data = np.fft.fftshift(abs(np.fft.fft2(x, 2 * np.array(x.shape), norm="ortho")) ** 2)
    return pf.prepare(data, pf.Preparation(**{"crop": "none", "auto_mask": False} | settings))


@pytest.mark.parametrize(("crop", "factor", "offset"), [(64, 1, 0), (90, 1, 3), (128, 2, 0)])
def test_crops_bins_and_shifts(crop, factor, offset):
    x = blob((64, 64), (3, 3))
    whole = retrieval_of(x, pattern_of(x, centre=(64, 64)))
    pattern = pattern_of(x, centre=(64, 64 + offset), crop=crop, bin=factor)
    moved, support = pf.on_voxels_of(whole, pattern)
    side = crop // factor // 2
    expected = blob((side, side), (3 / factor,) * 2)
    shift = np.subtract(64, pattern.geometry.sampling.centre)
    ramp = np.tensordot(shift, np.indices(moved.shape) - side // 2, 1) / crop
    expected = expected * np.exp(2j * np.pi * ramp)
    expected *= np.linalg.norm(moved) / np.linalg.norm(expected)
    assert np.linalg.norm(moved - expected) < 0.01 * np.linalg.norm(expected)
    assert np.linalg.norm(moved) ** 2 == pytest.approx(pattern.intensity.sum(), rel=1e-3)
    assert (support != (abs(expected) > 0.2 * abs(expected).max())).sum() < 0.15 * support.sum()


def test_an_object_that_does_not_fit_is_refused():
    x = blob((64, 64), (1, 1))
    with pytest.raises(pf.InputError, match="does not fit"):
        pf.on_voxels_of(retrieval_of(x, pattern_of(x)), pattern_of(x, bin=3))


def test_a_scan_of_the_same_crystal_in_the_other_direction(tmp_path):
    scan, pattern = prepared(2, tmp_path, 36, points=8)
    first = phased_by_truth(scan, pattern)
    last = scan.angles["eta"][-1]
    back = pf.Geometry(angles_deg={"eta": last}, rocking_step_deg=-scan.step)
    settings = pf.Preparation(crop=(30, 32, 28), geometry=back.over(pattern.geometry))
    other = pf.prepare(scan.counts()[::-1], settings)
    scan.amplitudes = scan.amplitudes[::-1]
    moved, expected = pf.on_voxels_of(first, other)[0], phased_by_truth(scan, other).object
    assert abs(np.vdot(moved, expected)) > 0.97 * np.linalg.norm(moved) * np.linalg.norm(expected)
