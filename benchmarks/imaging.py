"""Imaging of structured scenes that training never sees, and of RADMC-3D's.

python benchmarks/imaging.py [--count 30] [--radmc] [--cases default on-sky ...] [--figure FILE]

Each scene and run is stored in --folder and is not repeated, so a stopped benchmark carries on.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

import pirates_fast as pf
from harness import pixel_grid
from pirates_fast.interferometry.data.image import azimuthal
from simulators.scenes import scene_and_share

CASES = {
    "default": {},
    "on-sky": {"noise": pf.OnSkyNoise()},
    "on-sky-no-i": {"noise": pf.OnSkyNoise(), "stokes_i": False},
    "on-sky-baselines": {"noise": pf.OnSkyNoise(on_baselines=True)},
    "on-sky-faults": {"noise": pf.OnSkyNoise(), "faults": pf.Faults(0.9, 0.01, -0.005)},
    "on-sky-samples": {"noise": pf.OnSkyNoise(), "samples": 32},
    "exact-no-errors": {"noise": None},
    "g9": {"mask": "g9"},
    "610nm": {"wavelength": 610e-9},
    "all-layers": {"layers": "all"},
    "ewc": {"ewc": "auto"},
    "untrained": {"prior": "none"},
    "pixels": pixel_grid.settings(),
}
GALLERY = ["default", "on-sky", "on-sky-no-i", "untrained", "pixels"]
PAPER_NOISE = pf.PaperNoise()


def solve(
    truth,
    seed,
    mask="g18",
    wavelength=750e-9,
    noise=PAPER_NOISE,
    faults=None,
    stokes_i=True,
    **settings,
):
    coverage = pf.mask_coverage(mask, wavelength)
    seen = pf.observe(truth, coverage, noise, seed, faults)
    if not stokes_i:  # the diameter is then known as well as the fit assumes
        seen = seen.select(~coverage.within(["vis2", "closure"]))
        error = np.random.default_rng([2, seed]).normal(1, 0.02)
        settings["star_diameter_mas"] = error * truth.star_diameter_mas
    return pf.reconstruct(seen, pixel_mas=2, size=128, device="cpu", **settings)


def coverage_of(members, truth):
    """The share of dusty pixels whose true I, Q and U lie within 2σ, at 6 mas resolution."""
    members, true = (gaussian_filter(x, 3 / 2.3548, axes=(-2, -1)) for x in (members, truth.stokes))
    dust = true[0] * (2 * np.hypot(*truth.offsets) > truth.star_diameter_mas / 2 + 10)
    within = abs(members.mean(0) - true) < 2 * members.std(0, ddof=1)
    return within[:, dust > 0.1 * dust.max()].mean(1)


def own_scene(number, folder):
    """The image and its dust's share."""
    if not (path := folder / f"{number}.fits").exists():
        image, share = scene_and_share(number)
        np.save(path.with_suffix(".npy"), share)
        pf.write_image(image, path)
    return pf.read_image(path), float(np.load(path.with_suffix(".npy")))


def radmc_scene(number, folder):
    """Each of the six in turn, with new noise in each round. Their dust's share is not known."""
    path = sorted(Path(os.environ["PIRATES_TEST_DATA"]).glob("scenes/*.fits"))[number % 6]
    return replace(pf.read_image(path), target=pf.Target(path.stem)), np.nan


def run(case, number, options):
    name = f"{case}_{options.scene.__name__}_{number}.npz"
    if not (path := options.folder / name).exists():
        truth, share = options.scene(number, options.folder)
        result = solve(truth, number, **CASES[case])
        first, final = (pf.evaluate(image, truth) for image in (result.stage1, result.image))
        found = np.array([result.star_diameter_mas, result.dust_share], float)
        sigma = np.array([result.star_diameter_error_mas, result.dust_share_error], float)
        np.savez(
            path,
            errors=[first.polarised_error, final.polarised_error, final.dust_error],
            detected=bool(result.detected),
            misses=found - [truth.star_diameter_mas, share],
            sigma=sigma,
            within=coverage_of(result.ensemble.stokes, truth) if result.ensemble else [np.nan] * 3,
            stokes=result.stokes.astype(np.float32),
        )
    return dict(np.load(path))


def report(case, runs):
    errors, detected, misses, sigma, within = (
        np.array([run[key] for run in runs])
        for key in ("errors", "detected", "misses", "sigma", "within")
    )
    median, worst, covered = np.median(errors, 0), errors.max(0), (abs(misses) < 2 * sigma).sum(0)
    print(
        f"| {case} | {len(runs)} | {median[0]:.3f} | {median[1]:.3f} | {worst[1]:.2f} "
        f"| {median[2]:.3f} | {worst[2]:.2f} | {detected.sum()} | {covered[0]} | {covered[1]} |"
    )
    print(f"  each: {errors[:, 1].round(2)}; median σ: {np.median(sigma, 0).round(3)}", flush=True)
    if not np.isnan(within).any():
        least, most = within.mean(1).min(), within.mean(1).max()
        print(f"  I, Q, U within 2σ: {within.mean(0).round(3)}; by scene {least:.2f} to {most:.2f}")


def draw(options):
    """Qφ of the first scene of each shape."""
    figure = Figure(figsize=(12, 12.3), layout="constrained")
    grid = figure.subplots(6, 1 + len(GALLERY), subplot_kw={"xticks": [], "yticks": []})
    for number, row in enumerate(grid):
        truth = options.scene(number, options.folder)[0]
        runs = {case: run(case, number, options) for case in GALLERY}
        cubes = {f"{case}: {run['errors'][1]:.2f}": run["stokes"] for case, run in runs.items()}
        limit = abs(azimuthal(truth.stokes)).max()
        for axes, (title, cube) in zip(
            row, ({truth.target.name: truth.stokes} | cubes).items(), strict=True
        ):
            axes.imshow(azimuthal(cube)[0], "RdBu_r", vmin=-limit, vmax=limit, origin="lower")
            axes.set_title(title)
    figure.savefig(options.figure, dpi=70)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cases", nargs="+", default=list(CASES), choices=CASES)
    add("--count", type=int, default=30)
    add("--radmc", dest="scene", action="store_const", const=radmc_scene, default=own_scene)
    add("--folder", type=Path, default=Path("build/imaging"))
    add("--figure", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print("| case | scenes | stage 1 | polarised | worst | dust | worst | detected ", end="")
    print("| diameter in 2σ | share in 2σ |")
    for case in options.cases:
        report(case, [run(case, number, options) for number in range(options.count)])
    if options.figure:
        draw(options)
