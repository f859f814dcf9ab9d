"""OI_CORR: the upper triangle of a matrix, which data tables index from 1 by their CORRINDX."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from astropy.io import fits

from ...common.errors import InputError

if TYPE_CHECKING:
    from scipy import sparse


class Correlations:
    """All of a file's OI_CORR tables, as one matrix."""

    def __init__(self, hdus: fits.HDUList) -> None:
        self._ranges: dict[str, tuple[int, int]] = {}
        self._entries, first = [], 0
        for hdu in (hdu for hdu in hdus if hdu.name == "OI_CORR"):
            count, pairs = (
                hdu.header["NDATA"],
                np.array([hdu.data["IINDX"], hdu.data["JINDX"]], int).reshape(2, -1),
            )
            if ((pairs < 1) | (pairs > count)).any():
                raise InputError(f"has an OI_CORR table with indices outside 1 to {count}")
            self._ranges[hdu.header["CORRNAME"]] = first, count
            values = np.array(hdu.data["CORR"], float).ravel()
            self._entries.append((np.sort(pairs, 0) + first, values))
            first += count

    def indices(self, hdu: fits.BinTableHDU, value: str, channels: int) -> np.ndarray:
        """Where each row and channel of a data column lies in the matrix, or 0 if nowhere."""
        column, name = f"CORRINDX_{value}", hdu.header.get("CORRNAME")
        if name not in self._ranges or column not in hdu.columns.names:
            return np.zeros((len(hdu.data), channels), int)
        first, count = self._ranges[name]
        starts = np.array(hdu.data[column], int).reshape(-1, 1)
        if (starts + channels - 1 > count).any():
            raise InputError(f"has a {column} beyond the end of its OI_CORR table")
        return np.where(starts > 0, first + starts + np.arange(channels), 0)

    def among(self, indices: np.ndarray) -> sparse.csr_array | None:
        """The correlations of the measurements with these indices, if there are any."""
        used = np.flatnonzero(indices)
        if not len(used):
            return None
        from scipy import sparse

        known, rows = np.unique(indices[used], return_index=True)
        if len(known) < len(used):
            raise InputError("has measurements that share an index into OI_CORR")
        pairs, values = map(np.hstack, zip(*self._entries, strict=True))
        # A pair that is stored both ways round counts once.
        pairs, once = np.unique(pairs, axis=1, return_index=True)
        wanted = np.isin(pairs, known).all(0) & (pairs[0] != pairs[1])
        cells = used[rows[np.searchsorted(known, pairs[:, wanted])]]
        half = sparse.csr_array((values[once][wanted], tuple(cells)), (len(indices),) * 2)
        return (half + half.T + sparse.eye_array(len(indices))).tocsr() if half.nnz else None


def correlation_columns(correlation: sparse.csr_array, order: np.ndarray) -> list[tuple]:
    """The table's columns, for a file that holds the measurements in this order."""
    from scipy import sparse

    upper = sparse.triu(correlation[order][:, order], 1).tocoo()
    return [
        ("IINDX", "J", None, upper.row + 1),
        ("JINDX", "J", None, upper.col + 1),
        ("CORR", "D", None, upper.data),
    ]
