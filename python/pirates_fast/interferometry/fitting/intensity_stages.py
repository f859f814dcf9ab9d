"""The stages of a reconstruction of Stokes I: stars, then images, and a choice by the evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...common.errors import InputError
from ...common.progress import Progress
from ..data.image import StokesImage
from ..data.observation import Observation
from ..models.companion import Companion
from ..models.disc import Disc
from ..models.free_image import FreeImage
from ..models.grid import MAX_CELLS, MAX_SIZE, Grid
from ..models.instrument import Instrument
from ..models.sky import Sky
from ..models.surface import Surface
from .chromatic import ChromaticObjective
from .companion_search import DetectionLimits
from .likelihood import Loss
from .monitor import Callback, Monitor
from .objective import Objective
from .regularisers import Regulariser, name_of
from .skies import IMAGE, POLISH, STARS, Fit, Skies
from .stages import Stages, first_setup
from .sweep import SweepPoint
from .weights import Sweep, regularised, sweep_smoothness

KINDS = "auto", "stars", "surface", "image", "environment"
_USUAL_STEPS = 1500  # for the bar of progress
_CONTENDER = 300.0  # χ² behind the best sky, within which another field or envelope may yet win
_WIDEST_SCALE = 1.5  # of the prior on the scale of V², over its first spread
_MARGIN = 1.25  # of the field that is shown, over what it must hold


@dataclass(frozen=True, eq=False)
class IntensitySettings:
    """As `reconstruct` takes them. With `fixed_field`, the user has set the grid's size."""

    model: Sky | str
    regularisers: Sequence[tuple[float | None, Regulariser]]
    start: StokesImage | None
    star_diameter_mas: float | None
    companions: bool
    sweep: bool
    steps: int | None
    fixed_field: bool

    def __post_init__(self) -> None:
        if self.model in ("stars", "surface") and self.needs_image:
            raise InputError("stars and surfaces have no image to start from, regularise or sweep")

    @property
    def needs_image(self) -> bool:
        return bool(self.regularisers or self.start is not None or self.sweep)


