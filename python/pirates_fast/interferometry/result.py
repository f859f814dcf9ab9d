"""The outcome of a reconstruction."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from ..common.errors import INTERRUPTED
from .data.beam import Beam, beam_of
from .data.image import StokesImage, azimuthal
from .data.observation import Observation
from .fitting.calibration import FittedErrors
from .fitting.chromatic import reference_wavelength
from .fitting.companion_search import DetectionLimits
from .fitting.detection import Detection
from .fitting.ensemble import Ensemble
from .fitting.likelihood import MEDIAN_CHI2
from .fitting.sweep import SweepPoint
from .models.sky import Sky

_POOR_CHI2 = 3.0  # residuals typical of this χ²/N make a fit a failure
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


class FoundCompanion(NamedTuple):
    separation_mas: Estimate
    angle_deg: Estimate  # east of north
    ratio: Estimate  # of its flux to the star's


class Component(NamedTuple):
    """A part of a Stokes I sky."""

    name: str  # star, spots, companion, environment, image or background
    share: Estimate  # of all the flux, at the result's wavelength
    slope: Estimate  # d in (λ/λ₀)^d, over the spectrum of the star or of a free image


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """An image, and how well it fits. Its values are those that float32 can hold."""

    image: StokesImage
    stage1: StokesImage  # before the fit: the prior's image, or the best rough one
    observation: Observation
    model: np.ndarray  # the observables of the sky, as the fitted instrument sees them
    errors: np.ndarray  # those of the observation, or the nominal ones that stood in for them
    counts: np.ndarray  # how much of an independent number each measurement is
    near_null: np.ndarray  # which ratios and phases lie at a null of the sky's visibility
    star_diameter_error_mas: float | None
    limb_diameter_mas: Estimate | None  # the limb-darkened one
    dust_share: float | None  # of a dusty star's flux; other images have no separate star
    dust_share_error: float | None
    companions: tuple[FoundCompanion, ...]
    detection: Detection | None  # of light beyond the star, if there is a star to compare with
    polarised_significance: np.ndarray | None  # (n, n): the dust's √(Q² + U²) over its error
    vis2_scale: Estimate | None  # the instrument's factor on V²
    ratio_offsets: dict[str, float]  # its factors on the ratios, minus 1
    excess_noise: dict[str, float]  # each block's typical noise, over its errors
    convention_warning: str | None  # if the ratios look like radial polarisation
    ensemble: Ensemble | None
    ewc: float  # the strength λ at the end of the fit
    steps: int
    backend: str
    device: str
    settings: dict[str, Any]
    sweep: tuple[SweepPoint, ...] = ()
    interrupted: bool = False
    sky: Sky | None = None  # the fitted model, which files do not keep
    # The rest are found only by a fit of Stokes I without a network.
    kind: str | None = None  # of sky: stars, surface, image or environment
    evidence: dict[str, float] = field(default_factory=dict)  # −2 log of each kind's, over the best
    components: tuple[Component, ...] = ()
    environment: np.ndarray | None = None  # (n, n): the image without its stars
    limits: DetectionLimits | None = None  # on any further companion
    fitted_errors: dict[str, FittedErrors] = field(default_factory=dict)
    structure: str | None = None  # a gross pattern in the residuals, and what to try
    weights: dict[str, float] = field(default_factory=dict)  # of the regularisers, and the prior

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
        return reference_wavelength(self.observation.coverage)

    @property
    def detected(self) -> bool | None:
        """Whether there is polarised light from beyond the star; None if that was not tested."""
        tested = self.detection and self.detection.polarised is not None
        return self.detection.detected if self.detection and tested else None

    @property
    def verdict(self) -> str:
        """What is detected, and what is not."""
        if self.kind:
            others = [
                f"{x:.0f} over {_KINDS[k]}" for k, x in self.evidence.items() if k != self.kind
            ]
            return _KINDS[self.kind] + f" (2 ln evidence: {', '.join(others)})" * bool(others)
        if not (found := self.detection):
            return ""
        parts = []
        if found.polarised is not None:
            state = "detected" if found.detected else "NOT detected"
            parts.append(
                f"polarised light beyond the star is {state} ({found.polarised:.1f} sigma)"
            )
        if not found.demands_light:
            parts.append(f"a smooth shell gives under {100 * found.dust_limit:.2g}% of the flux")
        elif not found.detected:
            parts.append(f"Stokes I shows light beyond the star ({found.unpolarised:.1f} sigma)")
        return "; ".join(parts)

    @property
    def summary(self) -> str:
        """The star's diameter, its companions and the dust's share, with standard deviations."""
        parts = []
        if self.star_diameter_mas is not None:
            diameter = Estimate(self.star_diameter_mas, self.star_diameter_error_mas)
            parts.append(f"star diameter {diameter:.3g} mas (uniform disc)")
        for separation, angle, ratio in self.companions:
            parts.append(
                f"a companion with {ratio.percent():.3g}% of its flux, "
                f"at {separation.value:.3g} mas and {angle.value:.1f} deg"
            )
        for name, share, slope in self.components:
            if name in ("environment", "background") and share.value > 2 * (share.error or 0):
                parts.append(f"{name} {share.percent():.3g}% of the flux, slope {slope:+.1f}")
        if self.dust_share and not self.kind:
            share = Estimate(self.dust_share, self.dust_share_error).percent()
            parts.append(f"dust gives {share:.3g}% of the flux")
        return "; ".join(parts)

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
        """Why the image should not be trusted, if the data say so.

        Each block is judged by its median residual and its share of outliers, so a few wild points
        fail nothing. Without errors, only a gross miss of V² can be told from noise.
        Stokes I, whose errors are fitted, fails only by a gross pattern in its residuals.
        """
        slices = self.observation.coverage.slices
        if self.interrupted:
            return INTERRUPTED
        if self.settings["stage"] == 1:
            return None
        if self.kind:
            return self.structure
        if self.observation.errors is None:
            part = slices.get("vis2", slice(0))
            data, model = self.observation.values[part], self.model[part]
            missed = abs(model - data).sum() > 0.3 * abs(data).sum()
            return "the image misses the vis2 data by over 30%" if missed else None
        for name, part in slices.items():
            square, outliers = self.residuals[part] ** 2, self.outliers[part].sum()
            typical = np.median(square) / MEDIAN_CHI2
            # The median of few points scatters, by about 2.3 / √N in this measure.
            if typical > _POOR_CHI2 * (1 + 4.6 / np.sqrt(len(square))):
                return f"the image misses the {name} data by typically {typical**0.5:.1f} errors"
            if outliers > max(3, len(square) // 10):
                return (
                    f"the image misses {outliers} of {len(square)} {name} points by over 5 errors"
                )
        return None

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
        for name, (scale, floor, shared, _) in self.fitted_errors.items():
            sizes = f"{floor:.4f}", f"{shared:.1%}"
            if name == "closure":
                sizes = f"{np.degrees(floor):.2f} deg", f"{np.degrees(shared):.2f} deg"
            notes.append(
                f"fitted errors of {name}: scale {scale:.2f}, floor {sizes[0]}, "
                f"shared by each spectrum {sizes[1]}"
            )
        if self.limits:
            radii, ratios = (x[len(x) // 4 :: len(x) // 4] for x in self.limits)
            each = ", ".join(
                f"{100 * y:.2g}% at {x:.3g} mas" for x, y in zip(radii, ratios, strict=True)
            )
            notes.append(f"no {'other ' * bool(self.companions)}companion is brighter than {each}")
        if self.weights:
            notes.append("weights: " + ", ".join(f"{k} {x:.3g}" for k, x in self.weights.items()))
        if noisy and not self.kind:
            notes.append(f"fitted noise over the errors: {', '.join(noisy)}")
        if self.ratio_offsets:
            each = "; ".join(f"{name}: {x:+.4f}" for name, x in self.ratio_offsets.items())
            notes.append(f"fitted offsets of the ratios: {each}")
        return notes + [self.convention_warning] if self.convention_warning else notes
