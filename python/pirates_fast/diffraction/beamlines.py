"""Facts about the bundled diffractometers, in xrayutilities' notation.

The beam runs along +z, y is up, and x is outboard. "x-" is a left-handed turn about x.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..common.errors import InputError


@dataclass(frozen=True)
class Beamline:
    sample_axes: Mapping[str, str]  # outermost first
    detector_axes: Mapping[str, str]
    pixel_axes: tuple[str, str]  # along which a frame's row and column numbers grow
    # Motors that hold something other than an angle, and their units in eV or metres.
    energy_motors: Mapping[str, float]
    distance_motors: Mapping[str, float] = field(default_factory=dict)


BEAMLINES = {
    "id01": Beamline(
        sample_axes={"mu": "y-", "eta": "x-", "phi": "y-"},
        detector_axes={"nu": "y-", "delta": "x-"},
        pixel_axes=("y-", "x+"),
        energy_motors={"mononrj": 1e3},
    ),
    "34idc": Beamline(
        sample_axes={"theta": "y+", "chi": "z-", "phi": "y+"},
        detector_axes={"delta": "y+", "gamma": "x-"},
        pixel_axes=("y-", "x+"),
        energy_motors={"energy": 1e3},
        distance_motors={"camdist": 1e-3},
    ),
    "p10": Beamline(
        sample_axes={"mu": "y+", "omega": "x-", "chi": "z+", "phi": "y-"},
        detector_axes={"gamma": "y+", "delta": "x-"},
        pixel_axes=("y-", "x-"),
        energy_motors={"fmbenergy": 1.0},
        distance_motors={"_distance": 1e-3},
    ),
}
_MNEMONICS = {"th": "theta", "om": "omega", "del": "delta", "gam": "gamma"}


def beamline_name(given: str) -> str:
    """The key of "ESRF ID01", "34-ID-C" and the like."""
    plain = "".join(filter(str.isalnum, given.lower()))
    if not (name := next((name for name in BEAMLINES if plain.endswith(name)), None)):
        raise InputError(
            f"the beamline must be one of {', '.join(BEAMLINES)}, not {given!r}; "
            "for another, give its sample, detector, pixel and beam axes"
        )
    return name


def motor_name(given: str) -> str:
    """SPEC knows one motor as both `Theta` and `th`."""
    return _MNEMONICS.get(name := given.strip().lower(), name)
