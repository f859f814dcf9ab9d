"""The prepared pattern and its geometry, as a result's CXI file holds them."""

import json

import h5py
import numpy as np

from ..pattern import Pattern, check_layout
from .nexus_groups import new_group, store, store_packed

_CONFIGURATION = "image_1/process_1/configuration"


def store_pattern(entry: h5py.Group, pattern: Pattern) -> None:
    """Add it to an entry that already holds the object."""
    image, instrument = entry["image_1"], new_group(entry, "instrument_1", "NXinstrument")
    detector = new_group(instrument, "detector_1", "NXdetector")
    store_packed(detector, data=pattern.intensity, mask=pattern.mask.astype(np.uint8))
    title = pattern.name.encode(errors="replace").decode()
    store(image, title=title, voxel_size=np.array(pattern.voxel_size, float))
    image["voxel_size"].attrs["units"] = "m"
    store(
        entry[_CONFIGURATION],
        preparation=json.dumps(pattern.notes),
        pattern_shape=pattern.shape,
        masked_pixels=pattern.mask.sum(),
    )


def stored_pattern(entry: h5py.Group) -> Pattern:
    image, detector = entry["image_1"], entry["instrument_1/detector_1"]
    check_layout(detector["data"].shape, detector["data"].dtype)
    sizes = tuple(float(size) if size > 0 else None for size in image["voxel_size"])
    notes = tuple(json.loads(entry[_CONFIGURATION]["preparation"].asstr()[()]))
    title = image["title"].asstr()[()]
    return Pattern(detector["data"][()], detector["mask"][()], title, sizes, notes, True)
