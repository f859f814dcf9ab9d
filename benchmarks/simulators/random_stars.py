"""Random stars, dust and companions, seen by random instruments.

Every sky is a cloud of points, and is observed by a direct sum over them. Nothing here is shared
with the fit: stars have a quadratic limb, and grains have their own index and spread of sizes.
"""

import os
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import miepython
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.transform import Rotation
from scipy.stats import norm, qmc

import pirates_fast as pf
from pirates_fast.interferometry.data.masks import bundled_masks
from pirates_fast.interferometry.data.spectra import spectra

ARRAYS = (
    "oifits/pionier_AXCir.oifits",
    "oifits/contest2004_data1.oifits",
    "oifits/contest2008_binary.oifits",
    "oifits/pionier_piGru.oifits",
    "stars/achernar/PIONI.2016-1*",
)
SHAPES = {"none": 0.3, "shell": 0.24, "wind": 0.08, "ring": 0.12, "disc": 0.09, "plume": 0.08}
SHAPES["clumps"] = 1 - sum(SHAPES.values())
ON_SKY = {"vis2": 0.003, "closure": np.radians(1), "ratio": 0.005, "phase": np.radians(0.5)}
ANGLES = np.radians(np.linspace(0, 180, 61))
DUST_POINTS = 2048


@dataclass
class Case:
    observation: pf.Observation
    given_mas: float | None  # the diameter that a user would give, if there is no V²
    truth: dict = field(default_factory=dict)


