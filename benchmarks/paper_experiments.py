"""The PIRATES paper's experiments, on priors of its network and the RADMC-3D scenes.

python benchmarks/paper_experiments.py {exact,noise,freezing,depth} PRIOR... [--device cuda]

PIRATES_TEST_DATA must be set. Rows are medians over the scenes; docs/paper-network.md has them.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

import pirates_fast as pf

SHORT = {"steps": 300}
DEFAULT = {"prior": "bundled"}
EXPERIMENTS = {
    "exact": {"all layers": {}, "default": DEFAULT},
    "noise": {
        "no EWC": {},
        "EWC": {"ewc": 1e10},
        "automatic EWC": {"ewc": "auto"},
        "default": DEFAULT,
    },
    "freezing": {
        "none frozen": SHORT,
        **{f"first {n}": SHORT | {"freeze_first": n} for n in (3, 6)},
        **{f"last {n}": SHORT | {"freeze_last": n} for n in (3, 6)},
    },
    "depth": {"all layers": SHORT},
}


def scores(path, noisy, settings):
    """Both stages' polarised and dust errors, the steps and the seconds."""
    names = ["noisy", "errors"] if noisy else ["exact"]
    vectors = (np.load(path.with_suffix(f".{name}.npy")) for name in names)
    seen, truth = pf.Observation(pf.mask_coverage("g18", 750e-9), *vectors), pf.read_image(path)
    start = time.perf_counter()
    result = pf.reconstruct(seen, pixel_mas=2, size=128, **settings)
    seconds = time.perf_counter() - start
    first, final = (pf.evaluate(image, truth) for image in (result.stage1, result.image))
    errors = first.polarised_error, final.polarised_error, first.dust_error, final.dust_error
    return *errors, result.steps, seconds


def report(name, rows):
    columns = np.transpose(rows)
    form = "| {} | {:.3f} | {:.3f} | {:.2f} | {:.2f} | {:.0f} | {:.1f} |"
    print(form.format(name, *np.median(columns, 1)))
    print(f"  polarised, each: {columns[0].round(3)} to {columns[1].round(3)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("priors", nargs="+", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--cases", nargs="+", help="only these rows")
    parser.add_argument("--scene", default="*", help="only this one")
    options = parser.parse_args()
    cases = EXPERIMENTS[options.experiment]
    scenes = sorted(Path(os.environ["PIRATES_TEST_DATA"]).glob(f"scenes/{options.scene}.fits"))
    print("| case | polarised: stage 1 | stage 2 | dust: stage 1 | stage 2 | steps | s |")
    for prior in options.priors:
        for case in options.cases or cases:
            settings = {"prior": prior, "device": options.device} | cases[case]
            rows = [scores(path, options.experiment == "noise", settings) for path in scenes]
            report(f"{prior.stem}, {case}", rows)
