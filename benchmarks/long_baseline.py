"""The figures of docs/imaging-accuracy.md in Stokes I. They need PIRATES_TEST_DATA.

python benchmarks/long_baseline.py [files] [young] [contest] [singles] [polaris] [ring] [search]

The last two compare with PMOIRED, which must be installed.
"""

import contextlib
import io
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from astropy.io import fits

import pirates_fast as pf
from harness import scores
from harness.commands import timed
from simulators import stokes_i_scenes as scenes

DATA = Path(os.environ["PIRATES_TEST_DATA"])
FILES = {
    "FS CMa": ("long_baseline/fs_cma/*", "HD45677"),
    "MWC 275": ("long_baseline/mwc275*", "MWC 275", "HD163296"),
    "MWC 480": ("long_baseline/mwc480*",),
    "AX Cir": ("oifits/pionier_AXCir*",),
    "o Leo": ("long_baseline/gravity_oLeo*",),
    "2008 contest": ("oifits/contest2008*",),
    "NIRISS": ("oifits/niriss*",),
    "far companion": ("long_baseline/simulated_far*",),
    "alpha Cen A": ("oifits/pionier_alphaCenA*",),
    "Polaris": ("long_baseline/mircx_polaris*",),
    "pi Gru": ("oifits/pionier_piGru*",),
    "2004 contest": ("oifits/contest2004_data1.oifits",),
}


def paths(name):
    return sorted(map(str, DATA.glob(FILES[name][0])))


def read(name):
    return pf.read_observation(paths(name), target=list(FILES[name][1:]) or None)


def files():
    """Whole commands, with default settings."""
    for name, (_, *targets) in FILES.items():
        with tempfile.TemporaryDirectory() as folder:
            output, options = Path(folder, "a.fits"), [f"--target={x}" for x in targets]
            seconds, megabytes = timed("reconstruct", *paths(name), *options, "-o", output)
            result = pf.read_result(output)
        image = result.stokes[0], result.image.pixel_mas
        print(f"{name}: {seconds:.1f} s, {megabytes:.0f} MB, {result}")
        if result.limb_diameter_mas:
            print(f"  limb-darkened diameter {result.limb_diameter_mas:.4g} mas")
        if name == "2004 contest":
            truth = fits.getdata(DATA / "oifits/contest2004_data1_truth.fits")
            print(f"  contest error {scores.contest_error(*image, truth):.3f}")
        if name == "pi Gru":
            print(f"  {scores.disc_diameter(*image):.3g} mas across")


def young():
    for number, name in enumerate(["FS CMa", "MWC 275", "MWC 480"] * 2, 10):
        truth = scenes.young_star(read(name), number)
        result = pf.reconstruct(truth.observation)
        parts = {part.name: part for part in result.components}
        print(
            f"{name}: share {parts['star'].share:.3f} ({truth.share:.3f}), "
            f"slope {parts['environment'].slope:.2f} ({truth.slope:.2f}), "
            f"error {scenes.environment_error(result, truth):.3f}, "
            f"{len(result.companions)} companions, failure {result.failure}"
        )


def contest():
    like, errors = read("2004 contest"), []
    for number in range(4, 12):
        truth = scenes.contest_like(number)
        seen = scenes.observed(like, [(1, 0, scenes.of_image(truth, scenes.PIXEL_MAS))], number)
        image = pf.reconstruct(seen).image
        errors.append(scores.contest_error(image.stokes[0], image.pixel_mas, truth))
    print(f"contest errors {np.round(errors, 3)}, median {np.median(errors):.3f}")


def singles():
    """In half of them the noise is 1.5 times the errors, and V² is miscalibrated by 3%."""
    likes = [read(name) for name in ("AX Cir", "MWC 275", "NIRISS", "alpha Cen A", "FS CMa")]
    found = 0
    for number in range(100):
        like, is_bad = likes[number % 5], number % 2
        diameter = np.random.default_rng(number).uniform(0, 0.8) * like.coverage.resolution_mas
        errors = like.errors.clip(np.median(like.errors) / 2)
        star, noise = [(1, -4, scenes.of_disc(diameter))], errors * (1 + is_bad / 2)
        seen = scenes.observed(like, star, number, noise, 0.03 * is_bad)
        seen = pf.Observation(seen.coverage, seen.values, errors)
        found += bool(pf.reconstruct(seen, model="stars").companions)
    print(f"{found} of 100 single stars get a companion")


