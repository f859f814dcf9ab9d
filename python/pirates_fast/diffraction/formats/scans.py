"""A scan's motors and counters, and the geometry and monitor that they give."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ...common.errors import InputError
from ...common.unit_names import converted
from ..beamlines import BEAMLINES, motor_name
from ..geometry import Geometry

_MONITORS = "monitor", "mon"
_MOVING = 0.02  # of the widest range of any circle; a still motor's encoder jitters by less
_UNEVEN = 0.5  # steps, by which a frame may lie off a straight line
_OF_THE_SCAN = re.compile(r"(^|/)(positioners|parameter|measurement)/[^/]*$")


@dataclass(frozen=True, eq=False)
class Scan:
    columns: Mapping[str, Callable[[], Any]] = field(default_factory=dict)  # readers, by path
    units: Mapping[str, str] = field(default_factory=dict)  # by path, where they are stated
    stated: Geometry = field(default_factory=Geometry)  # what its header says
    origin: tuple[int, int] | None = None  # of the frames, on the whole detector
    name: str = ""

    @classmethod
    def of(cls, items: Mapping[str, Any], **others: Any) -> "Scan":
        """From arrays or datasets by their paths. Images are passed over."""
        columns, units = {}, {}
        for path, item in items.items():
            # BLISS also keeps each motor's dial, and where it stood before the scan.
            if sum(size > 1 for size in item.shape or ()) < 2 and "positioners_" not in path:
                columns[path] = partial(item.__getitem__, ())
                units[path] = text_of(getattr(item, "attrs", {}).get("units", ""))
        return cls(columns, units, **others)

    def values(self, name: str, unit: str | None = None) -> np.ndarray | None:
        """A motor or counter by its name or path: one value for each frame, or one for all."""
        found = []
        for path, read in self.columns.items():
            short = re.sub(r"/(value|data)$", "", path).rpartition("/")[2]
            if name.strip("/") != path and motor_name(name) != motor_name(short):
                continue
            try:
                values = np.asarray(read(), float).ravel()
            except (ValueError, TypeError):
                continue
            size = converted(1, self.units.get(path, ""), unit) if unit else None
            found.append((len(values) > 1, bool(_OF_THE_SCAN.search(path)), values * (size or 1)))
        return max(found, key=lambda entry: entry[:2])[2] if found else None

    def monitor(self) -> np.ndarray | None:
        """The counter that is named so, unless it was not connected."""
        found = (values for name in _MONITORS if (values := self.values(name)) is not None)
        return next((x for x in found if len(x) > 1 and np.mean(x > 0) > 0.5), None)

    def completing(self, given: Geometry, frames: int | None = None) -> tuple[Geometry, str]:
        """The geometry with what the scan adds to it, and what keeps it from adding more."""
        given = given.over(self.stated)
        known: dict[str, Any] = {}
        if beamline := BEAMLINES.get(given.beamline or ""):
            motors = {"energy_ev": beamline.energy_motors, "distance": beamline.distance_motors}
            for quantity, sizes in motors.items():
                for motor, size in sizes.items():
                    if (values := self.values(motor)) is not None:
                        known[quantity] = size * float(np.median(values))
        paths = {m: x for m in given.circles if (x := self.values(m, "deg")) is not None and len(x)}
        known["angles_deg"] = {motor: float(np.median(x)) for motor, x in paths.items()}
        widest, remark = max(map(np.ptp, paths.values()), default=0), ""
        moving = [motor for motor, x in paths.items() if np.ptp(x) > _MOVING * widest]
        if moving and frames not in (None, len(path := paths[moving[0]])):
            raise InputError(f"the scan has {len(path)} points, but the pattern {frames} frames")
        if len(moving) > 1 or set(moving) & set(given.detector_axes or ()):
            remark = f"the scan moves {' and '.join(moving)}, not one circle of the sample alone"
        elif moving:
            numbers = np.arange(len(path := paths[moving[0]]))
            step, start = np.polyfit(numbers, path, 1)
            known["angles_deg"][moving[0]], known["rocking_motor"] = start, moving[0]
            if abs(path - start - step * numbers).max() > _UNEVEN * abs(step):
                remark = f"the scan's steps of {moving[0]} are uneven"
            else:
                known["rocking_step_deg"] = float(step)
        return given.over(Geometry.plausible(known)), remark

    def with_header(self, header: str) -> "Scan":
        """With what 34-ID-C's SPEC writes of its Timepix detectors."""
        if not re.search(r"#UIMDET\s+34idcTIM", header):
            return self
        region = re.search(r"#UIMR5\s+(\d+)\s+\d+\s+(\d+)", header)
        return replace(
            self,
            stated=Geometry(pixel_size=55e-6, beamline="34idc"),
            origin=region and (int(region[2]), int(region[1])),
        )


def text_of(value: Any) -> str:
    """HDF5's text, however it is stored."""
    parts = np.ravel(value).tolist()
    return "\n".join(x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in parts)
