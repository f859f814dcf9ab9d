"""What would keep a GPU waiting, counted on the CPU."""

from dataclasses import replace

import pytest
import torch

import pirates_fast as pf
from harness.dispatches import Dispatches, why_not_replayable
from pirates_fast.diffraction.algorithms import double_dip, facets
from pirates_fast.diffraction.model.calibration import Calibration
from pirates_fast.phasing import (
    HIO,
    RAAR,
    STRAINED,
    DoubleDip,
    Facets,
    MaximumLikelihood,
    Problem,
    RandomStarts,
    Shrinkwrap,
    State,
)


@pytest.fixture
def state():
    made = pf.make_crystal(pf.CrystalSettings(size=32, photons=1e7))
    problem = Problem((Calibration(pf.Pattern(made.data)).peak,))
    return RandomStarts(2)(State(problem, torch.zeros(0), torch.Generator(), lambda now: None))


def test_an_easy_crystal_takes_few_kernels_and_read_backs():
    made = pf.make_crystal(pf.CrystalSettings(photons=1e7), 3)
    with Dispatches() as seen:
        assert pf.retrieve(made.data, device="cpu").converged
    assert seen.kernels <= 7500
    assert seen.scalars <= 200


@pytest.mark.parametrize(
    "stage",
    [
        HIO(400, Shrinkwrap(), ceiling=(1, 2)),
        RAAR(400, Shrinkwrap()),
        MaximumLikelihood(),
        STRAINED,
    ],
)
def test_more_steps_read_back_and_upload_no_more(state, stage):
    stage(state)
    counts = []
    for steps in 400, 800:
        with Dispatches() as seen:
            replace(stage, steps=steps)(state)
        counts.append((seen.read_backs, seen.uploads))
    assert counts[0] == counts[1]


BRIEF = replace(DoubleDip().growth, steps=3)


@pytest.mark.parametrize(
    ("module", "stage"),
    [(facets, Facets(starts=4, steps=30)), (double_dip, DoubleDip(growth=BRIEF))],
)
def test_the_generators_steps_can_be_replayed(monkeypatch, state, module, stage):
    reasons = []

    def checked(step, device):
        def call(*inputs):
            reasons.append(why_not_replayable(lambda: step(*inputs)))
            return step(*inputs)

        return call

    monkeypatch.setattr(module, "replayed", checked)
    stage(state)
    assert set(reasons) == {""}
