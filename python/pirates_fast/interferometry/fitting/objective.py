"""What a fit minimises: −2 log of the posterior of a sky and an instrument."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...ops.sky import SkyOp
from ...ops.sky_tables import Measurements
from ...ops.sky_twin import occam_term
from ..data.observation import Observation
from ..forward.observables import StokesObservables
from ..models.environment import NetworkPart
from ..models.gaussian import Gaussian
from ..models.grid import MAX_CELLS, Grid
from ..models.instrument import Instrument
from ..models.sky import Sky
from .fused import sky_op
from .likelihood import TAILS, Likelihood, Loss, student_t
from .regularisers import Regulariser

_NULL_VIS2 = 1e-4
_OCCAM_VIS2 = 1e-5  # below this, a response no longer grows as 1/V


class Light(NamedTuple):
    """All that the observables depend on. Leading axes are a batch."""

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

    @property
    def flux(self) -> Tensor:
        analytic = 0 if self.visibilities is None else self.visibilities[..., 0, 0].real
        return self.image[..., 0, :, :].sum((-2, -1)) + analytic

    def precise(self) -> "Light":
        """In float64, on the CPU."""
        return self.map(lambda x: x.detach().cpu().to(torch.promote_types(x.dtype, torch.float64)))


class Objective:
    """A likelihood, the unknowns' Gaussian priors, the parts' penalties and the regularisers.

    The sky is shown on `grid`, and fitted on the pixels of `forward`.
    """

    def __init__(
        self,
        observation: Observation,
        errors: np.ndarray,
        sky: Sky,
        instrument: Instrument,
        grid: Grid,
        loss: Loss = student_t,
    ) -> None:
        self.observation, self.errors, self.grid = observation, errors, grid
        self.sky, self.instrument = sky.to(grid.device), instrument.to(grid.device)
        self.regularisers: Sequence[tuple[float, Regulariser]] = ()
        self.planes = 3 if observation.coverage.polarised else 1
        self._fit_on(self._grid_to_fit(MAX_CELLS))
        self.likelihood = self._new_likelihood(loss)
        self.forget_leverages()

    def _grid_to_fit(self, most_cells: int) -> Grid:
        """A coarser one, if all the sky's parts allow that."""
        parts, coarse = self.sky.on_pixels, self.grid.coarse(most_cells)
        is_smooth = all(getattr(part, "smooth", False) for part in parts)
        return coarse if is_smooth and (coarse.size < self.grid.size or not parts) else self.grid

    def _fit_on(self, grid: Grid) -> None:
        self.fit_grid = grid
        self.forward = StokesObservables(self.observation.coverage, grid.pixel_mas, grid.size)
        self._frequencies = self.forward.frequencies.float().to(grid.device)

    def _new_likelihood(self, loss: Loss) -> Likelihood:
        fringes, device = self.forward.op.fringes, self.grid.device
        return Likelihood(self.observation, self.errors, fringes, device, loss)

    def with_sky(self, sky: Sky, most_cells: int = MAX_CELLS) -> "Objective":
        """The same data, with copies of the instrument and the noise, and no regularisers."""
        other = copy(self)
        other.sky, other.instrument = sky.to(self.grid.device), deepcopy(self.instrument)
        other.likelihood, other.regularisers = copy(self.likelihood), ()
        if (grid := other._grid_to_fit(most_cells)) != self.fit_grid:
            other._fit_on(grid)
        other.forget_leverages()
        return other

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

    def sky_op(self, free: Sequence[Gaussian] = (), grid: Grid | None = None) -> SkyOp | None:
        """The light as one kernel of these unknowns, if it knows all the sky's parts."""
        return sky_op(self.sky, self.instrument, grid or self.fit_grid, self._frequencies, free)

    def measurements(
        self, noise: Tensor | None = None, centres: Tensor | None = None
    ) -> Measurements | None:
        """The likelihood as that kernel takes it, if it can."""
        likelihood = self.likelihood
        if not self._is_plain:
            return None
        return Measurements(
            outputs=self.forward.with_powers,
            values=likelihood.values,
            precision=1 / likelihood.sigma,
            counts=likelihood.counts,
            group=self.instrument.group,
            tail=TAILS[likelihood.loss],
            leverages=self._point_leverages,
            least_power=self._least_power,
            noise=noise,
            centres=centres,
        )

    @property
    def _is_plain(self) -> bool:
        is_known = any(self.likelihood.loss is loss for loss in TAILS) and self.planes == 3
        return is_known and not (
            self.regularisers or self.likelihood.whitening or self.forward.smeared
        )

    @property
    def is_built_in(self) -> bool:
        """Whether one kernel gives its whole cost."""
        return self._is_plain and self.sky_op() is not None

    def light(self) -> tuple[Light, Tensor]:
        """The present light, and the parts' penalty, with gradients."""
        image, penalty = self.sky.environment(self.fit_grid)
        analytic = self.sky.visibilities(self._frequencies)
        visibilities = None if analytic is None else analytic[: self.planes]
        return Light(image[: self.planes], visibilities, self.instrument()), penalty

    @torch.no_grad()
    def present_light(self) -> Light:
        """Without gradients."""
        if op := self.sky_op():
            return self.light_of(op(self._frequencies.new_empty(1, 0))).map(lambda x: x[0])
        return self.light()[0]

    def light_of(self, drawn: tuple[Tensor, Tensor, Tensor]) -> Light:
        """From the outputs of a `sky_op`."""
        image, spectrum = (x[:, : self.planes] for x in drawn[:2])
        return Light(image, torch.view_as_complex(spectrum.mT.contiguous()), drawn[2])

    def predict(self, light: Light) -> Tensor:
        gains = light.gains.index_select(-1, self.instrument.group)
        return gains * self.forward(light.image, light.visibilities)

    def misfit(self, noise: Tensor | None = None) -> Tensor:
        """Everything but the Gaussian priors; or with `noise` on the residuals, the data's part."""
        light, penalty = self.light()
        total = self.misfit_of(light, noise)
        if noise is None and self.regularisers:
            same = self.fit_grid == self.grid
            image = light.image if same else self.sky.environment(self.grid)[0][: self.planes]
            image = image / light.flux
            total = total + sum(weight * penalty(image) for weight, penalty in self.regularisers)
        return total + penalty if noise is None else total

    def misfit_of(self, light: Light, noise: Tensor | None = None) -> Tensor:
        """The data's part, for any light."""
        total = self.likelihood(self.predict(light), noise)
        if self.leverages is None:
            return total
        powers = self.forward.powers(light.image, light.visibilities)
        return total + occam_term(self._point_leverages, powers, self._least_power, light.flux)

    def forget_leverages(self) -> None:
        self.leverages: Tensor | None = None
        self._least_power = _OCCAM_VIS2
        self._point_leverages = self._frequencies.new_zeros(len(self.forward.op.fringes.frequency))

    def set_leverages(self, find: Callable[[], Tensor]) -> None:
        """Add the part of the Occam factor that changes most with the sky.

        Ratios and phases respond to dust as 1/V. Without this term the best fit would lower V,
        where no V² holds it, so that less of the prior explains more of the data.
        """
        self._least_power = max(_OCCAM_VIS2, self.likelihood.floor**2)
        inverse = 1 / (self._leg_powers(self.present_light()) + self._least_power)
        is_ratio = inverse.new_tensor([[1], [0], [0]]) * self.likelihood.analysed
        shares = torch.where(self.likelihood.is_phase, inverse / inverse.sum(0), is_ratio)
        self.leverages = find().to(shares.device)
        # Summed on the host, since CUDA's index_add does not repeat exactly.
        each, points = (shares * self.leverages).cpu().flatten(), self.forward.leg_points.flatten()
        summed = torch.bincount(points, each, len(self._point_leverages))
        self._point_leverages = summed.to(shares)

    def soften(self, floor: float) -> None:
        self.likelihood.soften(self._leg_powers(self.present_light()), floor)

    def fit_noise(self, least_floor: float) -> None:
        light, excess = self.present_light(), self.instrument.excess_noise
        self.likelihood.fit_noise(self.predict(light), self._leg_powers(light), least_floor, excess)

    def adopt_noise(self, other: "Objective") -> None:
        self.likelihood.adopt_noise(other.likelihood, self._leg_powers(self.present_light()))

    def robust_weights(self) -> Tensor:
        residuals = self.likelihood.residuals(self.predict(self.present_light()))
        return self.likelihood.robust_weights(residuals)

    def chi2(self, part: slice = slice(None)) -> float:
        """χ²/N of independent data under the stated errors, away from nulls; none exceeds 30σ."""
        light, likelihood = self.present_light(), self.likelihood
        squares = (likelihood.differences(self.predict(light)) / likelihood.errors) ** 2
        counts = likelihood.counts * ~near_null(self.forward, light.image, light.visibilities)
        return float(squares[part].clamp(max=900) @ counts[part] / counts[part].sum().clamp(min=1))

    def _leg_powers(self, light: Light) -> Tensor:
        return self.forward.leg_powers(light.image, light.visibilities)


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
