"""Random sets of Bragg scans of one grain of gold, and the errors of a map of its strain tensor.

Each pixel's q comes from xrayutilities, and its amplitude from a direct sum. The diffractometer,
the outline, the strain, the peaks and each scan's shape and oversampling are drawn at random.
"""

from dataclasses import dataclass, replace

import numpy as np
import xrayutilities as xu
from scipy import ndimage, optimize

import pirates_fast as pf
from pirates_fast.diffraction.simulation.grains import Grain
from pirates_fast.diffraction.simulation.peak_sets import (
    GOLD,
    PeakSetSettings,
    aimed_at,
    as_read,
    strained_grain,
)
from pirates_fast.diffraction.simulation.phases import STRAINS, smooth_phase

from .bragg_scans import AT_REST, AXES

OUTLINES = "winterbottom", "irregular", "concave"
# A thin crystal would throw the light of 15π off a detector of 96³.
_OUTLINES = {"symmetric": "symmetric", "strained": "winterbottom"}
FAMILIES = "smooth", "dislocated", "weak", "strained", "symmetric", "cubes"


@dataclass
class Case:
    name: str
    patterns: list
    peaks: np.ndarray
    grain: Grain


def pixel_q(geometry, shape):
    """(frame, row, column, 3), in radians per nm."""
    sample, detector, (down, across) = AXES[geometry.beamline]
    convert = xu.QConversion([*sample.values()], [*detector.values()], (0, 0, 1))
    widths = dict.fromkeys(("pwidth1", "pwidth2"), geometry.pixel_size)
    convert.init_area(
        down, across, *geometry.direct_beam, *shape[1:], distance=geometry.distance, **widths
    )
    rest = AT_REST.get(geometry.beamline, {})
    angles = [
        angle
        - rest.get(motor, 0)
        + np.arange(shape[0]) * geometry.rocking_step_deg * (motor == geometry.rocking_motor)
        for motor, angle in geometry.angles_deg.items()
    ]
    return 10 * np.stack(convert.area(*angles, en=geometry.energy_ev), -1)


def draw(family, seed):
    """`weak` and `strained` have three or four peaks, of which the last has a hundredth of the
    photons, or 15π of phase. `cubes` are four patterns of 64³."""
    random = np.random.default_rng([FAMILIES.index(family), seed])
    count = {"cubes": 4, "weak": 3 + seed % 2, "strained": 3}.get(family, 3 + seed % 4)
    settings = PeakSetSettings(
        peaks=count,
        size={"cubes": 32, "strained": 40}.get(family, 24),
        dislocations=int(family == "dislocated"),
        outline=_OUTLINES.get(family) or str(random.choice(OUTLINES)),
        strain=str(random.choice(STRAINS)),
        phase_range=np.pi * random.uniform(1, 2.5 if family == "dislocated" else 4),
    )
    radius, beamline, patterns = random.uniform(150, 250), str(random.choice(list(AXES))), []
    grain, _, peaks = strained_grain(random, settings, radius)
    if family == "strained":
        # The further displacement is normal to the other two peaks.
        way, inside = np.cross(*peaks[:2]), grain.density > 0.5
        axes = list(np.moveaxis(grain.places @ grain.orientation / radius, -1, 0))
        phase = smooth_phase(random, "saddle", 15 * np.pi, axes, inside)
        more = phase - grain.smooth_nm @ peaks[2]
        grain = replace(grain, smooth_nm=grain.smooth_nm + more[..., None] * way / (way @ peaks[2]))
    for peak in peaks:
        is_last = len(patterns) == count - 1
        shape = tuple(random.choice([40, 48, 56], 3).tolist())
        oversampling = random.uniform(2.2, 2.8)
        if family == "cubes":
            shape = (64,) * 3
        elif family == "strained" and is_last:
            shape, oversampling = (96,) * 3, 2.0
        true = aimed_at(random, peak, beamline, shape, 2 * radius * oversampling)
        amplitudes = grain.amplitudes(pixel_q(true, shape), peak, 1e-9 * true.wavevectors, GOLD)
        intensity, photons = abs(amplitudes).astype(float) ** 2, 1e7
        photons /= 100 if family == "weak" and is_last else 1
        counts = random.poisson(intensity * photons / intensity.sum())
        patterns.append(pf.prepare(counts, pf.Preparation(geometry=as_read(random, true, 0.02))))
    name = f"{family} {seed}: {count} peaks, {settings.outline}, {settings.strain}"
    return Case(f"{name} of {settings.phase_range / np.pi:.1f}π", patterns, peaks, grain)


def placed(magnitude, edges, grain):
    """From an object's shape: −1 if it is the twin, or 1; and the true place of each voxel."""
    r = np.moveaxis(np.indices(magnitude.shape), 0, -1) @ edges.T
    r, seen = r - r[magnitude > 0.5].mean(0), magnitude.clip(0, 1)
    middle = np.average(grain.places.reshape(-1, 3), 0, grain.density.ravel())
    near = ndimage.binary_dilation(magnitude > 0.5, iterations=2)

    def fitted(sign):
        def missed(shift):
            return grain.at(sign * r[near] + middle + shift, grain.density) - seen[near]

        best = optimize.least_squares(missed, np.full(3, 0.5), diff_step=0.1, max_nfev=6)
        return best.cost, sign, sign * r + middle + best.x

    return min(map(fitted, (1, -1)), key=lambda one: one[0])[1:]


def symmetric(tensors):
    return (tensors + tensors.swapaxes(-1, -2)) / 2


def relative_error(found, truth):
    """Of (point, 3, 3) tensors, each less its mean."""
    found, truth = found - found.mean(0), truth - truth.mean(0)
    return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


def scores(found, grain):
    """Of a map of the tensor, as the twin that has the true shape; `twin` is −1 if the map shows
    the other. And the true places of its support."""
    sign, r = placed(found.magnitude, found.voxel_nm * np.eye(3), grain)
    own = found.support
    truth = symmetric(grain.distortion(r[own]))
    miss = found.strain_tensor[own] - truth + truth.mean(0)
    ratios = abs(miss / found.strain_tensor_error[own])
    figures = {
        "error": relative_error(found.strain_tensor[own], truth),
        "volume": found.volume_nm3 / grain.volume_nm3 - 1,
        "within 2σ": float(np.mean(ratios < 2)),
        "miss / error": float(np.median(ratios) / 0.6745),
        "cores": float(1 - own.sum() / found.crystal.sum()),
        "twin": sign,
        "defects": len(found.defects),
    }
    if grain.dislocations:
        (true,) = grain.dislocations
        lines = [one for one in found.defects if one.burgers_nm]
        figures["character"] = round(
            float(np.degrees(np.arccos(min(1, abs(true.direction @ true.burgers_nm) / 0.28837))))
        )
        figures["burgers"] = len(lines) == 1 and bool(
            np.linalg.norm(
                sign * np.sign(lines[0].direction @ true.direction) * np.array(lines[0].burgers_nm)
                - true.burgers_nm
            )
            < 0.02
        )
    return figures, r[own]
