"""Files are taken as they describe themselves, whole or not at all."""

import gzip

import fabio
import h5py
import imagecodecs
import mrcfile
import numpy as np
import pytest
import scipy.io
import tifffile
from astropy.io import fits

import pirates_fast as pf
from pirates_fast.diffraction.formats.sources import open_stored
from pirates_fast.diffraction.preparation.stacks import loaded

CUBE, FLAT = (
    pf.make_crystal(pf.CrystalSettings(dimensions=rank, size=16, photons=2e5), 0)
    .data[..., 2:-2]
    .astype("u2")
    for rank in (3, 2)
)
AS_IT_IS = pf.Preparation(centre=(16, 16, 14), crop="none")


def stored(path):
    with open_stored(path, "data") as found, pf.common.errors.reading(path, "a pattern"):
        return np.array(loaded(found.values)).squeeze(), len(found.masks)


def saved(path, **items):
    with h5py.File(path, "w") as file:
        for name, value in items.items():
            group, _, attribute = name.partition("@")
            if attribute:
                file[group or "/"].attrs[attribute] = value
            else:
                file[name] = value
    return path


def gzipped(write):
    def save(path, data):
        write(plain := path.with_suffix(""), data)
        path.write_bytes(gzip.compress(plain.read_bytes()))

    return save


def by_fabio(kind, dtype="i4"):
    return lambda path, data: kind(data.astype(dtype)).write(str(path))


def edf_stack(path, data):
    image = fabio.edfimage.EdfImage(data[0])
    for frame in data[1:]:
        image.append_frame(data=frame)
    image.write(path)


def tiff(**options):
    return lambda path, data: tifffile.imwrite(path, data, photometric="minisblack", **options)


def tiff_by_pages(path, data):
    with tifffile.TiffWriter(path) as file:
        for frame in data:
            file.write(frame, metadata=None)


def text(path, data):
    np.savetxt(path, data, "%d", ",")


FORMATS = {
    "a.npy": (CUBE, np.save),
    "a.npz": (CUBE, lambda path, x: np.savez_compressed(path, data=x, mask=x[0] > 9**9)),
    "a.mat": (CUBE, lambda path, x: scipy.io.savemat(path, {"data": x, "mask": x[0] > 9**9})),
    "a.h5": (CUBE, lambda path, x: saved(path, data=x, mask=x[0] > 9**9)),
    "plain.tif": (CUBE, tiff()),
    "pages.tif": (CUBE, tiff_by_pages),
    "imagej.tif": (CUBE, tiff(imagej=True)),
    "one_directory.tif": (CUBE, tiff(imagej=True, truncate=True)),
    "lzw.tif": (CUBE, tiff(compression="lzw")),
    "zstd.tiff": (FLAT, tiff(compression="zstd")),
    "big.btf": (CUBE, tiff(bigtiff=True)),
    "a.tif.gz": (CUBE, gzipped(tiff())),
    "a.png": (FLAT, lambda path, x: path.write_bytes(imagecodecs.png_encode(x.copy()))),
    "a.mrc": (CUBE, mrcfile.write),
    "a.fits": (CUBE, fits.writeto),
    "a.fits.gz": (FLAT, fits.writeto),
    "a.edf": (FLAT, by_fabio(fabio.edfimage.EdfImage)),
    "stack.edf": (CUBE, edf_stack),
    "a.edf.gz": (CUBE, gzipped(edf_stack)),
    "a.cbf": (FLAT, by_fabio(fabio.cbfimage.CbfImage)),
    "a.img": (FLAT, by_fabio(fabio.dtrekimage.DtrekImage, "u2")),
    "a.csv": (FLAT, text),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FORMATS)
def test_a_file_is_read_whole_or_refused(tmp_path, name):
    data, save = FORMATS[name]
    save(path := tmp_path / name, data)
    whole, (values, masks) = path.read_bytes(), stored(path)
    assert np.array_equal(values, data)
    assert np.array_equal(pf.read_pattern(path).intensity, pf.prepare(data).intensity)
    random = np.random.default_rng(0)
    ends = [*random.integers(len(whole), size=40), *(len(whole) - random.integers(1, 1500, 15))]
    for end in (end for end in ends if end >= 0):
        # Text that is cut in the last cell of a row is a whole table of fewer rows.
        if name == "a.csv" and whole[:end].rstrip().rpartition(b"\n")[2].count(b",") == 27:
            continue
        path.write_bytes(whole[:end])
        try:
            values, masks_left = stored(path)
        except pf.InputError:
            continue
        assert (np.array_equal(values, data), masks_left) == (True, masks), end


@pytest.mark.parametrize("name", ["a.cbf", "a.edf.gz", "a.tif.gz", "a.npz", "a.png"])
def test_checksums(tmp_path, name):
    data, save = FORMATS[name]
    save(path := tmp_path / name, data)
    damaged = bytearray(path.read_bytes())
    damaged[2 * len(damaged) // 3] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(pf.InputError):
        pf.read_pattern(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"--CIF-B", b"--CIF-A"),
        (b"\x0c\x1a", b"  "),
        (b"sion: 28", b"sion: 24"),
        (b"signed 32", b"signed 12"),
    ],
)
def test_a_damaged_cbf_header(tmp_path, old, new):
    FORMATS["a.cbf"][1](path := tmp_path / "a.cbf", FLAT)
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(pf.InputError, match="damaged"):
        pf.read_pattern(path)


