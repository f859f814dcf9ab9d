"""The objective for Stokes I, in which each part of the sky may have its own spectrum.

As in SPARCO, V = Σ fₖ (λ/λ₀)^dₖ Vₖ / Σ fₖ (λ/λ₀)^dₖ, where dₖ is a part's `slope`, if it has one.
Dividing above and below by the pixels' spectrum leaves them grey, so the one kernel serves: the
analytic parts are tilted, and V² gains a factor for the flux at its wavelength.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..data.observation import Coverage, Observation
from ..models.companion import Companion
from ..models.grid import Grid
from ..models.instrument import Instrument
from ..models.sky import AnalyticPart, Sky
from .calibration import CalibrationLikelihood
from .likelihood import Loss, student_t
from .objective import Light, Objective


def reference_wavelength(coverage: Coverage) -> float:
    """λ₀ in metres: the geometric middle of the data's range."""
    colours = coverage.column("wavelength")
    return float(np.sqrt(colours.min() * colours.max()))


def slope_of(part: nn.Module) -> Tensor:
    """Its spectral index, against the star's."""
    slope = getattr(part, "slope", None)
    return torch.zeros(()) if slope is None else slope()


class ChromaticObjective(Objective):
    """Its light has a gain for each measurement. It is fitted on the CPU, on `grid` itself."""

    likelihood: CalibrationLikelihood

    def __init__(
        self,
        observation: Observation,
        errors: np.ndarray,
        sky: Sky,
        instrument: Instrument,
        grid: Grid,
        loss: Loss = student_t,
    ) -> None:
        super().__init__(observation, errors, sky, instrument, grid, loss)
        coverage, fringes = observation.coverage, self.forward.op.fringes
        self.is_phase = self.likelihood.is_phase
        legs = self.forward.leg_points
        self.legs = legs.where(self.is_phase, legs[0])  # (3, measurements), into `points`
        self.points = self._frequencies[: len(fringes.frequency)]
        wavelengths = coverage.column("wavelength")
        self.colours = torch.tensor(np.log(wavelengths / reference_wavelength(coverage))).float()
        each = torch.tensor(coverage.column("bandwidth") / wavelengths).float()
        self._point_colours, self.widths = torch.zeros(2, len(self.points))
        for leg in self.legs:
            self._point_colours[leg], self.widths[leg] = self.colours, each
        self._point_colours[0] = 0

    def _grid_to_fit(self, most_cells: int) -> Grid:
        return self.grid

    def _new_likelihood(self, loss: Loss) -> CalibrationLikelihood:
        return CalibrationLikelihood(self.observation, self.errors, self.forward.op.fringes, loss)

    @property
    def pixel_slope(self) -> Tensor:
        return next(map(slope_of, self.sky.on_pixels), torch.zeros(()))

    def analytic(
        self, pixel_flux: Tensor, parts: Sequence[AnalyticPart] = ()
    ) -> tuple[Tensor, Tensor]:
        """The analytic parts' visibilities at `points`, and all the flux at each measurement's
        wavelength; both over the pixels' spectrum. If any `parts` are named, only they count."""
        total = torch.zeros(len(self.points), dtype=torch.complex64)
        fluxes, reference = pixel_flux.expand(len(self.colours)), self.pixel_slope
        for part in parts or self.sky.each(AnalyticPart):
            own, tilt = part.visibilities(self.points)[0], slope_of(part) - reference
            weights = (tilt * self._point_colours).exp()
            if isinstance(part, Companion):
                weights = weights * (self.widths * (self.points @ part.place_mas)).sinc()
            total = total + own * weights
            fluxes = fluxes + own[0].real * (tilt * self.colours).exp()
        return total, fluxes

    def light(self) -> tuple[Light, Tensor]:
        image, penalty = self.sky.environment(self.fit_grid)
        flux = image[0].sum()
        visibilities, fluxes = self.analytic(flux)
        gains = self.instrument().index_select(0, self.instrument.group)
        gains = torch.where(self.is_phase, 1, gains * ((flux + visibilities[0].real) / fluxes) ** 2)
        return Light(
            image[:1], visibilities.index_select(0, self.forward.centres)[None], gains
        ), penalty

    def set_leverages(self, find: Callable[[], Tensor]) -> None:
        """Nothing: V² holds the visibilities where they are."""

    def predict(self, light: Light) -> Tensor:
        return light.gains * self.forward(light.image, light.visibilities)
