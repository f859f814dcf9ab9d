"""Accuracy, time and memory of the whole `pirates reconstruct` command.

python benchmarks/reconstruction.py [--scenes 6] [--prior FILE]

With PIRATES_TEST_DATA set, it also runs the RADMC-3D scenes and the VAMPIRES files.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits

import pirates_fast as pf
import scores
from commands import timed
from scenes import scene
from timing import paper_step_seconds


def simulate(number, path):
    image, coverage = scene(number), pf.mask_coverage("g18", 750e-9)
    pf.write_oifits(pf.observe(image, coverage, pf.PaperNoise(), number), path, overwrite=True)
    return image.target.name, image.stokes, image.star_diameter_mas / 2


def run(folder, *arguments):
    """The result's HDUs, and the command's seconds and peak megabytes."""
    output = folder / "result.fits"
    seconds, megabytes = timed("reconstruct", *arguments, "-o", output)
    return fits.HDUList.fromstring(output.read_bytes()), seconds, megabytes


def dusty_stars(folder, cases, prior):
    print(f"{'':18}stage 1: pol.  dust  final: pol.  dust  diameter  χ²/N      s     MB")
    rows = []
    for name, truth, radius, arguments in cases:
        hdus, *cost = run(folder, *arguments, "--pixel", "2mas", "--size", "128", "--prior", prior)
        errors = [scores.stokes_errors(hdus[k].data, truth, radius) for k in ("STAGE1", 0)]
        header = hdus[0].header
        rows.append([*np.ravel(errors), header["STARDIAM"] / radius / 2, header["CHI2AWAY"], *cost])
        show(name, rows[-1], "" if header["FITOK"] else "  FAILED")
    for summary in np.median, np.max:
        show(summary.__name__, summary(rows, 0), "")


def show(name, row, remark):
    form = "{:18}{:13.3f}{:6.3f}{:13.3f}{:6.3f}{:10.3f}{:6.3g}{:7.1f}{:7.0f}"
    print(form.format(name, *row) + remark, flush=True)


def own_cases(folder, count):
    for number in range(count):
        kind, truth, radius = simulate(number, folder / "scene.oifits")
        yield f"{number} {kind}", truth, radius, [folder / "scene.oifits"]


def radmc_cases(data):
    for path in sorted(data.glob("scenes/*.fits")):
        truth, header = fits.getdata(path, header=True)
        vector = [path.with_suffix(".noisy.npy"), "--errors", path.with_suffix(".errors.npy")]
        yield (
            path.stem,
            truth,
            header["STARRAD"],
            [*vector, "--mask", "g18", "--wavelength", "750nm", "--angle", "0deg"],
        )


def vampires_cases(data):
    folder = data / "vampires"
    files = {
        "three IDL files": ("ring_i30", "*PABinNum*", "--angle 20deg,55deg,110deg"),
        "dpp file": ("bipolar", "*.npz", "--angle 40deg --wavelength 610nm,670nm,720nm,760nm"),
        "old IDL file": ("ring_i30", "*_old_*", "--wavelength 750nm"),
    }
    for name, (shown, pattern, options) in files.items():
        truth, header = fits.getdata(data / f"scenes/{shown}.fits", header=True)
        star = "--star-diameter", f"{2 * header['STARRAD']}mas"
        yield (
            name,
            truth,
            header["STARRAD"],
            [*sorted(folder.glob(pattern)), *options.split(), *star],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=6)
    parser.add_argument("--prior", default="bundled")
    options = parser.parse_args()
    print(f"50 Adam steps of the paper's network: {50 * paper_step_seconds():.1f} s")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if "PIRATES_TEST_DATA" in os.environ:
            data = Path(os.environ["PIRATES_TEST_DATA"])
            dusty_stars(folder, radmc_cases(data), options.prior)
            dusty_stars(folder, vampires_cases(data), options.prior)
        if options.scenes:
            dusty_stars(folder, own_cases(folder, options.scenes), options.prior)
