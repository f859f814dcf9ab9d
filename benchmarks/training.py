"""Examples a second of training, with their making and the checkpoint.

python benchmarks/training.py [--probes FILE] [--device cuda] [--width 200]

It uses only the public interface, so it also times an earlier release that is on the path.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import pirates_fast as pf


def seconds_per_round(probes, folder, settings, device, clock):
    """The median of all rounds but the first, which warms up."""
    ends = []
    pf.train(
        probes,
        folder / "prior.safetensors",
        settings,
        device=device,
        overwrite=True,
        progress=lambda *_: ends.append(clock()),
    )
    return np.median(np.diff(ends))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--probes", help="a probe set (default: 12 made on the spot)")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--networks", nargs="+", default=["compact", "paper"])
    parser.add_argument("--width", type=int, default=32, help="of the paper's network")
    parser.add_argument("--examples", type=int, default=256, help="in a round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    networks = {"compact": pf.NetworkSettings(), "paper": pf.PaperSettings(options.width)}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if not (probes := options.probes):
            pf.make_probes(probes := folder / "probes.h5", pf.ProbeSettings(12, noise=0.3))
        for name in options.networks:
            settings = pf.TrainSettings(
                options.rounds, options.examples, network=networks[name], fisher_batches=1
            )
            seconds = seconds_per_round(probes, folder, settings, options.device, clock)
            print(f"{name}: {options.examples / seconds:.1f} examples a second", flush=True)
