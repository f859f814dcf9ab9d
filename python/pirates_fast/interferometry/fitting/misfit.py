"""The loss of stage 2: χ², made safe against outliers and visibility nulls."""

from copy import copy

import numpy as np
import torch
from torch import Tensor

from ...ops.fringes import Fringes
from ...ops.observables import ObservablesOp
from ..data.observation import PHASE_BLOCKS, Observation
from ..forward.observables import StokesObservables
from .offsets import RatioOffsets
from .redundancy import independent_errors
from .whitening import Whitening

_NULL_VIS2 = 1e-4
_TAIL = 9.0  # ν
_MEDIAN_RESIDUAL = 0.6745  # of Gaussian noise, in errors


def robust_square(residuals: Tensor) -> Tensor:
    return _TAIL * (residuals.square() / _TAIL).log1p()


class Misfit:
    """The mean of ν log(1 + r²/ν) over residuals r in units of their errors: χ²/N for small r.

    Ratios and phases respond to an image as 1/|V|, so near a null a rough image gives residuals
    that are huge and say nothing. `soften` adds to each error what an uncertainty in every
    visibility would cause. A fit starts soft, and so can carry a null across a baseline.
    """

    def __init__(
        self,
        model: StokesObservables,
        values: Tensor,
        errors: Tensor,
        whitening: Whitening | None = None,
        offsets: RatioOffsets | None = None,
    ) -> None:
        self._model, self._whitening, self.device = model, whitening, values.device
        self.offsets = offsets
        fringes, device = model.op.fringes, values.device
        self._is_phase = torch.tensor(model.coverage.within(PHASE_BLOCKS), device=device)
        legs = fringes.legs
        self._points = torch.tensor(fringes.point[legs], device=device)
        self._analysed = torch.tensor(fringes.analysed[legs[0]], device=device)
        self._values, self._errors, self._weights = values, errors, 1 / errors
        count = len(fringes.frequency)
        terms = np.stack([np.arange(count), *np.full((2, count), 3 * count)])
        powers = Fringes(fringes.frequency, np.arange(count), np.zeros((2, count)), terms)
        self._powers = ObservablesOp(powers, 1, model.size)

    @classmethod
    def of(
        cls,
        observation: Observation,
        errors: np.ndarray,
        model: StokesObservables,
        device: torch.device,
        fit_offsets: bool = False,
    ) -> "Misfit":
        """The loss in which each independent number of an observation counts once."""
        if observation.errors is not None:
            errors = independent_errors(observation, errors, model.op.fringes)
        values, sigma = (
            torch.from_numpy(x).float().to(device) for x in (observation.values, errors)
        )
        correlation = observation.correlation
        whitening = None if correlation is None else Whitening(correlation, device)
        offsets = RatioOffsets(observation, device) if fit_offsets else None
        return cls(model, values, sigma, whitening, offsets)

    def __len__(self) -> int:
        return len(self._values)

    def soften(self, stokes: Tensor, uncertainty: float) -> None:
        """Widen the errors for this uncertainty in the visibilities of an image like `stokes`."""
        inverse = 1 / (self._leg_powers(stokes) + 1e-12)
        relative = uncertainty**2 * torch.where(self._is_phase, inverse.sum(-2), inverse[..., 0, :])
        # A differential is in error by that share of itself, and V² by twice that share.
        signal = torch.where(self._is_phase, self._values, self._values - 1)
        extra = torch.where(
            self._analysed,
            relative * (signal**2 + self._errors**2) * (1 + relative),
            torch.where(
                self._is_phase, relative, 4 * uncertainty**2 * (self._values.abs() + uncertainty**2)
            ),
        )
        self._weights = (self._errors**2 + extra).rsqrt()

    def softened(self, stokes: Tensor, uncertainty: float) -> "Misfit":
        other = copy(self)
        other.soften(stokes, uncertainty)
        return other

    def __call__(self, stokes: Tensor) -> Tensor:
        return robust_square(self.residuals(stokes)).mean(-1)

    def residuals(self, stokes: Tensor) -> Tensor:
        """In units of the softened errors, and independent of each other."""
        residuals = self.scaled(stokes)
        if not self._whitening:
            return residuals
        # Outliers are tamed first, or whitening would spread them over their neighbours.
        return self._whitening(_TAIL**0.5 * (residuals / _TAIL**0.5).asinh())

    def scaled(self, stokes: Tensor) -> Tensor:
        """Model minus data, in units of the softened errors."""
        return self._weights * self._differences(stokes)

    def ratio_factors(self, stokes: Tensor) -> Tensor:
        """The fitted instrumental factors."""
        assert self.offsets
        return self.offsets.solve(self._model(stokes), self._values, self._weights)

    def plain(self, stokes: Tensor) -> float:
        """χ²/N under the errors as they are, away from nulls; no point counts for over 30σ."""
        squares = (self._differences(stokes) / self._errors).square().clamp(max=900)
        return (squares * ~self.near_null(stokes)).mean().item()

    def about(self, stokes: Tensor) -> "Misfit":
        """The same loss, with this image's observables in place of the data.

        Where the image misses a block by more than its errors, they are widened to match.
        """
        other, residuals = copy(self), self.scaled(stokes).abs()
        other._values, other._weights = self._predicted(stokes), self._weights.clone()
        for part in self._model.slices.values():
            other._weights[part] /= (residuals[part].median() / _MEDIAN_RESIDUAL).clamp(min=1)
        return other

    def near_null(self, stokes: Tensor) -> Tensor:
        """Which ratios and phases use a baseline where this image's V² is below _NULL_VIS2."""
        return self._weakest_leg(stokes) < _NULL_VIS2

    def wild(self, stokes: Tensor) -> Tensor:
        """Which points lie too far from a rough image for noise, dust or a null to explain."""
        unpolarised = stokes.detach() * stokes.new_tensor([1, 0, 0][: len(stokes)])[:, None, None]
        miss = self._differences(unpolarised).abs()
        in_visibility = miss * self._weakest_leg(stokes).sqrt()
        blocks = (in_visibility[part] for part in self._model.slices.values())
        far = [block > (10 * block.cpu().quantile(0.95)).clamp(min=0.3).item() for block in blocks]
        return torch.cat(far) & (miss > 5 * self._errors)

    def _predicted(self, stokes: Tensor) -> Tensor:
        model = self._model(stokes)
        if not self.offsets:
            return model
        return model * self.offsets.spread(
            self.offsets.solve(model, self._values, self._weights), model
        )

    def _differences(self, stokes: Tensor) -> Tensor:
        difference = self._predicted(stokes) - self._values
        # The chord equals the wrapped difference when that is small, and has no jump at ±π.
        return torch.where(self._is_phase, 2 * (difference / 2).sin(), difference)

    def _weakest_leg(self, stokes: Tensor) -> Tensor:
        """The lowest V² that each ratio or phase is divided by; 1 for V² itself."""
        legs = self._leg_powers(stokes)
        return torch.where(self._is_phase, legs.amin(0), torch.where(self._analysed, legs[0], 1))

    def _leg_powers(self, stokes: Tensor) -> Tensor:
        """V² (..., 3, n) on each measurement's legs; a power has only the first."""
        return self._powers(stokes.detach()[..., :1, :, :])[..., self._points]
