"""Whole fits with default settings: in Python, on the torch twins, and as commands."""

import os
import time
from functools import partial
from importlib.util import find_spec
from math import pi
from unittest import mock

import numpy as np

import pirates_fast as pf
from simulators.scenes import scene

from .commands import timed
from .dispatches import Dispatches
from .rows import OURS, Row
from .timing import paper_step_seconds

_STRAINS = "quadratic", "saddle", "gaussian", "interface", "random"
_EASY = {
    "256², 10⁷ photons": {"photons": 1e7},
    "64³, 10⁸ photons": {"dimensions": 3, "photons": 1e8},
}
_STRAINED = {
    "128², 8π of strain": {"size": 64, "photons": 1e7, "phase_range": 8 * pi},
    "64³, 4π of strain": {"dimensions": 3, "photons": 1e8, "phase_range": 4 * pi},
}
_MOST_SECONDS = 20  # for one pattern, after which its error shows that it was cut short
_COMMAND_RUNS = 3
_FORMS = {
    OURS: {},
    "native, graphed": {"PIRATES_CUDA_GRAPHS": "1"},
    "twins": {"PIRATES_BACKEND": "torch"},
}


def fit_row(work, case, device, fits, error_of, twins=False):
    """Each of `fits` in each form, in turns. error_of(number, result) is not timed."""
    row = Row(work, case, device)
    for number, fit in enumerate(fits):
        for form in [OURS] + ["native, graphed"] * (device == "cuda") + ["twins"] * twins:
            with mock.patch.dict(os.environ, _FORMS[form]):
                start = time.perf_counter()
                result = fit()
                row.add(form, time.perf_counter() - start, error=error_of(number, result))
    return row


def command_row(case, device, *arguments):
    row = Row("command", case, device)
    for _ in range(_COMMAND_RUNS):
        row.add(OURS, *timed(*arguments, "--device", device))
    return row


def _counts(fit):
    with Dispatches() as seen:
        fit()
    return {"kernels": seen.kernels, "scalars read": seen.scalars, "arrays read": seen.arrays}


def imaging(device, folder):
    truths = [scene(number) for number in range(3)]
    seen = [pf.observe(x, pf.mask_coverage("g18", 750e-9), pf.PaperNoise()) for x in truths]
    fits = [partial(pf.reconstruct, observation, device=device) for observation in seen]

    def error_of(number, result):
        return pf.evaluate(result.image, truths[number]).polarised_error

    def in_paper_steps(row):
        if device == "cpu":
            row.figures["paper steps"] = row.median(OURS) / paper_step_seconds()
        return row

    counts = [_counts(fit) for fit in fits]  # which also warms up
    default = fit_row("reconstruct", "g18", device, fits, error_of, twins=True)
    default.figures = {name: np.median([own[name] for own in counts]) for name in counts[0]}
    default.figures["s at most"] = max(default.seconds[OURS])
    yield in_paper_steps(default)

    row = fit_row(
        "reconstruct", "g18, 32 samples", device, [partial(fits[0], samples=32)], error_of
    )
    row.figures["default fits"] = row.median(OURS) / default.seconds[OURS][0]
    yield row

    if find_spec("astropy"):
        pf.write_oifits(seen[1], path := folder / "g18.oifits", overwrite=True)
        arguments = "reconstruct", path, "-o", folder / "g18.fits"
        yield in_paper_steps(command_row("reconstruct, g18", device, *arguments))


def _retrievals(case, device, crystals, twins=False):
    fits = [
        partial(pf.retrieve, crystal.data, device=device, time_limit=_MOST_SECONDS)
        for crystal in crystals
    ]

    def error_of(number, result):
        return pf.object_error(result.object, crystals[number].truth, 20)

    return fit_row("retrieve", case, device, fits, error_of, twins)


def _plain(settings, count):
    return [pf.make_crystal(pf.CrystalSettings(**settings), number) for number in range(count)]


def _strained(settings, strains=_STRAINS):
    each = (pf.CrystalSettings(strain=strain, **settings) for strain in strains)
    return [pf.make_crystal(own, number) for number, own in enumerate(each)]


def phasing(device, folder):
    for case, settings in (_EASY | _STRAINED).items():
        crystals = _plain(settings, 5) if case in _EASY else _strained(settings)
        first = case == next(iter(_EASY))
        # Counting also warms up.
        counts = _counts(partial(pf.retrieve, crystals[0].data, device=device)) if first else {}
        row = _retrievals(case, device, crystals, twins=first)
        row.figures = counts | {"s at most": max(row.seconds[OURS])}
        yield row
        if case in _EASY and find_spec("astropy"):
            np.save(path := folder / "pattern.npy", crystals[1].data)
            yield command_row(f"phase, {case}", device, "phase", path, "-o", folder / "out.cxi")


def large_patterns(device):
    settings = {"dimensions": 3, "size": 64, "photons": 1e9}
    yield _retrievals("128³, 10⁹ photons", device, _plain(settings, 3))
    strained = _strained(settings | {"phase_range": 4 * pi}, _STRAINS[:2])
    yield _retrievals("128³, 4π of strain", device, strained)
