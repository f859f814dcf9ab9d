"""The sky kernel against its twin in float64, whose parts test_sky.py checks against textbooks."""

from dataclasses import replace

import pytest
import torch

import pirates_fast as pf
from dispatches import why_not_replayable
from oracle import relative
from pirates_fast.ops.sky import SkyOp
from pirates_fast.ops.sky_twin import twin_light, twin_misfit
from random_skies import changed, doubled, exact_cost, random_sky

SKIES = [
    {},
    {"size": 37, "cells": 24, "batch": 35, "companions": 0, "members": False},
    {"size": 5, "cells": 16, "polarised": False, "batch": 1},
    {"cells": 0, "companions": 1},
]


def placed(place, *values):
    sky, *rest = (changed(value, lambda x: x.to(place.device)) for value in values)
    return SkyOp(sky, place.backend), *rest


def assert_alike(found, exact, sky):
    """Section by section, or the largest would hide the rest."""
    for source in sky.source.split(sky.sections):
        if (own := source[source >= 0].long()).numel():
            assert relative(found.cpu()[:, own], exact[:, own]) < 1e-4


@pytest.mark.parametrize("settings", SKIES)
def test_the_cost_and_its_gradient(place, settings):
    sky, data, x = random_sky(**settings)
    op, own, points = placed(place, sky, data, x)
    (values, gradients), exact = op.cost(own)(points), exact_cost(sky, data, x)
    assert relative(values.cpu(), exact[0]) < 1e-5
    assert_alike(gradients, exact[1], sky)


@pytest.mark.parametrize("settings", SKIES)
def test_the_light_and_its_transpose(place, settings):
    sky, _, x = random_sky(**settings)
    op, points = placed(place, sky, x)
    torch.manual_seed(0)
    cotangents = [torch.randn_like(y) for y in twin_light(sky, x)]

    def light_and_gradient(light, x):
        outputs = light(x := x.clone().requires_grad_())
        total = sum((y * d.to(y)).sum() for y, d in zip(outputs, cotangents, strict=True))
        return [y.detach().cpu() for y in outputs], torch.autograd.grad(total, x)[0]

    def exact(x):
        return light_and_gradient(lambda x: twin_light(doubled(sky), x), x.double())

    (light, gradient), (exact_light, exact_gradient) = light_and_gradient(op, points), exact(x)
    for found, wanted in zip(light, exact_light, strict=True):
        assert (found - wanted).norm() <= 1e-5 * wanted.norm()
    assert_alike(gradient, exact_gradient, sky)
    about_one = op.transpose(points[0])([d.to(place.device) for d in cotangents])
    assert_alike(about_one, exact(x[:1].expand_as(x))[1], sky)


def test_the_twins_gradient_is_that_of_its_values():
    sky, data, x = map(doubled, random_sky())
    assert torch.autograd.gradcheck(twin_misfit(sky, data), x.requires_grad_(), fast_mode=True)


def test_threads_change_nothing_and_a_call_can_be_replayed():
    sky, data, x = random_sky(batch=5)
    cost, before, found = SkyOp(sky).cost(data), torch.get_num_threads(), []
    for threads in 1, 3:
        torch.set_num_threads(threads)
        found.append(cost(x)[1].clone())
    torch.set_num_threads(before)
    assert torch.equal(*found)
    assert not why_not_replayable(lambda: cost(x))


def test_unknowns_that_are_not_finite_give_a_cost_that_is_not(place):
    op, data, x = placed(place, *random_sky())
    x[0, op.sky.source[0]], x[1, op.sky.source[-40:-10].max()] = 1e30, torch.nan
    assert op.cost(data)(x)[0].isfinite().tolist() == [False, False, True]


def test_refuses_what_it_cannot_read():
    sky, data, x = random_sky()
    op = SkyOp(sky, "baseline")
    for misuse in (
        lambda: op(x[:, 1:]),
        lambda: op(x.double()),
        lambda: op.cost(data)(x[:2]),
        lambda: op.cost(replace(data, counts=data.counts[1:])),
        lambda: op.transpose(x[0])([y[..., 1:] for y in op(x)]),
        lambda: SkyOp(replace(sky, gains=5), "baseline"),
    ):
        with pytest.raises(pf.InputError):
            misuse()
