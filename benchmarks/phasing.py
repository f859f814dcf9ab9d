"""Error and time of the phasing methods on simulated objects: the Double DIP paper's comparison.

python benchmarks/phasing.py [--sets exact noisy] [--methods auto hes] [--count 50] [--jobs 2]

With PIRATES_TEST_DATA set, the set `files` holds the crystals in that folder. Each run is stored in
--folder and is not repeated, so a stopped benchmark carries on.
"""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

import cells
import pirates_fast as pf
from flaws import flawed
from pirates_fast.diffraction.simulation.crystals import diffract
from timing import interleaved

METHODS = ["auto", "double-dip", "hes", "raar", "dip", "hio"]
CRYSTALS = {
    "exact": {},
    "noisy": {"photons": 1e7},
    "uneven": {"photons": 1e7, "uneven": True},
    "beamstop": {"photons": 1e7, "beamstop": 3},
    "faint": {"photons": 1e5},
    "3d": {"dimensions": 3, "photons": 3e5},
    "flawed": {"photons": 1e7},
    "3d-flawed": {"dimensions": 3, "photons": 3e5},
}
OTHERS = {
    "cells": (cells.cell, 1e7),
    "exact-cells": (cells.cell, None),
    "textured": (cells.textured, 1e7),
}


def files():
    return sorted(Path(os.environ["PIRATES_TEST_DATA"], "crystals").glob("*.npz"))


def case(name, number):
    if name == "files":
        return pf.read_pattern(files()[number]), np.load(files()[number])["truth"]
    if name in CRYSTALS:
        crystal = pf.make_crystal(pf.CrystalSettings(**CRYSTALS[name]), number)
        if name.endswith("flawed"):
            return pf.prepare(flawed(crystal.data, np.random.default_rng(number))), crystal.truth
        return pf.Pattern(crystal.data, crystal.mask), crystal.truth
    make, photons = OTHERS[name]
    random = np.random.default_rng(1000 + number)
    truth = make(random)
    return pf.Pattern(*diffract(truth, random, photons)), truth


def run(name, method, number, folder, device):
    path = folder / f"{name}_{method}_{number}.npz"
    if not path.exists():
        pattern, truth = case(name, number)
        split = "real-imaginary" if "cells" in name and method == "double-dip" else None
        start = time.perf_counter()
        result = pf.retrieve(pattern, method, split=split, device=device)
        seconds = time.perf_counter() - start
        error = pf.object_error(result.object, truth)
        found = {"object": result.object, "truth": truth, "converged": result.converged}
        np.savez_compressed(path, error=error, seconds=seconds, **found)
    return dict(np.load(path))


def torch_evaluation_seconds():
    """The unit of the time budget: torch's loss and gradient at 128² → 256²."""
    amplitudes = torch.rand(256, 256)
    x = torch.randn(128, 128, dtype=torch.complex64, requires_grad=True)

    def job():
        modulus = torch.fft.fft2(x, amplitudes.shape, norm="ortho").abs()
        torch.autograd.grad((modulus - amplitudes).square().sum(), x)

    return np.median(interleaved({"job": job})["job"])


def report(name, method, runs):
    errors, seconds, converged = (
        np.array([run[key] for run in runs]) for key in ("error", "seconds", "converged")
    )
    print(
        f"| {name} | {method} | {len(runs)} | {np.median(errors):.3f} | {errors.max():.3f} "
        f"| {np.mean(errors < 0.05):.0%} | {np.mean(errors < 0.15):.0%} | {converged.mean():.0%} "
        f"| {errors[converged].max(initial=0):.3f} | {np.median(seconds):.1f} "
        f"| {seconds.max():.1f} |",
        flush=True,
    )


def lined_up(x, truth):
    """The object or its twin, moved by whole pixels and turned in phase to match the truth."""
    twins = x, np.flip(x).conj()
    overlaps = np.array([np.fft.ifftn(np.fft.fftn(truth) * np.fft.fftn(t).conj()) for t in twins])
    best = np.unravel_index(abs(overlaps).argmax(), overlaps.shape)
    moved = np.roll(twins[best[0]], best[1:], range(x.ndim))
    return moved * overlaps[best] / np.vdot(x, x)


def draw(results, path):
    """Every error of each set, and the magnitude and phase of the last set's crystal 9."""
    names, methods = (list(dict.fromkeys(keys)) for keys in zip(*results, strict=True))
    figure = Figure(figsize=(13, 8), layout="constrained")
    top, bottom = figure.subfigures(2)
    for axes, name in zip(top.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for place, method in enumerate(methods):
            errors = np.array([run["error"] for run in results[name, method]]).clip(1e-4)
            axes.plot(place + np.linspace(-0.25, 0.25, len(errors)), errors, ".", markersize=4)
            axes.hlines(np.median(errors), place - 0.35, place + 0.35, "black")
        axes.set(title=name, yscale="log", ylim=(8e-5, 1.2), ylabel="object error")
        axes.set_xticks(range(len(methods)), methods)
    shown = {method: results[names[-1], method][:10][-1] for method in methods}
    truth = shown[methods[0]]["truth"]
    objects = {f"truth ({names[-1]})": truth} | {
        f"{method}: {run['error']:.3f}": lined_up(run["object"], truth)
        for method, run in shown.items()
    }
    grid = bottom.subplots(2, len(objects), subplot_kw={"xticks": [], "yticks": []})
    for (above, below), (title, x) in zip(grid.T, objects.items(), strict=True):
        x = x[len(x) // 2] if x.ndim == 3 else x
        above.imshow(abs(x), vmin=0, vmax=1.3 * abs(truth).max())
        phase = np.ma.array(np.angle(x), mask=abs(x) < 0.2 * abs(truth).max())
        below.imshow(phase, "twilight", vmin=-np.pi, vmax=np.pi, interpolation="nearest")
        above.set_title(title)
    grid[0, 0].set_ylabel("magnitude")
    grid[1, 0].set_ylabel("phase")
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sets", nargs="+", default=["exact", "noisy"], choices=[*CRYSTALS, *OTHERS, "files"])
    add("--methods", nargs="+", default=METHODS, choices=METHODS)
    add("--count", type=int, default=50)
    add("--jobs", type=int, default=1, help="processes, which share the threads")
    add("--device", default="cpu")
    add("--folder", type=Path, default=Path("build/phasing"))
    add("--figure", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    threads = max(1, torch.get_num_threads() // options.jobs)
    print(f"torch's loss and gradient at 256²: {1e3 * torch_evaluation_seconds():.3f} ms")
    print(f"{options.jobs} jobs of {threads} threads")
    print(
        "| set | method | runs | median error | worst | under 0.05 | under 0.15 | converged "
        "| worst converged | median s | most s |"
    )
    results = {}
    with ProcessPoolExecutor(
        options.jobs, get_context("spawn"), torch.set_num_threads, (threads,)
    ) as pool:
        for name in options.sets:
            for method in options.methods:
                futures = [
                    pool.submit(run, name, method, number, options.folder, options.device)
                    for number in range(len(files()) if name == "files" else options.count)
                ]
                results[name, method] = [future.result() for future in futures]
                report(name, method, results[name, method])
    if options.figure:
        draw(results, options.figure)
