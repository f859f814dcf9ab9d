"""Training, probes, and the time that commands take to start."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pirates_fast as pf
from pirates_fast.scattering.probes import scene_probes

from .commands import timed_python
from .rows import OURS, Row

_RADMC_SECONDS = 50  # for one image of 97³ cells, at 2 to 5% noise
_PROBE_SCENES = 60


def training(device, release):
    """The seconds of an example, by benchmarks/training.py, here and in an earlier `release`."""
    command = [sys.executable, Path(__file__).parents[1] / "training.py", "--device", device]
    paths = {OURS: os.environ.get("PYTHONPATH", "")} | ({"release": release} if release else {})
    rows = {}
    for form, path in paths.items():
        environment = os.environ | {"PYTHONPATH": path}
        said = subprocess.check_output(command, env=environment, text=True)
        for network, rate in re.findall(r"(\w+): ([\d.]+) examples a second", said):
            row = rows.setdefault(network, Row("train", f"{network} network", device))
            row.add(form, 1 / float(rate))
    for row in rows.values():
        row.figures["examples a second"] = 1 / row.median(OURS)
        yield row


def probes():
    """CPU time, as a mean over scenes: a few cost far more than the rest."""
    start = time.process_time()
    count = sum(
        len(scene_probes(k, pf.ProbeSettings(seed=1))["stokes"]) for k in range(_PROBE_SCENES)
    )
    seconds = {
        OURS: [(time.process_time() - start) / count],
        "RADMC-3D, quoted": [_RADMC_SECONDS],
    }
    yield Row("probe", f"mean of {count}", "cpu", seconds, threads=1)


def start_up(folder):
    pattern = pf.make_crystal(pf.CrystalSettings(photons=1e7))
    pf.write_crystal(pattern, folder / "pattern.npz", overwrite=True)
    image = pf.StokesImage(pf.demo_stokes(), 2.0)
    pf.write_oifits(pf.observe(image, pf.mask_coverage("g18", 750e-9)), folder / "a.oifits", True)
    programs = {
        "--help": ["-m", "pirates_fast", "--help"],
        "info, OIFITS": ["-m", "pirates_fast", "info", folder / "a.oifits"],
        "info, 256² pattern": ["-m", "pirates_fast", "info", folder / "pattern.npz"],
        "import torch, and nothing else": ["-c", "import os, torch; os._exit(0)"],
    }
    for case, arguments in programs.items():
        row = Row("command", case, "cpu")
        for _ in range(3):
            row.add(OURS, *timed_python(*arguments))
        yield row