def test_the_shared_awkward_files(data):
    def read(name, **settings):
        return pf.read_pattern(data / "awkward" / name, pf.Preparation(**settings))

    assert {"took entry/data/merlin"} < set(read("signal.nxs").notes)
    assert {"took scan.data"} < set(read("struct.mat").notes)
    assert read("two_cameras.nxs").intensity.max() > 255
    assert read("shots.cxi", frame=3).shape == (64, 64)
    assert "20 separate shots" in pf.describe(data / "awkward/shots.cxi")
    for name, message in ("shots.cxi", "separate shots"), ("damaged.cbf", "damaged"):
        with pytest.raises(pf.InputError, match=message):
            read(name)
    whole, pattern = np.load(data / "awkward/off_centre.npy"), read("off_centre.npy")
    row, column = (64 - int(at) for at in pattern.geometry.sampling.centre)
    assert column > 45
    assert pattern.mask[:, :column].all()
    assert np.array_equal(pattern.intensity[64 + row, column:], whole[64, :-column])


def test_the_default_signal_and_scans_by_number(tmp_path):
    items = {f"{n}.1/plot/{name}": CUBE * n for n in (1, 2) for name in ("a", "b")}
    items |= {"1.1/plot@signal": "a", "2.1/plot@signal": "b", "2.1@default": "plot"}
    path = saved(tmp_path / "a.h5", **items)
    with pytest.raises(pf.InputError, match="1.1/plot/a, 2.1/plot/b"):
        pf.read_pattern(path)
    assert "took 1.1/plot/a" in pf.read_pattern(f"{path}::1").notes
    assert "took 2.1/plot/b" in pf.read_pattern(saved(path, **items, **{"@default": "2.1"})).notes


def test_only_the_detectors_own_masks_and_limit_apply(tmp_path):
    each, further = np.zeros(CUBE.shape, "u4"), np.full(CUBE.shape[1:], 1 << 31, "u4")
    each[3, 4, 5], further[6, 7] = 1 << 4, 1 << 15
    own = {"data": CUBE, "pixel_mask": each, "pixel_mask_2": further}
    other = {"pixel_mask": np.eye(*CUBE.shape[1:], dtype="u4"), "saturation_value": 9}
    items = {f"entry/instrument/eiger/{name}": value for name, value in own.items()}
    items |= {f"entry/instrument/camera/{name}": value for name, value in other.items()}
    mask = pf.read_pattern(saved(tmp_path / "a.nxs", **items), AS_IT_IS).mask
    assert (mask.sum(), mask[3, 4, 5], mask[:, 6, 7].all()) == (33, True, True)


def test_a_cxi_files_dark_and_space(tmp_path):
    dark = np.random.default_rng(0).integers(100, 110, CUBE.shape[1:])
    items = {"data": CUBE + dark, "data_dark": dark}
    items = {f"entry_1/instrument_1/detector_1/{name}": value for name, value in items.items()}
    path = saved(tmp_path / "a.cxi", **items)
    assert np.array_equal(pf.read_pattern(path, AS_IT_IS).intensity, CUBE)
    saved(path, **{"entry_1/image_1/data": CUBE, "entry_1/image_1/data_space": "real"})
    with pytest.raises(pf.InputError, match="real space"):
        pf.read_pattern(path)


@pytest.mark.parametrize("scaled", [0, 1])
def test_libspimage(tmp_path, scaled):
    real = np.sqrt(FLAT, dtype=float) if scaled else FLAT
    items = {"imag": 0 * real, "mask": 1 + 0 * real, "scaled": [scaled], "image_center": [16, 14]}
    found = pf.read_pattern(saved(tmp_path / "a.h5", real=real, **items))
    assert found.intensity == pytest.approx(pf.prepare(FLAT).intensity)


@pytest.mark.parametrize(("dummy", "masked"), [(-10, 1), (7777, 1), (0, 0)])
def test_an_edf_files_dummy(tmp_path, dummy, masked):
    data = FLAT.astype("f4")
    data[3, 4] = dummy
    header = {"Dummy": str(dummy), "DDummy": "0.1"}
    fabio.edfimage.EdfImage(data, header).write(tmp_path / "a.edf")
    found = pf.read_pattern(tmp_path / "a.edf", pf.Preparation(auto_mask=False, centre=(16, 14)))
    assert (found.mask.sum(), found.mask[3, 4]) == (masked, masked)


def test_a_matlab_struct_and_its_mask(tmp_path):
    scan = {"data": CUBE, "mask": np.eye(*CUBE.shape[1:]), "monitor": 1.0 + np.arange(32)}
    scipy.io.savemat(path := tmp_path / "a.mat", {"scan": scan, "bg": FLAT})
    for source in path, f"{path}::scan.data":
        found = pf.read_pattern(source, AS_IT_IS)
        assert (found.mask.sum(), found.monitor[5]) == (32 * 28, 6)


