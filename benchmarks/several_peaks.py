"""Joint phasing of random sets of scans, against phasing each peak alone.

    python benchmarks/several_peaks.py smooth:100-119 dislocated:100-109 --alone

Families are those of `peak_sets.draw`. With --alone, each peak is also phased by itself, and the
results are combined with the true twins and positions.
"""

import argparse
import time

import numpy as np
from scipy import ndimage

import pirates_fast as pf
from pirates_fast.diffraction.analysis.defects import closed
from pirates_fast.diffraction.analysis.gradients import PhaseGradient
from pirates_fast.diffraction.analysis.grids import typical_of
from pirates_fast.diffraction.analysis.refraction import Refraction
from simulators.peak_sets import draw, placed, relative_error, scores, symmetric


def slopes_alone(result, grain, places, smoothing):
    """Of one peak's G·u at these true places, as `strain_map` finds them, and then smoothed."""
    geometry, x = result.pattern.geometry, result.object
    edges, magnitude = 1e9 * geometry.voxel_matrix, abs(x) / typical_of(abs(x))
    sign, r = placed(magnitude, edges, grain)
    x = Refraction(x, closed(magnitude > 0.5), geometry, "Au", None).corrected(sign < 0)
    index = np.linalg.solve(sign * edges, (places - r[0, 0, 0]).T)
    slopes = [
        ndimage.map_coordinates(ndimage.gaussian_filter(a, smoothing), index, None, 1, "nearest")
        for a in PhaseGradient(magnitude > 0.5).slopes(x)
    ]
    return -np.transpose(slopes) @ np.linalg.inv(edges)


def alone(case, places):
    """The error is the better of those with and without smoothing."""
    began = time.process_time()
    results = [pf.retrieve(pattern) for pattern in case.patterns]
    seconds, truth = time.process_time() - began, symmetric(case.grain.distortion(places))

    def error(smoothing):
        slopes = [slopes_alone(one, case.grain, places, smoothing) for one in results]
        found = np.einsum("ih,hpj->pij", np.linalg.pinv(case.peaks), slopes)
        return relative_error(symmetric(found), truth)

    return {
        "error alone": min(map(error, (0, 0.7))),
        "seconds alone": seconds,
        "converged alone": "".join("ny"[one.converged] for one in results),
    }


def measure(case, options):
    began = time.process_time()
    result = pf.retrieve_jointly(case.patterns)
    row = {"seconds": time.process_time() - began, "converged": result.converged}
    figures, places = scores(pf.strain_map(result, material="Au"), case.grain)
    row |= figures | (alone(case, places) if options.alone else {})
    shown = (
        f"{name} {x:.3g}" if isinstance(x, float) else f"{name} {x}" for name, x in row.items()
    )
    print(f"{case.name}; {', '.join(shown)}; {result.failure or ''}", flush=True)
    return row


def summarise(rows):
    def column(name):
        return np.array([row[name] for row in rows if name in row])

    is_right = (column("error") < 0.15) & (abs(column("volume")) < 0.03)
    print(
        f"{len(rows)} sets: {is_right.sum()} right, {column('converged').sum()} converged, ", end=""
    )
    print(f"{(column('converged') & ~is_right).sum()} of them not right")
    for name in dict.fromkeys(name for row in rows for name in row):
        if (values := column(name)).dtype.kind == "f":
            print(
                f"{name}: median {np.median(values):.3g}, {values.min():.3g} to {values.max():.3g}"
            )
    print(
        f"true twin in {(column('twin') > 0).sum()}; Burgers vector in {column('burgers').sum():g}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="+", help="FAMILY:FIRST-LAST")
    parser.add_argument("--alone", action="store_true")
    options = parser.parse_args()
    for family, _, seeds in (text.partition(":") for text in options.sets):
        first, _, last = seeds.partition("-")
        summarise(
            [measure(draw(family, n), options) for n in range(int(first), int(last or first) + 1)]
        )
