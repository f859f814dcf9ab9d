"""Every comparison of speed, on the CPU and on CUDA where it is present.

python benchmarks/speed.py [--parts PART ...] [--devices cpu] [--release FOLDER]

Kernels' outputs are checked against each other before they are timed, and whole fits are listed
with their errors. The table, its JSON and a plot go to --folder. Peers that are not installed are
left out: finufft, cohere-core, PyNX, virgil-astro and MiRA. The contest needs PIRATES_TEST_DATA.
"""

import argparse
import sys
import tempfile
import time
import traceback
from functools import partial
from itertools import chain
from pathlib import Path

import torch

from harness import descent, facets, fits, jobs, magnitude, observables, peers, report

QUOTED = "kernels", "imaging", "phasing", "peers", "start-up"  # by docs/speed.md
OTHERS = "training", "sweep", "large", "contest", "probes"
CPU_ONLY = "peers", "start-up", "contest", "probes"


def sources(device, folder, release):
    """For each part, the functions that give its rows."""
    on_device = {
        "kernels": [kernel.headline for kernel in (observables, magnitude, descent, facets)],
        "sweep": [observables.sweep, magnitude.sweep],
        "imaging": [partial(fits.imaging, folder=folder)],
        "phasing": [partial(fits.phasing, folder=folder)],
        "large": [fits.large_patterns],
        "training": [partial(jobs.training, release=release)],
    }
    return {part: [partial(one, device) for one in own] for part, own in on_device.items()} | {
        "peers": [partial(peers.pynx, folder), partial(peers.cohere, folder)],
        "contest": [partial(peers.contest, folder)],
        "start-up": [partial(jobs.start_up, folder)],
        "probes": [jobs.probes],
    }


def measure(options, folder):
    """Whether every part ran. One that fails does not stop the others."""
    rows, all_ran = [], True
    for part in options.parts:
        start = time.perf_counter()
        for source in chain.from_iterable(
            sources(device, folder, options.release)[part]
            for device in options.devices
            if device == "cpu" or part not in CPU_ONLY
        ):
            try:
                for row in source():
                    rows.append(row)
                    print(report.line(row), flush=True)
            except Exception:
                all_ran = False
                traceback.print_exc()
        report.save(rows, options.folder)
        print(f"{part} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return all_ran


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    present = ["cpu"] + ["cuda"] * torch.cuda.is_available()
    parser.add_argument("--parts", nargs="+", default=QUOTED, choices=QUOTED + OTHERS)
    parser.add_argument("--devices", nargs="+", default=present, choices=present)
    parser.add_argument("--folder", type=Path, default=Path("build/speed"))
    parser.add_argument("--release", help="a folder with an earlier pirates_fast, for training")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    print(report.HEADER)
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not measure(options, Path(temporary)))
