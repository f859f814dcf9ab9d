"""Default reconstructions of random sources with colours, lines and motion, and their scores.

python benchmarks/colour_population.py KIND FILE.jsonl [--count 40] [--seed 1]

KIND is grains, joint, discs, orbits or still. Every sky is a cloud of points that is observed by
direct sums. Each fit is a line of FILE and is not repeated. Seed 0 is for tuning.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage, optimize

import pirates_fast as pf
from harness import peer_mira
from pirates_fast.interferometry.data.spectra import spectra
from simulators import random_stars as stars
from simulators.random_stars import log_uniform

FILTERS = np.array([610e-9, 670e-9, 720e-9, 760e-9])
BRACKETT = 2.16612e-6
LIGHT_KM_S = 299_792.458
_MIRA_CHANNELS = 5  # of each line, at most


def dusty_star(random, shapes=("shell",)):
    """Through g18 in VAMPIRES's four filters, at on-sky noise; and each filter's points."""
    diameter, shape = random.uniform(8, 30), str(random.choice(shapes))
    *star, _ = stars.star_points(random, diameter)
    radius = diameter / 2 * random.uniform(1.4, 4)
    points = stars.dust_points(random, shape, radius, diameter / 2)
    grain, share = log_uniform(random, 80e-9, 400e-9), log_uniform(random, 0.05, 0.3)
    seed, angle = random.integers(2**32), random.uniform(0, 360)
    lights = []
    for colour in FILTERS:
        matrix = stars.grain_matrix(np.random.default_rng(seed), grain, colour)
        cosines = points[:, 2] / np.linalg.norm(points, axis=1)
        seen = (points[:, 2] > 0) | (np.hypot(*points[:, :2].T) > diameter / 2)
        power = np.interp(np.arccos(cosines), stars.ANGLES, matrix[0]) / (points**2).sum(1) @ seen
        lights.append(colour**2 * power * stars.scattered(points, matrix, diameter / 2, 0))
    lights = np.array(lights) * share / (1 - share) / lights[1][0].sum()
    parts, skies = [], []
    for colour, light in zip(FILTERS, lights, strict=True):
        instrument = stars.Instrument(pf.mask_coverage("g18", colour, angle))
        skies.append((np.vstack([star[0], points[:, :2]]), np.hstack([star[1], light])))
        exact = instrument.values(instrument.spectrum(*skies[-1]))
        parts.append(stars.noisy(random, instrument, exact, "polarised", scale=1)[0])
    distances = np.linalg.norm(points, axis=1)
    truth = {"grain_radius_nm": 1e9 * grain, "diameter": diameter, "share": share}
    truth["radius_mas"] = float(np.average(distances, weights=distances**-2))
    return parts, skies, truth


def grains(random):
    parts, _, truth = dusty_star(random)
    result = pf.reconstruct(pf.Observation.join(parts))
    return result, truth


def joint(random):
    """The polarised error in one filter, of the joint fit and of that filter's own."""
    parts, skies, truth = dusty_star(random, ("shell", "ring", "disc", "plume", "clumps"))
    k, settings = random.integers(4), {"pixel_mas": 2.0, "size": 128}
    result = pf.reconstruct(pf.Observation.join(parts), **settings)
    true = pf.StokesImage(picture(*skies[k], 2.0, 128), 2.0, star_diameter_mas=truth["diameter"])
    found = (
        replace(result.image, stokes=result.cube.stokes[k]),
        pf.reconstruct(parts[k], **settings).image,
    )
    return result, truth | {"errors": [pf.evaluate(x, true).polarised_error for x in found]}


def picture(places, stokes, pixel, size):
    """Points on pixels, each shared among its four neighbours."""
    at, image = places[:, ::-1] * [1, -1] / pixel + size // 2, np.zeros((len(stokes), size, size))
    for corner in np.ndindex(2, 2):
        cell = np.floor(at).astype(int) + corner
        inside = ((cell >= 0) & (cell < size)).all(1)
        np.add.at(
            image,
            (slice(None), *cell[inside].T),
            (stokes * (1 - abs(at - cell)).prod(1))[:, inside],
        )
    return image


