"""Error, verdict and time of the phasing methods, on every family of simulated patterns.

python benchmarks/phasing.py [--sets exact 4pi 3d-4pi] [--methods auto hes] [--count 15] [--jobs 2]

With PIRATES_TEST_DATA set, the sets `crystals` and `specimens` hold the files in those folders.
Each run is stored in --folder and is not repeated, so a stopped benchmark carries on. Settings are
tuned on --seed 100, and scored on the default.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

import pirates_fast as pf
from pirates_fast.phasing import METHODS
from simulators.families import FAMILIES, SHARED, shared_files

LIMITS = 0.05, 0.1, 0.12, 0.15


def run(name, method, number, options):
    path = options.folder / f"{name}_{method}_{options.seed}_{number}.npz"
    if not path.exists():
        pattern, truth = (FAMILIES | SHARED)[name](options.seed, number)
        split = "real-imaginary" if name == "cells" and method == "double-dip" else None
        start = time.process_time()
        result = pf.retrieve(
            pattern, method, split=split, rounds=options.rounds, device=options.device
        )
        seconds = time.process_time() - start
        error = pf.object_error(result.object, truth)
        found = {"object": result.object, "truth": truth, "converged": result.converged}
        np.savez(
            path,
            error=error,
            seconds=seconds,
            report="\n".join([*result.report, result.failure or ""]),
            **found,
        )
    return dict(np.load(path))


def columns(runs):
    return (np.array([run[key] for run in runs]) for key in ("error", "seconds", "converged"))


def report(name, method, runs):
    errors, seconds, converged = columns(runs)
    shares = " | ".join(f"{np.mean(errors < limit):.0%}" for limit in LIMITS)
    print(
        f"| {name} | {method} | {len(runs)} | {np.median(errors):.3f} | {errors.max():.3f} "
        f"| {shares} | {converged.mean():.0%} | {errors[converged].max(initial=0):.3f} "
        f"| {np.median(seconds):.1f} | {seconds.max():.1f} |",
        flush=True,
    )


def report_verdicts(method, runs):
    errors, _, converged = columns(runs)
    wrong, right = converged[errors > 0.2], converged[errors < 0.1]
    print(
        f"{method}, {len(runs)} runs: converged in {wrong.sum()} of {len(wrong)} with an error "
        f"over 0.2, and in {right.sum()} of {len(right)} under 0.1"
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
    add("--sets", nargs="+", default=list(FAMILIES), choices=[*FAMILIES, *SHARED])
    add("--methods", nargs="+", default=["auto"], choices=METHODS)
    add("--count", type=int, default=15)
    add("--seed", type=int, default=0, help="of the simulations")
    add("--rounds", type=int)
    add("--jobs", type=int, default=1, help="processes, which share the threads")
    add("--device", default="cpu")
    add("--folder", type=Path, default=Path("build/phasing"))
    add("--figure", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    threads = max(1, torch.get_num_threads() // options.jobs)
    print(
        f"| set | method | runs | median error | worst | under {' | '.join(map(str, LIMITS))} "
        "| converged | worst converged | median CPU s | most |"
    )
    results = {}
    with ProcessPoolExecutor(
        options.jobs, get_context("spawn"), torch.set_num_threads, (threads,)
    ) as pool:
        futures = {
            (name, method): [
                pool.submit(run, name, method, number, options)
                for number in range(len(shared_files(name)) if name in SHARED else options.count)
            ]
            for name in options.sets
            for method in options.methods
        }
        for key, own in futures.items():
            results[key] = [future.result() for future in own]
            report(*key, results[key])
    for method in options.methods:
        report_verdicts(method, [run for name in options.sets for run in results[name, method]])
    if options.figure:
        draw(results, options.figure)
