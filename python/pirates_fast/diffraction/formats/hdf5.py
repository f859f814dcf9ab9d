"""Patterns in CXI, NeXus, Hawk's files, MATLAB's version 7.3, and any other HDF5."""

import re
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (registers the detectors' compression filters)
import numpy as np

from ...common.errors import InputError, require_range
from ..analysis.geometry import HC_EV_M, LENGTHS, Geometry
from ..pattern import check_layout
from .stored import Stored, choose, companion, is_image

_CXI_PLACES = "entry_1/instrument_1/detector_1/data", "entry_1/image_1/data", "entry_1/data_1/data"
_CXI_BAD = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x200 | 0x400
_MOST_DATASETS = 200_000
_ANGLES = {"deg": 1, "degree": 1, "rad": 180 / np.pi}
# A quantity's names, and its units' sizes. The first unit is CXI's, which does not state them.
_QUANTITIES: dict[str, tuple[tuple[str, ...], dict[str, float]]] = {
    "energy_ev": (("energy", "incident_energy"), {"j": 1 / 1.602176634e-19, "ev": 1, "kev": 1e3}),
    "wavelength": (("wavelength", "incident_wavelength"), LENGTHS),
    "distance": (("distance", "detector_distance"), LENGTHS),
    "pixel_size": (("x_pixel_size", "y_pixel_size", "pixel_size"), LENGTHS),
    "rocking_step_deg": (("rocking_step",), _ANGLES),
    "two_theta_deg": (("two_theta",), _ANGLES),
}


def read_hdf5(path: Path, role: str, dataset: str | None) -> Stored:
    with h5py.File(path) as file:
        found = _datasets(file)
        images = [name for name, item in found.items() if is_image(item.shape)]
        is_cxi = "cxi_version" in file or "entry_1" in file

        def load(name: str, role: str) -> np.ndarray:
            item = found[name]
            check_layout(item.shape, item.dtype, role)
            return _values(item)

        if dataset is None and role == "data":
            dataset = next((name for name in _CXI_PLACES if name in images), None)
        # An Eiger's master file links to its frames in numbered parts.
        parts = sorted(name for name in images if re.fullmatch(r"entry/data/data_\d{6}", name))
        if parts and dataset is None and role == "data":
            name, frames = parts[0], sum(len(found[part]) for part in parts)
            check_layout((frames, *found[name].shape[1:]), found[name].dtype)
            values = np.concatenate([_values(found[part]) for part in parts])
        else:
            name = choose(images if dataset else _distinct(images, found), role, dataset)
            values = load(name, role)
        if role != "data":
            return Stored(_bad_bits(values) if role == "mask" and is_cxi else values)
        group, masks = found[name].parent, {}
        mask, dark, flat = (companion(images, r, name) for r in ("mask", "dark", "flat"))
        amplitudes = name.lower().endswith("amplitudes") or "amplitude" in _text(group, "data_type")
        of_detector = _CXI_PLACES[0].replace("/data", "/mask")
        if (
            not mask
            and of_detector in images
            and found[of_detector].shape[-2:] == values.shape[-2:]
        ):
            mask = of_detector
        if mask:
            bits = load(mask, "mask")
            is_hawk = "image_center" in group and not is_cxi
            masks["in the file's mask"] = (
                bits == 0 if is_hawk else _bad_bits(bits) if is_cxi else bits != 0
            )
        frame = np.squeeze(values).shape[-2:]
        for other in images:
            if other.endswith("/pixel_mask") and found[other].shape == frame:
                masks["in the detector's pixel_mask"] = load(other, "mask") != 0
        # A detector's own flat field, in NeXus, has usually been applied already.
        dark_field, flat_field = (
            load(n, r) if n and "/" not in n else None for n, r in ((dark, "dark"), (flat, "flat"))
        )
        return Stored(
            values,
            amplitudes,
            masks,
            dark_field,
            flat_field,
            _saturation(found),
            _geometry(found, is_cxi),
        )


def _datasets(group: h5py.Group, above: tuple[h5py.Group, ...] = ()) -> dict[str, h5py.Dataset]:
    """By every path that leads to one, links included."""
    found = {}
    for name in group:
        item, link = group.get(name), group.get(name, getlink=True)
        if isinstance(item, h5py.Dataset):
            found[name] = item
        elif isinstance(item, h5py.Group) and item not in (group, *above):
            found |= {f"{name}/{path}": x for path, x in _datasets(item, (group, *above)).items()}
        elif item is None and isinstance(link, h5py.ExternalLink) and name.startswith("data"):
            raise InputError(f"keeps its frames in {link.filename}, which must lie beside it")
        require_range("the number of datasets", len(found), 0, _MOST_DATASETS)
    return found


def _values(item: h5py.Dataset) -> np.ndarray:
    for source in item.virtual_sources() if item.is_virtual else ():
        # HDF5 would read a missing source as zeros.
        if (
            source.file_name != "."
            and not (Path(item.file.filename).parent / source.file_name).exists()
        ):
            raise InputError(f"keeps its frames in {source.file_name}, which is missing")
    return item[()].T if "MATLAB_class" in item.attrs else item[()]  # MATLAB stores columns first


def _distinct(images: list[str], found: dict[str, h5py.Dataset]) -> list[str]:
    """One path to each."""
    return list(
        {
            found[name].id: name for name in sorted(images, key=lambda n: n.endswith("/data"))
        }.values()
    )


def _bad_bits(mask: np.ndarray) -> np.ndarray:
    return (mask.astype(np.int64) & _CXI_BAD) != 0


def _text(group: h5py.Group, name: str) -> str:
    return str(group[name][()]).lower() if name in group else ""


def _scalars(found: dict[str, h5py.Dataset], names: tuple[str, ...]) -> list[h5py.Dataset]:
    named = (item for path, item in found.items() if path.rpartition("/")[2] in names)
    return [item for item in named if item.size == 1 and item.dtype.kind in "fiu"]


def _saturation(found: dict[str, h5py.Dataset]) -> float | None:
    items = _scalars(found, ("saturation_value", "countrate_correction_count_cutoff"))
    return min((level for item in items if (level := float(np.ravel(item)[0])) > 0), default=None)


def _is_detector(group: h5py.Group) -> bool:
    return "detector" in f"{group.name} {group.attrs.get('NX_class')}"


def _geometry(found: dict[str, h5py.Dataset], is_cxi: bool) -> Geometry:
    """Only what has a known unit, one value throughout the file, and a possible size."""
    known = {}
    for quantity, (names, units) in _QUANTITIES.items():
        values = []
        for item in _scalars(found, names):
            if item.name.endswith("/distance") and not _is_detector(item.parent):
                continue
            stated = np.ravel(item.attrs.get("units", next(iter(units)) if is_cxi else ""))[0]
            unit = (
                (stated.decode() if isinstance(stated, bytes) else str(stated))
                .lower()
                .removesuffix("s")
            )
            values += [float(np.ravel(item)[0]) * units[unit]] if unit in units else []
        if values and values[0] and np.allclose(values, values[0], 1e-3, 0):
            known[quantity] = values[0]
    if "wavelength" in known:
        known.setdefault("energy_ev", HC_EV_M / known["wavelength"])
    return Geometry.plausible(known)