def array(random, kind):
    """GRAVITY's real coverage, or three of AMBER's triangles made from it, about Brγ."""
    real = stars.real_array("stars/hd58647/*")
    blocks = {x: real.blocks[x] for x in ("vis2", "closure", "vis_phase", "flux")}
    if kind == "GRAVITY":
        return pf.Coverage(
            {x: s[abs(s.wavelength - 2.17e-6) < 4e-8] for x, s in blocks.items()}, aperture=1.8
        )
    colours, parts = BRACKETT * (1 + np.arange(-200, 200) / 24_000), []
    triangles = blocks["closure"][np.unique(spectra(blocks["closure"]), return_index=True)[1]]
    longest = np.argsort(-np.linalg.norm(triangles.uv, axis=2).max(1))[:8]
    for night, legs in enumerate(triangles.uv[random.choice(longest, 4, replace=False)]):

        def rows(uv, stations, order=-1, night=night):
            own = np.repeat(np.array(uv), len(colours), 0), np.tile(colours, len(uv))
            ends = np.repeat(stations, len(colours), 0)
            return pf.Samples(
                *own, mjd=5e4 + night, stations=ends, bandwidth=own[1] / 12_000, order=order
            )

        baselines = [*legs, legs.sum(0)], [[0, 1], [1, 2], [0, 2]]
        own = {"vis2": rows(*baselines), "closure": rows([legs], [[0, 1, 2]])}
        own |= {"vis_phase": rows(*baselines, 1), "flux": rows([[0.0, 0.0]], [[0, 0]], 0)}
        parts.append(pf.Coverage(own, aperture=1.8))
    return pf.Coverage.join(parts)


def observed(random, coverage, visibility, errors):
    """`visibility(legs, wavelengths, mjd)` gives correlated fluxes (rows, legs). Every spectrum has
    errors of calibration, and loses its trend as in a pipeline."""
    values, sigmas = [], []
    for name, samples in coverage.blocks.items():
        seen, flux = (visibility(k * samples.legs, samples.wavelength, samples.mjd) for k in (1, 0))
        seen, labels, is_phase = (
            seen / flux.real,
            spectra(samples),
            name in ("closure", "vis_phase"),
        )
        exact = np.angle(seen.prod(1)) if is_phase else abs(seen[:, 0]) ** 2
        exact = flux[:, 0].real if name == "flux" else exact
        noisy = exact + errors[name] * random.normal(size=len(exact))
        for label in range(labels.max() + 1):
            own = labels == label
            x = np.interp(
                1 / samples.wavelength[own], np.sort(1 / samples.wavelength[own])[[0, -1]], [-1, 1]
            )
            flaw = np.polynomial.legendre.legval(x, random.normal(size=3) * [1, 0.2, 0.1])
            noisy[own] = noisy[own] + 0.005 * flaw if is_phase else noisy[own] * (1 + 0.02 * flaw)
            if name == "vis_phase":
                noisy[own] -= np.polyval(np.polyfit(x, np.unwrap(noisy[own]), 1), x)
        values.append(np.angle(np.exp(1j * noisy)) if is_phase else noisy)
        sigmas.append(np.full(len(exact), errors[name]))
    return pf.Observation(coverage, np.concatenate(values), np.concatenate(sigmas))


