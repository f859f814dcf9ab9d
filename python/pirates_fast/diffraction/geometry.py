"""The experiment's axes, angles and lengths, which place each pixel in reciprocal space."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.errors import InputError, require_range
from ..common.units import drop_units, in_unit
from .beamlines import BEAMLINES, beamline_name, motor_name

HC_EV_M = 1.23984198433e-6
_PLANES = "vertical", "horizontal"
_AXES = "sample_axes", "detector_axes", "pixel_axes", "beam_axis"
_OF_THE_DIFFRACTOMETER = *_AXES, "beamline", "rocking_motor"
_FLATTEST = 1e-3  # the least share of the peak's turn that must lead out of the detector's plane


@dataclass(frozen=True)
class Sampling:
    """Which of the file's pixels a prepared pattern has, along its frames, rows and columns."""

    centre: tuple[float, ...]  # of its pixel n // 2; between pixels after an even binning
    bin: tuple[int, ...]  # 0 where a result of version 1 does not say
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        factors, rank = np.ravel(self.bin).tolist(), len(self.shape)
        if len(self.centre) != rank or len(factors) not in (1, rank) or min(factors) < 0:
            raise InputError(f"the centre needs {rank} numbers, and the bin one or {rank} positive")
        object.__setattr__(self, "bin", tuple(factors * (rank // len(factors))))


@dataclass(frozen=True)
class Geometry:
    """Lengths are in metres. What is None is unknown, and `lacking` names what is still needed.

    Axes are in xrayutilities' notation, as in `{"eta": "x-", "phi": "y-"}`, with the outermost
    circle first. A `beamline` (id01, 34idc or p10) supplies those that are not given. Vectors are
    (x, y, z) in the sample's frame, which is the laboratory's when every sample angle is zero.

    The voxel's edges alone need less: `two_theta_deg` and the `scattering_plane` can stand for the
    axes and angles, if the rocking axis is normal to that plane.
    """

    energy_ev: float | None = None
    distance: float | None = None  # from the sample to the detector
    pixel_size: float | None = None  # of the detector, before any binning here
    rocking_step_deg: float | None = None  # from one frame to the next, with its sign
    two_theta_deg: float | None = None  # between the incident and the diffracted beam
    scattering_plane: str | None = None  # vertical, across a frame's rows; or horizontal
    beamline: str | None = None
    sample_axes: Mapping[str, str] | None = None
    detector_axes: Mapping[str, str] | None = None
    pixel_axes: Sequence[str] | None = None  # along which row and column numbers grow
    beam_axis: str | None = None
    angles_deg: Mapping[str, float] = field(default_factory=dict)  # at the file's first frame
    rocking_motor: str | None = None
    # The file's row and column at which the detector's angles point; or "peak".
    direct_beam: Sequence[float] | str | None = None
    sampling: Sampling | None = None  # `prepare` sets it

    def __post_init__(self) -> None:
        drop_units(self, energy_ev="eV", distance="m", pixel_size="m")
        drop_units(self, rocking_step_deg="deg", two_theta_deg="deg")
        for name, value in self._normalised().items():
            object.__setattr__(self, name, value)
        step = self.rocking_step_deg and abs(self.rocking_step_deg)
        for name, value, low, high in (
            ("the energy in eV", self.energy_ev, 0.1, 1e6),
            ("the detector's distance in metres", self.distance, 1e-3, 1e3),
            ("the detector's pixel size in metres", self.pixel_size, 1e-7, 1e-2),
            ("the rocking step in degrees", step, 1e-7, 5),
            ("two theta in degrees", self.two_theta_deg, 0.01, 180),
            *((f"{motor} in degrees", x, -720, 720) for motor, x in self.angles_deg.items()),
        ):
            if value is not None:
                require_range(name, value, low, high)
        if self.scattering_plane not in (None, *_PLANES):
            raise InputError(f"the scattering plane must be {' or '.join(_PLANES)}")
        self._check_axes()

    def _normalised(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if self.beamline is not None:
            known = BEAMLINES[name := beamline_name(self.beamline)]
            found = {"beamline": name, "beam_axis": self.beam_axis or "z+"}
            found |= {n: getattr(known, n) for n in ("sample_axes", "detector_axes", "pixel_axes")}
        for name in "sample_axes", "detector_axes":
            if (axes := getattr(self, name)) is not None:
                found[name] = {motor_name(motor): axis for motor, axis in axes.items()}
        found["angles_deg"] = {
            motor_name(motor): float(in_unit(angle, "deg", motor))
            for motor, angle in self.angles_deg.items()
        }
        if self.pixel_axes is not None:
            found["pixel_axes"] = tuple(self.pixel_axes)
        if self.rocking_motor is not None:
            found["rocking_motor"] = motor_name(self.rocking_motor)
        if (beam := self.direct_beam) is not None and str(beam) != "peak":
            if np.shape(beam) != (2,) or not np.isfinite(np.array(beam, float)).all():
                raise InputError("the direct beam needs a row and a column, or `peak`")
            found["direct_beam"] = tuple(map(float, beam))
        return found

    def _check_axes(self) -> None:
        straight = [*(self.pixel_axes or ()), *filter(None, [self.beam_axis])]
        for axis in *self.circles.values(), *straight:
            if not re.fullmatch("[xyz][-+]", str(axis)):
                raise InputError(f"an axis must be x, y or z with a sign, as in y-, not {axis!r}")
        if self.pixel_axes and (
            len(self.pixel_axes) != 2 or len({axis[0] for axis in straight}) < len(straight)
        ):
            raise InputError("the pixel axes must be two, normal to each other and to the beam")
        if twice := set(self.sample_axes or ()) & set(self.detector_axes or ()):
            raise InputError(f"{twice.pop()} names both a sample axis and a detector axis")
        if self.sample_axes is None or self.detector_axes is None:
            return
        if unknown := set(self.angles_deg) - set(self.circles):
            raise InputError(
                f"the diffractometer has no circle {min(unknown)}, only {', '.join(self.circles)}"
            )
        if self.rocking_motor not in (None, *self.sample_axes):
            raise InputError(
                f"the rocking motor must be one of {', '.join(self.sample_axes)}, "
                f"not {self.rocking_motor}"
            )

    @classmethod
    def plausible(cls, values: Mapping[str, Any]) -> "Geometry":
        """From a file's values, less any placeholders that no experiment could have."""
        geometry = cls()
        for name in set(values) & set(vars(geometry)):
            with suppress(InputError):
                geometry = replace(geometry, **{name: values[name]})
        return geometry

    def over(self, other: "Geometry") -> "Geometry":
        """These values, and the other's where these are unknown."""
        values = vars(other) | {k: v for k, v in vars(self).items() if v is not None}
        angles = dict(other.angles_deg)
        if other.circles and self.sample_axes is not None and self.circles != other.circles:
            # Another diffractometer takes the place of the other's, with all that goes with it.
            values |= {name: getattr(self, name) for name in _OF_THE_DIFFRACTOMETER}
            angles = {}
        values["angles_deg"] = angles | dict(self.angles_deg)
        return Geometry(**values)

    @property
    def circles(self) -> dict[str, str]:
        return {**(self.sample_axes or {}), **(self.detector_axes or {})}

    @property
    def lacking(self) -> list[str]:
        """What the scattering vector and the voxel's matrix still need."""
        needed = self._lengths()
        if all(getattr(self, name) is None for name in _AXES):
            needed["beamline"] = None
        else:
            needed |= {name.replace("_", " "): getattr(self, name) for name in _AXES}
        if unset := [motor for motor in self.circles if motor not in self.angles_deg]:
            needed[f"angles ({', '.join(unset)})"] = None
        elif not self.angles_deg:
            needed["angles"] = None
        needed |= {"rocking motor": self.rocking_motor, "rocking step": self.rocking_step_deg}
        needed["direct beam"] = self.direct_beam
        needed["bin"] = None if self.sampling and 0 in self.sampling.bin else 1
        return [name for name, value in needed.items() if value is None]

    def _lengths(self) -> dict[str, Any]:
        return {
            "energy": self.energy_ev,
            "distance": self.distance,
            "detector pixel": self.pixel_size,
        }

    @property
    def lacking_for_size(self) -> list[str]:
        """What the voxel's edges still need."""
        if all(self.voxel_size):
            return []
        needed = self._lengths()
        if len(self._sampling.shape) == 3:
            if self.circles or not self.two_theta_deg:
                return self.lacking
            needed["rocking step"] = self.rocking_step_deg
            needed["scattering plane"] = self.scattering_plane
        return [name for name, value in needed.items() if value is None]

    @property
    def _sampling(self) -> Sampling:
        if self.sampling is None:
            raise InputError("the geometry belongs to no pattern yet; `prepare` one with it")
        return self.sampling

    def q(self, pixel: ArrayLike) -> np.ndarray:
        """The scattering vector, in radians per metre, at a pixel of the prepared 3D pattern."""
        if self.lacking:
            raise InputError(f"the geometry still needs: {', '.join(self.lacking)}")
        assert self.energy_ev and self.distance and self.pixel_size  # noqa: PT018
        assert self.detector_axes is not None and self.pixel_axes and self.beam_axis  # noqa: PT018
        sampling = self._sampling
        if len(sampling.shape) != 3:
            raise InputError("only a 3D pattern has a scattering vector for each pixel")
        offset = np.subtract(pixel, np.array(sampling.shape) // 2) * sampling.bin
        frame, *on_detector = offset + sampling.centre
        origin = sampling.centre[1:] if self.direct_beam == "peak" else self.direct_beam
        beam, across = _unit(self.beam_axis), np.array([_unit(a) for a in self.pixel_axes])
        ray = self.distance * beam + self.pixel_size * (on_detector - np.array(origin)) @ across
        ray = _rotation(self.detector_axes, self.angles_deg) @ ray / np.linalg.norm(ray)
        wavenumber = 2 * math.pi * self.energy_ev / HC_EV_M
        return wavenumber * self._sample_rotation(frame).T @ (ray - beam)

    def _sample_rotation(self, frame: float) -> np.ndarray:
        assert self.sample_axes and self.rocking_motor and self.rocking_step_deg  # noqa: PT018
        rocked = self.angles_deg[self.rocking_motor] + frame * self.rocking_step_deg
        return _rotation(self.sample_axes, {**self.angles_deg, self.rocking_motor: rocked})

    @property
    def to_laboratory(self) -> np.ndarray:
        """Turns vectors from the sample's frame into the laboratory's, at the peak."""
        return self._sample_rotation(self._sampling.centre[0])

    @property
    def scattering_vector(self) -> np.ndarray:
        """At the pattern's middle pixel, in radians per metre."""
        return self.q(np.array(self._sampling.shape) // 2)

    @property
    def steps(self) -> np.ndarray:
        """Column i is the change in the scattering vector per pixel along the pattern's axis i."""
        middle = np.array(self._sampling.shape) // 2
        steps = np.transpose([self.q(middle + h) - self.q(middle - h) for h in np.eye(3) / 2])
        normal = np.cross(*steps.T[1:])
        turn = math.radians(self.rocking_step_deg or 0) * self._sampling.bin[0]
        most = np.linalg.norm(turn * self.scattering_vector) * np.linalg.norm(normal)
        if abs(steps[:, 0] @ normal) <= _FLATTEST * most:
            raise InputError(
                f"at these angles, rocking {self.rocking_motor} does not move the detector "
                "through the peak; check the angles and the rocking motor"
            )
        return steps

    @property
    def voxel_matrix(self) -> np.ndarray:
        """Column i is the edge of the object's voxel along its axis i, in metres."""
        return 2 * math.pi * np.linalg.inv(self.steps * self._sampling.shape).T

    @property
    def angular_steps(self) -> list[float | None]:
        """|Δq| / 2π per pixel along each axis, as far as it is known without the axes."""
        steps: list[float | None] = [None] * len(self._sampling.shape)
        if self.distance and self.pixel_size:
            steps[-2:] = [self.pixel_size / self.distance] * 2
        if len(steps) == 3 and self.rocking_step_deg and self.two_theta_deg:
            chord = 2 * math.sin(math.radians(self.two_theta_deg) / 2)
            steps[0] = chord * math.radians(abs(self.rocking_step_deg))
        return [
            step * factor * self.energy_ev / HC_EV_M if step and self.energy_ev else None
            for step, factor in zip(steps, self._sampling.bin, strict=True)
        ]

    @property
    def voxel_size(self) -> tuple[float | None, ...]:
        """The lengths of the voxel's edges, in metres."""
        shape = self._sampling.shape
        if len(shape) == 3 and not self.lacking:
            return tuple(np.linalg.norm(self.voxel_matrix, axis=0).tolist())
        # Two steps lie in the scattering plane, at 90° − θ to each other.
        slants: list[float | None] = [1.0, 1.0]
        if len(shape) == 3:
            slant = self.two_theta_deg and math.cos(math.radians(self.two_theta_deg) / 2)
            plane = slant and self.scattering_plane
            slants = [slant, *((slant if p == plane else 1.0) if plane else None for p in _PLANES)]
        return tuple(
            1 / (count * step * slant) if step and slant else None
            for count, step, slant in zip(shape, self.angular_steps, slants, strict=True)
        )

    @property
    def summary(self) -> str:
        angles = ", ".join(f"{motor} {angle:.6g}" for motor, angle in self.angles_deg.items())
        parts = {
            "{}": self.beamline,
            "{:.5g} eV": self.energy_ev,
            "{:.4g} m to the detector": self.distance,
            "pixels of {:.3g} m": self.pixel_size,
            "{} deg": angles,
            "rocking {}": self.rocking_motor,
            "steps of {:.3g} deg": self.rocking_step_deg,
            "two theta {:.4g} deg": self.two_theta_deg,
            "direct beam at {}": self.direct_beam,
        }
        return ", ".join(form.format(value) for form, value in parts.items() if value)


def _unit(axis: str) -> np.ndarray:
    return np.eye(3)["xyz".index(axis[0])] * (1 if axis[1] == "+" else -1)


def _rotation(axes: Mapping[str, str], angles_deg: Mapping[str, float]) -> np.ndarray:
    """Of what the innermost of these circles carries."""
    total = np.eye(3)
    for motor, axis in axes.items():
        cross, angle = np.cross(np.eye(3), _unit(axis)), math.radians(angles_deg[motor])
        total = total @ (np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross)
    return total
