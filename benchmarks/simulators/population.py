"""A random population of samples and beamlines, on which the phasing solver is scored.

Shape, interior, phase, beam and detector are drawn independently. An object is drawn on a grid
finer than its pattern's voxels and transformed by direct sums, so nothing here shares the solver's
assumptions. A seed, a rank and a number fix a case.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, special
from scipy.spatial.transform import Rotation

from pirates_fast.diffraction.simulation.phases import STRAINS, dislocation_phase, smooth_phase
from pirates_fast.diffraction.simulation.shapes import SHAPES, depth
from pirates_fast.diffraction.simulation.vectors import projected, squared_distance, unit

OUTLINES = {"faceted": 0.4, "wire": 0.15, "plate": 0.12, "rough": 0.13, "porous": 0.1, "wide": 0.1}
INTERIORS = {"even": 0.6, "shell": 0.08, "twin": 0.06, "soft": 0.08, "varying": 0.08}
INTERIORS |= {"absorbing": 0.1}
PHASES = {"perfect": 0.12, "smooth": 0.33, "rough": 0.1, "edge": 0.07, "indent": 0.07}
PHASES |= {"dislocations": 0.1, "loop": 0.05, "domains": 0.08, "faults": 0.08}
FLAWS = {"blur": 0.12, "beamstop": 0.08, "gap": 0.15, "spot": 0.08, "hot row": 0.03}
FLAWS |= {"fluorescence": 0.15, "integrating": 0.3, "drift": 0.1, "narrow beam": 0.15}
FINER = {2: 3, 3: 2}  # points of the object's grid to a voxel
DIAMETERS = {2: (28, 60), 3: (18, 28)}  # in voxels
LARGEST = {2: 512, 3: 112}  # pixels along an axis
PHOTONS = {2: (5e5, 1e8), 3: (3e6, 3e8)}


@dataclass(frozen=True)
class Case:
    data: np.ndarray
    mask: np.ndarray
    truth: np.ndarray  # with just the detail that the pattern holds
    labels: tuple[str, ...]  # what was drawn, and then its figures


def case(seed, rank, number):
    random = np.random.default_rng([seed, rank, number])
    outline, interior, phase = (
        str(random.choice(list(odds), p=list(odds.values())))
        for odds in (OUTLINES, INTERIORS, PHASES)
    )
    flaws = [name for name, odds in FLAWS.items() if random.random() < odds]
    flaws = [name for name in flaws if name != "drift" or rank == 3]
    is_oversampled = random.random() < 0.2
    oversampling = log_uniform(random, *((4, 20) if is_oversampled else (2, 4)))
    diameter = min(random.uniform(*DIAMETERS[rank]), LARGEST[rank] / oversampling)
    diameter = max(diameter, DIAMETERS[rank][0] * 0.6)
    sides = diameter * oversampling * np.where(random.random(rank) < 0.4, random.uniform(1, 1.4), 1)
    shape = tuple(min(LARGEST[rank], 8 * int(np.ceil(side / 8))) for side in sides)

    finer = FINER[rank]
    radius = diameter / 2 * finer
    along = np.arange(-round(radius) - 3 * finer, round(radius) + 3 * finer + 1) / radius
    grid = np.meshgrid(*[along] * rank, indexing="ij", sparse=True)
    turn = (
        Rotation.random(None, random)
        if rank == 3
        else Rotation.from_euler("z", 7 * random.random())
    )
    axes = [projected(row, grid) for row in turn.as_matrix()[:rank, :rank]]
    within = body(random, outline, axes, thinnest=2.5 / diameter) * radius
    x = filling(random, interior, within, axes, finer)
    if outline == "wide":  # the beam, not the sample, ends the object
        x = x * np.exp(-sum(a**2 for a in axes[:2]) / random.uniform(0.4, 0.55) ** 2)
    elif "narrow beam" in flaws:
        offsets = (a - random.uniform(-0.3, 0.3) for a in grid[-2:])
        x = x * np.exp(-sum(a**2 for a in offsets) / random.uniform(0.9, 2) ** 2)
    # Past a quarter of a turn to a voxel or so, the light would miss the detector.
    span = log_uniform(random, 0.5, min(12, diameter / 4)) * np.pi
    x = x * np.exp(1j * displacement(random, phase, span, axes, abs(x) > 0.15 * abs(x).max()))

    places = [along * diameter / 2 + random.uniform(-0.5, 0.5) for _ in shape]
    spectrum = transform(x, places, shape, np.zeros(rank))
    window = tuple(
        slice(max(0, n // 2 - int(diameter / 2) - 4), n // 2 + int(diameter / 2) + 5) for n in shape
    )
    truth = fft.fftshift(fft.ifftn(fft.ifftshift(spectrum)))[window]
    intensity = abs(spectrum) ** 2
    if "integrating" in flaws:  # over each pixel's area, by Gauss's rule
        corners = [(*[0] * (rank - 2), a, b) for a in (-1, 1) for b in (-1, 1)]
        intensity = sum(
            abs(transform(x, places, shape, np.divide(c, 12**0.5))) ** 2 for c in corners
        )
    photons = log_uniform(random, *PHOTONS[rank])
    data, mask = recorded(
        random, intensity * photons / intensity.sum(), flaws, min(shape) / diameter
    )
    labels = outline, interior, f"{phase} phase", *flaws, *["oversampled"] * is_oversampled
    figures = f"{span / np.pi:.1f} pi, {photons:.1e} photons, {diameter:.0f} voxels in {shape}"
    return Case(data, mask, (truth / abs(truth).max()).astype(np.complex64), (*labels, figures))


def log_uniform(random, low, high):
    return low * (high / low) ** random.random()


def random_field(random, axes, waves_per_radius, count=24):
    """Of unit variance."""
    waves = random.normal(0, waves_per_radius, (count, len(axes)))
    return sum(np.cos(projected(k, axes) + 7 * random.random()) for k in waves) * (2 / count) ** 0.5


def body(random, outline, axes, thinnest):
    """How far each point lies within the sample, whose longest radius is about 1."""
    if outline == "faceted":
        return depth(random, str(random.choice(SHAPES)), axes)
    if outline == "wide":  # a wire or a film, whose ends lie outside the beam
        half = random.uniform(0.15, 0.45)
        across = abs(axes[-1]) if random.random() < 0.5 else np.sqrt(sum(a**2 for a in axes[1:]))
        return np.minimum(half - across, 1 - np.sqrt(sum(a**2 for a in axes)))
    if outline in ("wire", "plate"):
        half = max(thinnest, 1 / log_uniform(random, 3, 15))
        if outline == "wire":
            across = np.sqrt(sum(a**2 for a in axes[1:]))
            return np.minimum((1 - half**2) ** 0.5 - abs(axes[0]), half - across)
        face = depth(random, "symmetric", axes[:2]) if len(axes) == 3 else 1 - abs(axes[0])
        return np.minimum(face - half**2, half - abs(axes[-1]))
    if outline == "rough":
        bumps = random.uniform(0.04, 0.1) * random_field(random, axes, random.uniform(2, 6))
        squashed = (a / random.uniform(0.7, 1) for a in axes)
        return 0.85 - np.sqrt(sum(a**2 for a in squashed)) + bumps.clip(-0.3, 0.15)
    within = depth(random, "irregular", axes)
    for _ in range(random.integers(2, 9)):
        distance = np.sqrt(sum((a - random.uniform(-0.55, 0.55)) ** 2 for a in axes))
        within = np.minimum(within, distance - random.uniform(0.07, 0.2))
    return within


def filling(random, interior, within, axes, finer):
    """The complex density. `within` is the depth, in points of the fine grid."""
    solid = (within + 0.5).clip(0, 1)
    if interior == "soft":
        return special.ndtr(within / (finer * random.uniform(0.5, 1.2)))
    if interior == "shell":
        core = (within - random.uniform(0.25, 0.5) * within.max() + 0.5).clip(0, 1)
        return solid - random.uniform(0.1, 0.35) * (solid - core)
    if interior == "twin":
        across = projected(unit(random.normal(size=len(axes))), axes) - random.uniform(-0.3, 0.3)
        lit = abs(across) > random.uniform(0.03, 0.1)
        return solid * lit * np.exp(2j * np.pi / 3 * (across > 0))
    if interior == "varying":
        return solid * (1 + random.uniform(0.08, 0.25) * random_field(random, axes, 4)).clip(0.2)
    if interior == "absorbing":  # and refracting, along the paths in and out
        path = solid.cumsum(-1) + solid.cumsum(-2)
        rate = -random.uniform(0.1, 0.7) + 1j * random.uniform(0.5, 3)
        return solid * np.exp(rate * path / path[solid > 0].max())
    return solid


def displacement(random, phase, span, axes, inside):
    """The phase, in radians. That of a smooth field has this `span` within the sample."""
    rank, points = len(axes), np.stack([a[inside] for a in axes], 1)
    if phase == "smooth":
        return smooth_phase(random, str(random.choice(STRAINS)), span, axes, inside)
    if phase == "dislocations":
        strain = smooth_phase(random, "random", min(span, np.pi), axes, inside)
        return strain + dislocation_phase(random, inside, random.integers(1, 5))
    if phase == "loop":  # half the solid angle that it spans; in 2D, a pair of dislocations
        x, *others = (a - at for a, at in zip(axes, random.choice(points) / 2, strict=True))
        out, size = np.sqrt(sum(a**2 for a in others)), random.uniform(0.15, 0.4)
        return np.arctan2(x, out - size) - np.arctan2(x, out + size)
    if phase == "domains":
        seeds = random.choice(points, random.integers(2, 8))
        nearest = np.argmin(
            [sum((a - b) ** 2 for a, b in zip(axes, at, strict=True)) for at in seeds], 0
        )
        steps = np.pi * np.arange(len(seeds)), random.uniform(0, 2 * np.pi, len(seeds))
        return steps[random.integers(2)][nearest]
    if phase == "faults":
        planes = random.choice(points[:, 0], random.integers(1, 7))
        return sum(random.choice([-1, 1]) * 2 * np.pi / 3 * (axes[0] > at) for at in planes)
    if phase == "perfect":
        return np.zeros(inside.shape)
    if phase == "rough":
        field, span = random_field(random, axes, random.uniform(2.5, 5)), min(span, 6 * np.pi)
    else:
        # It is peaked at the surface: all along one side, or under a point.
        direction = unit(random.normal(size=rank))
        top = points[(points @ direction).argmax()]
        apart = [a - at for a, at in zip(axes, top, strict=True)]
        distance = (
            abs(projected(direction, apart))
            if phase == "edge"
            else np.sqrt(sum(a**2 for a in apart))
        )
        field, span = np.exp(-distance / random.uniform(0.2, 0.5)), min(span, 3 * np.pi)
    return field * span / np.ptp(field[inside])


def transform(x, places, shape, offsets):
    """Centred, at pixels that are moved by these offsets."""
    for at, size, offset in zip(places, shape, offsets, strict=True):
        frequencies = (np.arange(size) - size // 2 + offset) / size
        x = np.tensordot(x, np.exp(-2j * np.pi * np.outer(at, frequencies)), (0, 0))
    return x


def recorded(random, expected, flaws, speckle):
    """The counts and the mask. A `speckle` is so many pixels wide."""
    shape, total = np.array(expected.shape), expected.sum()
    mask, rows = np.zeros(shape, bool), np.arange(shape[-2])[:, None]
    if "blur" in flaws:
        expected = ndimage.gaussian_filter(
            expected, random.uniform(0.12, 0.3) * speckle, mode="nearest"
        )
    if "spot" in flaws:
        place = shape * (0.5 + unit(random.normal(size=len(shape))) * random.uniform(0.15, 0.35))
        spot = np.exp(-squared_distance(expected.shape, place) / (2 * random.uniform(1, 2.5) ** 2))
        expected = expected + spot * random.uniform(0.005, 0.03) * total / spot.sum()
    if "hot row" in flaws:
        expected = (
            expected + (rows == random.choice(rows)) * random.uniform(0.3, 2) * expected.mean()
        )
    if "fluorescence" in flaws:
        expected = expected + log_uniform(random, 0.002, 0.1) * expected.mean()
    if "drift" in flaws:
        frames = np.linspace(0, 1, shape[0])[:, None, None]
        fallen = (frames - random.uniform(0.3, 0.7)) / log_uniform(random, 0.003, 0.5) + 0.5
        expected = expected * (1 - random.uniform(0.1, 0.4) * fallen.clip(0, 1))
    if "beamstop" in flaws:
        mask |= (
            squared_distance(expected.shape, shape // 2) < (random.uniform(0.4, 1) * speckle) ** 2
        )
    if "gap" in flaws:
        middle = shape[-2] * (0.5 + random.choice([-1, 1]) * random.uniform(0.1, 0.4))
        mask |= abs(rows - middle) < random.uniform(0.5, 2)
    return random.poisson(expected) * ~mask, mask
