"""Raw Bragg scans of a crystal whose displacement is known.

Each pixel's q comes from xrayutilities, and its amplitude from a direct sum of exp(+iq·(r + u))
over lattice points, so nothing here is shared with the package's geometry. Lengths are in nm.
"""

from dataclasses import dataclass
from functools import cached_property

import h5py
import numpy as np
import torch
import xrayutilities as xu

# The circles of the sample and of the detector, and the directions of rows and columns.
AXES = {
    "id01": ({"mu": "y-", "eta": "x-", "phi": "y-"}, {"nu": "y-", "delta": "x-"}, ("y-", "x+")),
    "34idc": (
        {"theta": "y+", "chi": "z-", "phi": "y+"},
        {"delta": "y+", "gamma": "x-"},
        ("y-", "x+"),
    ),
    "p10": (
        {"mu": "y+", "om": "x-", "chi": "z+", "phi": "y-"},
        {"gam": "y+", "del": "x-"},
        ("y-", "x-"),
    ),
}
ENERGY_EV, DISTANCE, PIXEL, DIRECT_BEAM = 9000.0, 1.0, 55e-6, (-120.0, 210.0)
_NORMALS = np.array(
    [[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1], [1, 1, 1], [-1, 1, 0.3]]
)
_HEIGHTS = np.array([0.7, 0.7, 0.6, 0.6, 0.75, 0.75, 0.55, 0.6])  # of the faces, in radii


def pixel_q(beamline, angles, rows, columns):
    """(3, frame, row, column), in radians per nm. An angle may be an array, with one per frame."""
    sample, detector, (down, across) = AXES[beamline]
    convert = xu.QConversion([*sample.values()], [*detector.values()], (0, 0, 1), en=ENERGY_EV)
    widths = {"distance": DISTANCE, "pwidth1": PIXEL, "pwidth2": PIXEL}
    convert.init_area(down, across, *DIRECT_BEAM, rows, columns, **widths)
    return 10 * np.array(convert.area(*(angles[motor] for motor in (*sample, *detector))))


