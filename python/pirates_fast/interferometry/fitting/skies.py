"""The skies that Stokes I data may show, each fitted and given its evidence."""

import math
from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from ..data.image import StokesImage
from ..models.companion import Companion, CompanionDisc
from ..models.disc import Background, Disc, disc_profile
from ..models.free_image import FreeImage, half_light_radius, modes_across
from ..models.grid import Grid
from ..models.instrument import Instrument
from ..models.sky import Setup, Sky
from ..models.surface import Surface
from .chromatic import ChromaticObjective
from .companion_search import Candidate, CompanionSearch, threshold
from .gauss_newton import Rounds, fit_gauss_newton
from .likelihood import SLACK, Loss, chance_chi2
from .monitor import Monitor
from .posterior import Posterior
from .unknowns import Unknowns

STARS: Rounds = (0.02,), (3e-3,), (1e-5,)
TRIAL: Rounds = (0.01,), (1e-3,)
IMAGE: Rounds = (0.02,), (0.005,), (1e-3,), (1e-4,)
POLISH: Rounds = (1e-5,), (1e-5,)
_STAR_STEPS, _IMAGE_STEPS = 15, 50  # in a round
_MOST_COMPANIONS, _TRIALS = 3, 6
_HOPELESS = -8.0  # a linear margin, in χ², that no fit will lift over the threshold
_BRIGHTEST_START = 0.6
_LEAST_FIELD, _WIDEST_FIELD = 9.0, 58.0  # λ/B
_COARSE_FIELD = 16.0  # λ/B; a wider image has lost detail that the baselines could show
_FIELD = 8.0  # half-light radii
_EDGE, _EDGE_LIGHT, _WIDER = 0.7, 0.03, 1.5  # beyond this part of the field, this share widens it
_MUCH_BACKGROUND = 0.1  # of the flux; it too widens the field
_GAUSSIAN, _WINGED = 8.0, 1.25  # the two envelopes' wings
_LEAST_STAR = 0.03  # of the flux, for a star to be tried in an environment
_IMAGE_CHOICES = 24.0  # χ²: an image's field, radius, flux and spread are each one of some 20
_LEAST_SURFACE = 0.7  # λ/B across, for a star to be tried with spots
_SURFACE_SAMPLING = 6  # pixels to λ/B


@dataclass(frozen=True, eq=False)
class Fit:
    objective: ChromaticObjective
    first: Sky  # as it started

    @property
    def sky(self) -> Sky:
        return self.objective.sky

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.objective, Unknowns(self.objective))

    @cached_property
    def misfit(self) -> float:
        """−2 log of the likelihood, with its fitted errors, times the prior."""
        objective, white = self.objective, Unknowns(self.objective).get()
        with torch.no_grad():
            return float(objective.misfit() + white @ white) + objective.likelihood.normalisation

    @cached_property
    def cost(self) -> float:
        """−2 log evidence. Companions and images pay for what the data chose of their priors."""
        resolution = self.objective.observation.coverage.resolution_mas
        places = sum(float(threshold(x / resolution)) for x in self.separations)
        places += _IMAGE_CHOICES * bool(self.sky.on_pixels)
        return self.misfit + self.posterior.log_volume + places

    @property
    def separations(self) -> list[float]:
        return [part.place_mas.norm().item() for part in self.sky.each(Companion)]

    @cached_property
    def search(self) -> CompanionSearch:
        limbs = [part.limb_diameter_mas.item() / 2 for part in self.sky.each(Disc)]
        fields = [part.field_mas / 2 for part in self.sky.each(FreeImage)]
        return CompanionSearch(self.objective, max(limbs or fields, default=0))

    @property
    @torch.no_grad()
    def overflows(self) -> bool:
        """Whether the image's light reaches its edge, or much is put down to the background."""
        grid, light = self.objective.fit_grid, self.objective.light()[0]
        is_edge = torch.hypot(grid.north, grid.east) > _EDGE * grid.north.max()
        resolved = sum(part.flux for part in self.sky.each(Background))
        is_cut = light.image[0, is_edge].sum() > _EDGE_LIGHT * light.image.sum()
        return bool(is_cut or resolved > _MUCH_BACKGROUND * light.flux)

    @property
    def explains_data(self) -> bool:
        """Whether it fits within the stated errors, and leaves no error that channels share."""
        likelihood = self.objective.likelihood
        with torch.no_grad():
            errors = likelihood.differences(self.objective.predict(self.objective.light()[0]))
        is_white = likelihood.normalisation < SLACK * math.sqrt(2 * float(likelihood.counts.sum()))
        squares = (errors / likelihood.errors).square().clamp(max=SLACK**2)
        parts = (squares[part] for part in likelihood.slices.values())
        return is_white and all(x.mean() < chance_chi2(len(x)) for x in parts)


