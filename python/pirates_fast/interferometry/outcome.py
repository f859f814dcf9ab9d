"""The figures of a finished fit."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .data.caveats import data_caveats, field_caveats
from .data.image import StokesImage
from .fitting.chromatic import ChromaticObjective, slope_of
from .fitting.detection import THRESHOLD
from .fitting.intensity_stages import IntensityStages, kind_of
from .fitting.objective import Objective, near_null
from .fitting.stages import Stages
from .fitting.structure import residual_structure
from .forward.simulate import exact_values
from .models.companion import Companion, CompanionDisc
from .models.disc import Background, Disc
from .models.free_image import FreeImage
from .models.sky import AnalyticPart, Sky
from .models.star import Star
from .models.surface import Surface
from .result import Component, Estimate, FoundCompanion, Result

_Estimator = Callable[[Callable[[], Tensor]], Estimate]
_RESOLVED = 0.5  # λ/B across, at which a disc has lost a quarter of its visibility
_VEIL = 0.5  # the relative error of the dust in front of the star, which passes for the star


def result_of(stages: Stages, settings: dict[str, Any]) -> Result:
    objective, posterior = stages.objective, stages.posterior
    sky, instrument, likelihood = objective.sky, objective.instrument, objective.likelihood
    observation, grid = objective.observation, objective.grid
    coverage = observation.coverage

    def estimate(figure: Callable[[], Tensor]) -> Estimate:
        return Estimate(figure().item(), posterior.error(figure) if posterior else None)

    diameter, limb, share = _star_and_dust(stages, estimate)
    is_fitted = settings["stage"] == 2
    has_scale = is_fitted and instrument.log_scale.spread > 0
    offsets = instrument()[2:].detach() - 1 if is_fitted and instrument.log_offsets.spread else []
    widening = (likelihood.sigma / likelihood.errors).cpu()
    seen = objective.fit_grid if isinstance(stages, IntensityStages) else grid
    notes = field_caveats(coverage, seen.size * seen.pixel_mas) + data_caveats(coverage)
    notes += ["bandwidth smearing is modelled"] * objective.forward.smeared
    notes += stages.caveats
    image, light = stages.image(), objective.present_light()
    result = Result(
        image=replace(image, star_diameter_mas=diameter.value),
        stage1=stages.first,
        observation=observation.noting(*(note for note in notes if note not in observation.notes)),
        model=_prediction(objective, image),
        errors=objective.errors,
        counts=likelihood.counts.cpu().double().numpy(),
        near_null=near_null(objective.forward, *light[:2]).cpu().numpy(),
        star_diameter_error_mas=diameter.error,
        limb_diameter_mas=None if limb.value is None else limb,
        dust_share=share.value,
        dust_share_error=share.error,
        companions=tuple(_companion(part, estimate) for part in sky.each(Companion)),
        detection=stages.detection,
        polarised_significance=stages.significance,
        vis2_scale=estimate(lambda: instrument()[1]) if has_scale else None,
        ratio_offsets=dict(zip(instrument.names, map(float, offsets), strict=False)),
        excess_noise={
            n: float(widening[x].median()) for n, x in coverage.slices.items() if is_fitted
        },
        convention_warning=stages.warning,
        ensemble=stages.ensemble,
        ewc=stages.strength,
        steps=stages.monitor.steps,
        backend=objective.forward.backend(grid.device),
        device=str(grid.device),
        settings=settings,
        sweep=stages.sweep,
        interrupted=stages.interrupted,
        sky=sky.cpu(),
    )
    return _with_colour(result, stages, estimate) if isinstance(stages, IntensityStages) else result


def _star_and_dust(stages: Stages, estimate: _Estimator) -> tuple[Estimate, Estimate, Estimate]:
    """The uniform diameter, the limb's, and the dust's share of the flux."""
    objective, sky, share = stages.objective, stages.objective.sky, Estimate(None, None)
    stars: list[Star | Disc] = [*sky.each(Star), *sky.each(Disc)]
    if not stars:
        return share, share, share

    def dust_share() -> Tensor:
        light = objective.light()[0]
        return light.image[0].sum() / light.flux

    star = stars[0]
    if any(not isinstance(part, Surface) for part in sky.on_pixels):
        share = estimate(dust_share)
        if share.error is not None and isinstance(star, Star):
            share = share._replace(error=math.hypot(share.error, _veiled(objective, star)))
    elif stages.dropped_environment and stages.detection:
        share = Estimate(0.0, stages.detection.dust_limit / THRESHOLD)
    return estimate(lambda: star.diameter_mas), estimate(lambda: star.limb_diameter_mas), share


def _with_colour(result: Result, stages: IntensityStages, estimate: _Estimator) -> Result:
    """With what only a fit of Stokes I finds."""
    objective, sky, observation = stages.objective, stages.objective.sky, result.observation
    result = replace(result, kind=kind_of(sky))
    if result.settings["stage"] == 1:
        return result

    def component(part: nn.Module) -> Component:
        def share() -> Tensor:
            light = objective.light()[0]
            if isinstance(part, AnalyticPart):
                return part.visibilities(torch.zeros(1, 2))[0, 0].real / light.flux
            drawn = part(objective.fit_grid)
            return (drawn[0] if isinstance(drawn, tuple) else drawn)[0].sum() / light.flux

        names = {Disc: "star", Companion: "companion", Background: "background", Surface: "spots"}
        name = next((x for kind, x in names.items() if isinstance(part, kind)), None)
        name = name or (result.kind if isinstance(part, FreeImage) else type(part).__name__)
        is_free = slope_of(part).requires_grad
        slope = estimate(lambda: slope_of(part)) if is_free else Estimate(0.0, 0.0)
        return Component(str(name), estimate(share), slope)

    environment = None
    if result.kind == "environment":
        with torch.no_grad():
            grid = objective.grid
            light = sky.environment(grid)[0][0]
            stars = sum(part(grid)[0].sum() for part in sky.each(AnalyticPart))
            environment = (light / (light.sum() + stars)).numpy()
    found = residual_structure(observation, result.model, objective.likelihood.sigma.numpy())
    if found and not found.is_gross:
        observation = observation.noting(f"slightly, {found.description}")
    observation = observation.noting(*_resolved(sky, observation.coverage.resolution_mas))
    return replace(
        result,
        observation=observation,
        components=tuple(map(component, sky.parts)),
        environment=environment,
        limits=stages.limits,
        fitted_errors=objective.likelihood.fitted,
        structure=found.description if found and found.is_gross else None,
        evidence=stages.costs,
        weights=stages.weights,
    )


@torch.no_grad()
def _resolved(sky: Sky, resolution_mas: float) -> list[str]:
    return [
        f"the companion at {part.place_mas.norm():.3g} mas is resolved, {diameter:.2g} mas across; "
        "it may be a cloud, or a part of one, and not a star"
        for part in sky.each(CompanionDisc)
        if (diameter := part.size().exp()) > _RESOLVED * resolution_mas
    ]


@torch.no_grad()
def _veiled(objective: Objective, star: Star) -> float:
    """The error of the dust's share that comes from its light over the star's disc."""
    light, grid = objective.present_light(), objective.fit_grid
    over = torch.hypot(grid.north, grid.east) < (star.limb_diameter_mas + grid.cell_mas) / 2
    return _VEIL * float(light.image[0, over].sum() / light.flux)


@torch.no_grad()
def _prediction(objective: Objective, image: StokesImage) -> np.ndarray:
    """In float64; and of the image as it is written, if that is all the light."""
    light = objective.present_light().precise()
    if isinstance(objective, ChromaticObjective):
        gains = light.gains.numpy()
    else:
        gains = light.gains[objective.instrument.group.cpu()].numpy()
    if light.visibilities is None:
        return gains * exact_values(image, objective.observation.coverage)
    return gains * objective.forward(light.image, light.visibilities).numpy()


def _companion(part: Companion, estimate: _Estimator) -> FoundCompanion:
    return FoundCompanion(
        estimate(lambda: part.place_mas.norm()),
        estimate(lambda: torch.atan2(*part.place_mas).rad2deg() % 360),
        estimate(lambda: part.ratio),
    )