def summed(places, fluxes, legs):
    """Of points (n, 2) with fluxes (rows, n), on legs (rows, legs, 2)."""
    found = np.zeros(legs.shape[:2], complex)
    for rows in np.array_split(np.arange(len(legs)), 1 + legs.size * len(places) // 2**22):
        phase = (2 * np.pi * legs[rows] @ places.T).astype(np.float32)
        own = fluxes[rows, :, None].astype(np.float32)
        found[rows] = (np.cos(phase) @ own - 1j * (np.sin(phase) @ own))[..., 0]
    return found


def disc_points(random, inner, outer, tilt, angle):
    """Places (n, 2), and each one's share of the innermost speed along the line of sight."""
    radii, turns = np.meshgrid(
        np.geomspace(inner, outer, 10), np.arange(36) * np.pi / 18 + random.random()
    )
    place = (
        radii * (np.cos(turns) + 1j * np.sin(turns) * np.cos(tilt)) * np.exp(1j * angle)
    ).ravel()
    return np.column_stack([place.imag, place.real]), (
        np.cos(turns) * np.sqrt(inner / radii)
    ).ravel()


def discs(random, is_still=False):
    """A star in a disc, whose gas is in Keplerian rotation. A still one has no line."""
    kind = str(random.choice(["GRAVITY", "AMBER"]))
    coverage, angle = array(random, kind), random.uniform(0, 360)
    tilt, outer = np.radians(random.uniform(25, 75)), log_uniform(random, 0.7, 4)
    gas, shares = disc_points(random, outer / 5, outer, tilt, np.radians(angle))
    dust = disc_points(random, 0.3, log_uniform(random, 0.6, 3), tilt, np.radians(angle))[0]
    speeds, peak = random.uniform(150, 400) * np.sin(tilt) * shares, log_uniform(random, 0.15, 2)
    places, of_dust = (
        np.vstack([[0, 0], dust, gas]),
        random.uniform(0, 0.6) * (random.random() < 0.7),
    )
    width = np.hypot(20, LIGHT_KM_S / (4000 if kind == "GRAVITY" else 12_000) / 2.355)

    def line(colours):
        return np.exp(
            -0.5 * ((LIGHT_KM_S * (colours[:, None] / BRACKETT - 1) - speeds) / width) ** 2
        )

    scale = peak * (not is_still) / line(BRACKETT * (1 + np.linspace(-1e-3, 1e-3, 99))).sum(1).max()

    def fluxes(colours):
        steady = np.tile(
            np.r_[1 - of_dust, np.full(len(dust), of_dust / len(dust))], (len(colours), 1)
        )
        return np.hstack([steady, scale * line(colours)])

    noise = log_uniform(random, 0.5, 2) * (1 if kind == "GRAVITY" else 3)
    errors = {"vis2": 0.01, "closure": np.radians(1.2), "vis_phase": np.radians(0.7), "flux": 0.005}
    errors = {name: noise * x for name, x in errors.items()}
    seen = observed(
        random, coverage, lambda legs, colours, _: summed(places, fluxes(colours), legs), errors
    )
    result, truth = (
        pf.reconstruct(seen),
        {"kind": kind, "angle": angle, "peak": peak, "outer": outer},
    )
    if (cube := result.cube).line.any():
        pixel, own = result.image.pixel_mas, cube.line > 0
        true = picture(places, fluxes(cube.wavelengths[own]), pixel, cube.stokes.shape[-1])
        blur = coverage.resolution_mas / 2 / 2.355 / pixel  # to λ/2B
        true /= true.sum((1, 2), keepdims=True)
        truth["l1"] = l1_errors(cube.stokes[own, 0], true, blur).mean()
        if peer_mira.IS_INSTALLED:
            some = slice(None, None, 1 + own.sum() // _MIRA_CHANNELS)
            truth["l1_of_mira"] = of_mira(
                seen, cube.wavelengths[own][some], true[some], pixel, blur
            )
    return result, truth


def l1_errors(found, true, blur):
    """The 2024 contest's measure, for each channel."""
    return abs(ndimage.gaussian_filter(found - true, (0, blur, blur))).sum((1, 2))


def of_mira(seen, colours, true, pixel, blur):
    """Each channel alone, from V² and closure phases. The truth picks MiRA's weight and shift."""
    errors, size, coverage = [], true.shape[-1], seen.coverage
    for colour, wanted in zip(colours, true, strict=True):
        apart = abs(coverage.column("wavelength") - colour)
        rows = coverage.within(["vis2", "closure"]) & (apart < 1e-5 * colour)
        with tempfile.TemporaryDirectory() as folder:
            pf.write_oifits(seen.select(rows), path := Path(folder, "channel.oifits"))
            each = (f"compactness -gamma=3mas -mu={weight}" for weight in (1e3, 1e5, 1e7))
            images = [peer_mira.image(path, pixel, size, own) for own in each]
        shifts = np.ndindex(7, 7)
        moved = [ndimage.shift(x, np.subtract(at, 3) / 2, order=1) for at in shifts for x in images]
        errors.append(l1_errors(np.array(moved), wanted, blur).min())
    return np.mean(errors)


def orbits(random, is_still=False):
    """A binary on 5 to 9 of PIONIER's nights, over a third of its period to two periods."""
    night = stars.real_array("stars/achernar/PIONI.2016-10-14*")
    days = 57_000 + np.sort(random.choice(600, random.integers(5, 10), replace=False))
    blocks = [{x: replace(s, mjd=s.mjd % 1 + day) for x, s in night.blocks.items()} for day in days]
    coverage = pf.Coverage.join([replace(night, blocks=x) for x in blocks])
    period, e = np.ptp(days) / log_uniform(random, 1 / 3, 2), random.uniform(0, 0.6)
    size, ratio = (
        log_uniform(random, 1.5, 8) * coverage.resolution_mas,
        log_uniform(random, 0.03, 0.8),
    )
    tilt, (node, periastron, phase) = (
        np.arccos(random.uniform(-1, 1)),
        random.uniform(0, 2 * np.pi, 3),
    )

    def place(mjd):
        mean = 2 * np.pi * (mjd - 57_000) / period * (not is_still) + phase
        angle = optimize.newton(
            lambda x: x - e * np.sin(x) - mean, mean, lambda x: 1 - e * np.cos(x)
        )
        own = (
            size
            * (np.cos(angle) - e + 1j * np.sqrt(1 - e**2) * np.sin(angle))
            * np.exp(1j * periastron)
        )
        return (own.real + 1j * own.imag * np.cos(tilt)) * np.exp(1j * node)  # north + i east

    def visibility(legs, colours, mjd):
        at = place(mjd)[:, None]
        cycles = legs[..., 0] * at.imag + legs[..., 1] * at.real
        width = np.median(coverage.column("bandwidth") / coverage.column("wavelength"))
        return 1 + ratio * np.sinc(width * cycles) * np.exp(-2j * np.pi * cycles)

    seen = observed(random, coverage, visibility, {"vis2": 0.015, "closure": np.radians(1)})
    truth = {"period_days": period, "eccentricity": e, "semi_major_axis_mas": size, "ratio": ratio}
    return pf.reconstruct(seen), truth | {"nights": len(days)}


def still(random):
    """Grey sources that do not move."""
    return (discs if random.random() < 0.5 else orbits)(random, is_still=True)


KINDS = {kind.__name__: kind for kind in (grains, joint, discs, orbits, still)}


def run(kind, number, seed):
    begun = time.process_time()
    result, truth = KINDS[kind](np.random.default_rng([seed, number]))
    return {
        "number": number,
        "truth": truth,
        "seconds": time.process_time() - begun,
        "failure": result.failure,
        "parts": result.sky.labels,
        "figures": {f"{x.part} {x.name}": [x.value, x.error] for x in result.parameters},
    }


def report_figure(rows, part, name, tolerance):
    """A case that lacks the figure counts as a miss."""
    found = np.array([row["figures"].get(f"{part} {name}", [np.nan] * 2) for row in rows])
    true = np.array([row["truth"][name] for row in rows])
    off = abs(found[:, 0] - true)
    counts = np.isfinite(off), off < tolerance * true, off < 2 * found[:, 1], off < 4 * found[:, 1]
    given, near, two, four = (int(x.sum()) for x in counts)
    print(f"{name}: given {given}, within {tolerance:.0%} {near}, 2σ {two}, 4σ {four}")


def report(kind, rows):
    seconds = np.median([row["seconds"] for row in rows])
    failed = sum(bool(row["failure"]) for row in rows)
    print(f"{len(rows)} cases, {failed} failed; median {seconds:.1f} CPU-s")
    if kind == "grains":
        report_figure(rows, "dust", "grain_radius_nm", 0.15)
        report_figure(rows, "dust", "radius_mas", 0.05)
    elif kind == "joint":
        together, alone = np.array([row["truth"]["errors"] for row in rows]).T
        print(f"polarised error {np.median(together):.3f} against {np.median(alone):.3f};", end=" ")
        print(f"better in {np.sum(together < alone)}")
    elif kind == "orbits":
        for name in "period_days", "semi_major_axis_mas", "ratio":
            report_figure(rows, "companion", name, 0.05)
    elif kind == "discs":
        for array_ in "GRAVITY", "AMBER":
            own = [row for row in rows if row["truth"]["kind"] == array_]
            found = np.array(
                [row["figures"].get("line position_angle_deg", [np.nan] * 2) for row in own]
            ).reshape(-1, 2)
            off = abs((found[:, 0] - [row["truth"]["angle"] for row in own] + 180) % 360 - 180)
            l1, mira = (
                np.nanmedian([row["truth"].get(key, np.nan) for row in own])
                for key in ("l1", "l1_of_mira")
            )
            counts = np.isfinite(off).sum(), np.sum(off < 5), np.sum(off < 2 * found[:, 1])
            print(f"{array_}, of {len(own)}:", "found {}, within 5° {}, 2σ {};".format(*counts))
            print(f"  median {np.nanmedian(off):.1f}°, L1 {l1:.3f}; MiRA's {mira:.3f}")
    else:
        gained = {
            "a line": lambda name, _: name.startswith("line"),
            "a motion": lambda name, _: "_at_mjd" in name,
            "a colour": lambda name, x: name.endswith(" slope") and abs(x[0]) > 3 * x[1],
        }
        for what, test in gained.items():
            print(
                what,
                [row["number"] for row in rows if any(test(*x) for x in row["figures"].items())],
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("file", type=Path)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    options.file.touch()
    rows = [json.loads(line) for line in options.file.read_text().splitlines()]
    for number in range(len(rows), options.count):
        line = json.dumps(run(options.kind, number, options.seed), default=float)
        rows.append(json.loads(line))
        with options.file.open("a") as file:
            print(line, file=file)
    report(options.kind, rows[: options.count])
