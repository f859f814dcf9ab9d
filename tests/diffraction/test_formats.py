"""One pattern in every format and layout gives one prepared pattern."""

import fabio
import h5py
import hdf5plugin
import numpy as np
import pytest
import scipy.io
import tifffile

import pirates_fast as pf


def cxi(folder, data, bad):
    with h5py.File(path := folder / "a.cxi", "w") as file:
        detector = file.create_group("entry_1/instrument_1/detector_1")
        detector.create_dataset("data", data=data, **hdf5plugin.Bitshuffle())
        detector["mask"] = np.where(bad, 0x200, 0x1000)
        file["entry_1/data_1/data"] = h5py.SoftLink(detector["data"].name)
    return path, {}


def nexus(folder, data, bad):
    with h5py.File(folder / "frames.h5", "w") as file:
        file["frames"] = np.where(bad, 2**32 - 1, data.astype("u4")).astype("u4")
    with h5py.File(path := folder / "a.nxs", "w") as file:
        file["scan/eiger"], file["scan/other"] = (
            h5py.ExternalLink("frames.h5", "frames"),
            data[::-1],
        )
    return path, {"dataset": "/scan/eiger"}


def hawk(folder, data, bad):
    with h5py.File(path := folder / "a.h5", "w") as file:
        file.update(amplitudes=np.sqrt(data), mask=1.0 - bad, image_center=[0, 0])
    return path, {}


def npy(folder, data, bad):
    np.save(folder / "a.npy", np.asfortranarray(np.where(bad, np.nan, data).astype(">f4"))[None])
    return folder / "a.npy", {}


def npz(folder, data, bad):
    np.savez(folder / "a.npz", iobs=data, other=np.array([{}]))
    np.savez(folder / "m.npz", data=bad)
    return folder / "a.npz", {"mask": folder / "m.npz"}


def matlab(folder, data, bad):
    scipy.io.savemat(folder / "a.mat", {"counts": data, "energy": 9.0, "good": ~bad})
    return folder / "a.mat", {"dataset": "counts", "good": f"{folder}/a.mat::good"}


def matlab_hdf5(folder, data, bad):
    with h5py.File(path := folder / "a.mat", "w", userblock_size=512) as file:
        file["counts"] = np.where(bad, -1.0, data).T
        file["counts"].attrs["MATLAB_class"] = "double"
    return path, {}


def tiff(folder, data, bad):
    tifffile.imwrite(
        folder / "a.tif", np.where(bad, -2, data).astype("i4"), photometric="minisblack"
    )
    return folder / "a.tif", {}


def edf(folder, data, bad):
    first, *rest = np.where(bad, -1, data).astype("i4").reshape(-1, *data.shape[-2:])
    image = fabio.edfimage.EdfImage(first)
    for frame in rest:
        image.append_frame(data=frame)
    image.write(folder / "a.edf")
    return folder / "a.edf", {}


