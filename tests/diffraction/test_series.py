"""One crystal through rising strain, and through changes that no smooth phase explains."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import pirates_fast as pf
from pirates_fast.cli.main import main
from series import RANGES, scans, twin_and_place


def test_rising_strain_is_followed_without_a_search():
    stages = set()
    patterns, truths = zip(*scans(2, 4), strict=True)
    first = pf.retrieve(patterns[0])
    results = [*pf.retrieve_series(patterns[1:], first, callback=lambda at: stages.add(at.stage))]
    assert stages == {"Bend", "MaximumLikelihood"}
    twin, place = twin_and_place(first.object, truths[0])
    for result, truth in zip(results, truths[1:], strict=True):
        assert result.converged
        assert pf.object_error(result.object, truth, 10) < 0.15
        assert twin_and_place(result.object, truth) == (twin, pytest.approx(place, abs=1))


def counts(x):
    mean = np.fft.fftshift(abs(np.fft.fft2(x, (128, 128))) ** 2)
    return np.random.default_rng(0).poisson(mean * 1e7 / mean.sum())


@pytest.mark.parametrize("change", ["dislocation", "half melts", "void"])
def test_a_crystal_that_changes_is_not_taken_for_the_last(change):
    pattern, x = next(scans(2, 1, RANGES[1:]))
    row, column = np.indices(x.shape) - 30.5
    x = (
        x
        * {
            "dislocation": np.exp(1j * np.arctan2(row, column - 6)),
            "half melts": row + column < 9,
            "void": np.hypot(row - 4, column) > 5,
        }[change]
    )
    assert pf.object_error(pf.retrieve(counts(x), start=pf.retrieve(pattern)).object, x) < 0.12


@pytest.mark.parametrize("reach", [16, 22])
def test_a_lost_corner_that_the_old_shape_can_mimic(reach):
    pattern, x = next(scans(2, 2, RANGES[3:]))
    x = x * (np.indices(x.shape).sum(0) - 63 < reach)
    assert pf.object_error(pf.retrieve(counts(x), start=pf.retrieve(pattern)).object, x) < 0.12


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truths = [x for _, x in scans(2, 1, np.pi * np.array([1, 1.5, 2]))]
    with h5py.File("run.h5", "w") as file:
        for number, x in zip((8, 9, 10), truths, strict=True):
            file[f"{number}.1/measurement/camera"] = counts(x)
    sources = ["run.h5::10", "run.h5::8", "run.h5::9"]
    assert main(["phase", *sources[1:], "--series", "-o", "out"]) == 0
    main(["phase", *sources, "--series", "-o", "out"])
    first, _, last = (pf.read_retrieval(f"out/run_{number}.cxi") for number in (8, 9, 10))
    assert (first.settings["start"], last.settings["start"]) == (False, True)
    for a, b in (first.object, last.object), (first.presented.object, last.presented.object):
        overlap = np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)
        assert abs(overlap) > 0.7
        assert abs(np.angle(overlap)) < 0.2
    assert len(list(Path("out").glob("*.cxi"))) == 3

    assert (
        main(["phase", sources[1], "--start", "out/run_8.cxi", "--crop", "96", "-o", "a.cxi"]) == 0
    )
    assert main(["phase", sources[2], "--support", "a.cxi", "-o", "b.cxi"]) == 0
    assert pf.read_retrieval("a.cxi").object.shape == (48, 48)
    assert pf.object_error(pf.read_retrieval("b.cxi").object, truths[1]) < 0.1