def test_a_picture_in_colour_is_refused(tmp_path):
    picture = np.dstack([FLAT, FLAT, FLAT // 2])
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(picture))
    with pytest.raises(pf.InputError, match="colour"):
        pf.read_pattern(tmp_path / "a.png")


NAMES = {
    "negative": lambda n: f"th_{n - 32}.npy",
    "through zero": lambda n: f"th{n - 9}.npy",
    "hyphen": lambda n: f"frame-{n}.npy",
    "decimals": lambda n: f"eta_{9.9 + 0.025 * n + 0.002 * (n % 2):g}deg.npy",
    "counter and motor": lambda n: f"a_{n:03}_{1.5 - 0.1 * n:.2f}.npy",
    "counter and time": lambda n: f"2024-03-01T23-{10 + n * n // 30}-{n * 7 % 60:02}_{n}.npy",
    "dates": lambda n: f"a_2024030{1 + n // 20}_{(23 + n // 20) % 24:02}{n + 9:02}07.npy",
    "epoch": lambda n: f"a_{1700000000 + n**1.5:.3f}.npy",
    "clock": lambda n: f"a_14{2 + n * 3 // 60:02}{n * 3 % 60:02}.npy",
}


@pytest.mark.parametrize("kind", NAMES)
def test_frames_are_stacked_in_their_order(tmp_path, kind):
    paths = [tmp_path / NAMES[kind](number) for number in range(32)]
    for path, frame in zip(paths, CUBE, strict=True):
        np.save(path, frame)
    for source in tmp_path, tmp_path / "*.npy", sorted(paths), paths:
        assert np.array_equal(stored(source)[0], CUBE)


def test_darks_and_other_scans_beside_the_frames(tmp_path):
    darks = np.random.default_rng(0).integers(100, 110, (2, *CUBE.shape[1:])) * 2
    for number, frame in enumerate(CUBE):
        np.save(tmp_path / f"scan5_{number}.npy", frame + darks.mean(0))
        np.save(tmp_path / f"dark_{number % 2}.npy", darks[number % 2])
    np.save(tmp_path / "darks.npy", darks)
    for dark in tmp_path, tmp_path / "dark_*", tmp_path / "darks.npy":
        found = pf.read_pattern(tmp_path, AS_IT_IS, dark=dark)
        assert np.array_equal(found.intensity, CUBE)
    assert "took 32 frames, from scan5_0.npy to scan5_31.npy" in found.notes
    np.save(tmp_path / "scan6_0.npy", CUBE[0])
    with pytest.raises(pf.InputError, match="several scans; choose one with a glob"):
        pf.read_pattern(tmp_path)
    assert stored(tmp_path / "scan5_*")[0].shape == CUBE.shape
    backwards = [tmp_path / f"scan5_{number}.npy" for number in range(31, -1, -1)]
    assert np.array_equal(stored(backwards)[0], (CUBE + darks.mean(0))[::-1])


def table(rows, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows)


HALVES = FLAT + 0.5
LABELLED = [["", *range(28)], *([number, *row] for number, row in enumerate(HALVES))]
TEXTS = {
    "spaces": table(HALVES, "   "),
    "windows": "\ufeff" + table(HALVES, "\t", "\r\n") + "\r\n",
    "title and comments": f"# counts\nScan 5, 28 x 32\n\n{table(HALVES, ', ')}end of data\n",
    "decimal commas": "sep=;\n" + table(HALVES, ";").replace(".", ","),
    "decimal commas and spaces": table(HALVES, " ").replace(".", ","),
    "quoted": table([[f'"{x}"' for x in row] for row in HALVES]),
    "trailing separators": table(HALVES, end=",,\n") + "," * 29,
    "pandas": table(LABELLED),
    "numbered columns": table([range(28), *HALVES]),
    "named columns": table([[f"V{n}" for n in range(28)], *HALVES]),
    "coordinates": table([np.linspace(-1, 1, 28).round(3), *HALVES]),
    "totals": table([*LABELLED, ["Total", *HALVES.sum(0)]]),
    "bare totals": table([*HALVES, HALVES.sum(0)]),
}


@pytest.mark.parametrize("kind", TEXTS)
def test_text_as_people_save_it(tmp_path, kind):
    (tmp_path / "a.txt").write_bytes(TEXTS[kind].encode())
    assert np.array_equal(stored(tmp_path / "a.txt")[0], HALVES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table([[f"{x:,}" for x in row] for row in FLAT], ";").encode(), "thousands"),
        (table([*FLAT[:9], FLAT[9, 1:], *FLAT[10:]]).encode(), "line 10.*27 cells"),
        (table([["1", "O", *FLAT[0, 2:]], *FLAT[1:]]).encode(), "line 1 .*'O'"),
        (table(FLAT).encode("utf-16"), "UTF-8"),
    ],
    ids=["thousands", "short row", "letter", "utf-16"],
)
def test_ambiguous_text_is_refused(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(pf.InputError, match=message):
        pf.read_pattern(tmp_path / "a.csv")
