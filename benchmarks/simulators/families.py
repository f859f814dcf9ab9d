"""The families of simulated patterns on which phasing is scored."""

import os
from functools import partial
from math import pi
from pathlib import Path

import numpy as np

import pirates_fast as pf

from . import cells
from .flaws import flawed

WHOLE = pf.Preparation(crop="none")  # so that the object has the truth's voxels
OUTLINES = "symmetric", "winterbottom", "irregular"
STRAINS = "quadratic", "saddle", "gaussian", "interface", "random"


def paper(seed, number, **settings):
    crystal = pf.make_crystal(pf.CrystalSettings(seed=seed, **settings), number)
    return pf.Pattern(crystal.data, crystal.mask), crystal.truth


def spoilt(seed, number, **settings):
    crystal = pf.make_crystal(pf.CrystalSettings(seed=seed, **settings), number)
    return pf.prepare(flawed(crystal.data, np.random.default_rng(number))), crystal.truth


def drawn(make, photons, seed, number):
    random = np.random.default_rng(1000 + 1000 * seed + number)
    truth = make(random)
    return pf.Pattern(cells.pattern(truth, random, photons)), truth


def shared(folder, seed, number):
    path = shared_files(folder)[number]
    return pf.read_pattern(path, WHOLE), np.load(path)["truth"]


def shared_files(folder):
    return sorted(Path(os.environ["PIRATES_TEST_DATA"], folder).glob("*.npz"))


def specimen(seed, number, monitored=False, **settings):
    """A tuple of values is gone through in turn. Their lengths share no factor."""
    rank = settings.get("dimensions", 2)
    usual = {"outline": OUTLINES, "strain": STRAINS, "phase_range": (pi / 2, pi)}
    usual |= {"size": 64, "photons": 1e7} if rank == 2 else {"photons": 1e8}
    chosen = {
        name: value[number % len(value)] if isinstance(value, tuple) else value
        for name, value in (usual | settings).items()
    }
    crystal = pf.make_crystal(pf.CrystalSettings(seed=seed, **chosen), number)
    known = {"masks": {"beamstop": crystal.mask}, "monitor": crystal.monitor if monitored else None}
    return pf.prepare(crystal.data, WHOLE, **known), crystal.truth


REAL = {"strain": None, "phase_range": 2 * pi}
SPECIMENS = {
    "mild": {"photons": 1e6, "outline": "symmetric"},
    "2pi": {"phase_range": 2 * pi},
    "4pi": {"phase_range": 4 * pi},
    "8pi": {"phase_range": 8 * pi},
    "15pi": {"phase_range": 15 * pi},
    "dislocated": {
        "phase_range": (pi, 2 * pi, 3 * pi, 4 * pi),
        "dislocations": (1, 2, 1, 1, 3, 1, 2),
    },
    "concave": {"outline": "concave", "phase_range": (pi, 3 * pi)},
    "pair": {"outline": "pair"},
    "shell": {"interior": "shell"},
    "twin": {"interior": "twin"},
    "soft": {"interior": "soft"},
    "particle": REAL | {"interior": "particle", "oversampling": 4.5, "beamstop": (3, 4.5)},
    "blur": {"blur": (0.5, 0.8), "phase_range": 2 * pi},
    "spots": {"spots": (1, 2)},
    "hot-rows": {"hot_rows": (1, 2)},
    "tight": {"oversampling": (1.7, 2.0)},
    "dim": {"photons": (1e5, 3e5)},
    "bright": {"photons": 1e9, "phase_range": 3 * pi},
}
FAMILIES = {
    "exact": paper,
    "noisy": partial(paper, photons=1e7),
    "uneven": partial(paper, photons=1e7, uneven=True),
    "beamstop": partial(paper, photons=1e7, beamstop=3),
    "faint": partial(paper, photons=1e5),
    "3d": partial(paper, dimensions=3, photons=3e5),
    "3d-easy": partial(paper, dimensions=3, photons=1e8),
    "flawed": partial(spoilt, photons=1e7),
    "3d-flawed": partial(spoilt, dimensions=3, photons=3e5),
    "cells": partial(drawn, cells.cell, 1e7),
    "textured": partial(drawn, cells.textured, 1e7),
    **{name: partial(specimen, **own) for name, own in SPECIMENS.items()},
    **{f"3d-{name}": partial(specimen, dimensions=3, **own) for name, own in SPECIMENS.items()},
    "3d-drift": partial(specimen, dimensions=3, flux_drift=0.4),
    "3d-monitored": partial(specimen, dimensions=3, flux_drift=0.4, monitored=True),
}
"""Each makes a pattern and its truth from a seed and a number."""
SHARED = {folder: partial(shared, folder) for folder in ("crystals", "specimens")}
