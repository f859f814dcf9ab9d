"""Error, verdict and time of `retrieve` on the random population of `population.py`.

python benchmarks/phasing_population.py [--rank 3] [--count 80] [--without facets] [--starved]

Each run is stored in --folder and is not repeated, so a stopped benchmark carries on. Settings are
tuned on --seed 2, and scored on the default. Times are CPU seconds, so use one thread.
"""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import pirates_fast as pf
from pirates_fast.phasing import (
    CRYSTAL,
    ER,
    HIO,
    METHODS,
    STRAINED,
    TEXTURED,
    Facets,
    Keep,
    OnCore,
    RandomStarts,
    Recipe,
    Shrinkwrap,
)
from simulators.population import case

# Searches that are too short, or lack a proposer, so that many leaders are wrong.
STARVED = [
    Recipe(
        [OnCore([RandomStarts(4), HIO(300, Shrinkwrap()), ER(10), Keep(4)])], [CRYSTAL, TEXTURED]
    ),
    Recipe([Facets(starts=16, steps=100, slender=0)], [STRAINED, replace(TEXTURED, begin=0.55)]),
]


def without(name):
    """The default, less the recipes of this name or the fits of this kind."""
    kept = (own for own in METHODS["auto"] if own.name != name)
    kept = (replace(own, fits=[fit for fit in own.fits if fit.kind != name]) for own in kept)
    return [own for own in kept if own.fits]


def run(number, options):
    label = "starved" if options.starved else options.without or "default"
    path = options.folder / f"{label}_{options.seed}_{options.rank}_{number}.json"
    if not path.exists():
        made, settings = case(options.seed, options.rank, number), {}
        if options.starved:
            settings = {"recipe": STARVED[number % 2], "rounds": 1}
        elif options.without:
            settings = {"recipe": without(options.without)}
        start = time.process_time()
        result = pf.retrieve(pf.Pattern(made.data, made.mask), device=options.device, **settings)
        found = {"seconds": time.process_time() - start, "failure": result.failure}
        found |= {"error": pf.object_error(result.object, made.truth, 20), "labels": made.labels}
        found |= {"disagreement": result.disagreement, "rounds": result.rounds}
        path.write_text(json.dumps(found))
    return json.loads(path.read_text())


def report(name, runs):
    errors, seconds = (np.array([run[key] for run in runs]) for key in ("error", "seconds"))
    passed = np.array([not run["failure"] for run in runs])
    wrong, right = passed[errors > 0.2], passed[errors < 0.1]
    print(
        f"| {name} | {len(runs)} | {np.mean(errors < 0.15):.0%} "
        f"| {np.mean(passed & (errors < 0.15)):.0%} | {wrong.sum()} of {len(wrong)} "
        f"| {(~right).sum()} of {len(right)} | {np.median(seconds):.1f} "
        f"| {np.quantile(seconds, 0.95):.1f} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rank", type=int, default=2, choices=(2, 3))
    add("--count", type=int, default=400)
    add("--seed", type=int, default=4)
    add("--without", help="a recipe's name, or a prior's kind")
    add("--starved", action="store_true", help="make wrong leaders, to test the verdict")
    add("--jobs", type=int, default=1)
    add("--device", default="cpu")
    add("--folder", type=Path, default=Path("build/population"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(options.jobs) as pool:
        runs = list(pool.map(partial(run, options=options), range(options.count)))
    print(
        "| part | runs | under 0.15 | and converged | over 0.2, and passed "
        "| under 0.1, and refused | median CPU s | 95th percentile |"
    )
    report("all", runs)
    for label in sorted({label for run in runs for label in run["labels"][:-1]}):
        report(label, [run for run in runs if label in run["labels"]])
