"""One OIFITS file, of version 1 or 2: its standard tables, and this package's differentials."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from ...common.errors import InputError, reading, require_range, require_version
from ...common.unit_names import converted
from ...common.units import wrap
from ..data.correlation import rescaled
from ..data.observation import (
    FURTHER_BLOCKS,
    MAX_MEASUREMENTS,
    PHASE_BLOCKS,
    TRIANGLE_BLOCKS,
    Coverage,
    Observation,
    Samples,
    Target,
)
from ..data.spectra import is_covered
from .fits_files import from_fits_text, open_fits
from .oifits_correlations import Correlations
from .oifits_kinds import kind_of
from .oifits_layout import TABLES, VERSION

_USED = {"OI_TARGET", "OI_ARRAY", "OI_WAVELENGTH", "OI_CORR", *(t.name for t in TABLES.values())}
_WHY_UNUSED = {"OI_INSPOL": "its data are taken as Stokes I"}
_COLUMNS = [block for block in TABLES if block != "correlated_flux"]  # that shares vis_amp's
_TELESCOPES = {"VLTI": {"A": 1.8, "U": 8.2}, "CHARA": {"E": 1.0, "S": 1.0, "W": 1.0}}
"""Diameters in metres, by the array's name and the first letter of the telescope's."""


@dataclass(frozen=True, eq=False)
class Rows:
    """The unflagged measurements of one table."""

    block: str
    instrument: str
    samples: Samples
    numbers: np.ndarray  # (5, n): value, error, index into the correlations, its sign, TARGET_ID
    flagged: Counter[int]  # by TARGET_ID
    aperture: float
    spare: str = ""  # the column's name, if V² makes it needless on the baselines that both measure


class OifitsFile:
    """All that a file holds, from which observations are chosen."""

    def __init__(self, path: Path | str) -> None:
        self.path = path
        with open_fits(path, "OIFITS") as hdus:
            self._read(hdus)

    def _read(self, hdus: fits.HDUList) -> None:
        # Checksums are of the bytes as stored, so they come before any table is read.
        altered = [h.name for h in hdus if h.name in _USED and _fails_checksum(h)]

        def named(name: str) -> list[fits.BinTableHDU]:
            found = (hdu for hdu in hdus if hdu.name == name and "PF_EMPTY" not in hdu.header)
            return [hdu for hdu in found if len(hdu.data)]

        tables = [(block, hdu) for block in _COLUMNS for hdu in named(TABLES[block].name)]
        if all(block == "flux" for block, _ in tables):
            raise InputError("has no OI_VIS2, OI_VIS or OI_T3 table; give a calibrated OIFITS file")
        self.notes = _left_out(hdus) + tuple(
            f"{name} fails its checksum in {Path(self.path).name}: it was edited or damaged"
            for name in dict.fromkeys(altered)
        )
        self.on_sky = hdus[0].header.get("PF_FRAME") != "INSTRUMENT"
        channels: dict[str, np.ndarray] = {}
        for hdu in named("OI_WAVELENGTH"):
            name, own = _label(hdu, "INSNAME"), _channels(hdu)
            if not np.array_equal(channels.setdefault(name, own), own, equal_nan=True):
                raise InputError(
                    f"has two OI_WAVELENGTH tables for {name!r}; give the unmerged files"
                )
        apertures = {_label(hdu, "ARRNAME"): _aperture(hdu) for hdu in named("OI_ARRAY")}
        total = sum(len(h.data) * len(channels.get(_label(h, "INSNAME"), ())) for _, h in tables)
        require_range("the number of values", total, 0, 2 * MAX_MEASUREMENTS)
        self._correlations, self.rows = Correlations(hdus), []
        for block, hdu in tables:
            try:
                if (name := _label(hdu, "INSNAME")) not in channels:
                    raise InputError(f"has no OI_WAVELENGTH table for {name!r}")
                if rows := self._read_table(block, hdu, channels[name], apertures):
                    self.rows.append(rows)
            except InputError as error:
                if block not in FURTHER_BLOCKS:
                    raise
                self.notes += (f"left out {TABLES[block].value}: {error}",)
        if not self.rows:
            raise InputError("; ".join(["has no usable measurements", *self.notes]))
        listed = {n: star for hdu in named("OI_TARGET") for n, star in _targets(hdu).items()}
        observed = np.unique(np.concatenate([_column(h, "TARGET_ID", 1) for _, h in tables]))
        self.targets = {
            n: listed.get(n, Target(f"target {n}")) for n in observed.astype(int).tolist()
        }

    @property
    def contents(self) -> list[Any]:
        """What a copy of the file shares with it, however it was saved."""
        found: list[Any] = [star.name for star in self.targets.values()]
        for rows in self.rows:
            found += [rows.instrument, rows.numbers, *vars(rows.samples).values()]
        return found

    def instruments(self, ids: Collection[int]) -> list[str]:
        """Those that have observed these targets."""
        seen = (r for r in self.rows if {*r.numbers[4].tolist(), *r.flagged} & set(ids))
        return list(dict.fromkeys(rows.instrument for rows in seen))

    def observation(
        self, ids: Collection[int], instruments: Collection[str]
    ) -> tuple[Observation | None, tuple[str, ...]]:
        """Their usable measurements if there are any, in an order that does not depend on the
        file's; and what was left out."""
        chosen = [rows for rows in self.rows if rows.instrument in instruments]
        chosen, needless = _without_spares(chosen)
        flagged = sum(rows.flagged[number] for rows in chosen for number in ids)
        lost = f"left out {flagged} measurements that are flagged or have no uv position"
        notes, blocks, measured = (lost,) * bool(flagged) + self.notes, {}, [np.zeros((5, 0))]
        notes += (f"left out {needless}, where V² measures the same",) * bool(needless)
        for block in TABLES:
            if parts := [rows for rows in chosen if rows.block == block]:
                samples = Samples.join([rows.samples for rows in parts])
                numbers = np.hstack([rows.numbers for rows in parts])
                uv = samples.uv.reshape(len(samples), 2 * samples.uv.ndim - 2).round(6).T
                place = *uv, *samples.stations.T[::-1], samples.wavelength, samples.angle
                order = np.lexsort([numbers[1], *place, samples.mjd])
                order = order[np.isin(numbers[4, order], list(ids))]
                blocks[block] = samples[order]
                measured.append(numbers[:, order])
        values, errors, indices, signs, _ = np.hstack(measured)
        if not np.isfinite(values).any():
            return None, notes
        with reading(self.path, "OIFITS"):
            coverage = Coverage(blocks, None, max(rows.aperture for rows in chosen), self.on_sky)
            # A simulation without noise has no error anywhere.
            known = errors if np.nan_to_num(errors).any() else None
            among = None if known is None else self._correlations.among(indices.astype(int))
            star = self.targets[min(ids)]
            found = Observation.from_usable(coverage, values, known, star, rescaled(among, signs))
        return replace(found, notes=()), notes + found.notes

    def _read_table(
        self, block: str, hdu: fits.BinTableHDU, channels: np.ndarray, apertures: dict[str, float]
    ) -> Rows | None:
        """None for a column that only holds a place."""
        layout, count, is_further = TABLES[block], len(hdu.data), block in FURTHER_BLOCKS
        if not layout.standard:
            require_version(hdu.header["PF_REVN"], VERSION)
        if block == "flux" and "FLUX" in hdu.columns.names:  # as GRAVITY first named it
            layout = replace(layout, value="FLUX")
        if is_further and not np.nan_to_num(_column(hdu, layout.value, 0)).any():
            return None
        if block == "closure" and np.isnan(_column(hdu, layout.value)).all():
            return None
        if _column(hdu, layout.value).size != count * len(channels):
            raise InputError(f"has an {hdu.name} table whose channels are not its OI_WAVELENGTH's")
        numbers = np.array([_column(hdu, name) for name in (layout.value, layout.error)])
        numbers = numbers.reshape(2, count, len(channels))
        uv, stations, sign = _baselines(block, hdu)
        placed = np.isfinite(uv.reshape(count, -1)).all(1, keepdims=True) & (channels[:, 0] > 0)
        good = placed & (_column(hdu, "FLAG", 0).reshape(count, -1) == 0)
        spare = layout.value * (block in ("vis_amp", "triple_amp"))
        if is_further:
            good &= np.isfinite(numbers[0]) & ((numbers[1] > 0) | np.isnan(numbers[1]).all())
        block, order, factor = kind_of(block, hdu, np.where(good, numbers[0], np.nan))
        good &= good.sum(1, keepdims=True) > order + 1  # or its polynomial would be all of it
        if is_further and not good.any():
            return None
        if order >= 0 and block not in PHASE_BLOCKS:
            numbers /= np.ma.median(np.ma.array(numbers[0], mask=~good), 1).filled(1)[:, None]
            numbers[0] += 1 / factor - 1
        numbers *= factor
        if spare and block == "vis2":
            amplitude, error = numbers
            numbers = np.array([amplitude**2, error * np.sqrt(4 * amplitude**2 + 2 * error**2)])
        if block in PHASE_BLOCKS:
            numbers = np.radians(numbers)
            with np.errstate(invalid="ignore"):
                numbers[0] = wrap(sign[:, None] * numbers[0])
        else:
            sign = np.ones(count)
        row, channel = np.nonzero(good)
        samples = Samples(
            uv[row],
            channels[channel, 0],
            np.radians(_column(hdu, "ANGLE", None if not layout.standard else 0).ravel()[row]),
            np.nan_to_num(_column(hdu, "MJD", 0).ravel()[row]),
            stations[row],
            channels[channel, 1],
            np.array(order),
        )
        ids = _column(hdu, "TARGET_ID", 1).ravel().astype(int)
        indices = self._correlations.indices(hdu, layout.value, len(channels))[row, channel]
        return Rows(
            block,
            _label(hdu, "INSNAME"),
            samples,
            np.vstack([numbers[:, row, channel], indices, sign[row], ids[row]]),
            Counter([] if is_further else ids[np.nonzero(~good)[0]].tolist()),
            apertures.get(_label(hdu, "ARRNAME"), 0.0),
            spare,
        )


