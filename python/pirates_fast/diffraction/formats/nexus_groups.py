"""Writing and reading the groups of our own HDF5 files."""

from typing import Any

import h5py
import numpy as np


def new_group(parent: h5py.Group, name: str, nexus_class: str, **attributes: str) -> h5py.Group:
    group = parent.create_group(name)
    group.attrs.update(NX_class=nexus_class, **attributes)
    return group


def store(group: h5py.Group, **values: Any) -> None:
    """Text gets a fixed length. HDF5 can loop for ever on damaged text of variable length."""
    for name, value in values.items():
        if isinstance(value, str):
            value = np.array(text := value.encode(), h5py.string_dtype(length=max(1, len(text))))
        group[name] = value


def store_packed(group: h5py.Group, **arrays: np.ndarray) -> None:
    for name, values in arrays.items():
        group.create_dataset(name, data=values, compression="gzip", compression_opts=1)


def values_of(group: h5py.Group) -> dict[str, Any]:
    return {
        name: (item.asstr() if item.dtype.kind in "OS" else item)[()]
        for name, item in group.items()
    }