def polaris():
    result = pf.reconstruct(read("Polaris"), samples=32)
    image = result.image
    centre = (image.offsets * image.stokes[0]).sum((1, 2), keepdims=True)
    distances = np.hypot(*(image.offsets - centre)) * image.pixel_mas
    is_off = distances > 3.14 / 2 + result.beam.major_mas / 2
    print(
        f"half a beam beyond the limb: at most {result.ensemble.significance[0][is_off].max():.1f} "
        f"sigma, {image.stokes[0][is_off].sum():.1%} of the flux"
    )


def ring():
    """The model of PMOIRED's second example, a rim in a disc, refitted to the files' errors."""
    import pmoired

    model = {"star,ud": 0.1, "star,spectrum": "($WL/1.67)**-3.8", "rim,profile": "doughnut"}
    model |= {"rim,diamin": 0.0, "rim,diamout": 28, "rim,incl": 51, "rim,projang": 69}
    model |= {"rim,x": -0.5, "rim,y": 0.5, "disk,profile": "1/$R**2"}
    model |= {"disk,diamin": "$rim,diamout", "disk,diamout": "4*$rim,diamout"}
    model |= {f"disk,{key}": f"$rim,{key}" for key in ("incl", "projang", "x", "y")}
    for part, flux in ("rim", 0.83), ("disk", 0.51):
        model |= {f"{part},A": flux, f"{part},B": 2, f"{part},az projang1": -100}
        model |= {f"{part},az amp1": 1, f"{part},spectrum": f"${part},A*($WL/1.67)**${part},B"}
    with contextlib.redirect_stdout(io.StringIO()):
        own = [
            path
            for path in paths("FS CMa")
            if "HD45677" in fits.getdata(path, "OI_TARGET")["TARGET"]
        ]
        peer = pmoired.OI(own, targname="HD45677")
        peer.setupFit({"obs": ["V2", "T3PHI"]})
        held = ["star,ud", "rim,diamin", "rim,az amp1", "disk,az amp1"]
        peer.doFit(model, doNotFit=held, ftol=1e-3)
    residuals = pmoired.oimodels.residualsOI(peer._merged, peer.bestfit["best"])
    print(f"PMOIRED: chi2/N {np.mean(residuals**2):.2f} of {len(residuals)}")
    residuals = pf.reconstruct(read("FS CMa")).residuals
    print(f"pirates: chi2/N {np.mean(residuals**2):.2f} of {len(residuals)}")


def search():
    """AX Cir, on one process. PMOIRED's grids reach 35 mas, and the finer takes minutes."""
    import pmoired

    pf.reconstruct(read("NIRISS"))  # for the imports
    observation, start = read("AX Cir"), time.process_time()
    result = pf.reconstruct(observation, model="stars")
    print(f"pirates: {time.process_time() - start:.1f} CPU s; {result.summary}")
    model = {"*,ud": 0.8, "*,f": 1, "c,ud": 0.0, "c,f": 0.01, "c,x": 0, "c,y": 0}
    for step in 16, 4:
        with contextlib.redirect_stdout(io.StringIO()):
            peer = pmoired.OI(paths("AX Cir"))
            peer.setupFit({"obs": ["V2", "T3PHI"]})
            grid = {"grid": dict.fromkeys(("c,x", "c,y"), (-35, 35, step))}
            start = time.process_time()
            peer.gridFit(grid, model=model, doNotFit=["*,f", "c,ud"], multi=False)
        best = {key: round(float(peer.bestfit["best"][key]), 3) for key in ("c,x", "c,y", "c,f")}
        print(f"PMOIRED, steps of {step} mas: {time.process_time() - start:.1f} CPU s; {best}")


if __name__ == "__main__":
    parts = {f.__name__: f for f in (files, young, contest, singles, polaris, ring, search)}
    for name in sys.argv[1:] or list(parts)[:-2]:
        parts[name]()
