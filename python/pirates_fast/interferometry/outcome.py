"""The figures of a finished fit."""

import math
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..ops.backends import choose_backend
from .cube import cube_of, line_parameters
from .data.caveats import data_caveats, field_caveats
from .data.observation import BLOCKS, Observation
from .data.selection import filter_wavelengths
from .fitting.companion_moves import found_companions
from .fitting.dust_moves import dust_limits
from .fitting.ensemble import draw_ensemble, polarised_significance
from .fitting.handedness import convention_warning
from .fitting.laplace import Fit
from .fitting.model import Model
from .fitting.parameters import Parameter, other_grains, parameters_of
from .fitting.places import companion_limits
from .fitting.verdict import failure_of
from .fitting.weights import free_fields
from .likelihood.regularisers import name_of
from .result import Detection, Estimate, Result, SweepPoint, summary_of
from .sky.haze import dust_cost
from .sky.sky import summed
from .stages import Stages

_TIE = 5.0  # in cost: odds of 12 to 1


def result_of(stages: Stages, settings: dict[str, Any], executor: Executor | None) -> Result:
    """An interrupted search has judged nothing, so it gives only its sky."""
    is_done = settings["stage"] == 2 and not stages.interrupted
    model, fit = stages.model, stages.fit if is_done else None
    result = _of_model(stages, model, settings)
    if stages.search and model.points.planes == 3 and not stages.interrupted:
        result = replace(result, convention_warning=convention_warning(stages.search.best))
    if fit and stages.search:
        fit.widen_for_errors()
        result = _with_errors(result, fit, stages.search.pool)
    result = _with_channels(result, stages)
    if fit is None:
        return result
    grid, seed = stages.grid(model.sky), settings["seed"]
    try:
        if model.sky.having("dust") and model.points.planes == 3:
            result = replace(result, polarised_significance=polarised_significance(fit, grid, seed))
        if settings["samples"]:
            progress = stages.monitor.progress
            result = replace(
                result,
                ensemble=draw_ensemble(fit, grid, settings["samples"], seed, executor, progress),
            )
    except KeyboardInterrupt:
        return replace(result, interrupted=True)
    return result


@torch.no_grad()
def _of_model(stages: Stages, model: Model, settings: dict[str, Any]) -> Result:
    """What needs no posterior."""
    sky, likelihood, observation = model.sky, model.likelihood, model.setup.observation
    coverage, noise, grid = observation.coverage, likelihood.noise, stages.grid(sky)
    visibilities, is_fitted = sky.light(model.points)[0], settings["stage"] == 2
    likelihood.adapt(visibilities, steps=0)
    instrument, factors = likelihood.instrument, likelihood.instrument().exp().tolist()
    has_scale, has_offsets = (
        is_fitted and x.spread for x in (instrument.log_scale, instrument.log_offsets)
    )
    offsets = {name: x - 1 for name, x in zip(instrument.names, factors[2:], strict=False)}
    notes = data_caveats(coverage)
    if coverage.polarised or sky.kind != "stars":
        notes = field_caveats(coverage, grid.size * grid.pixel_mas) + notes
    notes += ["bandwidth smearing is modelled"] * (coverage.polarised and model.points.is_smeared)
    parameters = parameters_of(model)
    diameter = next((x.value for x in parameters if x[:2] == ("star", "diameter_mas")), None)
    weights = {name_of(cost): weight for weight, cost in model.regularisers}
    for field in free_fields(model):
        weights["prior"] = field.spread**-2
    image, environment, widening = stages.image(model), None, noise.total / noise.errors
    if stages.monitor.callback and is_fitted:
        stages.monitor(model, model.chi2())
    if sky.kind == "environment" and not coverage.polarised:
        environment = (sky.drawn(grid, "dust")[0] / sky.drawn(grid)[0].sum()).float().cpu().numpy()
    first = stages.fit.first if stages.fit and stages.fit.first else stages.first
    swept = ("dust",) if environment is not None else ()
    return Result(
        image=replace(image, star_diameter_mas=diameter, wavelength=coverage.reference_wavelength),
        stage1=stages.image(first, grid),
        observation=observation.noting(*(note for note in notes if note not in observation.notes)),
        **_by_measurement(model),
        misfit=failure_of(model) if is_fitted else None,
        kind=sky.kind,
        parameters=tuple(parameters),
        environment=environment,
        vis2_scale=Estimate(factors[1], None) if has_scale else None,
        ratio_offsets=offsets if has_offsets else {},
        excess_noise={
            name: float(widening[x].median()) for name, x in coverage.slices.items() if is_fitted
        },
        fitted_errors=noise.fitted if is_fitted else {},
        weights=weights,
        sweep=tuple(
            SweepPoint(weight, stages.image(x, grid, *swept), x.chi2())
            for weight, x in stages.sweep
        ),
        ewc=stages.strength,
        steps=stages.monitor.steps,
        backend=choose_backend(visibilities.device),
        device=str(visibilities.device),
        settings=settings,
        interrupted=stages.interrupted,
        sky=sky,
    )


