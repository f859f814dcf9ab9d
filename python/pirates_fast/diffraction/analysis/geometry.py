"""The experiment's lengths and angles, which give the object's voxel size."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from ...common.errors import InputError, require_range
from ...common.units import drop_units

HC_EV_M = 1.23984198433e-6
LENGTHS = {
    "m": 1,
    "cm": 1e-2,
    "mm": 1e-3,
    "um": 1e-6,
    "micron": 1e-6,
    "nm": 1e-9,
    "angstrom": 1e-10,
}


@dataclass(frozen=True)
class Geometry:
    """Lengths are in metres. What is None is unknown."""

    energy_ev: float | None = None
    distance: float | None = None  # from the sample to the detector
    pixel_size: float | None = None  # of the detector, before any binning here
    rocking_step_deg: float | None = None
    two_theta_deg: float | None = None  # between the incident and the diffracted beam

    def __post_init__(self) -> None:
        drop_units(self, energy_ev="eV", distance="m", pixel_size="m")
        drop_units(self, rocking_step_deg="deg", two_theta_deg="deg")
        for name, value, low, high in (
            ("the energy in eV", self.energy_ev, 0.1, 1e6),
            ("the detector's distance in metres", self.distance, 1e-3, 1e3),
            ("the detector's pixel size in metres", self.pixel_size, 1e-7, 1e-2),
            (
                "the rocking step in degrees",
                self.rocking_step_deg and abs(self.rocking_step_deg),
                1e-7,
                5,
            ),
            ("two theta in degrees", self.two_theta_deg, 0.01, 180),
        ):
            if value is not None:
                require_range(name, value, low, high)

    @classmethod
    def plausible(cls, values: Mapping[str, float]) -> "Geometry":
        """From a file's values, less any placeholders that no experiment could have."""
        geometry = cls()
        for name in set(values) & set(vars(geometry)):
            with suppress(InputError):
                geometry = replace(geometry, **{name: values[name]})
        return geometry

    def over(self, other: "Geometry") -> "Geometry":
        """These values, and the other's where these are unknown."""
        return Geometry(**vars(other) | {k: v for k, v in vars(self).items() if v is not None})

    def voxel_size(self, extent: tuple[int, ...]) -> tuple[float | None, ...]:
        """Along each axis of a pattern that spans so many frames and detector pixels."""
        steps: list[float | None] = [None] * len(extent)  # of the scattering angle, in radians
        if self.distance and self.pixel_size:
            steps[-2:] = [self.pixel_size / self.distance] * 2
        if len(extent) == 3 and self.rocking_step_deg and self.two_theta_deg:
            chord = 2 * math.sin(math.radians(self.two_theta_deg) / 2)
            steps[0] = chord * math.radians(abs(self.rocking_step_deg))
        return tuple(
            HC_EV_M / self.energy_ev / (count * step) if step and self.energy_ev else None
            for count, step in zip(extent, steps, strict=True)
        )

    @property
    def summary(self) -> str:
        forms = (
            "{:.5g} eV",
            "{:.4g} m to the detector",
            "pixels of {:.3g} m",
            "steps of {:.3g} deg",
            "two theta {:.4g} deg",
        )
        return ", ".join(
            form.format(x) for form, x in zip(forms, vars(self).values(), strict=True) if x
        )

    def lacking(self, rank: int) -> list[str]:
        """The options that the voxel size still needs."""
        names = "--energy", "--distance", "--detector-pixel", "--rocking-step", "--two-theta"
        pairs = list(zip(names, vars(self).values(), strict=True))
        return [name for name, value in pairs[: 5 if rank == 3 else 3] if value is None]
