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
AT_REST = {"p10": {"chi": 90}}  # what motors read when their circles are not turned
GOLD = 3.71e-5, 3.07e-6  # δ and β at 9 keV, from Chantler's tables
ENERGY_EV, DISTANCE, PIXEL, DIRECT_BEAM = 9000.0, 1.0, 55e-6, (-120.0, 210.0)
_NORMALS = np.array(
    [[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1], [1, 1, 1], [-1, 1, 0.3]]
)
_HEIGHTS = np.array([0.7, 0.7, 0.6, 0.6, 0.75, 0.75, 0.55, 0.6])  # of the faces, in radii


def pixel_q(beamline, angles, rows, columns, pixel=PIXEL):
    """(3, frame, row, column), in radians per nm. An angle may be an array, with one per frame,
    and so may the `energy` among them."""
    sample, detector, (down, across) = AXES[beamline]
    convert = xu.QConversion([*sample.values()], [*detector.values()], (0, 0, 1), en=ENERGY_EV)
    widths = {"distance": DISTANCE, "pwidth1": pixel, "pwidth2": pixel}
    convert.init_area(down, across, *DIRECT_BEAM, rows, columns, **widths)
    turned = (angles[m] - AT_REST.get(beamline, {}).get(m, 0) for m in (*sample, *detector))
    return 10 * np.array(convert.area(*turned, en=angles.get("energy", ENERGY_EV)))


