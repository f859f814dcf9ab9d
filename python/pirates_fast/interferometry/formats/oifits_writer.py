"""Write OIFITS 2, with the differentials in extra tables that other readers pass over."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from astropy.io import fits

from ..observation import PHASE_BLOCKS, Observation, Samples, Target
from .fits_files import fits_text, write_fits
from .oifits_layout import TABLES, VERSION

_NAME = "PIRATES"
_DEFAULT_MJD = 51544.0  # 2000-01-01, for measurements without a date


def write_oifits(observation: Observation, path: Path | str, overwrite: bool = False) -> None:
    """Save an observation. One without errors gets errors of zero."""
    coverage = observation.coverage
    blocks = coverage.blocks.values()
    wavelengths = np.unique(np.concatenate([s.wavelength for s in blocks]).astype(np.float32))
    first_day = min(_mjd(samples).min() for samples in blocks)
    date = (datetime(1858, 11, 17) + timedelta(first_day)).date().isoformat()
    errors = np.zeros(len(observation)) if observation.errors is None else observation.errors
    numbers = np.stack([observation.values, errors])

    primary = fits.PrimaryHDU()
    primary.header.update(
        {
            "ORIGIN": "pirates_fast",
            "DATE": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S"),
            "DATE-OBS": date,
            "CONTENT": "OIFITS2",
            "TELESCOP": _NAME,
            "INSTRUME": _NAME,
            "OBSERVER": "UNKNOWN",
            "OBJECT": fits_text(observation.target.name),
            "INSMODE": "POLARIMETRY" if coverage.polarised else "INTENSITY",
        }
    )
    stations = np.unique(np.concatenate([samples.stations.ravel() for samples in blocks]))
    channels = [("EFF_WAVE", "E", "m", wavelengths), ("EFF_BAND", "E", "m", 0 * wavelengths)]
    hdus = [
        primary,
        _target_table(observation.target),
        _array_table(stations, coverage.holes),
        _table("OI_WAVELENGTH", channels, {"INSNAME": _NAME}),
    ]
    for block, part in coverage.slices.items():
        columns = _data_columns(
            block, coverage.blocks[block], numbers[:, part], wavelengths, stations
        )
        header = {"DATE-OBS": date, "ARRNAME": _NAME, "INSNAME": _NAME}
        hdus.append(_table(TABLES[block].name, columns, header))
    write_fits(hdus, path, overwrite)


def _mjd(samples: Samples) -> np.ndarray:
    return np.where(samples.mjd == 0, _DEFAULT_MJD, samples.mjd)


def _table(name: str, columns: list[tuple], header: dict) -> fits.BinTableHDU:
    """Columns are (name, format, unit, array)."""
    hdu = fits.BinTableHDU.from_columns(
        [fits.Column(label, form, unit, array=array) for label, form, unit, array in columns],
        name=name,
    )
    revision = {"OI_REVN": 2} if name.startswith("OI_") else {"PF_REVN": VERSION}
    hdu.header.update({"EXTVER": 1, **revision, **header})
    return hdu


def _target_table(target: Target) -> fits.BinTableHDU:
    name = fits_text(target.name)
    row = [
        ("TARGET_ID", "I", None, 1),
        ("TARGET", f"{max(16, len(name))}A", None, name),
        ("RAEP0", "D", "deg", target.ra_deg),
        ("DECEP0", "D", "deg", target.dec_deg),
        ("EQUINOX", "E", "yr", 2000),
        *((label, "D", "deg", 0) for label in ("RA_ERR", "DEC_ERR")),
        ("SYSVEL", "D", "m/s", 0),
        ("VELTYP", "8A", None, "TOPOCENT"),
        ("VELDEF", "8A", None, "OPTICAL"),
        *((label, "D", "deg/yr", 0) for label in ("PMRA", "PMDEC", "PMRA_ERR", "PMDEC_ERR")),
        *((label, "E", "deg", 0) for label in ("PARALLAX", "PARA_ERR")),
        ("SPECTYP", "16A", None, "UNKNOWN"),
    ]
    return _table("OI_TARGET", [(*column[:3], [column[3]]) for column in row], {})


def _array_table(stations: np.ndarray, holes: np.ndarray | None) -> fits.BinTableHDU:
    count = len(stations)
    names = [f"S{number + 1}" for number in range(count)]
    positions = np.zeros((count, 3))
    if holes is not None:
        positions[:, :2] = holes[stations]
    columns = [
        ("TEL_NAME", "16A", None, names),
        ("STA_NAME", "16A", None, names),
        ("STA_INDEX", "I", None, np.arange(count) + 1),
        ("DIAMETER", "E", "m", np.zeros(count)),
        ("STAXYZ", "3D", "m", positions),
        ("FOV", "D", "arcsec", np.full(count, np.nan)),
        ("FOVTYPE", "6A", None, ["FWHM"] * count),
    ]
    header = {"ARRNAME": _NAME, "FRAME": "SKY", "ARRAYX": 0.0, "ARRAYY": 0.0, "ARRAYZ": 0.0}
    return _table("OI_ARRAY", columns, header)


def _data_columns(
    block: str, samples: Samples, numbers: np.ndarray, wavelengths: np.ndarray, stations: np.ndarray
) -> list[tuple]:
    """Measurements that differ only in wavelength share a row; its gaps are flagged."""
    layout, uv = TABLES[block], samples.uv.reshape(len(samples), -1)
    ends = np.searchsorted(stations, samples.stations) + 1
    channel = np.searchsorted(wavelengths, samples.wavelength.astype(np.float32))
    first, row = _rows(np.column_stack([uv, ends, samples.mjd, samples.angle]), channel)
    grid = np.full((2, len(first), len(wavelengths)), np.nan)
    grid[:, row, channel] = np.degrees(numbers) if block in PHASE_BLOCKS else numbers
    wide, unit = f"{len(wavelengths)}D", "deg" if block in PHASE_BLOCKS else None
    unknown = np.full_like(grid[0], np.nan)
    return [
        ("TARGET_ID", "I", None, np.ones(len(first))),
        ("TIME", "D", "s", np.zeros(len(first))),
        ("MJD", "D", "day", _mjd(samples)[first]),
        ("INT_TIME", "D", "s", np.zeros(len(first))),
        *((name, wide, None, unknown) for name in ("T3AMP", "T3AMPERR") if block == "closure"),
        (layout.value, wide, unit, grid[0]),
        (layout.error, wide, unit, grid[1]),
        *((name, "D", "m", column) for name, column in zip(layout.uv, uv[first].T, strict=True)),
        *([] if layout.standard else [("ANGLE", "D", "deg", np.degrees(samples.angle[first]))]),
        ("STA_INDEX", f"{ends.shape[1]}I", None, ends[first]),
        ("FLAG", f"{len(wavelengths)}L", None, np.isnan(grid[0])),
    ]


def _rows(keys: np.ndarray, channel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first measurement of each row, and the row of each measurement.

    Rows come in order of appearance. A repeated measurement starts a row of its own.
    """
    _, key = np.unique(keys, axis=0, return_inverse=True)
    cell = key * (channel.max() + 1) + channel
    order = np.argsort(cell, kind="stable")
    repeat = np.empty_like(order)
    repeat[order] = np.arange(len(cell)) - np.searchsorted(cell[order], cell[order])
    _, first, row = np.unique(key * len(cell) + repeat, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[row]
