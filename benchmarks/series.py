"""A crystal whose strain rises to 12π, phased as a series and each scan alone, in at most 60 s.

python benchmarks/series.py [2 3] [--series-only]
"""

import sys
import time
from functools import partial

import numpy as np
from scipy import fft

import pirates_fast as pf

RANGES = np.pi * np.array([0.5, 2, 4, 6, 8, 10, 12])


def scans(rank, seed, ranges=RANGES):
    """Patterns and their objects. The crystal is drawn on a finer grid than the voxels."""
    random, side, photons = np.random.default_rng(seed), *{2: (128, 1e7), 3: (128, 1e8)}[rank]
    r = (np.indices((side,) * rank, np.float32).T - side // 2) / (0.4 * side)
    normals = random.normal(size=(14 * rank, rank))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    inside = (r**2).sum(-1) < 1
    for normal in normals[: 3 * rank]:
        inside &= r @ normal < random.uniform(0.55, 0.8)
    a, b = r @ normals[-1], r @ normals[-2]
    field = (r**2).sum(-1) + 0.5 * a * b + 0.3 * a**3
    design = np.column_stack([r[inside], np.ones(inside.sum())])
    field = field[inside] - design @ np.linalg.lstsq(design, field[inside])[0]
    middle, window = (slice(side // 2, -side // 2),) * rank, (slice(side // 4, -side // 4),) * rank
    for span in ranges:
        fine = np.zeros(inside.shape, np.complex64)
        fine[inside] = np.exp(1j * span * field / np.ptp(field))
        spectrum = fft.fftshift(fft.fftn(fft.ifftshift(np.pad(fine, side // 2))))[middle]
        truth = np.fft.fftshift(np.fft.ifftn(np.fft.ifftshift(spectrum)))[window]
        mean = abs(spectrum).astype(float) ** 2
        yield pf.prepare(random.poisson(mean * photons / mean.sum())), truth


def twin_and_place(x, truth):
    """Whether x is nearer to the truth's twin than to it, and where its middle lies."""
    spectrum = np.fft.fftn(abs(x))
    direct, twin = (
        np.fft.ifftn(spectrum * own).real.max()
        for own in (np.fft.fftn(abs(truth)).conj(), np.fft.fftn(abs(truth)))
    )
    weights = abs(x) ** 2
    return bool(twin > direct), np.tensordot(np.indices(x.shape), weights, x.ndim) / weights.sum()


def timed(work, pattern):
    start = time.process_time()
    return work(pattern), time.process_time() - start


if __name__ == "__main__":
    for rank in map(int, [word for word in sys.argv[1:] if word.isdigit()] or (2, 3)):
        for seed in range(3 if rank == 2 else 1):
            series = pf.Series()
            for span, (pattern, truth) in zip(RANGES, scans(rank, seed), strict=True):
                result, seconds = timed(series, pattern)
                is_twin, place = twin_and_place(result.object, truth)
                line = f"{rank}D, crystal {seed}, {span / np.pi:4.1f} pi: "
                line += f"error {pf.object_error(result.object, truth):.3f}, "
                line += f"twin {is_twin:d} at {place.round(1)}, {seconds:.2f} s"
                line += " (not converged)" * (not result.converged)
                if "--series-only" not in sys.argv and span > RANGES[0]:
                    alone, seconds = timed(partial(pf.retrieve, time_limit=60), pattern)
                    error = pf.object_error(alone.object, truth)
                    line += f"; alone {error:.3f}, {seconds:.2f} s"
                print(line, flush=True)