def _baselines(block: str, hdu: fits.BinTableHDU) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's uv and stations, and the sign that its phase then takes. One telescope's flux lies
    on the baseline from itself to itself."""
    count, names = len(hdu.data), TABLES[block].uv
    if not names:
        stations = _column(hdu, "STA_INDEX", 1).reshape(count, 1).astype(int) - 1
        return np.zeros((count, 2)), stations.repeat(2, 1), np.ones(count)
    uv = np.column_stack([_column(hdu, name) for name in names]).reshape(count, -1, 2)
    ends = np.arange(uv.shape[1] + 1) + 1
    stations = _column(hdu, "STA_INDEX", ends).reshape(count, len(ends)).astype(int) - 1
    uv, stations, sign = _with_rising_stations(uv, stations)
    return uv if block in TRIANGLE_BLOCKS else uv[:, 0], stations, sign


def _without_spares(tables: list[Rows]) -> tuple[list[Rows], str]:
    """Amplitudes are kept only if one of their baselines has no better measure that night, since
    all come from the same fringes. Also gives the names of the columns that lose some."""
    kept, lost = [rows for rows in tables if not rows.spare], []
    for rows in (rows for rows in tables if rows.spare):
        better = [
            x.samples[np.isfinite(x.numbers[0])]
            for x in kept
            if x.block in ("vis2", "correlated_flux") and x.instrument == rows.instrument
            if x.spare != rows.spare
        ]
        keep = ~is_covered(rows.samples, better)
        lost += [rows.spare] * (not keep.all())
        if keep.any():
            kept.append(replace(rows, samples=rows.samples[keep], numbers=rows.numbers[:, keep]))
    return kept, " and ".join(dict.fromkeys(lost))


def _targets(hdu: fits.BinTableHDU) -> dict[int, Target]:
    numbers, names = _column(hdu, "TARGET_ID", 1), np.ravel(hdu.data["TARGET"])
    places = (_column(hdu, axis, 0) for axis in ("RAEP0", "DECEP0"))
    return {
        int(number): Target(from_fits_text(str(name).strip()), ra, dec)
        for number, name, ra, dec in zip(numbers, names, *places, strict=True)
    }


def _left_out(hdus: fits.HDUList) -> tuple[str, ...]:
    """Notes on all the data that are not read."""
    unused = [hdu.name or "a nameless HDU" for hdu in hdus if hdu.name not in _USED and hdu.size]
    reasons: dict[str, list[str]] = {}
    for name in dict.fromkeys(unused):
        reasons.setdefault(_WHY_UNUSED.get(name, "not part of OIFITS"), []).append(name)
    notes = [f"left out {', '.join(names)}: {why}" for why, names in reasons.items()]
    stored = {_label(hdu, "CORRNAME") for hdu in hdus if hdu.name == "OI_CORR"}
    if lacking := {_label(hdu, "CORRNAME") for hdu in hdus} - stored - {""}:
        notes.append(
            f"the OI_CORR table {min(lacking)!r} is missing, so its correlations are not used"
        )
    return tuple(notes)


def _fails_checksum(hdu: fits.BinTableHDU) -> bool:
    return _label(hdu, "DATASUM").isdigit() and hdu.verify_datasum() == 0


def _label(hdu: fits.BinTableHDU, key: str) -> str:
    return str(hdu.header.get(key, "")).strip()


def _column(hdu: fits.BinTableHDU, name: str, default: Any = None) -> np.ndarray:
    """A column of numbers in the standard's unit; with a default for its rows, it is optional.

    One value to a row gives a vector, whatever its TDIM.
    """
    if name in (label.upper() for label in hdu.columns.names):
        unit, values = hdu.columns[name].unit or "", np.array(hdu.data[name], float)
        factor = converted(1, unit, "m") or converted(1, unit, "deg") or 1
        return factor * (values.ravel() if values.size == len(values) else values)
    if default is None:
        raise InputError(f"has an {hdu.name} table without the column {name}")
    return np.full((len(hdu.data), *np.shape(default)), default, float)


def _aperture(array: fits.BinTableHDU) -> float:
    """The largest telescope's diameter in metres, as stated or else by its name; 0 if unknown."""
    stated = float(np.nan_to_num(_column(array, "DIAMETER", 0)).max())
    if stated or "TEL_NAME" not in array.columns.names:
        return stated
    known = _TELESCOPES.get(_label(array, "ARRNAME").upper().split("_")[0], {})
    return max(known.get(str(name).strip().upper()[:1], 0.0) for name in array.data["TEL_NAME"])


def _channels(hdu: fits.BinTableHDU) -> np.ndarray:
    """Wavelengths and bandwidths (channels, 2). An impossible bandwidth counts as unknown."""
    centres, widths = _column(hdu, "EFF_WAVE").ravel(), abs(_column(hdu, "EFF_BAND", 0)).ravel()
    return np.column_stack([centres, np.where(widths < centres, widths, 0)])


def _with_rising_stations(
    uv: np.ndarray, stations: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same baselines (n, 1, 2) or triangles (n, 2, 2), taken from the lowest station to the
    highest; and -1 for the triangles that this reverses."""
    row, order = np.arange(len(uv))[:, None], np.argsort(stations, 1, kind="stable")
    legs = np.concatenate([uv, -uv.sum(1, keepdims=True)], 1)  # leg k runs from station k onwards
    start, end = order[:, :-1], order[:, 1:]
    onwards = end == (start + 1) % stations.shape[1]
    turned = np.where(onwards[..., None], legs[row, start], -legs[row, end])
    return turned, stations[row, order], np.where(onwards[:, 0], 1.0, -1.0)
