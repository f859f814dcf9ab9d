"""What would keep a GPU waiting, counted on the CPU."""

import os
from dataclasses import replace
from unittest import mock

import pytest
import torch

import pirates_fast as pf
from harness.dispatches import Dispatches, why_not_replayable
from pirates_fast.diffraction.algorithms import double_dip, facets
from pirates_fast.diffraction.model.calibration import Calibration
from pirates_fast.phasing import (
    HIO,
    POSITIVE,
    RAAR,
    STRAINED,
    Average,
    Defocused,
    DoubleDip,
    Facets,
    Keep,
    MaximumLikelihood,
    OnCore,
    Problem,
    RandomStarts,
    Recipe,
    Scrambled,
    Shrinkwrap,
    State,
)
from simulated_device import DEVICE, isolated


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


@isolated
def test_a_whole_fit_obeys_cudas_rules_and_is_that_of_the_cpu():
    """The default's stages take a few steps each, before the calibration and the verdict."""
    made = pf.make_crystal(pf.CrystalSettings(3, 16, photons=1e8))
    fits = [replace(fit, steps=20) for fit in (STRAINED, POSITIVE)]
    shrinkwrap = [RandomStarts(2), HIO(40, Shrinkwrap(), ceiling=(1, 2)), Keep(1)]
    recipes = [
        Recipe([OnCore(shrinkwrap)], fits),
        Recipe([Facets(starts=2, steps=4, focusing=2, keep=1, vortices=True)], fits[:1]),
        Recipe([Scrambled(1), RAAR(20), Defocused(2), Average(2, 1, HIO(2))], fits, follows=True),
    ]
    with mock.patch.dict(os.environ, PIRATES_BACKEND="torch"):
        found, expected = (
            pf.retrieve(made.data, recipe=recipes, rounds=1, device=device)
            for device in (DEVICE, "cpu")
        )
    assert found.device == DEVICE
    assert pf.object_error(found.object, expected.object) < 1e-3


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