def frames(folder, data, bad):
    if data.ndim == 2:
        fabio.cbfimage.CbfImage(np.where(bad, -1, data).astype("i4")).write(folder / "a.cbf")
        return folder / "a.cbf", {}
    for number, frame in enumerate(np.where(bad, -1, data).astype("i4")):
        tifffile.imwrite(folder / f"scan5_{number}.tif", frame)
    (folder / "notes.txt").touch()
    (folder / "._scan5_1.tif").touch()
    return folder, {}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "save", [cxi, nexus, hawk, npy, npz, matlab, matlab_hdf5, tiff, edf, frames]
)
def test_formats_and_layouts(tmp_path, save, seed):
    random, rank = np.random.default_rng(seed), 2 + seed % 2
    truth = pf.make_crystal(pf.CrystalSettings(dimensions=rank, size=16), seed).truth
    shape = random.integers(33, 44, rank)
    mean = np.fft.fftshift(abs(np.fft.fftn(truth, shape, range(rank))) ** 2)
    data, bad = random.poisson(1e6 * mean / mean.sum()), random.random(shape) < 0.01
    whole = pf.Preparation(crop="none")
    expected = pf.prepare(data, whole, masks={"bad": bad})
    order, shifts = random.permutation(rank), (shape - shape // 2) * (seed // 2)  # to the corner
    path, options = save(
        tmp_path, *(np.roll(x, shifts, range(rank)).transpose(order).copy() for x in (data, bad))
    )
    found = pf.read_pattern(path, whole, **options)
    assert np.array_equal(found.mask, expected.mask.transpose(order))
    assert found.intensity == pytest.approx(expected.intensity.transpose(order))
    assert found.mask.sum() == bad.sum()


def test_geometry_from_a_file_and_from_options(tmp_path):
    data = pf.make_crystal(pf.CrystalSettings(dimensions=3, size=16, photons=1e5), 0).data
    path, _ = cxi(tmp_path, data, data < 0)
    with h5py.File(path, "a") as file:
        file["entry_1/instrument_1/source_1/energy"] = 1.9864459e-15  # 1 Å, in joules
        file["entry_1/instrument_1/detector_1"].update(distance=2000.0, x_pixel_size=5e-5)
        file["entry_1/instrument_1/detector_1/distance"].attrs["units"] = "mm"
    assert "needs: beamline, angles, rocking motor" in pf.read_pattern(path).notes[-1]
    step = np.degrees(1e-4)
    geometry = pf.Geometry(rocking_step_deg=step, two_theta_deg=60, scattering_plane="horizontal")
    found = pf.read_pattern(
        path, pf.Preparation(crop=(32, 32, 20), bin=(1, 2, 1), geometry=geometry)
    )
    assert found.shape == (32, 16, 20)
    spacings = 1e-10 / np.array([32e-4, 32 * 2.5e-5, 20 * 2.5e-5])
    assert found.voxel_size == pytest.approx(spacings / [0.75**0.5, 1, 0.75**0.5], rel=1e-6, abs=0)


def test_a_missing_frame_is_named(tmp_path):
    frames(tmp_path, np.ones((20, 16, 16)), False)
    (tmp_path / "scan5_10.tif").unlink()
    with pytest.raises(pf.InputError, match="missing.*after scan5_9.tif"):
        pf.read_pattern(tmp_path)


def test_public_files(data):
    ring = pf.read_pattern(data / "diffraction/hawk_ring.h5")
    assert ring.mask[49, 49]
    assert ring.mask[:, -1].all()
    result = pf.retrieve(ring)
    assert result.converged
    assert not result.presented.support[24, 24]
    logo = pf.read_pattern(data / "diffraction/logo5mu_20sec.edf")
    assert logo.mask[250:262, 250:262].all()
    assert logo.mask.sum() < (logo.intensity == 0).sum() / 5
    with pytest.raises(pf.InputError, match="negative"):
        pf.read_pattern(data / "diffraction/minimal.cxi")


def test_masks_that_are_reversed_or_lie_elsewhere(tmp_path):
    data = pf.make_crystal(pf.CrystalSettings(size=16, photons=1e5), 0).data
    bad = np.indices(data.shape)[0] == 3
    scipy.io.savemat(path := tmp_path / "a.mat", {"Data": data, "Mask": ~bad})
    with pytest.raises(pf.InputError, match="FILE::mask as the good pixels"):
        pf.read_pattern(path)
    assert pf.read_pattern(path, good=f"{path}::Mask").mask.sum() == 32
    assert not pf.read_pattern(path, mask="none").mask.any()
    path, _ = cxi(tmp_path, data, bad)
    assert pf.read_pattern(path, dataset="entry_1/data_1/data").mask.sum() == 32


def test_an_eigers_parts_behind_links(tmp_path):
    data = pf.make_crystal(pf.CrystalSettings(dimensions=3, size=16, photons=1e5), 0).data
    with (
        h5py.File(tmp_path / "master.h5", "w") as master,
        h5py.File(tmp_path / "all.h5", "w") as outer,
    ):
        for number, part in enumerate(np.split(data, 2), 1):
            with h5py.File(tmp_path / f"{number}.h5", "w") as file:
                file["frames"] = part
            master[f"entry/data/data_{number:06}"] = h5py.ExternalLink(f"{number}.h5", "frames")
        outer["entry"] = h5py.ExternalLink("master.h5", "entry")
    assert np.array_equal(
        pf.read_pattern(tmp_path / "all.h5").intensity, pf.prepare(data).intensity
    )
