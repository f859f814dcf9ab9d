"""Moves that change the star or a part's spectrum, or drop a part."""

import math
from collections.abc import Iterator
from functools import partial
from typing import cast

import torch

from ..data.observation import SIZING_BLOCKS
from ..sky.haze import Background
from ..sky.part import Part
from ..sky.sky import summed
from ..sky.spectra import SmoothSpectrum
from ..sky.star import OBLATE_COST, Star, scan_diameter, star_of
from ..sky.surface import Surface
from .laplace import Fit
from .model import Model
from .proposing import added, adding, best_starts, hidden, reviewed
from .search import Move, Proposal

_OTHER_SIZE = 0.15  # in the logarithm: a nearer diameter is within a fit's reach
_LEAST_SURFACE, _MOST_SURFACE = 0.4, 30.0  # λ/B across
_LEAST_COLOURS = 4  # fewer cannot show a bend
_SLACK = 8.0  # in cost: by so much may a fit beat its linear estimate
_DOUBTED = 6.0  # σ: a part whose flux is less sure than this may not be needed


class AddBackground(Move):
    """Light that is resolved out, and the star's diameter anew, from scans of V² and of closure
    phases that allow for such light. It goes first, or a star in bright dust would be taken for a
    larger one."""

    tier = 0

    def __call__(self, fit: Fit) -> Iterator[Proposal]:
        setup, sky, has_none = fit.model.setup, fit.sky, not fit.sky.having("background")
        if not any(name in SIZING_BLOCKS for name in setup.observation.coverage.blocks):
            return
        if has_none:
            (light := Background(1)).prepare(setup)
            lights = light.visibilities(setup.points).detach()[None]
            for _, flux, promise in best_starts(fit, lights, light.odds_cost - _SLACK, 1):
                yield Proposal(partial(adding, fit, Background(flux)), promise)
        if (star := star_of(sky)) and fit.is_small and fit.unexplained > 0:
            with torch.no_grad():
                others = sky.having("companion", "dust")
                blank = torch.zeros_like(fit.visibilities[:1])
                rest = summed([blank, *(x.visibilities(setup.points)[:1] for x in others)], 1)[0]
            tried = [star.size().item()]
            for diameter, lost in (scan_diameter(setup, rest, x) for x in (False, True)):
                is_seen = max(diameter, 2 * star.reach_mas) > setup.resolution_mas / 4
                if is_seen and min(abs(math.log(diameter) - x) for x in tried) > _OTHER_SIZE:
                    tried.append(math.log(diameter))
                    flux = max(lost, 0.01) / (1 - lost) * (1 + float(rest[0].real))
                    yield Proposal(partial(self._resized, fit, diameter, flux), is_rough=True)

    def _resized(self, fit: Fit, diameter: float, flux: float) -> Model:
        old = added(fit.sky, "background", "spots")
        model = adding(fit, Background(flux), old)
        model.sky.having("star")[0].size.move_to(math.log(diameter))
        return model


class AddOblateness(Move):
    """An elliptical star."""

    def __call__(self, fit: Fit) -> Iterator[Proposal]:
        if (star := star_of(fit.sky)) and not star.oblate:
            trial = Star(oblate=True)
            trial.size, trial.darkening = star.size, star.darkening
            steps = 1e-3 * torch.eye(3, dtype=torch.float64)[:, 1:]
            seen = trial.variants(fit.model.points, {trial.elongation: steps})
            lights = (seen[1:] - seen[0]) * (trial.elongation.spread / 1e-3)
            promise = hidden(fit) * fit.survey.evidence_for(lights) - OBLATE_COST + _SLACK / 2
            yield Proposal(partial(self._oblate, fit), promise)

    def _oblate(self, fit: Fit) -> Model:
        model = fit.model.copy()
        cast(Star, star_of(model.sky)).set_oblate(True)
        return model.gather()


class AddSpots(Move):
    """A pattern of brightness and slight polarisation on the star's disc."""

    def __call__(self, fit: Fit) -> Iterator[Proposal]:
        diameter, setup = 2 * fit.sky.limb_mas, fit.model.setup
        if (
            fit.sky.having("spots")
            or not _LEAST_SURFACE < diameter / setup.resolution_mas < _MOST_SURFACE
        ):
            return
        (surface := Surface(diameter)).prepare(setup)
        with torch.no_grad():
            fields = surface.tangents(setup.points)[: setup.points.planes]
            of_i, *polarised = (x.changes for x in fields)
        groups = [of_i, torch.cat(polarised)] if polarised else [of_i]
        gain = sum(max(fit.survey.evidence_for(lights), 0) for lights in groups)
        promise = hidden(fit) * gain - surface.odds_cost + _SLACK / 2
        # Dust is detected only if it beats them, so they always run against the first dust.
        is_rival = promise > 0 and not fit.sky.having("dust")
        yield Proposal(partial(adding, fit, surface), math.inf if is_rival else promise)


class BendSpectrum(Move):
    """Any smooth curve in place of a power law, for a part that the search added."""

    def urgency(self, fit: Fit) -> float:
        """It goes before an image can patch the colours of simple shapes."""
        return -1.5 if len(fit.sky.having("dust", "companion")) > 1 else self.tier

    def __call__(self, fit: Fit) -> Iterator[Proposal]:
        if len(fit.model.points.wavelengths) <= _LEAST_COLOURS or fit.unexplained < 0:
            return
        for number, part in enumerate(fit.sky.members):
            for name, law in part.spectra().items():
                if part.optional and not law.odds_cost and law.slope.spread:
                    model = fit.model.copy()
                    smooth, own = SmoothSpectrum(0, law.slope.spread), model.sky.members[number]
                    smooth.start(model.points)
                    smooth.slope.move_to(law.slope())
                    setattr(own, name, smooth)
                    with torch.no_grad():
                        lights = own.differences([smooth.bends.whitened], model.points)[0].changes
                    promise = hidden(fit) * fit.survey.evidence_for(lights) - smooth.odds_cost
                    yield Proposal(model.gather, promise)


class DropPart(Move):
    """The sky without a part that the search added, and that later ones may have made needless."""

    tier = 2

    def __call__(self, fit: Fit) -> Iterator[Proposal]:
        for part in fit.sky.members:
            if part.optional and self._is_doubtful(fit, part):
                yield Proposal(partial(self._without, fit, part))

    def _is_doubtful(self, fit: Fit, part: Part) -> bool:
        """If it is barely measured; or if it came before other light, and may stand in for that."""
        later = fit.sky.members[fit.sky.members.index(part) + 1 :]
        is_covered = any(x.role in ("dust", "image", "companion") for x in later)
        if not hasattr(part, "log_flux"):
            return part.role == "spots" and is_covered
        # The data's own precision on the flux, which its prior would overstate.
        precision = fit.error(part.log_flux()) ** -2 - part.log_flux.spread**-2
        return precision < _DOUBTED**2 and (is_covered or precision < part.odds_cost)

    def _without(self, fit: Fit, part: Part) -> Model:
        model = fit.model.copy(fit.sky.changed(drop=[part]))
        return reviewed(fit, model) if part.role in ("companion", "dust") else model
