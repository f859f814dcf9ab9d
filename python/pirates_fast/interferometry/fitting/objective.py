"""What a fit minimises: −2 log of the posterior of a sky and an instrument."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..data.observation import Observation
from ..forward.observables import StokesObservables
from ..models.environment import NetworkPart
from ..models.gaussian import Gaussian
from ..models.grid import MAX_CELLS, Grid
from ..models.instrument import Instrument
from ..models.sky import Sky
from .likelihood import Likelihood, Loss, student_t
from .regularisers import Regulariser

_NULL_VIS2 = 1e-4
_OCCAM_VIS2 = 1e-5  # below this, a response no longer grows as 1/V


class Light(NamedTuple):
    """All that the observables depend on."""

    image: Tensor  # the environment on the fit's grid
    visibilities: Tensor | None  # of the analytic parts
    gains: Tensor  # of the instrument's groups

    def map(self, change: Callable[[Tensor], Tensor]) -> "Light":
        """The same change to each tensor, in order."""
        image = change(self.image)
        visibilities = None if self.visibilities is None else change(self.visibilities)
        return Light(image, visibilities, change(self.gains))

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for tensor in self if tensor is not None]

    def precise(self) -> "Light":
        """In float64, on the CPU."""
        return self.map(lambda x: x.detach().cpu().to(torch.promote_types(x.dtype, torch.float64)))


class Objective:
    """A likelihood, the unknowns' Gaussian priors, the parts' penalties and the regularisers.

    The sky is shown on `grid`, and fitted on a coarser one if all its parts allow that.
    """

    def __init__(
        self,
        observation: Observation,
        errors: np.ndarray,
        sky: Sky,
        instrument: Instrument,
        grid: Grid,
        regularisers: Sequence[tuple[float, Regulariser]] = (),
        loss: Loss = student_t,
        most_cells: int = MAX_CELLS,
    ) -> None:
        self.observation, self.errors, self.grid = observation, errors, grid
        self.sky, self.instrument = sky.to(grid.device), instrument.to(grid.device)
        self.regularisers = regularisers
        is_smooth = all(getattr(part, "smooth", False) for part in sky.on_pixels)
        coarse = grid.coarse(most_cells)
        is_better = coarse.size < grid.size or not sky.on_pixels
        self.fit_grid = coarse if is_smooth and is_better else grid
        coverage = observation.coverage
        self.forward = StokesObservables(coverage, self.fit_grid.pixel_mas, self.fit_grid.size)
        self.planes = 3 if coverage.polarised else 1
        self.likelihood = Likelihood(
            observation, errors, self.forward.op.fringes, grid.device, loss
        )
        self.leverages = torch.zeros(len(errors), device=grid.device)
        self._leg_leverages: Tensor | None = None
        self._frequencies = self.forward.frequencies.float().to(grid.device)

    @property
    def gaussians(self) -> list[Gaussian]:
        modules = *self.sky.modules(), *self.instrument.modules()
        return [m for m in modules if isinstance(m, Gaussian) and m.white.requires_grad]

    @property
    def network_weights(self) -> list[nn.Parameter]:
        networks = (part.network for part in self.sky.each(NetworkPart))
        return [w for network in networks for w in network.parameters() if w.requires_grad]

    @property
    def own_parameters(self) -> list[nn.Parameter]:
        """Those of users' modules that come with no prior."""
        known = {id(g.white) for g in self.gaussians} | set(map(id, self.network_weights))
        return [w for w in self.sky.parameters() if w.requires_grad and id(w) not in known]

    def light(self) -> tuple[Light, Tensor]:
        """The present light, and the parts' penalty."""
        image, penalty = self.sky.environment(self.fit_grid)
        analytic = self.sky.visibilities(self._frequencies)
        visibilities = None if analytic is None else analytic[: self.planes]
        return Light(image[: self.planes], visibilities, self.instrument()), penalty

    def predict(self, light: Light) -> Tensor:
        gains = light.gains.index_select(-1, self.instrument.group)
        return gains * self.forward(light.image, light.visibilities)

    def misfit(self) -> Tensor:
        """Everything but the Gaussian priors."""
        light, penalty = self.light()
        total = self.likelihood(self.predict(light)) + penalty
        if self._leg_leverages is not None:
            powers = self.forward.leg_powers(*light[:2]) + self._least_power
            total = total - (self._leg_leverages * (powers * self.flux(light) ** 2).log()).sum()
        if self.regularisers:
            same = self.fit_grid == self.grid
            image = light.image if same else self.sky.environment(self.grid)[0][: self.planes]
            image = image / self.flux(light)
            total = total + sum(weight * penalty(image) for weight, penalty in self.regularisers)
        return total

    @torch.no_grad()
    def set_leverages(self, leverages: Tensor) -> None:
        """Add the part of the Occam factor that changes most with the sky.

        Ratios and phases respond to dust as 1/V. Without this term the best fit would lower V,
        where no V² holds it, so that less of the prior explains more of the data.
        """
        self._least_power = max(_OCCAM_VIS2, self.likelihood.doubt**2)
        inverse = 1 / (self.forward.leg_powers(*self.light()[0][:2]) + self._least_power)
        is_ratio = inverse.new_tensor([[1], [0], [0]]) * self.likelihood.analysed
        shares = torch.where(self.likelihood.is_phase, inverse / inverse.sum(0), is_ratio)
        self.leverages = leverages.to(shares.device)
        self._leg_leverages = shares * self.leverages

    def flux(self, light: Light) -> Tensor:
        analytic = 0 if light.visibilities is None else light.visibilities[0, 0].real
        return light.image[0].sum() + analytic

    @torch.no_grad()
    def soften(self, doubt: float) -> None:
        self.likelihood.soften(self.forward.leg_powers(*self.light()[0][:2]), doubt)

    @torch.no_grad()
    def fit_noise(self, least_doubt: float) -> None:
        light = self.light()[0]
        powers, excess = self.forward.leg_powers(*light[:2]), self.instrument.excess_noise
        self.likelihood.fit_noise(self.predict(light), powers, least_doubt, excess)

    @torch.no_grad()
    def adopt_noise(self, other: "Objective") -> None:
        self.likelihood.adopt_noise(other.likelihood, self.forward.leg_powers(*self.light()[0][:2]))

    @torch.no_grad()
    def robust_weights(self) -> Tensor:
        residuals = self.likelihood.residuals(self.predict(self.light()[0]))
        return self.likelihood.robust_weights(residuals)

    @torch.no_grad()
    def chi2(self, part: slice = slice(None)) -> float:
        """χ²/N of independent data under the stated errors, away from nulls; none exceeds 30σ."""
        light, likelihood = self.light()[0], self.likelihood
        squares = (likelihood.differences(self.predict(light)) / likelihood.errors) ** 2
        counts = likelihood.counts * ~near_null(self.forward, *light[:2])
        return float(squares[part].clamp(max=900) @ counts[part] / counts[part].sum().clamp(min=1))


def near_null(
    forward: StokesObservables, stokes: Tensor, visibilities: Tensor | None = None
) -> Tensor:
    """Which ratios and phases use a baseline where this sky's V² is below _NULL_VIS2."""
    weak, fringes = forward.leg_powers(stokes, visibilities) < _NULL_VIS2, forward.op.fringes
    is_phase, analysed = (
        torch.from_numpy(x).to(weak.device)
        for x in (fringes.is_phase, fringes.analysed[fringes.legs[0]])
    )
    return torch.where(is_phase, weak.any(0), analysed & weak[0])
