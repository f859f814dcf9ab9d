"""Default reconstructions of a random population of stars, and their scores.

python benchmarks/star_population.py [--count 400] [--seed 4] [--worth] [--jobs 2]

Each fit is stored in --folder and is not repeated, so a stopped run carries on. Seeds 0 to 3 are
for tuning. --worth takes each move away in turn, from the cases whose sky it helped to make.
Times are CPU seconds, so use one thread.
"""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import pirates_fast as pf
from simulators.random_stars import draw

FIGURES = "star diameter_mas", "dust share", "dust radius_mas"


class Signed(pf.Move):
    """A move that adds its name to the `lineage` of each sky that it proposes."""

    def __init__(self, move):
        self.move, self.once, self.urgency = move, move.once, move.urgency
        self.name = type(move).__name__

    def __call__(self, fit):
        return (x._replace(make=partial(self.signed, x.make, fit)) for x in self.move(fit))

    def signed(self, make, fit):
        model = make()
        model.sky.lineage = [*getattr(fit.sky, "lineage", []), self.name]
        return model


def stored(options, without, number):
    path = options.folder / f"{without or 'default'}_{options.seed}_{number}.json"
    if not path.exists():
        path.write_text(json.dumps(run(number, options.seed, without), default=float))
    return json.loads(path.read_text())


def run(number, seed, without=None):
    case = draw(number, seed)
    row, begun = {"number": number, "truth": case.truth}, time.process_time()
    moves = map(
        Signed, pf.default_moves("bundled" if case.observation.coverage.polarised else None)
    )
    settings = {"moves": [move for move in moves if move.name != without], "device": "cpu"}
    try:
        result = pf.reconstruct(case.observation, star_diameter_mas=case.given_mas, **settings)
    except Exception as error:
        return row | {"exception": repr(error), "seconds": time.process_time() - begun}
    limits = result.detection and result.detection.limits
    return row | {
        "seconds": time.process_time() - begun,
        "failure": result.failure,
        "dust": bool(result.detected) or result.kind == "image",
        "lineage": getattr(result.sky, "lineage", []),
        "parts": result.sky.labels,
        "figures": {f"{x.part} {x.name}": [x.value, x.error] for x in result.parameters},
        "companions": [[x.value for x in companion] for companion in result.companions],
        "dust_limit": limits and [x.tolist() for x in limits],
        "limits": result.limits and [x.tolist() for x in result.limits],
    }


def misses(row):
    """Each figure's distance from the truth, in its stated errors."""
    truth, figures = row["truth"], row["figures"]
    round_ = 1 if "star axis_ratio" in figures else truth["axis_ratio"] ** -0.5
    wanted = {FIGURES[0]: truth["diameter"] * round_}
    if row["dust"] and truth["share"]:
        wanted[FIGURES[1]] = truth["share"]
        wanted |= {FIGURES[2]: truth["radius"]} if truth["dust"] in ("shell", "ring") else {}
    return {
        name: (figures[name][0] - value) / (figures[name][1] or 1e-30)
        for name, value in wanted.items()
        if name in figures
    }


def companions(row):
    """How many are false, and whether one that was missed is above its limit. Equal stars may
    exchange their roles."""
    truth = row["truth"]
    true = np.array([complex(north, east) for east, north, _ in truth["companions"]])
    found = np.array([r * np.exp(1j * np.radians(angle)) for r, angle, _ in row["companions"]])
    stars, ratios = np.r_[0, true], [1, *(x[2] for x in truth["companions"])]
    near = [
        abs(found[:, None] + centre - stars) < 0.6 * truth["resolution"]
        for centre, ratio in zip(stars, ratios, strict=True)
        if ratio > 0.7
    ]
    near = max(near, key=lambda pairs: pairs.any(1).sum())
    above = row["limits"] and any(
        ratio > np.interp(abs(place), *row["limits"], left=1, right=1)
        for place, ratio, seen in zip(true, ratios[1:], near.any(0)[1:], strict=True)
        if not (seen or near[:, 0].any())
    )
    return int((~near.any(1)).sum()), bool(above)


def is_dust_above_limit(row):
    truth, limit = row["truth"], row["dust_limit"]
    if row["dust"] or not limit or truth["dust"] not in ("shell", "ring"):
        return False
    if not np.ndim(limit):
        return truth["share"] > limit
    return truth["share"] > np.interp(truth["radius"], *limit, left=1, right=1)


def scores(rows):
    """For each measure, the number of cases that it applies to, and those that went wrong."""
    done = [row for row in rows if "exception" not in row]
    tests = {
        "exceptions": (rows, lambda row: "exception" in row),
        "failed fits": (done, lambda row: row["failure"]),
        "clear dust missed": (
            [x for x in done if x["truth"]["chi2"] >= 100],
            lambda x: not x["dust"],
        ),
        "bare stars with dust": ([x for x in done if not x["truth"]["share"]], lambda x: x["dust"]),
        "false companions": (done, lambda row: companions(row)[0]),
        "limits below the truth": (done, lambda x: companions(x)[1] or is_dust_above_limit(x)),
    }
    for name in FIGURES:
        having = [row for row in done if name in misses(row) and not row["failure"]]
        for n in 2, 4:
            tests[f"{name} beyond {n}σ"] = (
                having,
                lambda x, name=name, n=n: abs(misses(x)[name]) > n,
            )
    return {
        name: (len(cases), [row["number"] for row in cases if is_wrong(row)])
        for name, (cases, is_wrong) in tests.items()
    }


def report(rows):
    for name, (count, wrong) in scores(rows).items():
        print(
            f"| {name} | {len(wrong)} of {count} | {len(wrong) / max(count, 1):.1%} |", wrong[:14]
        )
    seconds = np.array([row["seconds"] for row in rows])
    print(f"CPU-seconds: median {np.median(seconds):.2f}, mean {seconds.mean():.2f}, ", end="")
    print(f"slowest twentieth from {np.quantile(seconds, 0.95):.2f}")


def is_wrong(row):
    """By any measure but 2σ, which chance alone exceeds."""
    return any(wrong for name, (_, wrong) in scores([row]).items() if "2σ" not in name)


def report_worth(rows, each):
    print("| move | cases that it shaped | wrong | wrong without it |")
    for name in sorted({name for row in rows for name in row.get("lineage", [])}):
        own = [row for row in rows if name in row.get("lineage", [])]
        without = each(name, [row["number"] for row in own])
        wrong = (sum(map(is_wrong, some)) for some in (own, without))
        print(f"| {name} | {len(own)} |", " | ".join(map(str, wrong)), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=400)
    add("--seed", type=int, default=4)
    add("--worth", action="store_true")
    add("--jobs", type=int, default=1)
    add("--folder", type=Path, default=Path("build/stars"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(options.jobs) as pool:

        def each(without, numbers):
            return list(pool.map(partial(stored, options, without), numbers))

        report(rows := each(None, range(options.count)))
        if options.worth:
            report_worth(rows, each)