@torch.no_grad()
def _by_measurement(model: Model) -> dict[str, Any]:
    """The fields of a result that have a number for each."""
    likelihood, visibilities = model.likelihood, model.sky.light(model.points)[0]
    columns = {
        "model": likelihood.values + likelihood.differences(likelihood.predict(visibilities)),
        "errors": likelihood.noise.errors,
        "counts": likelihood.noise.counts,
        "near_null": likelihood.near_null(visibilities),
    }
    return {name: column.cpu().numpy() for name, column in columns.items()}


def _with_channels(result: Result, stages: Stages) -> Result:
    """The cube; and the lines' measurements, figures and verdicts beside the continuum's."""
    model, found = stages.model, [fit for fit in stages.lines if fit.sky.having("line")]
    wavelengths = filter_wavelengths(result.observation.coverage)
    if len(wavelengths) > 1:
        result = replace(result, cube=cube_of(model, wavelengths, found, stages.grid(model.sky)))
    if not stages.lines:
        return result
    parts = [result.observation, *(fit.model.setup.observation for fit in stages.lines)]
    kinds = [sum(k * x.coverage.within([name]) for k, name in enumerate(BLOCKS)) for x in parts]
    order, whole = np.argsort(np.hstack(kinds), kind="stable"), Observation.join(parts)
    coverage = replace(whole.coverage, reference=result.wavelength)
    each = [vars(result), *(_by_measurement(fit.model) for fit in stages.lines)]
    columns: dict[str, Any] = {k: np.concatenate([x[k] for x in each])[order] for k in each[1]}
    misfits = (
        f"near {1e6 * fit.model.points.wavelengths[1:].mean():.5g} um {failure}"
        for fit in stages.lines
        if (failure := failure_of(fit.model))
    )
    return replace(
        result,
        observation=replace(
            result.observation,
            coverage=coverage,
            values=whole.values,
            errors=whole.errors,
            correlation=whole.correlation,
        ),
        parameters=(*result.parameters, *line_parameters(found)),
        misfit=result.misfit or next(misfits, None),
        **columns,
    )


def _with_errors(result: Result, fit: Fit, pool: list[Fit]) -> Result:
    """What the posterior and the rival skies add."""
    rivals = sorted((x for x in pool if x is not fit), key=lambda x: x.cost)
    parameters, instrument = parameters_of(fit.model, fit, rivals), fit.model.likelihood.instrument
    detection = _detection(fit, rivals)
    if detection and (limit := detection.dust_limit):
        parameters += [
            Parameter("dust", "share", 0, limit / 3),
            Parameter("dust", "share_limit", limit, math.nan),
        ]
    limits = companion_limits(fit) if result.settings["companions"] else (None, None)
    ties: list[Fit] = []
    for rival in rivals:
        if abs(rival.cost - fit.cost) < _TIE and not any(_alike(rival, x) for x in [fit, *ties]):
            ties.append(rival)
    parameters += other_grains(parameters, [x for x in rivals if x.cost - fit.cost < _TIE])
    scale = result.vis2_scale and result.vis2_scale._replace(error=fit.error(instrument()[1].exp()))
    return replace(
        result,
        parameters=tuple(parameters),
        detection=detection,
        limits=limits[0],
        limits_3_sigma=limits[1],
        vis2_scale=scale,
        evidence={x.sky.kind: x.cost - fit.cost for x in [*reversed(rivals), fit]},
        ties=tuple(
            f"{' + '.join(_makeup(x))}: {summary_of(parameters_of(x.model, x))}" for x in ties[:2]
        ),
    )


def _alike(one: Fit, other: Fit) -> bool:
    """Whether they have the same parts, with their companions in the same places."""
    places, others = ([x.place_mas for x in found_companions(fit.sky)] for fit in (one, other))
    near = one.model.points.resolution_mas / 2
    is_placed = all(any((place - x).norm() < near for x in others) for place in places)
    return is_placed and _makeup(one) == _makeup(other)


def _makeup(fit: Fit) -> tuple[str, ...]:
    """The parts that a reader would tell apart."""
    shown = (x for x in fit.sky.members if x.role != "background")
    return tuple(sorted("oblate " * getattr(x, "oblate", False) + x.label for x in shown))


def _detection(fit: Fit, rivals: list[Fit]) -> Detection | None:
    """Dust is weighed against the best sky that has a star and none."""
    if not fit.sky.beside_star(fit.model.setup).star_size:
        return None
    dust, pool = fit.sky.having("dust"), [fit, *rivals]
    if dust and all(x.sky.having("dust") for x in pool):
        pool.append(Fit(fit.model.copy(fit.sky.changed(drop=dust))).refine())
    costs = [
        min(
            (x.cost for x in pool if x.sky.having("star") and bool(x.sky.having("dust")) == has),
            default=math.inf,
        )
        for has in (False, True)
    ]
    significance = math.sqrt(max(costs[0] - costs[1] + dust_cost(fit.model.points), 0))
    if not dust:
        limits = dust_limits(fit)
        return Detection(False, significance, None, None, float(limits.share.max()), limits)
    return Detection(costs[1] < costs[0], significance, _polarised(fit), None, None, None)


@torch.no_grad()
def _polarised(fit: Fit) -> float | None:
    """The dust's Q and U in units of the noise."""
    points = fit.model.points
    if points.planes == 1:
        return None
    light = summed((part.visibilities(points) for part in fit.sky.having("dust")), 3)
    return float(fit.response((light * torch.tensor([[0], [1], [1]]))[None]).norm())