class IntensityStages(Stages):
    """`objective` is always the best sky so far."""

    objective: ChromaticObjective

    def __init__(
        self,
        observation: Observation,
        settings: IntensitySettings,
        instrument: Instrument,
        grid: Grid,
        loss: Loss,
        seed: int,
    ) -> None:
        coverage, self.settings = observation.coverage, settings
        if "vis2" not in coverage.blocks:
            problem = "the data have no V² to size a source"
            raise InputError("; ".join([*observation.notes, problem]))
        self.setup, errors = first_setup(observation, grid, seed, settings.star_diameter_mas)
        instrument.start(coverage)
        # Resolved light lowers V² as a scale does, and could excuse any scale at all.
        instrument.log_scale.widest = _WIDEST_SCALE * instrument.log_scale.spread
        widest = grid.size * grid.pixel_mas if settings.fixed_field else coverage.beam_mas
        self.skies = Skies(self.setup, errors, instrument, loss, widest, settings.start)
        self.forget()
        self.schedule = self.warning = None
        self.costs: dict[str, float] = {}  # −2 log evidence of each kind of sky that was tried
        self.weights: dict[str, float] = {}
        self.limits: DetectionLimits | None = None
        self._show(
            self._own(settings.model) if isinstance(settings.model, Sky) else self.skies.star()
        )

    def image(self, objective: Objective | None = None) -> StokesImage:
        """A dark spot's pixels can overlap the limb's, and dip below zero there."""
        image = super().image(objective)
        light = image.stokes.clip(0)
        return replace(image, stokes=light / light.sum()) if image.stokes.min() < 0 else image

    def leave_unfitted(self) -> None:
        """Stage 1 is the start of the image that was asked for."""
        if self.settings.model in ("auto", "image"):
            self._show(self.skies.free_image([]))
        elif self.settings.model == "environment":
            self._show(self.skies.star_in_environment([], False))

    def fit(self, progress: Progress, callback: Callback | None, search: bool) -> None:
        settings, skies = self.settings, self.skies
        self.monitor = skies.monitor = Monitor(progress, _USUAL_STEPS, callback, self._framed)
        if settings.steps is not None:
            skies.most_steps = settings.steps
        if isinstance(settings.model, Sky):
            best = skies.fit(self.objective, (*IMAGE, *POLISH))
        else:
            best = self._best_sky()
        self._keep(best)
        swept: Sweep = []
        if settings.regularisers and best.sky.on_pixels:
            best, swept = regularised(skies, best, settings.regularisers, settings.sweep)
        elif settings.sweep and any(best.sky.each(FreeImage)):
            swept = sweep_smoothness(skies, best)
        self.limits = best.search.limits if settings.companions else None
        self._keep(best)
        self.weights = {name_of(penalty): weight for weight, penalty in best.objective.regularisers}
        for part in best.sky.each(FreeImage):
            self.weights["prior"] = part.weights.spread**-2
        for weight, fit in swept if settings.sweep else ():
            light = fit.sky.environment(self.objective.grid)[0][:1].detach().numpy()
            image = replace(self.first, stokes=light / light.sum())  # a star would outshine it
            self.sweep += (SweepPoint(weight, image, fit.objective.chi2()),)

    def _framed(self, objective: Objective) -> StokesImage:
        objective.grid = self._shown_grid(objective.sky)
        return self.image(objective)

    def _best_sky(self) -> Fit:
        settings, skies, kind = self.settings, self.skies, self.settings.model
        stars = self._searched(skies.fit(self.objective, STARS))
        self._keep(stars)
        may_be_stars = kind in ("auto", "stars") and not settings.needs_image
        if may_be_stars and (kind == "stars" or stars.explains_data):
            return stars
        companions = list(stars.sky.each(Companion))
        starts: list[ChromaticObjective] = []
        if may_be_stars or kind == "surface":
            starts += filter(None, [skies.spotted_star(stars)])
        if kind == "surface" and not starts:
            raise InputError("the star is too small for these baselines to resolve its surface")
        if kind in ("auto", "image"):
            starts.append(skies.free_image(companions))
            if any(starts[-1].sky.each(Companion)):  # they may only have patched a poor disc
                starts.append(skies.free_image([]))
        if kind == "environment" or (kind == "auto" and skies.shows_a_star):
            starts.append(skies.star_in_environment(companions, near=False))
            if len(list(starts[-1].sky.each(Companion))) < len(companions):
                starts.append(skies.star_in_environment(companions, near=True))
        fits = [stars] * may_be_stars
        for start in starts:
            fits.append(skies.fit(start, IMAGE))
            self._keep(min(fits, key=lambda fit: fit.cost))
        bar = min(fit.cost for fit in fits) + _CONTENDER
        fits = [
            skies.improved(x) if any(x.sky.each(FreeImage)) and x.cost < bar else x for x in fits
        ]
        fits.sort(key=lambda fit: fit.cost)
        self.costs = {kind_of(fit.sky): fit.cost - fits[0].cost for fit in reversed(fits)}
        best = skies.fit(fits[0].objective, POLISH, fits[0].first)
        found = self._searched(best) if best.sky.on_pixels else best
        rivals = [fit for fit in fits if kind_of(fit.sky) == "image"]
        if kind_of(best.sky) == "surface" and rivals and found.separations[len(best.separations) :]:
            # Spots cannot draw faint light off the limb, so a companion may stand in for it.
            seen, new = self._searched(rivals[0]).separations, found.separations[-1]
            return found if any(abs(x - new) < skies.resolution / 2 for x in seen) else best
        return found

    def _searched(self, fit: Fit) -> Fit:
        return self.skies.with_companions(fit) if self.settings.companions else fit

    def _own(self, sky: Sky) -> ChromaticObjective:
        shown = self.setup.grid
        grid = self.skies.grid(shown.size * shown.pixel_mas)
        sky.start(replace(self.setup, grid=grid))
        return self.skies.objective(list(sky.parts), grid if sky.on_pixels else None)

    def _keep(self, fit: Fit) -> None:
        self._show(fit.objective, fit.first)
        self.posterior = fit.posterior

    def _show(self, objective: ChromaticObjective, first: Sky | None = None) -> None:
        self.objective, self.first = objective, self._framed(objective)
        if first is not None:
            self.first = replace(self.first, stokes=first(objective.grid)[:1].numpy())

    def _shown_grid(self, sky: Sky) -> Grid:
        """The default one, widened to hold all the light if that is not too far."""
        grid = self.setup.grid
        if self.settings.fixed_field:
            return grid
        most = min(MAX_CELLS * grid.cell_mas, MAX_SIZE * grid.pixel_mas)
        fields = [part.field_mas for part in sky.each(FreeImage)]
        fields += [_MARGIN * part.limb_diameter_mas.item() for part in sky.each(Disc)]
        fields += [2 * _MARGIN * part.place_mas.abs().max().item() for part in sky.each(Companion)]
        field = max((field for field in fields if field <= most), default=0)
        return replace(grid, size=max(grid.size, 8 * math.ceil(field / grid.pixel_mas / 8)))


def kind_of(sky: Sky) -> str:
    if not sky.on_pixels:
        return "stars"
    if any(sky.each(Surface)) and not any(sky.each(FreeImage)):
        return "surface"
    return "environment" if any(sky.each(Disc)) else "image"
