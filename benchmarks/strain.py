"""From raw frames to strain, for each bundled diffractometer, two rocking axes, and 2θ from 20° to
90°, with the peak off centre and the pattern cropped and binned.

python benchmarks/strain.py [NUMBER ...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import pirates_fast as pf
from bragg_scans import BraggScan

# The beamline, the rocked motor, and the angles in the order of its circles.
CASES = [
    ("id01", "eta", {"mu": 0, "eta": 10, "phi": 30, "nu": 2, "delta": 20}),
    ("id01", "phi", {"mu": 1, "eta": 3, "phi": -50, "nu": 54, "delta": 12}),
    ("id01", "eta", {"mu": 0, "eta": 45, "phi": 5, "nu": -10, "delta": 89}),
    ("34idc", "theta", {"theta": 0.2, "chi": 90, "phi": -5, "delta": 32, "gamma": 13}),
    ("34idc", "phi", {"theta": 8, "chi": 80, "phi": 10, "delta": 6, "gamma": 21}),
    ("34idc", "theta", {"theta": 44, "chi": 70, "phi": 0, "delta": 90, "gamma": 8}),
    ("p10", "om", {"mu": 0, "om": 30, "chi": 88, "phi": 15, "gam": 9, "del": 60}),
    ("p10", "phi", {"mu": 0, "om": 2, "chi": 4, "phi": 70, "gam": 21, "del": 3}),
    ("p10", "phi", {"mu": 2, "om": 5, "chi": -6, "phi": 20, "gam": 88, "del": 15}),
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


def scores(scan, result):
    return scan.scores([pf.strain_map(result, flip=flip) for flip in (False, True)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for case in map(int, sys.argv[1:] or range(len(CASES))):
            scan, pattern = prepared(case, scratch)
            result = pf.retrieve(pattern)
            found = ", ".join(f"{name} {x:.3g}" for name, x in scores(scan, result).items())
            print(*CASES[case][:2], found, result.failure or "", flush=True)