def log_uniform(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def star_points(random, diameter):
    """Places (n, 2) east and north, I, Q and U (3, n) of unit flux, and what is true of them."""
    mu, weights = np.polynomial.legendre.leggauss(20)
    mu, turn = np.meshgrid((mu + 1) / 2, np.arange(48) * np.pi / 24)
    place = np.sqrt(1 - mu**2) * np.exp(1j * turn)
    linear, square = random.uniform(0, [0.7, 0.25]) * (random.random() < 0.7)
    light = weights * mu * (1 - linear * (1 - mu) - square * (1 - mu) ** 2)
    light /= light.sum()
    uniform = diameter * np.sqrt(2 * np.sum(light * abs(place) ** 2))  # of equal second moment
    kind = str(random.choice(["round", "oblate", "spotted"], p=[0.6, 0.2, 0.2]))
    stokes, ratio = np.array([light, 0 * light, 0 * light]), 1.0
    if kind == "spotted":
        for _ in range(random.integers(1, 4)):
            centre = np.sqrt(random.uniform(0, 0.6)) * np.exp(2j * np.pi * random.random())
            spot = light * np.exp(-0.5 * (abs(place - centre) / random.uniform(0.12, 0.3)) ** 2)
            degree = random.uniform(0, 0.1) * (random.random() < 0.4)
            degree *= np.exp(2j * np.pi * random.random())
            spot *= random.uniform(0.01, 0.05) / spot.sum()
            stokes += np.multiply.outer([1, degree.real, degree.imag], spot)
    if kind == "oblate":
        ratio = random.uniform(1.03, 1.4)
        place = (place.real + 1j * place.imag / ratio) * np.exp(2j * np.pi * random.random())
    places = diameter / 2 * np.stack([place.real, place.imag], -1).reshape(-1, 2)
    truth = {"star": kind, "diameter": float(uniform), "axis_ratio": ratio}
    return places, stokes.reshape(3, -1) / stokes[0].sum(), truth


def dust_points(random, shape, radius, star_radius):
    """Equal masses (n, 3): east, north and towards the observer."""
    a, b, c = qmc.Sobol(3, seed=random).random(DUST_POINTS).T.clip(1e-4, 1 - 1e-4)
    azimuth, height, r = 2 * np.pi * a, 2 * b - 1, radius * np.ones(DUST_POINTS)
    if shape == "shell":
        r *= 1 + random.choice([0, 0.1]) * random.random() * (2 * c - 1)
    elif shape == "wind":
        r *= 1 + random.uniform(0.3, 1.5) * c
    elif shape == "ring":
        width = random.uniform(0.02, 0.15)
        height, r = (width * norm.ppf(b)).clip(-1, 1), r * (1 + width * norm.ppf(c))
    elif shape == "disc":
        height, r = random.uniform(0.03, 0.15) * norm.ppf(b), r * random.uniform(1.5, 3) ** c
    elif shape == "plume":
        height, r = 1 - random.uniform(0.02, 0.2) * b, r * (1 + random.uniform(0.3, 1.5) * c)
    flat = np.sqrt(1 - height**2)
    points = r * np.array([flat * np.cos(azimuth), flat * np.sin(azimuth), height])
    if shape == "clumps":
        centres = random.normal(size=(3, count := random.integers(1, 6)))
        centres *= radius * random.uniform(1, 1.6, count) / np.linalg.norm(centres, axis=0)
        which = np.arange(DUST_POINTS) * count // DUST_POINTS
        points = centres[:, which] + radius * random.uniform(0.08, 0.3) * norm.ppf([a, b, c])
    points = Rotation.random(random_state=random).apply(points.T)
    return points[np.linalg.norm(points, axis=1) > star_radius]


def grain_matrix(random, radius, wavelength):
    """S11 and S12 at ANGLES, of log-normal sizes."""
    index = complex(random.uniform(1.5, 1.85), -log_uniform(random, 1e-4, 0.05))
    nodes, total = np.linspace(-2, 2, 9), 0
    for node, size in zip(nodes, np.exp(random.uniform(0.1, 0.35) * nodes), strict=True):
        x = 2 * np.pi * radius * size / wavelength
        one, two = (abs(s) ** 2 for s in miepython.S1_S2(index, x, np.cos(ANGLES), "wiscombe"))
        total = total + np.exp(-(node**2) / 2) * np.array([one + two, two - one])
    return total


def scattered(points, matrix, star_radius, twist):
    """I, Q and U (3, n) of unit flux. The star hides what is behind it, and lights near dust from
    many sides, which lowers its polarisation."""
    r, place = np.linalg.norm(points, axis=1), points[:, 1] + 1j * points[:, 0]
    i, p = (np.interp(np.arccos(points[:, 2] / r), ANGLES, row) / r**2 for row in matrix)
    seen = (points[:, 2] > 0) | (abs(place) > star_radius)
    p = p * np.sqrt(1 - (star_radius / r) ** 2) * np.exp(2j * (np.angle(place) + twist))
    return seen * np.array([i, p.real, p.imag]) / (i @ seen + 1e-300)


@cache
def real_array(name):
    files = sorted(Path(os.environ["PIRATES_TEST_DATA"]).glob(name))
    return pf.read_observation(files).coverage


def random_coverage(random):
    """And what kind it is."""
    kind = str(
        random.choice(["polarised", "no V2", "Stokes I", "array"], p=[0.55, 0.25, 0.08, 0.12])
    )
    if kind == "array":
        return real_array(str(random.choice(ARRAYS))), kind
    mask = "g18" if random.random() < 0.3 else str(random.choice(list(bundled_masks())))
    colour = log_uniform(random, 600e-9, 2e-6 if random.random() < 0.5 else 800e-9)
    width, exposures = random.choice([0, 0.067]) * colour, random.choice([1, 2], p=[0.7, 0.3])
    coverage = pf.Coverage.join(
        [
            pf.mask_coverage(mask, colour, random.uniform(0, 360), kind != "Stokes I", width)
            for _ in range(exposures)
        ]
    )
    keep = ~coverage.within(["vis2", "closure"] if kind == "no V2" else [])
    return coverage.select(keep), kind


class Instrument:
    """Direct sums, at each distinct frequency of a coverage."""

    def __init__(self, coverage):
        legs = [
            np.dstack([s.legs, np.ones(s.legs.shape[:2]) * (s.bandwidth / s.wavelength)[:, None]])
            for s in coverage.blocks.values()
        ]
        flat = np.concatenate([x.reshape(-1, 3) for x in legs])
        sign = np.where(flat[:, :1] + 0.37 * flat[:, 1:2] < 0, [-1, -1, 1], 1)
        self.points, index = np.unique((flat * sign).round(11), axis=0, return_inverse=True)
        ends = np.cumsum([x[..., 0].size for x in legs])[:-1]
        self.coverage, self.shapes = coverage, [x.shape[:2] for x in legs]
        self.index, self.sign = np.split(index.ravel(), ends), np.split(sign[:, 0], ends)

    def spectrum(self, places, stokes):
        """(3, points + 1), whose last entry is the flux."""
        cycles = (places @ self.points[:, :2].T).astype(np.float32)
        faded, phase = np.sinc(cycles * self.points[:, 2].astype(np.float32)), 2 * np.pi * cycles
        waves = stokes @ (faded * np.cos(phase)) - 1j * (stokes @ (faded * np.sin(phase)))
        return np.column_stack([waves, stokes.sum(1)])

    def blocks(self):
        """Each one's name and samples, and its legs' points and signs (rows, legs)."""
        each = zip(self.coverage.blocks.items(), self.index, self.sign, self.shapes, strict=True)
        return [(*block, k.reshape(shape), s.reshape(shape)) for block, k, s, shape in each]

    def values(self, spectrum):
        found = []
        for name, samples, index, sign in self.blocks():
            seen, flux = spectrum[:, index], spectrum[:, -1].real
            seen = seen.real + 1j * sign * seen.imag
            beam = seen[0] / flux[0]
            if name[1] == "_":
                angle = 2 * samples.angle[:, None] + (name[0] == "u") * np.pi / 2
                p, total = (np.cos(angle) * x[1] + np.sin(angle) * x[2] for x in (seen, flux))
                beam = (seen[0] - p) / (seen[0] + p) * (flux[0] + total) / (flux[0] - total)
            found.append(np.angle(beam.prod(1)) if beam.shape[1] == 3 else abs(beam[:, 0]) ** 2)
        return np.concatenate(found)


def noisy(random, instrument, exact, kind, scale=None):
    """An observation; and how much of an independent number each measurement is, over its true
    variance."""
    scale, excess = scale or log_uniform(random, 0.1, 10), random.choice([1, 1.5], p=[0.8, 0.2])
    on_baselines, values, errors, weights = random.random() < 0.4, [], [], []
    for name, samples, index, sign in instrument.blocks():
        own, unit = exact[instrument.coverage.slices[name]], random.normal(size=len(samples))
        error = np.full(len(own), scale * ON_SKY[name.split("_")[-1]])
        count, gain = 1.0, 1.0
        if name == "vis2":
            error, gain = np.hypot(error, 0.05 * scale * own), random.lognormal(0, 0.04)
            labels = spectra(samples)
            shared = random.uniform(0, 0.03) * (kind == "array")
            gain *= random.lognormal(0, shared, labels.max() + 1)[labels]
        elif name.endswith("ratio"):
            angles = np.unique(samples.angle, return_inverse=True)[1]
            gain = random.lognormal(0, 0.005, angles.max() + 1)[angles]
        elif on_baselines:
            unit = (sign * random.normal(size=len(instrument.points))[index]).sum(1) / 3**0.5
            count = min(1, len(np.unique(index)) / len(index))
        unit *= np.where(random.random(len(unit)) < 0.002, 10, 1)
        value = gain * own + excess * error * unit
        values.append(np.angle(np.exp(1j * value)) if index.shape[1] == 3 else value)
        errors.append(error)
        weights.append(count / (excess * error) ** 2)
    values, errors, weights = map(np.concatenate, (values, errors, weights))
    return pf.Observation(instrument.coverage, values, errors), weights, scale


def dust_chi2(instrument, exact, weights, star, companions):
    """By how much the stars alone miss the exact data, at their best size and calibration. The
    loss is that of Student's t, or a few points at a null would give it all."""
    like = pf.Observation(instrument.coverage, exact)

    def chi2(stretch):
        model = instrument.values(instrument.spectrum(stretch * star[0], star[1]) + companions)
        for name, part in like.coverage.slices.items():
            if name == "vis2" or name.endswith("ratio"):
                weighted = weights[part] * model[part]
                model[part] *= np.clip(weighted @ exact[part] / (weighted @ model[part]), 0.9, 1.1)
        return 10 * np.log1p(weights * like.residuals(model) ** 2 / 9).sum()

    bounds = (0.8, 3) if "vis2" in like.coverage.blocks else (0.96, 1.04)
    return min(chi2(1), minimize_scalar(chi2, bounds=bounds, options={"maxiter": 14}).fun)


def draw(number, seed=0):
    random = np.random.default_rng([seed, number])
    coverage, kind = random_coverage(random)
    instrument, resolution = Instrument(coverage), coverage.resolution_mas
    largest = 3 * resolution if kind == "array" else 60
    diameter = largest * (
        random.uniform(0.1, 1) if random.random() < 0.8 else random.uniform(0, 0.1)
    )
    *star, truth = star_points(random, diameter)
    limb, farthest = diameter / 2, (15 if kind == "array" else 5) * resolution
    companions, truth["companions"] = np.zeros((3, len(instrument.points) + 1)), []
    for _ in range(random.choice(3, p=[0.76, 0.2, 0.04])):
        place = log_uniform(random, limb + 0.7 * resolution, farthest)
        place *= np.exp(2j * np.pi * random.random())
        ratio = log_uniform(random, 0.003, 1)
        size = min(diameter * ratio**0.5, random.uniform(0, 0.3) * resolution)
        points, light, _ = star_points(random, size)
        light[1:] = 0
        companions = companions + instrument.spectrum(
            points + [place.imag, place.real], ratio * light
        )
        truth["companions"].append([place.imag, place.real, ratio])
    spectrum = instrument.spectrum(*star) + companions
    shape = str(random.choice(list(SHAPES), p=list(SHAPES.values())))
    truth |= {"dust": shape, "share": 0.0, "kind": kind, "resolution": resolution, "chi2": 0.0}
    if shape != "none":
        nearest = max(1.1 * limb, 0.2 * resolution)
        widest = (4.5 if shape in ("shell", "ring") else 2.5) * resolution
        radius, share = log_uniform(random, nearest, widest), log_uniform(random, 0.001, 0.5)
        if random.random() < 0.5:  # so that bright dust, which is the harder, is not rare
            share = log_uniform(random, 0.03, 0.5)
        grain, points = log_uniform(random, 30e-9, 1e-6), dust_points(random, shape, radius, limb)
        matrix = grain_matrix(random, grain, float(np.median(coverage.column("wavelength"))))
        light = scattered(points, matrix, limb, random.normal(0, np.radians(1)))
        light *= spectrum[0, -1].real * share / (1 - share)
        spectrum = spectrum + instrument.spectrum(points[:, :2], light)
        distances = np.linalg.norm(points, axis=1)
        radius = float(np.average(distances, weights=distances**-2))  # as its light weighs it
        truth |= {"share": share * light[0].any(), "radius": radius, "grain_nm": 1e9 * grain}
    exact = instrument.values(spectrum)
    observation, weights, truth["noise"] = noisy(random, instrument, exact, kind)
    if shape != "none":
        truth["chi2"] = float(dust_chi2(instrument, exact, weights, star, companions))
    given = truth["diameter"] / truth["axis_ratio"] ** 0.5 * random.normal(1, 0.02)
    observation = replace(observation, target=pf.Target(f"{seed}-{number}"))
    return Case(observation, given if kind == "no V2" else None, truth)
