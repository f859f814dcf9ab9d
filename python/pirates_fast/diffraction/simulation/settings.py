"""What a set of simulated crystals shares."""

import math
from dataclasses import dataclass

from ...common.errors import MAX_SEED, InputError, require_range
from .phases import STRAINS
from .shapes import SHAPES

LARGEST_SIZE = {2: 2048, 3: 256}
INTERIORS = "shell", "twin", "soft", "particle"


@dataclass(frozen=True)
class CrystalSettings:
    """By default, the Double DIP paper's crystals: whole voxels, with dislocations alone.

    An `outline`, `strain` or `interior` makes specimens instead, whose edges ignore the voxels.
    """

    dimensions: int = 2
    size: int | None = None  # of the object's array: 128 in 2D, 32 in 3D; the pattern is twice it
    dislocations: int | None = None  # by default 1 to 14 in turn, or none in a specimen
    photons: float | None = None  # expected in the whole pattern; by default the data are exact
    beamstop: float = 0.0  # radius in pixels
    uneven: bool = False  # a magnitude that varies, and a void
    seed: int = 0
    outline: str | None = None  # symmetric, winterbottom, irregular, concave or pair
    strain: str | None = None  # quadratic, saddle, gaussian, interface or random
    phase_range: float = 2 * math.pi  # of that strain within the crystal, in radians
    interior: str | None = None  # shell, twin, soft (edges) or particle (a varying density)
    oversampling: float = 2.5  # the pattern's side over a specimen's longest diameter
    blur: float = 0.0  # σ of the partial coherence, in pixels
    spots: int = 0  # from other grains, with 1 to 3% of the photons each
    hot_rows: int = 0
    flux_drift: float = 0.0  # the share of the beam that is lost during a 3D scan

    def __post_init__(self) -> None:
        if self.dimensions not in LARGEST_SIZE:
            raise InputError(f"crystals have 2 or 3 dimensions, not {self.dimensions}")
        for name, known in ("outline", SHAPES), ("strain", STRAINS), ("interior", INTERIORS):
            if (value := getattr(self, name)) not in (None, *known):
                raise InputError(f"the {name} must be one of {', '.join(known)}, not {value!r}")
        largest = LARGEST_SIZE[self.dimensions] // (2 if self.is_specimen else 1)
        require_range("the size", self.shape[0], 16, largest)
        require_range("the number of dislocations", self.dislocations or 0, 0, 1000)
        if self.photons is not None:
            require_range("the number of photons", self.photons, 1, 1e15)
        require_range("the beamstop's radius", self.beamstop, 0, self.shape[0] / 2)
        require_range("the seed", self.seed, 0, MAX_SEED)
        require_range("the range of the phase", self.phase_range, 0, 1e4)
        require_range("the oversampling", self.oversampling, 1.2, self.shape[0] / 3)
        require_range("the blur", self.blur, 0, 10)
        require_range("the number of spots", self.spots, 0, 100)
        require_range("the number of hot rows", self.hot_rows, 0, self.shape[0])
        require_range("the drift of the flux", self.flux_drift, 0, 0.95)
        if self.flux_drift and self.dimensions != 3:
            raise InputError("the flux can drift only between the frames of a 3D pattern")
        if self.phase_range != CrystalSettings.phase_range and not self.strain:
            raise InputError(f"a range of the phase needs a strain: {', '.join(STRAINS)}")
        if self.oversampling != CrystalSettings.oversampling and not self.is_specimen:
            raise InputError(f"an oversampling needs an outline: {', '.join(SHAPES)}")

    @property
    def shape(self) -> tuple[int, ...]:
        default = 128 if self.dimensions == 2 else 32
        return (default if self.size is None else self.size,) * self.dimensions

    @property
    def is_specimen(self) -> bool:
        return bool(self.outline or self.strain or self.interior)
