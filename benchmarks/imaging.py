"""The PIRATES paper's experiments, on structured scenes that training never sees.

python benchmarks/imaging.py [--count 30] [--jobs 2] [--cases default exact ...] [--figure FILE]

A case may also be the path of a prior, which is how networks of several depths are compared. Each
scene and run is stored in --folder and is not repeated, so a stopped benchmark carries on.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

import pirates_fast as pf
import pixel_grid
from pirates_fast.interferometry.data.image import azimuthal
from scenes import scene

METHODS = {"default": {}, "untrained": {"prior": "none"}, "pixels": {"pixels": True}}
INSTRUMENTS = {"": {}, "g9-": {"mask": "g9"}, "610nm-": {"wavelength": 610e-9}}
CASES = {
    "stage1": {"stage": 1},
    **{a + b: INSTRUMENTS[a] | METHODS[b] for a in INSTRUMENTS for b in METHODS},
    "no-ewc": {"ewc": 0},
    "exact": {"exact": True},
    "exact-no-errors": {"exact": True, "errors": False},
    "noisy-stage1": {"noise": 10, "stage": 1},
    "noisy": {"noise": 10},
    "noisy-no-ewc": {"noise": 10, "ewc": 0},
    "freeze-first": {"freeze_first": 4},
    "freeze-last": {"freeze_last": 4},
}
CASES["default"] = {"samples": 32}
GALLERY = ["stage1", "default", "noisy", "untrained", "pixels"]


def solve(
    truth,
    seed,
    mask="g18",
    wavelength=750e-9,
    noise=1,
    exact=False,
    errors=True,
    pixels=False,
    **settings,
):
    """The image, and an ensemble's members if there are any."""
    coverage = pf.mask_coverage(mask, wavelength)
    seen = pf.observe(truth, coverage, pf.PaperNoise(noise), seed)
    if exact:
        seen = replace(pf.observe(truth, coverage), errors=seen.errors if errors else None)
    if pixels:
        return pixel_grid.reconstruct(seen), None
    result = pf.reconstruct(seen, pixel_mas=2, size=128, device="cpu", **settings)
    return result.image, result.ensemble and result.ensemble.stokes


def coverage_of(members, truth):
    """The share of dusty pixels whose true I, Q and U lie within 2σ, at 6 mas resolution."""
    members, true = (gaussian_filter(x, 3 / 2.3548, axes=(-2, -1)) for x in (members, truth.stokes))
    dust = true[0] * (2 * np.hypot(*truth.offsets) > truth.star_diameter_mas / 2 + 10)
    within = abs(members.mean(0) - true) < 2 * members.std(0, ddof=1)
    return within[:, dust > 0.1 * dust.max()].mean(1)


def truth_of(number, folder):
    if not (path := folder / f"{number}.fits").exists():
        pf.write_image(scene(number), path)
    return pf.read_image(path)


def run(case, number, folder, steps=None):
    if not (path := folder / f"{Path(case).stem}_{number}.npz").exists():
        truth = truth_of(number, folder)
        image, members = solve(truth, number, **CASES.get(case, {"prior": case, "steps": steps}))
        scores = pf.evaluate(image, truth)
        figures = [scores.polarised_error, scores.dust_error, np.mean(scores.ssim[1:])]
        figures.append(abs((image.star_diameter_mas or np.nan) / truth.star_diameter_mas - 1))
        within = [np.nan] * 3 if members is None else coverage_of(members, truth)
        np.savez(path, figures=figures, within=within, stokes=image.stokes.astype(np.float32))
    return dict(np.load(path))


def report(case, runs):
    figures, within = (np.array([run[key] for run in runs]) for key in ("figures", "within"))
    median, worst = np.median(figures, 0), figures.max(0)
    print(
        f"| {case} | {median[0]:.3f} | {worst[0]:.3f} | {median[1]:.3f} | {worst[1]:.3f} "
        f"| {median[2]:.3f} | {median[3]:.1%} | {worst[3]:.1%} |",
        flush=True,
    )
    if not np.isnan(within).any():
        least, most = within.mean(1).min(), within.mean(1).max()
        print(f"  I, Q, U within 2σ: {within.mean(0).round(3)}; by scene {least:.2f} to {most:.2f}")


def draw(folder, path):
    """Qφ of the first scene of each shape."""
    figure = Figure(figsize=(12, 12.3), layout="constrained")
    grid = figure.subplots(6, 1 + len(GALLERY), subplot_kw={"xticks": [], "yticks": []})
    for number, row in enumerate(grid):
        truth = truth_of(number, folder)
        runs = {case: run(case, number, folder) for case in GALLERY}
        cubes = {f"{case}: {run['figures'][0]:.2f}": run["stokes"] for case, run in runs.items()}
        limit = abs(azimuthal(truth.stokes)).max()
        for axes, (title, cube) in zip(
            row, ({truth.target.name: truth.stokes} | cubes).items(), strict=True
        ):
            axes.imshow(azimuthal(cube)[0], "RdBu_r", vmin=-limit, vmax=limit, origin="lower")
            axes.set_title(title)
    figure.savefig(path, dpi=70)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cases", nargs="+", default=list(CASES), help=f"of {', '.join(CASES)}")
    add("--count", type=int, default=30)
    add("--jobs", type=int, default=1, help="processes, which share the threads")
    add("--folder", type=Path, default=Path("build/imaging"))
    add("--steps", type=int, help="the most, for a case that is a prior")
    add("--figure", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    threads = max(1, torch.get_num_threads() // options.jobs)
    print("| case | polarised error | worst | dust error | worst | SSIM | diameter off | worst |")
    with ProcessPoolExecutor(
        options.jobs, get_context("spawn"), torch.set_num_threads, (threads,)
    ) as pool:
        for case in options.cases:
            futures = [
                pool.submit(run, case, n, options.folder, options.steps)
                for n in range(options.count)
            ]
            report(case, [future.result() for future in futures])
    if options.figure:
        draw(options.folder, options.figure)