@dataclass
class BraggScan:
    beamline: str
    angles: dict  # in degrees; the rocked one is given at the peak, and becomes an array
    motor: str  # or "energy", in eV
    shape: tuple = (40, 48, 48)
    peak: tuple = (21, 22, 26)
    bin: tuple = (1, 1, 1)  # that the crystal's size allows for
    phase: float = 2.5  # radians, at one radius
    photons: float = 2e7
    points: int = 14  # to a radius
    direction: int = 1  # of the scan
    pixel: float = PIXEL  # which sets the crystal's size
    index: tuple = (0, 0)  # δ and β
    seed: int | None = None  # of the faces' heights and tilt, if they are to be random

    def __post_init__(self):
        def rocked(step, frames):
            return self.angles | {self.motor: self.angles[self.motor] + step * frames}

        near = pixel_q(self.beamline, rocked(0.01, np.arange(2)), 2, 1, self.pixel)
        per_degree = np.linalg.norm(near[:, 1, 0] - near[:, 0, 0]) / 0.01
        per_pixel = np.linalg.norm(near[:, 0, 1] - near[:, 0, 0]) * self.bin[1]
        self.step = self.direction * per_pixel / per_degree / self.bin[0]
        self.angles = rocked(self.step, np.arange(self.shape[0]) - self.peak[0])
        self.q = pixel_q(self.beamline, self.angles, *self.shape[1:], self.pixel)
        self.radius = 0.2 * 2 * np.pi / per_pixel
        # The peak lies between pixels.
        self.g = self.q[:, *self.peak] * 0.6 + 0.4 * self.q[:, *np.add(self.peak, (1, 1, -1))]
        self.spacing, self.along = (
            2 * np.pi / np.linalg.norm(self.g),
            self.g / np.linalg.norm(self.g),
        )
        self.frame = np.linalg.qr(np.column_stack([self.g, (0.3, 1, 0.1), (1, 0, 0.4)]))[0]
        self.cell = self.spacing * round(self.radius / self.points / self.spacing)
        normals = _NORMALS / np.linalg.norm(_NORMALS, axis=1, keepdims=True)
        tilt, self.heights = [[1, 0.3, 0.2], [-0.4, 1, 0.3], [0.1, 0.2, 1]], _HEIGHTS * self.radius
        if self.seed is not None:
            random = np.random.default_rng(self.seed)
            tilt = random.normal(size=(3, 3))
            self.heights = self.heights * random.uniform(0.8, 1.05, len(normals))
        self.normals = self.frame @ np.linalg.qr(tilt)[0] @ normals.T
        grid = np.indices((4 * self.points,) * 3).reshape(3, -1).T - 2 * self.points
        lattice = self.cell * grid @ self.frame.T
        self.r = lattice[self.inside(lattice)]
        self.volume = len(self.r) * self.cell**3

    def inside(self, r):
        return (r @ self.normals <= self.heights).all(-1)

    def path(self, r):
        """From the face where the beam enters to r, and on to the face where it leaves."""
        k = 2 * np.pi / xu.en2lam(ENERGY_EV) * 10
        sample, *_ = AXES[self.beamline]
        convert = xu.QConversion([*sample.values()], ["x+"], (0, 0, 1))
        rest = AT_REST.get(self.beamline, {})
        turns = [np.broadcast_to(self.angles[m], self.shape[:1])[self.peak[0]] for m in sample]
        turns = np.subtract(turns, [rest.get(motor, 0) for motor in sample])
        incident = np.array([convert.transformSample2Lab(v, *turns)[2] for v in np.eye(3)])
        rates = np.array([-incident, incident + self.g / k]) @ self.normals
        room = self.heights - r @ self.normals
        return sum((room[:, rate > 0] / rate[rate > 0]).min(1) for rate in rates)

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
        # In this sign convention a wave is exp(−ik·r), and the refractive index is 1 − δ − iβ.
        delay, loss = np.outer(self.index, 20 * np.pi / xu.en2lam(ENERGY_EV) * self.path(self.r))
        weights = np.exp(1j * (places @ self.g + delay) - loss).astype(np.complex64)

        def waves(q):
            phase = torch.from_numpy(q.T @ places.T).float()
            return torch.complex(phase.cos(), phase.sin()).numpy()

        # Within a frame, q is a row's part plus a column's, so the sum is a product of matrices.
        row, column = self.peak[1:]
        rows = self.q[..., column] - self.g[:, None, None]
        columns = self.q[:, :, row] - self.q[:, :, row, column, None]
        rest = self.q - self.g[:, None, None, None] - rows[..., None] - columns[:, :, None]
        assert np.linalg.norm(rest, axis=0).max() * self.radius < 0.01  # radians
        frames = zip(rows.swapaxes(0, 1), columns.swapaxes(0, 1), strict=True)
        total = np.array([(waves(a) * weights) @ waves(b).T for a, b in frames], complex)
        return total * np.sqrt(self.photons) / np.linalg.norm(total)

    def counts(self, seed=0):
        return np.random.default_rng(seed).poisson(abs(self.amplitudes) ** 2)

    def write_bliss(self, path):
        with h5py.File(path, "w") as file:
            instrument = file.create_group("7.1/instrument")
            instrument["title"] = self.beamline
            instrument.create_group("positioners").update(self.angles)
            if "energy" in self.angles:
                instrument["positioners/energy"].attrs["units"] = "eV"
            detector = instrument.create_group("detector")
            detector["data"] = self.counts()
            detector["beam_center_y"], detector["beam_center_x"] = DIRECT_BEAM
            for name, value, unit in (
                ("detector/distance", DISTANCE, "m"),
                ("detector/x_pixel_size", 1e6 * self.pixel, "um"),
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
        # The map's displacement is from the mean lattice, so the truth loses its own mean slope.
        ends = (self.displacement(r[:, None] + h * np.eye(3)) @ self.along for h in (0.5, -0.5))
        displacement -= r @ np.subtract(*ends).mean(0)
        displacement -= displacement.mean()
        design = np.column_stack([r, np.ones(len(r))])
        ramp = design @ np.linalg.lstsq(design, displacement - found.displacement_nm[own])[0]
        misses = (
            found.strain[own] - strain + strain.mean(),
            found.displacement_nm[own] - displacement,
        )
        errors = found.strain_error[own], found.displacement_error_nm[own]
        pairs = {
            "slope": (strain, found.strain[own]),
            "displacement slope": (displacement - ramp, found.displacement_nm[own]),
        }
        return {
            "volume": found.volume_nm3 / self.volume,
            "overlap": self.inside(r).mean(),
            **{name: np.polyfit(*pair, 1)[0] for name, pair in pairs.items() if self.phase},
            "spacing": found.mean_spacing_nm / self.mean_spacing - 1,
            **{
                f"{name} miss / error": np.median(abs(miss / error)) / 0.6745
                for name, miss, error in zip(
                    ("strain", "displacement"), misses, errors, strict=True
                )
            },
            "strain beyond 3σ": np.mean(abs(misses[0]) > 3 * errors[0]),
            "displacement within 2σ": np.mean(abs(misses[1]) < 2 * errors[1]),
        }
