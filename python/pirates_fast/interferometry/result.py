"""The outcome of a reconstruction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from ..common.errors import INTERRUPTED
from .cube import Cube
from .data.beam import Beam, beam_of
from .data.image import StokesImage, azimuthal
from .data.observation import PHASE_BLOCKS, Observation
from .fitting.dust_moves import DustLimits
from .fitting.ensemble import Ensemble
from .fitting.parameters import Parameter
from .fitting.places import DetectionLimits
from .likelihood.noise import FittedErrors
from .sky.sky import Sky

_LOW_CHI2, _LOW_CHANCE = 0.5, 1e-3  # a fit below this χ²/N, and by more than chance, is overfitted
_NOTABLE_NOISE = 1.2  # over the errors
_KINDS = {
    "stars": "stars alone",
    "surface": "a spotted star",
    "image": "a free image",
    "environment": "a star in an environment",
}


class Estimate(NamedTuple):
    """A figure, and its standard deviation if that is known."""

    value: Any
    error: float | None

    def __format__(self, form: str) -> str:
        return f"{self.value:{form}}" + ("" if self.error is None else f" +/- {self.error:.2g}")

    def percent(self) -> "Estimate":
        return Estimate(100 * self.value, self.error and 100 * self.error)


_UNKNOWN = Estimate(None, None)


class FoundCompanion(NamedTuple):
    separation_mas: Estimate
    angle_deg: Estimate  # east of north
    ratio: Estimate  # of its flux to the star's


class Component(NamedTuple):
    """A part of the sky."""

    name: str  # such as star, spots, companion, shell, ring, cloud, environment or background
    share: Estimate  # of all the flux, at the result's wavelength
    slope: Estimate  # d in (λ/λ₀)^d, over the spectrum of the star or of a free image


@dataclass(frozen=True)
class Detection:
    """Of light beyond the stars. Significances are in σ, and None where they were not found."""

    detected: bool | None
    significance: float | None  # √(2 ln) of the evidence with dust over that without
    polarised: float | None  # of the dust's Q and U
    unpolarised: float | None  # of its Stokes I; only results of format version 2 have this
    dust_limit: float | None  # without dust: the most of the flux that a shell or ring could have
    limits: DustLimits | None  # the same for each radius

    @property
    def demands_light(self) -> bool:
        """Whether there is any light from beyond the star."""
        return bool(self.detected) or (self.unpolarised or 0) >= 3


@dataclass(frozen=True, eq=False)
class SweepPoint:
    strength: float  # EWC's λ, or a regulariser's weight
    image: StokesImage
    chi2: float  # χ²/N, away from nulls


def _estimates(parameters: Sequence[Parameter]) -> dict[str, dict[str, Estimate]]:
    found: dict[str, dict[str, Estimate]] = {}
    for part, name, value, error, _ in parameters:
        found.setdefault(part, {})[name] = Estimate(value, None if math.isnan(error) else error)
    return found


def summary_of(parameters: Sequence[Parameter]) -> str:
    """The star's diameter, its companions and the dust's share, with standard deviations."""
    lines = []
    for part, own in _estimates(parameters).items():
        if part == "star" and "diameter_mas_limit" in own:
            lines.append(f"star diameter under {own['diameter_mas_limit'].value:.2g} mas")
        elif part == "star" and "diameter_mas" in own:
            lines.append(f"star diameter {own['diameter_mas']:.3g} mas (uniform disc)")
            if "axis_ratio" in own:
                angle = own["position_angle_deg"].value
                lines[-1] += f" at {angle:.0f} deg, with an axis ratio of {own['axis_ratio']:.3g}"
        elif "separation_mas" in own:
            lines.append(
                f"a {'moving ' * any('_at_mjd' in name for name in own)}companion with "
                f"{own['ratio'].percent():.3g}% of its flux, at {own['separation_mas'].value:.3g} "
                f"mas and {own['position_angle_deg'].value:.1f} deg"
            )
            if "period_days" in own:
                lines[-1] += f", on an orbit of {own['period_days']:.4g} days"
        elif "equivalent_width_nm" in own:
            lines.append(f"a line at {own['wavelength_um'].value:.5g} um")
            if own["shift_mas"].value > 3 * (own["shift_mas"].error or 0):
                lines[-1] += f", whose red side lies at {own['position_angle_deg']:.0f} deg"
        elif part == "dust" and own["share"].value:
            lines.append(f"dust gives {own['share'].percent():.3g}% of the flux")
            if "share_at" in "".join(own) and "grain_radius_nm" in own:
                lines[-1] += f", from grains of {own['grain_radius_nm']:.3g} nm"
                if other := own.get("other_grain_radius_nm"):
                    lines[-1] += f" or of {other:.3g} nm"
        elif part.startswith("cloud") and "fwhm_mas" in own:
            east, north = own["east_mas"].value, own["north_mas"].value
            lines.append(
                f"a cloud of FWHM {own['fwhm_mas']:.3g} mas, at {math.hypot(east, north):.3g} mas "
                f"and {math.degrees(math.atan2(east, north)) % 360:.0f} deg"
            )
        elif "inner_radius_mas" in own:
            inner, outer = own["inner_radius_mas"], own["outer_radius_mas"]
            lines.append(f"a wind from {inner:.3g} to {outer:.3g} mas")
        elif "radius_mas" in own and part != "dust":
            lines.append(f"a {part.split('_')[0]} of radius {own['radius_mas']:.3g} mas")
        elif part == "background" and own["share"].value > 2 * (own["share"].error or 0):
            lines.append(f"{own['share'].percent():.3g}% of the flux is resolved out")
        elif part == "environment" and "slope" in own:
            lines.append(f"the environment's slope is {own['slope']:+.1f}")
    return "; ".join(lines)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """What `reconstruct` gives: an image, the figures of its sky, and how well it fits.

    Check `failure` first. `stokes` is the image, `summary` and `notes` are what the command line
    prints, and `parameters` has each figure as (part, name, value, error, unit). `model`, `errors`
    and `residuals` have one number for each of `observation.values`. Errors are one standard
    deviation, and values are rounded to float32.
    """

    image: StokesImage
    stage1: StokesImage  # before the fit: the prior's image, or the best rough one
    observation: Observation
    model: np.ndarray  # the observables of the sky, as the fitted instrument sees them
    errors: np.ndarray  # those of the observation, or the nominal ones that stood in for them
    counts: np.ndarray  # how much of an independent number each measurement is
    near_null: np.ndarray  # which ratios and phases lie at a null of the sky's visibility
    misfit: str | None  # how the sky misses the data, if no real instrument could explain that
    kind: str | None  # of sky: stars, surface, image or environment
    parameters: tuple[Parameter, ...]
    vis2_scale: Estimate | None  # the instrument's factor on V²
    ratio_offsets: dict[str, float]  # its factors on the ratios, minus 1
    excess_noise: dict[str, float]  # each block's typical noise, over its errors
    fitted_errors: dict[str, FittedErrors]
    weights: dict[str, float]  # of the regularisers, and of a free image's own prior
    ewc: float  # the strength λ at the end of the fit
    steps: int
    backend: str
    device: str
    settings: dict[str, Any]
    detection: Detection | None = None  # if there is a star to compare with
    evidence: dict[str, float] = field(default_factory=dict)  # −2 log of each kind's, over the best
    ties: tuple[str, ...] = ()  # other skies that fit about as well
    limits: DetectionLimits | None = None  # a further companion that would surely have been found
    limits_3_sigma: DetectionLimits | None = None  # one that would give a 3σ signal
    environment: np.ndarray | None = None  # (n, n): an image of Stokes I without its stars
    polarised_significance: np.ndarray | None = None  # (n, n): the dust's √(Q² + U²) over its error
    convention_warning: str | None = None  # if the ratios look like radial polarisation
    cube: Cube | None = None  # if the data have several filters or channels
    ensemble: Ensemble | None = None
    sweep: tuple[SweepPoint, ...] = ()
    interrupted: bool = False
    sky: Sky | None = None  # the fitted model, which files do not keep

    def __repr__(self) -> str:
        verdict = self.failure and f"the fit failed: {self.failure}"
        parts = f"chi2/N {self.chi2:.3g}", self.verdict, self.summary, verdict
        return f"<Result of {self.image.target.name}: {'; '.join(filter(None, parts))}>"

    def _repr_png_(self) -> bytes:
        """How a notebook shows it."""
        import pirates_fast

        return pirates_fast.plot_result(self)._repr_png_()

    @property
    def stokes(self) -> np.ndarray:
        """The cube (3, n, n), or (1, n, n) for Stokes I alone, with ΣI = 1."""
        return self.image.stokes

    @property
    def azimuthal(self) -> np.ndarray | None:
        """Qφ and Uφ (2, n, n), if the data were polarimetric."""
        return azimuthal(self.stokes) if len(self.stokes) == 3 else None

    @property
    def star_diameter_mas(self) -> float | None:
        """Of the uniform disc that is equivalent to the star."""
        return self.image.star_diameter_mas

    @property
    def beam(self) -> Beam:
        return beam_of(self.observation.coverage)

    @property
    def wavelength(self) -> float:
        """λ₀ in metres, at which the image and the shares of flux hold."""
        return self.observation.coverage.reference_wavelength

    def parameter(self, part: str, name: str) -> Estimate | None:
        """A row of `parameters`, if there is one."""
        return _estimates(self.parameters).get(part, {}).get(name)

    @property
    def star_diameter_error_mas(self) -> float | None:
        return (self.parameter("star", "diameter_mas") or _UNKNOWN).error

    @property
    def limb_diameter_mas(self) -> Estimate | None:
        """The limb-darkened one."""
        return self.parameter("star", "limb_diameter_mas")

    @property
    def dust_share(self) -> float | None:
        """Of all the flux; None for an image that has no separate star."""
        return (self.parameter("dust", "share") or _UNKNOWN).value

    @property
    def dust_share_error(self) -> float | None:
        return (self.parameter("dust", "share") or _UNKNOWN).error

    @property
    def companions(self) -> tuple[FoundCompanion, ...]:
        return tuple(
            FoundCompanion(own["separation_mas"], own["position_angle_deg"], own["ratio"])
            for own in _estimates(self.parameters).values()
            if "separation_mas" in own
        )

    @property
    def components(self) -> tuple[Component, ...]:
        return tuple(
            Component(part.split("_")[0], own["share"], own.get("slope", Estimate(0.0, 0.0)))
            for part, own in _estimates(self.parameters).items()
            if part != "dust" and "share" in own
        )

    @property
    def detected(self) -> bool | None:
        """Whether there is dust; None if that was not tested."""
        return self.detection.detected if self.detection else None

    @property
    def verdict(self) -> str:
        """The kind of sky, and whether it has dust."""
        parts, found = [], self.detection
        if self.kind and not self.observation.coverage.polarised:
            others = [
                f"{x:.0f} over {_KINDS[k]}" for k, x in self.evidence.items() if k != self.kind
            ]
            parts.append(
                _KINDS[self.kind] + f" (2 ln evidence: {', '.join(others)})" * bool(others)
            )
        if found and found.detected is not None:
            sigma = found.polarised if found.significance is None else found.significance
            parts.append(
                f"dust is detected ({sigma:.1f} sigma)"
                if found.detected
                else "dust is NOT detected"
            )
        if found and found.limits:
            radii, shares = found.limits
            outer = len(radii) // 3
            parts.append(
                f"a shell or ring gives under {100 * shares.max():.3g}% of the flux from "
                f"{radii[0]:.3g} mas, and under {100 * shares[outer:].max():.2g}% from "
                f"{radii[outer]:.3g} to {radii[-1]:.3g} mas"
            )
        elif found and found.dust_limit and not found.demands_light:
            parts.append(f"a smooth shell gives under {100 * found.dust_limit:.2g}% of the flux")
        return "; ".join(parts)

    @property
    def summary(self) -> str:
        """The star's diameter, its companions and the dust's share, with standard deviations."""
        return summary_of(self.parameters)

    @cached_property
    def residuals(self) -> np.ndarray:
        """Model minus data, in units of the errors."""
        return self.observation.residuals(self.model) / self.errors

    @property
    def chi2(self) -> float:
        """χ²/N, in which each independent number counts once."""
        return float(np.average(self.residuals**2, weights=self.counts))

    @property
    def overfitted(self) -> bool:
        """Whether the fit is far closer than the errors allow."""
        count, chi2 = self.counts.sum(), self.chi2_away_from_nulls
        chance = torch.special.gammainc(*torch.tensor([count / 2, count * chi2 / 2]))
        is_low = chi2 < _LOW_CHI2 and chance < _LOW_CHANCE
        return bool(is_low) and self.observation.errors is not None

    @property
    def block_chi2(self) -> dict[str, float]:
        """χ²/N of each block."""
        parts = self.observation.coverage.slices
        return {name: float(np.mean(self.residuals[part] ** 2)) for name, part in parts.items()}

    @property
    def chi2_away_from_nulls(self) -> float:
        """χ²/N without the ratios and phases at visibility nulls, where errors mean little."""
        counts = self.counts * ~self.near_null
        return float(self.residuals**2 @ counts / max(1, counts.sum()))

    @property
    def outliers(self) -> np.ndarray:
        """Which measurements lie more than 5σ from the model, other than at a null."""
        return (abs(self.residuals) > 5) & ~self.near_null

    @property
    def failure(self) -> str | None:
        """Why the image should not be trusted, if the data say so."""
        return INTERRUPTED if self.interrupted else self.misfit

    @property
    def notes(self) -> list[str]:
        """What a reader of the image should know, short of a failure."""
        notes = list(self.observation.notes)
        if self.settings["stage"] == 1:
            notes.append("this is the first image: it has not been fitted to the data, nor judged")
        if self.observation.errors is None:
            notes.append("the data have no errors, so chi2 is against nominal ones")
        elif count := self.outliers.sum():
            notes.append(f"{count} of {len(self.model)} measurements are missed by over 5 errors")
        if count := self.near_null.sum():
            notes.append(
                f"{count} ratios and phases lie at a visibility null; "
                f"without them chi2/N is {self.chi2_away_from_nulls:.3g}"
            )
        given, found = self.settings["star_diameter_mas"], self.star_diameter_mas
        if given and found and abs(found / given - 1) > 0.06:
            notes.append(f"the data overrule the given diameter of {given:g} mas")
        if self.overfitted:
            notes.append(
                "the image is overfitted, or the errors are too large: chi2/N is far below 1"
            )
        if self.vis2_scale:
            notes.append(f"fitted scale of V2: {self.vis2_scale:.3f}")
        noisy = [f"{name} {x:.2g}" for name, x in self.excess_noise.items() if x > _NOTABLE_NOISE]
        polarised = self.observation.coverage.polarised
        for name, (scale, floor, *shared) in ({} if polarised else self.fitted_errors).items():
            sizes = [f"{floor:.4f}", *(f"{x:.1%}" for x in shared)]
            if name in PHASE_BLOCKS:
                sizes = [f"{np.degrees(x):.2f} deg" for x in (floor, *shared)]
            notes.append(
                f"fitted errors of {name}: scale {scale:.2f}, floor {sizes[0]}, "
                f"shared by each spectrum {sizes[1]}, ripple {sizes[2]}"
            )
        if limits := self.limits_3_sigma or self.limits:
            radii, ratios = (x[len(x) // 4 :: len(x) // 4] for x in limits)
            each = ", ".join(
                f"{100 * y:.2g}% at {x:.3g} mas" for x, y in zip(radii, ratios, strict=True)
            )
            level = "3" if self.limits_3_sigma else "about 5"
            further = "further " * bool(self.companions)
            notes.append(f"limits on {further}companions, at {level} sigma: {each}")
        notes += [f"another sky fits about as well, of {tie}" for tie in self.ties]
        if self.weights:
            notes.append("weights: " + ", ".join(f"{k} {x:.3g}" for k, x in self.weights.items()))
        if noisy and polarised:
            notes.append(f"fitted noise over the errors: {', '.join(noisy)}")
        if self.ratio_offsets:
            each = "; ".join(f"{name}: {x:+z.4f}" for name, x in self.ratio_offsets.items())
            notes.append(f"fitted offsets of the ratios: {each}")
        return notes + [self.convention_warning] if self.convention_warning else notes