@dataclass
class BraggScan:
    beamline: str
    angles: dict  # in degrees; the rocked one is given at the peak, and becomes an array
    motor: str
    shape: tuple = (40, 48, 48)
    peak: tuple = (21, 22, 26)
    bin: tuple = (1, 1, 1)  # that the crystal's size allows for
    phase: float = 2.5  # radians, at one radius
    photons: float = 2e7
    points: int = 14  # to a radius
    direction: int = 1  # of the scan

    def __post_init__(self):
        def rocked(step, frames):
            return self.angles | {self.motor: self.angles[self.motor] + step * frames}

        near = pixel_q(self.beamline, rocked(0.01, np.arange(2)), 2, 1)
        per_degree = np.linalg.norm(near[:, 1, 0] - near[:, 0, 0]) / 0.01
        per_pixel = np.linalg.norm(near[:, 0, 1] - near[:, 0, 0]) * self.bin[1]
        self.step = self.direction * per_pixel / per_degree / self.bin[0]
        self.angles = rocked(self.step, np.arange(self.shape[0]) - self.peak[0])
        self.q = pixel_q(self.beamline, self.angles, *self.shape[1:])
        self.radius = 0.2 * 2 * np.pi / per_pixel
        # The peak lies between pixels.
        self.g = self.q[:, *self.peak] * 0.6 + 0.4 * self.q[:, *np.add(self.peak, (1, 1, -1))]
        self.spacing, self.along = (
            2 * np.pi / np.linalg.norm(self.g),
            self.g / np.linalg.norm(self.g),
        )
        self.frame = np.linalg.qr(np.column_stack([self.g, (0.3, 1, 0.1), (1, 0, 0.4)]))[0]
        self.cell = self.spacing * round(self.radius / self.points / self.spacing)
        grid = np.indices((4 * self.points,) * 3).reshape(3, -1).T - 2 * self.points
        lattice = self.cell * grid @ self.frame.T
        self.r = lattice[self.inside(lattice)]
        self.volume = len(self.r) * self.cell**3

    def inside(self, r):
        normals = _NORMALS / np.linalg.norm(_NORMALS, axis=1, keepdims=True)
        tilt = np.linalg.qr([[1, 0.3, 0.2], [-0.4, 1, 0.3], [0.1, 0.2, 1]])[0]
        return (r @ self.frame @ tilt @ normals.T <= _HEIGHTS * self.radius).all(-1)

    def displacement(self, r):
        a, b, c = np.moveaxis(r @ self.frame / self.radius, -1, 0)
        size = self.phase * self.spacing / (2 * np.pi)
        field = 0.9 * a**2 + 0.8 * a * b + 0.7 * a**3 - 0.5 * c**2 + 0.6 * a * c**2
        return size * (field[..., None] * self.along + (a * c)[..., None] * self.frame[:, 1])

    def strain(self, r):
        ahead, behind = (self.displacement(r + h * self.along) for h in (0.5, -0.5))
        return (ahead - behind) @ self.along

    @property
    def mean_spacing(self):
        return self.spacing * (1 + self.strain(self.r).mean())

    @cached_property
    def amplitudes(self):
        """Scaled so that their squares are the mean counts."""
        places = self.r + self.displacement(self.r)
        # q·r = G·r + (q − G)·r, so that single precision is enough for the many terms.
        start = torch.tensor(places @ self.g % (2 * np.pi)).float()
        offsets, sums = torch.tensor(self.q.reshape(3, -1).T - self.g).float(), []
        for part in offsets.split(64):
            phase = torch.addmm(start, part, torch.from_numpy(places).T.float())
            sums.append(torch.complex(phase.cos().sum(1), phase.sin_().sum(1)))
        total = torch.cat(sums).numpy().astype(complex).reshape(self.shape)
        return total * np.sqrt(self.photons) / np.linalg.norm(total)

    def counts(self, seed=0):
        return np.random.default_rng(seed).poisson(abs(self.amplitudes) ** 2)

    def write_bliss(self, path):
        with h5py.File(path, "w") as file:
            instrument = file.create_group("7.1/instrument")
            instrument["title"] = self.beamline
            instrument.create_group("positioners").update(self.angles)
            detector = instrument.create_group("detector")
            detector["data"] = self.counts()
            detector["beam_center_y"], detector["beam_center_x"] = DIRECT_BEAM
            for name, value, unit in (
                ("detector/distance", DISTANCE, "m"),
                ("detector/x_pixel_size", 1e6 * PIXEL, "um"),
                ("monochromator/Energy", ENERGY_EV / 1e3, "keV"),
            ):
                instrument[name] = value
                instrument[name].attrs["units"] = unit
        return path

    def scores(self, twins):
        """Of whichever of the two strain maps has the crystal's shape."""

        def places(found):
            r = found.voxel_nm * np.argwhere(found.support)
            return r - r.mean(0) + self.r.mean(0)

        found = max(twins, key=lambda found: self.inside(places(found)).mean())
        r, own = places(found), found.support
        strain, displacement = self.strain(r), self.displacement(r) @ self.along
        design = np.column_stack([r, np.ones(len(r))])
        displacement -= (
            design @ np.linalg.lstsq(design, displacement - found.displacement_nm[own])[0]
        )
        misses = (
            found.strain[own] - strain + strain.mean(),
            found.displacement_nm[own] - displacement,
        )
        errors = found.strain_error[own], found.displacement_error_nm[own]
        return {
            "volume": found.volume_nm3 / self.volume,
            "overlap": self.inside(r).mean(),
            "slope": np.polyfit(strain, found.strain[own], 1)[0],
            "displacement slope": np.polyfit(displacement, found.displacement_nm[own], 1)[0],
            "spacing": found.mean_spacing_nm / self.mean_spacing - 1,
            **{
                f"{name} miss / error": np.median(abs(miss / error)) / 0.6745
                for name, miss, error in zip(
                    ("strain", "displacement"), misses, errors, strict=True
                )
            },
        }
