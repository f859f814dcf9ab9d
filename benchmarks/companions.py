"""Dusty stars with and without a companion: which are found, and which are invented?

PIRATES_TEST_DATA=FOLDER python benchmarks/companions.py [--own 12] [--seed 100]

Each scene is seen once for each flux, at the paper's noise and at on-sky noise in turn.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

import pirates_fast as pf
from imaging import own_scene, radmc_scene, solve

FLUXES = 0, 0.003, 0.01, 0.03, 0.3  # of the star and dust together
NOISES = pf.PaperNoise(), pf.OnSkyNoise()


def with_companion(image, flux, random):
    """The image with a point on one pixel, from 15 mas beyond the limb to 85; and its place."""
    separation = random.uniform(image.star_diameter_mas / 2 + 15, 85) / image.pixel_mas
    place = separation * np.exp(2j * np.pi * random.uniform())
    north, east, stokes = round(place.real), round(place.imag), image.stokes.copy()
    stokes[0, len(stokes[0]) // 2 + north, len(stokes[0]) // 2 - east] += flux
    return replace(image, stokes=stokes / stokes[0].sum()), image.pixel_mas * complex(north, east)


def place_of(found):
    return found.separation_mas.value * np.exp(1j * np.radians(found.angle_deg.value))


def trial(scene, share, flux, seed):
    """Whether it is found; false ones; the stated limit; the flux's miss; the polarised error."""
    truth, place = with_companion(scene, flux, np.random.default_rng([31, seed]))
    result = solve(truth, seed, noise=NOISES[seed % 2])
    true = [x for x in result.companions if flux and abs(place_of(x) - place) < 5]
    miss = abs(true[0].ratio.value * (1 - share) / flux - 1) if true else np.nan
    limit = re.search(r"companion with under (.*?)%", " ".join(result.notes))
    limit = float(limit[1]) / 100 if limit else np.nan
    error = pf.evaluate(result.image, truth).polarised_error
    return bool(true), len(result.companions) - len(true), limit, miss, error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--own", type=int, default=12)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--folder", type=Path, default=Path("build/imaging"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    scenes = [own_scene(k, options.folder) for k in range(options.own)]
    scenes += [radmc_scene(k, options.folder) for k in range(6)]
    print("| flux | fits | found | false | missed above limit | limit | miss | polarised error |")
    for row, flux in enumerate(FLUXES):
        seeds = options.seed + row * (len(scenes) | 1) + np.arange(len(scenes))
        runs = [trial(*scene, flux, int(seed)) for scene, seed in zip(scenes, seeds, strict=True)]
        found, false, limits, misses, errors = np.array(runs, float).T
        above = np.count_nonzero((found == 0) & (limits < flux))
        miss = np.nanmedian(misses) if found.any() else np.nan
        print(
            f"| {flux} | {len(runs)} | {found.sum():.0f} | {false.sum():.0f} | {above} "
            f"| {np.nanmedian(limits):.4f} | {miss:.3f} | {np.median(errors):.3f} |",
            flush=True,
        )
