"""The whole `pirates phase` command on three public patterns, with default settings.

PIRATES_TEST_DATA=FOLDER python benchmarks/beamlines.py [ring logo crystal]
"""

import os
import sys
from pathlib import Path

import numpy as np
from scipy import fft, ndimage

import pirates_fast as pf
from harness.commands import timed

FOLDER = Path("build/beamlines")


def phase(path, label, *options):
    output = FOLDER / f"{label}.cxi"
    seconds, megabytes = timed("phase", path, "-o", output, *options)
    result = pf.read_retrieval(output)
    print(f"{label}: {seconds:.0f} s, {megabytes:.0f} MB; {result.failure or 'converged'}")
    print(f"  {result.summary}\n  {result.trust.summary}", flush=True)
    return result.presented


def ring(data):
    support = phase(data / "hawk_ring.h5", "ring").support
    print(f"  its support encloses {(ndimage.binary_fill_holes(support) & ~support).sum()} pixels")


def logo(data):
    power = abs(phase(data / "logo5mu_20sec.edf", "logo").object) ** 2
    shape = fft.rfft2(pf.read_support(data / "logo5mu_support.edf"))
    overlaps = (fft.irfft2(fft.rfft2(power, (512, 512)) * s).max() for s in (shape, shape.conj()))
    print(f"  {max(overlaps) / power.sum():.1%} of its power lies in the known support")


def crystal(data):
    path = data / "aps34idc_scan54.npz"
    scan = "--scan", f"{data / 'aps34idc.spec'}::54", "--direct-beam", "256,256"
    first, second = (phase(path, f"seed {n}", *scan, "--seed", str(n)).object for n in (0, 1))
    print(f"  the two correlate at {np.sqrt(1 - pf.object_error(first, second, 10) ** 2):.3f}")


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    cases = {case.__name__: case for case in (ring, logo, crystal)}
    for name in sys.argv[1:] or cases:
        cases[name](Path(os.environ["PIRATES_TEST_DATA"], "diffraction"))
