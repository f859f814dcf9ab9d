"""Seconds for whole fits with default settings, in Python and as commands.

python benchmarks/fits.py
"""

import tempfile
import time
from math import pi
from pathlib import Path

import numpy as np

import pirates_fast as pf
from commands import timed
from scenes import scene

STRAINS = "quadratic", "saddle", "gaussian", "interface", "random"
EASY = {
    "256², 10⁷ photons": {"photons": 1e7},
    "64³, 10⁸ photons": {"dimensions": 3, "photons": 1e8},
}
STRAINED = {
    "128², 8π of strain": {"size": 64, "photons": 1e7, "phase_range": 8 * pi},
    "64³, 4π of strain": {"dimensions": 3, "photons": 1e8, "phase_range": 4 * pi},
}


def report(name, fit, inputs, *command):
    seconds = []
    for data in inputs:
        start = time.perf_counter()
        fit(data)
        seconds.append(time.perf_counter() - start)
    whole, megabytes = timed(*command)
    in_python = f"{np.median(seconds):.2f} | {max(seconds):.2f}"
    print(f"| {name} | {in_python} | {whole:.1f} | {megabytes:.0f} |", flush=True)


def phasing(name, crystals, folder):
    pf.write_crystal(crystals[1], path := folder / "crystal.npz", overwrite=True)
    patterns = [crystal.data for crystal in crystals]
    report(name, pf.retrieve, patterns, "phase", path, "-o", folder / "out.cxi")


def easy(folder):
    for name, settings in EASY.items():
        phasing(
            name, [pf.make_crystal(pf.CrystalSettings(**settings), n) for n in range(7)], folder
        )


def strained(folder):
    for name, settings in STRAINED.items():
        each = (pf.CrystalSettings(strain=strain, **settings) for strain in STRAINS)
        phasing(name, [pf.make_crystal(own, n) for n, own in enumerate(each)], folder)


def imaging(folder):
    seen = [
        pf.observe(scene(n), pf.mask_coverage("g18", 750e-9), pf.PaperNoise()) for n in range(3)
    ]
    pf.write_oifits(seen[1], path := folder / "g18.oifits", overwrite=True)
    report("g18", pf.reconstruct, seen, "reconstruct", path, "-o", folder / "out.fits")


if __name__ == "__main__":
    print("| work | median s | most s | command s | MB |")
    with tempfile.TemporaryDirectory() as temporary:
        for part in easy, strained, imaging:
            part(Path(temporary))
