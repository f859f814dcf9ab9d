"""From raw frames to strain, for each bundled diffractometer, two rocking axes, and 2θ from 20° to
90°, with the peak off centre and the pattern cropped and binned.

python benchmarks/strain.py [strained | gold | energy] [NUMBER ...]

`gold` is a crystal of about 400 nm that refracts and has no strain. `energy` scans the energy.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import pirates_fast as pf
from simulators.bragg_scans import ENERGY_EV, GOLD, BraggScan

# The beamline, the rocked motor, and the angles in the order of its circles.
CASES = [
    ("id01", "eta", {"mu": 0, "eta": 10, "phi": 30, "nu": 2, "delta": 20}),
    ("id01", "phi", {"mu": 1, "eta": 3, "phi": -50, "nu": 54, "delta": 12}),
    ("id01", "eta", {"mu": 0, "eta": 45, "phi": 5, "nu": -10, "delta": 89}),
    ("34idc", "theta", {"theta": 0.2, "chi": 90, "phi": -5, "delta": 32, "gamma": 13}),
    ("34idc", "phi", {"theta": 8, "chi": 80, "phi": 10, "delta": 6, "gamma": 21}),
    ("34idc", "theta", {"theta": 44, "chi": 70, "phi": 0, "delta": 90, "gamma": 8}),
    ("p10", "om", {"mu": 0, "om": 30, "chi": 88, "phi": 15, "gam": 9, "del": 60}),
    ("p10", "phi", {"mu": 0, "om": 2, "chi": 94, "phi": 70, "gam": 21, "del": 3}),
    ("p10", "phi", {"mu": 2, "om": 5, "chi": 84, "phi": 20, "gam": 88, "del": 15}),
]


def prepared(number, folder, side=56, **crystal):
    """A case's scan, and the pattern of this side that its raw file gives."""
    beamline, motor, angles = CASES[number]
    factors = [(1, 2, 2), (2, 1, 1), (1, 1, 1)][(number + number // 3) % 3]
    crop = side * np.array(factors)
    shape, peak = tuple(crop + (2, 10, 12)), tuple(crop // 2 + (3, -2, 9))
    direction = (-1) ** number
    scan = BraggScan(beamline, angles, motor, shape, peak, factors, direction=direction, **crystal)
    path = scan.write_bliss(Path(folder, "scan.h5"))
    return scan, pf.read_pattern(path, pf.Preparation(crop=crop, bin=factors))


def gold(number, folder, side=48, **crystal):
    shape, peak = (side,) * 3, side // 2 + np.array([1, -1, 2])
    beamline, motor, angles = CASES[number % len(CASES)]
    crystal = {"phase": 0, "pixel": 96e-6, "index": GOLD, "seed": number} | crystal
    scan = BraggScan(beamline, angles, motor, shape, peak, **crystal)
    return scan, pf.read_pattern(scan.write_bliss(Path(folder, "scan.h5")))


def energy_scan(number, folder, side=48, **crystal):
    """At a high angle, where the energy moves the detector through the peak and not past it."""
    beamline, _, angles = CASES[(2, 5, 8)[number % 3]]
    angles, peak = angles | {"energy": ENERGY_EV}, side // 2 + np.array([1, -1, 2])
    scan = BraggScan(
        beamline, angles, "energy", (side,) * 3, peak, direction=(-1) ** number, **crystal
    )
    return scan, pf.read_pattern(scan.write_bliss(Path(folder, "scan.h5")))


def scores(scan, result, material="none"):
    return scan.scores(
        [pf.strain_map(result, flip=flip, material=material) for flip in (False, True)]
    )


if __name__ == "__main__":
    kind, *numbers = sys.argv[1:] or ["strained"]
    make = {"strained": prepared, "gold": gold, "energy": energy_scan}[kind]
    with tempfile.TemporaryDirectory() as scratch:
        for case in map(int, numbers or range(3 if kind == "energy" else len(CASES))):
            scan, pattern = make(case, scratch)
            result = pf.retrieve(pattern, time_limit=30)
            rows = {"ignored": scores(scan, result)}
            if kind == "gold":
                rows["unknown"] = scores(scan, result, None)
                corrected = pf.strain_map(result, material="Au")
                rows[f"corrected, favoured {corrected.is_favoured}"] = scan.scores([corrected])
            print(scan.beamline, scan.motor, result.failure or "converged")
            for refraction, row in rows.items():
                figures = ", ".join(f"{name} {x:.3g}" for name, x in row.items())
                print(f"  refraction {refraction}: {figures}", flush=True)
