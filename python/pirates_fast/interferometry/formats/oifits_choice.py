"""Which star and which instruments to take from OIFITS files."""

import math
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from os.path import commonprefix
from pathlib import Path

import numpy as np

from ...common.errors import InputError
from ..data.observation import Observation, Target
from .oifits_reader import OifitsFile

Names = str | Sequence[str] | None

_POINTING_ARCSEC = 10  # observatories record a star's place at different epochs, or as pointed
_HALF = -0.5, 0.5  # of a day


def read_oifits(path: Path | str, target: Names = None, instrument: Names = None) -> Observation:
    """One star's measurements. `target` names the star when the file holds several, and
    `instrument` keeps the tables whose INSNAME contains it; * is a wildcard."""
    return choose([OifitsFile(path)], target, instrument)


def choose(files: Sequence[OifitsFile], target: Names, instrument: Names) -> Observation:
    """One observation from all these files."""
    source = str(files[0].path) if len(files) == 1 else f"{len(files)} OIFITS files"
    names = {star_key(star.name): star.name for file in files for star in file.targets.values()}
    everyone = list(dict.fromkeys(name for f in files for name in f.instruments(f.targets)))
    asked = set(_instruments(everyone, _listed(instrument), source)[0])
    seen = {
        star_key(s.name)
        for f in files
        for n, s in f.targets.items()
        if asked & {*f.instruments([n])}
    }
    is_one = not target and bool(seen) and _are_one_star(files, seen)
    stars = seen if is_one else _stars(names, _listed(target), source)
    ids = [[n for n, s in file.targets.items() if star_key(s.name) in stars] for file in files]
    present = [name for file, own in zip(files, ids, strict=True) for name in file.instruments(own)]
    present, parts = list(dict.fromkeys(present)), []
    instruments, notes = _instruments(present, _listed(instrument), source)
    if is_one and len(stars) > 1:
        aliases = " and ".join(name for key, name in names.items() if key in stars)
        notes.append(f"took {aliases} for one star, since their positions agree")
    if spare := len(names) - len(stars):
        notes.append(f"left out {spare} other target{'s' * (spare > 1)}")
    for file, own in zip(files, ids, strict=True):
        part, lost = file.observation(own, instruments) if own else (None, ())
        parts += [part] if part else []
        prefix = f"{Path(file.path).name}: " if len(files) > 1 else ""
        # Notes that many files share are given once, and a count names its file.
        is_count = [note not in file.notes and "measurements" in note for note in lost]
        notes += [prefix * named + note for named, note in zip(is_count, lost, strict=True)]
    if not parts:
        others = [name for name in present if name not in instruments]
        remedy = f"try `instrument=` {others[0]}" if others else "check the pipeline's flags"
        raise InputError(f"{source}: all measurements are flagged or have no value; {remedy}")
    return Observation.join(parts).noting(*dict.fromkeys(notes))


def star_key(name: str) -> str:
    """What the spellings of one name share, as in `pi Gru` and `PI_GRU`."""
    return re.sub(r"[\s_]", "", name).casefold()


def _are_one_star(files: Sequence[OifitsFile], keys: set[str]) -> bool:
    """Whether these are names for a star at one place. An instrument that uses two names within a
    day tells two stars apart, as do names such as `alf Cen A` and `alf Cen B`."""
    stars: dict[str, Target] = {}
    users: dict[str, set[tuple[str, float]]] = {key: set() for key in keys}
    for file in files:
        for number, star in file.targets.items():
            if (key := star_key(star.name)) in keys:
                stars[key] = star
                users[key] |= _uses(file, number)
    return all(
        _coincide(stars[a], stars[b])
        and not users[a] & users[b]
        and max(len(a), len(b)) - len(commonprefix([a, b])) > 2
        for a, b in combinations(keys, 2)
    )


def _uses(file: OifitsFile, target: int) -> set[tuple[str, float]]:
    """The instruments that observed a target, with the days within 12 hours of when they did."""
    return {
        (re.split("[^A-Z]", rows.instrument.upper())[0], day)
        for rows in file.rows
        for day in np.unique(np.add.outer(rows.samples.mjd[rows.numbers[4] == target], _HALF) // 1)
    }


def _coincide(a: Target, b: Target) -> bool:
    east = math.remainder(a.ra_deg - b.ra_deg, 360) * math.cos(math.radians(a.dec_deg))
    is_known = bool(a.ra_deg or a.dec_deg)
    return is_known and 3600 * math.hypot(east, a.dec_deg - b.dec_deg) < _POINTING_ARCSEC


def is_fringe_tracker(instrument: str) -> bool:
    """GRAVITY stores its fringe tracker, which may watch another star, as an instrument."""
    return "FT" in re.split(r"[^A-Z0-9]", instrument.upper())


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _stars(names: dict[str, str], wanted: list[str], source: str) -> set[str]:
    listing = ", ".join(names.values())
    if not wanted and len(names) > 1:
        raise InputError(f"{source}: {len(names)} stars; choose one with `target=`: {listing}")
    for name in wanted:
        if star_key(name) not in names:
            raise InputError(f"{source}: no data on {name!r}, only on {listing}")
    return set(map(star_key, wanted or names))


def _instruments(present: list[str], wanted: list[str], source: str) -> tuple[list[str], list[str]]:
    """Those chosen, and notes on the rest. A pattern that also fits a science instrument does not
    ask for the fringe tracker."""
    chosen, matched = set(), set()
    for pattern in wanted or ["*"]:
        exact = [name for name in present if name.casefold() == pattern.casefold()]
        found = exact or [
            n for n in present if fnmatchcase(n.casefold(), f"*{pattern}*".casefold())
        ]
        if not found:
            raise InputError(f"{source}: no instrument {pattern!r}, only {', '.join(present)}")
        matched.update(found)
        chosen.update([name for name in found if not is_fringe_tracker(name)] or found)
    notes = []
    if trackers := sorted(matched - chosen):
        notes.append(
            f"left out the fringe tracker, {', '.join(trackers)}; `instrument=` asks for it"
        )
    if others := len(present) - len(matched):
        notes.append(f"left out {others} other instruments")
    return [name for name in present if name in chosen], notes
