"""Which files are a scan's frames, and their order."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...common.errors import InputError

_IMAGES = r"tiff?|btf|tf8|edf|cbf|img|mccd|sfrm|npy|fits?|fts|mrc"
_KINDS = _IMAGES, "png", "txt|csv|dat|tsv"  # later ones may be previews and notes
_FIELDS = {"dark": "dark|background|(?<![a-z])bk?g", "flat": "flat|white", "mask": "mask"}
_TIME = re.compile(
    r"(?<!\d)(?:(?:19|20)\d\d([-_.]?)[01]\d\1[0-3]\d[-_T ]?[0-2]\d[-_.:h]?[0-5]\d[-_.:m]?[0-5]\d"
    r"|[0-2]\d([-:])[0-5]\d\2[0-5]\d|[0-2]\dh[0-5]\dm[0-5]\d|1\d{9})(?:[.,]?\d+)?"
)
_NUMBER = re.compile(r"([-+]?)(\d+(?:\.\d+)?)")
_UNEVEN = 0.4  # of the usual step: motors jitter by less, and a missing frame doubles it


def frames_in(folder: Path, role: str) -> list[Path]:
    """The one numbered series in a folder. Darks, flats and masks may lie beside a pattern's."""
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    for kind in _KINDS:
        series = defaultdict(list)
        for path in files:
            if re.fullmatch(rf"(?i).*\.({kind})(\.gz|\.bz2|\.xz)?", path.name):
                series[_template(path.name)].append(path)
        if long := [name for name, paths in series.items() if len(paths) > 1]:
            break
    else:
        raise InputError("holds no numbered series of frames")
    words = re.compile(_FIELDS.get(role, "|".join(_FIELDS.values())), re.IGNORECASE)
    long = [name for name in long if bool(words.search(name)) == (role in _FIELDS)] or long
    if len(long) > 1:
        raise InputError(f"holds several series, {', '.join(long)}; choose one with a glob")
    return _by_numbers(series[long[0]], may_be_mixed=True)


def in_order(paths: Sequence[Path]) -> list[Path]:
    """Shells and globs do not sort by value, so a numbered series is sorted here, unless it runs
    exactly backwards on purpose. Other files keep their order."""
    given, names = list(paths), list(map(str, paths))
    if len(set(given)) < len(given):
        raise InputError("a frame is given twice")
    if len(set(map(_template, names))) > 1:
        return given
    ordered = _by_numbers(given, may_be_mixed=False)
    return given if given == ordered[::-1] and names != sorted(names) else ordered


def _template(name: str) -> str:
    return _NUMBER.sub("#", _TIME.sub("@", name))


def _by_numbers(paths: list[Path], may_be_mixed: bool) -> list[Path]:
    """By a field that counts the frames, or else by their times."""
    names = [_TIME.sub("@", str(path)) for path in paths]
    columns = zip(*(_NUMBER.finditer(name) for name in names), strict=True)
    fields = [field for field in map(_values, columns) if np.ptp(field)]
    if not fields:
        return sorted(paths, key=lambda path: [time[0] for time in _TIME.finditer(str(path))])
    kinds = [len(set(field)) for field in fields]
    counters = [field for field, count in zip(fields, kinds, strict=True) if count == len(paths)]
    if not counters or (may_be_mixed and min(kinds) <= len(paths) / 8):
        raise InputError("the frames seem to be of several scans; choose one with a glob")
    # A frame's number goes before a motor's position.
    counters.sort(key=lambda field: np.ptp(field) != len(paths) - 1)
    for field in counters:
        if not _gaps(field).any():
            return [paths[at] for at in field.argsort()]
    order = (field := counters[0]).argsort()
    if not _is_clock(field):
        after = paths[order[_gaps(field).argmax()]].name
        raise InputError(f"has frames missing, or of another scan, after {after}")
    return [paths[at] for at in order]


def _values(column: tuple[re.Match[str], ...]) -> np.ndarray:
    """A hyphen straight after a letter or digit only separates, unless some names lack it."""
    first, sizes = column[0], np.array([float(found[2]) for found in column])
    minus = np.array([found[1] == "-" for found in column])
    if not minus.all() or not first.string[: first.start()][-1:].isalnum():
        return np.where(minus, -sizes, sizes)
    if "." in first[2] and np.ptp(sizes):
        raise InputError(
            f"{Path(first.string).name} may hold {first[0]} or {first[2]}; rename them"
        )
    return sizes


def _gaps(field: np.ndarray) -> np.ndarray:
    steps = np.diff(np.sort(field))
    return abs(steps / np.median(steps) - 1) > _UNEVEN


def _is_clock(field: np.ndarray) -> bool:
    """HHMMSS, which leaps at each full minute."""
    hours, minutes, seconds = field // 10_000, field // 100 % 100, field % 100
    is_time = ((hours >= 1) & (hours < 24) & (minutes < 60) & (seconds < 60)).all()
    return bool(is_time and len(set(field // 100)) > 1)
