"""The outcome of a reconstruction."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..common.errors import INTERRUPTED
from .data.image import StokesImage, azimuthal
from .data.observation import Observation
from .fitting.ensemble import Ensemble
from .fitting.sweep import SweepPoint

_POOR_CHI2 = 3.0  # residuals typical of this χ²/N make a fit a failure
_MEDIAN_CHI2 = 0.4549  # of one degree of freedom


@dataclass(frozen=True, eq=False)
class Result:
    """An image, and how well it fits. Its values are those that float32 can hold."""

    image: StokesImage
    stage1: StokesImage  # before the fit: the prior's image, or the sketch
    observation: Observation
    model: np.ndarray  # the observables of `image`, computed in float64, with any offsets
    ratio_offsets: dict[str, float]  # the instrument's fitted factors on the ratios, minus 1
    convention_warning: str | None  # if the ratios look like radial polarisation
    errors: np.ndarray  # those of the observation, or the nominal ones that stood in for them
    near_null: np.ndarray  # which ratios and phases lie at a null of the image's visibility
    dust_share: float | None  # of a dusty star's flux; other images have no separate star
    ensemble: Ensemble | None
    ewc: float  # the strength λ at the end of the fit
    steps: int
    backend: str
    device: str
    settings: dict[str, Any]
    sweep: tuple[SweepPoint, ...] = ()
    interrupted: bool = False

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
        return self.image.star_diameter_mas

    @property
    def summary(self) -> str:
        """A dusty star's diameter and share of dust, with an ensemble's standard deviations."""
        if self.star_diameter_mas is None or self.dust_share is None:
            return ""
        of_star = of_dust = ""
        if self.ensemble and self.ensemble.figure_errors:
            diameter, share = self.ensemble.figure_errors
            of_star, of_dust = f" +/- {diameter:.2g}", f" +/- {100 * share:.2g}"
        return (
            f"star diameter {self.star_diameter_mas:.3g}{of_star} mas; "
            f"dust gives {100 * self.dust_share:.3g}{of_dust}% of the flux"
        )

    @cached_property
    def residuals(self) -> np.ndarray:
        """Model minus data, in units of the errors."""
        return self.observation.residuals(self.model) / self.errors

    @property
    def chi2(self) -> float:
        """χ²/N of all measurements."""
        return float(np.mean(self.residuals**2))

    @property
    def block_chi2(self) -> dict[str, float]:
        """χ²/N of each block."""
        parts = self.observation.coverage.slices
        return {name: float(np.mean(self.residuals[part] ** 2)) for name, part in parts.items()}

    @property
    def chi2_away_from_nulls(self) -> float:
        """χ²/N without the ratios and phases at visibility nulls, where errors mean little."""
        return float(np.sum(self.residuals[~self.near_null] ** 2) / max(1, np.sum(~self.near_null)))

    @property
    def outliers(self) -> np.ndarray:
        """Which measurements lie more than 5σ from the model, other than at a null."""
        return (abs(self.residuals) > 5) & ~self.near_null

    @property
    def failure(self) -> str | None:
        """Why the image should not be trusted, if the data say so.

        Each block is judged by its median residual and its share of outliers, so a few wild points
        fail nothing. Without errors, only a gross miss of V² can be told from noise.
        """
        slices = self.observation.coverage.slices
        if self.interrupted:
            return INTERRUPTED
        if self.settings["stage"] == 1:
            return None
        if self.observation.errors is None:
            part = slices.get("vis2", slice(0))
            data, model = self.observation.values[part], self.model[part]
            missed = abs(model - data).sum() > 0.3 * abs(data).sum()
            return "the image misses the vis2 data by over 30%" if missed else None
        for name, part in slices.items():
            square, outliers = self.residuals[part] ** 2, self.outliers[part].sum()
            typical = np.median(square) / _MEDIAN_CHI2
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
        if self.ratio_offsets:
            each = "; ".join(f"{name}: {x:+.4f}" for name, x in self.ratio_offsets.items())
            notes.append(f"fitted offsets of the ratios: {each}")
        return notes + [self.convention_warning] if self.convention_warning else notes