class Skies:
    """Makes and fits them. No image's field is wider than `widest_mas`."""

    def __init__(
        self,
        setup: Setup,
        errors: np.ndarray,
        instrument: Instrument,
        loss: Loss,
        widest_mas: float,
        start: StokesImage | None,
    ) -> None:
        self.setup, self.errors, self.instrument, self.loss = setup, errors, instrument, loss
        self.resolution = setup.observation.coverage.resolution_mas
        self.widest_mas, self.start = min(widest_mas, _WIDEST_FIELD * self.resolution), start
        self.monitor = Monitor()
        self.most_steps = _IMAGE_STEPS * len(IMAGE)
        self._objectives: dict[Grid, ChromaticObjective] = {}

    def objective(self, parts: Sequence[nn.Module], grid: Grid | None = None) -> ChromaticObjective:
        """Of parts that have been started. Without a grid, there must be no pixels."""
        grid = grid or replace(self.setup.grid, pixel_mas=self.resolution / 100, size=4)
        sky, instrument = Sky(*parts), deepcopy(self.instrument)
        if grid not in self._objectives:
            self._objectives[grid] = ChromaticObjective(
                self.setup.observation, self.errors, sky, instrument, grid, loss=self.loss
            )
        objective = copy(self._objectives[grid])
        objective.sky, objective.instrument = sky, instrument
        objective.likelihood = copy(objective.likelihood)
        return objective

    def fit(self, objective: ChromaticObjective, rounds: Rounds, first: Sky | None = None) -> Fit:
        first = first or deepcopy(objective.sky)
        steps = len(rounds) * (_IMAGE_STEPS if objective.sky.on_pixels else _STAR_STEPS)
        fit_gauss_newton(objective, self.monitor, min(steps, self.most_steps), rounds)
        objective.fit_noise(rounds[-1][-1])
        return Fit(objective, first)

    def star(self) -> ChromaticObjective:
        known = self.setup.star_diameter_mas
        return self.objective([Disc(known or self._disc_diameter, bool(known)), Background()])

    def free_image(self, companions: Sequence[Companion]) -> ChromaticObjective:
        """With those of the companions that lie beyond its field."""
        grid = self.grid(_FIELD * self._disc_diameter / 8**0.5)
        image = FreeImage(self.start, wings=_GAUSSIAN)
        image.start(replace(self.setup, grid=grid))
        return self.objective([image, Background(), *beyond(companions, grid)], grid)

    def spotted_star(self, stars: Fit) -> ChromaticObjective | None:
        """The same stars with spots on the first, if it is resolved."""
        diameter = next(stars.sky.each(Disc)).limb_diameter_mas.item()
        fringes = diameter / self.resolution
        if not _LEAST_SURFACE < fringes < _WIDEST_FIELD:
            return None
        surface, size = Surface(diameter), max(17, math.ceil(_SURFACE_SAMPLING * fringes) | 1)
        surface.start(self.setup)
        grid = replace(self.setup.grid, pixel_mas=diameter / size, size=size)
        return self.objective([*deepcopy(stars.sky.parts), surface], grid)

    @property
    def shows_a_star(self) -> bool:
        return bool(self.setup.star_diameter_mas) or self._halo[0] >= _LEAST_STAR

    def star_in_environment(
        self, companions: Sequence[Companion], near: bool
    ) -> ChromaticObjective:
        """With the companions beyond its field, or with `near` all of them."""
        (share, radius), known = self._halo, self.setup.star_diameter_mas
        share, grid = max(share, _LEAST_STAR), self.grid(_FIELD * radius)
        image = FreeImage(self.start, 1 / share - 1, radius, _WINGED)
        image.start(replace(self.setup, grid=grid))
        star = Disc(known or min(self._disc_diameter, 0.15 * self.resolution), bool(known))
        kept = deepcopy(list(companions)) if near else beyond(companions, grid)
        return self.objective([star, image, Background(0.02 / share), *kept], grid)

    def grid(self, field_mas: float) -> Grid:
        """Just fine enough that no alias of an image falls on a baseline."""
        if self.start is not None:
            field_mas = max(field_mas, self.start.pixel_mas * max(self.start.stokes.shape))
        field_mas = min(max(field_mas, _LEAST_FIELD * self.resolution), self.widest_mas)
        fringes = field_mas / self.resolution
        size = math.ceil(modes_across(fringes) + fringes) | 1
        return replace(self.setup.grid, pixel_mas=field_mas / size, size=size)

    def improved(self, fit: Fit) -> Fit:
        """With the other envelope, or another field, if that has more evidence."""
        image = next(fit.sky.each(FreeImage))
        if self.start is None:
            other = _GAUSSIAN if image.wings == _WINGED else _WINGED
            fit = min(fit, self._redrawn(fit, fit.objective.fit_grid, other), key=lambda x: x.cost)
        if not fit.overflows and image.field_mas > _COARSE_FIELD * self.resolution:
            narrow = self.grid(image.field_mas / _WIDER)
            trial = self._redrawn(fit, narrow, next(fit.sky.each(FreeImage)).wings)
            return min(fit, trial, key=lambda x: x.cost)
        while fit.overflows:
            image = next(fit.sky.each(FreeImage))
            wide = self.grid(_WIDER * image.field_mas)
            if wide.size * wide.pixel_mas < 1.1 * image.field_mas:
                break
            if (trial := self._redrawn(fit, wide, image.wings)).cost > fit.cost:
                break
            fit = trial
        return fit

    def _redrawn(self, fit: Fit, grid: Grid, wings: float) -> Fit:
        old = next(fit.sky.each(FreeImage))
        light = old(grid)[0][0].detach()
        flux = old.flux and float(light.sum())
        new = FreeImage(self.start, flux, half_light_radius(light, grid), wings)
        new.start(replace(self.setup, grid=grid))
        new.resemble(light, grid)
        new.slope = deepcopy(old.slope)
        parts = [new if part is old else deepcopy(part) for part in fit.sky.parts]
        return self.fit(self.objective(parts, grid), IMAGE, fit.first)

    def with_companions(self, fit: Fit) -> Fit:
        """Add companions, while the best of a few trial fits is significant."""
        while len(fit.separations) < _MOST_COMPANIONS:
            found = fit.search.candidates(1 if fit.sky.on_pixels else _TRIALS)
            # A bright companion is not linear, and passes for noise until it is fitted.
            if fit.separations or fit.sky.on_pixels or fit.explains_data:
                found = [x for x in found if x.margin > max(0, found[0].margin / 2) + _HOPELESS]
            if not found:
                break
            best = min((self.fit(self._adding(fit, x), TRIAL) for x in found), key=lambda x: x.cost)
            best = self.fit(self._brightest_first(best.objective), POLISH, fit.first)
            separation = best.separations[-1]
            needed = best.search.needed(separation)
            if separation < best.search.nearest_mas or fit.misfit - best.misfit < needed:
                break
            if fit.sky.on_pixels:
                # An image gains from further steps alone, so the sky without it gets as many.
                again = self.objective(deepcopy(list(fit.sky.parts)), fit.objective.fit_grid)
                fit = min(fit, self.fit(again, (*TRIAL, *POLISH), fit.first), key=lambda x: x.cost)
                if fit.cost - best.cost + threshold(separation / self.resolution) < needed:
                    break
            fit = best
        return fit

    def _adding(self, fit: Fit, found: Candidate) -> ChromaticObjective:
        companion = CompanionDisc(*found[:2], min(found.ratio, _BRIGHTEST_START))
        companion.start(self.setup)
        return self.objective([*deepcopy(fit.sky.parts), companion], fit.objective.fit_grid)

    @torch.no_grad()
    def _brightest_first(self, objective: ChromaticObjective) -> ChromaticObjective:
        """The same pair of stars, about the brighter one."""
        companions = list(objective.sky.each(CompanionDisc))
        if objective.sky.on_pixels or len(companions) > 1 or companions[0].ratio <= 1:
            return objective
        old, known = companions[0], self.setup.star_diameter_mas
        east, north = old.place_mas.tolist()
        new = CompanionDisc(-east, -north, 1 / float(old.ratio))
        new.start(self.setup)
        new.size = deepcopy(next(objective.sky.each(Disc)).size)
        star = Disc(known or float(old.size().exp()), bool(known))
        return self.objective([star, Background(), new])

    @cached_property
    def _disc_diameter(self) -> float:
        """Of the uniform disc that best fits V²."""
        diameters = self.resolution * torch.logspace(-1.3, 1.7, 400)
        return float(
            diameters[self._misses(disc_profile(diameters[:, None] * self._vis2[0])).argmin()]
        )

    @cached_property
    def _halo(self) -> tuple[float, float]:
        """A point's share of the flux, and the half-light radius of the Gaussian round it."""
        shares, radii = torch.linspace(0, 0.98, 50), self.resolution * torch.logspace(-0.4, 1, 24)
        halo = (-((math.pi * radii[:, None] * self._vis2[0]) ** 2) / math.log(2)).clamp(-30).exp()
        unresolved = torch.tensor([1, 0.93, 0.85])[:, None, None, None]  # the rest is background
        misses = self._misses(unresolved * halo.lerp(torch.ones(()), shares[:, None, None]))
        _, share, radius = np.unravel_index(int(misses.argmin()), misses.shape)
        return float(shares[share]), float(radii[radius])

    @cached_property
    def _vis2(self) -> tuple[Tensor, Tensor]:
        """A sample's frequencies, and its visibilities' amplitudes."""
        coverage = self.setup.observation.coverage
        keep = coverage.within(["vis2"]) & coverage.sample(600)
        return torch.tensor(coverage.frequency[keep]).float(), self.setup.values[keep].clamp(
            0
        ).sqrt()

    def _misses(self, visibilities: Tensor) -> Tensor:
        return (visibilities.abs() - self._vis2[1]).abs().sum(-1)


def beyond(companions: Sequence[Companion], grid: Grid) -> list[Companion]:
    """Copies of those at the edge of a grid's field, or outside it."""
    half = grid.size * grid.pixel_mas / 2
    return [deepcopy(part) for part in companions if part.place_mas.norm() > _EDGE * half]
