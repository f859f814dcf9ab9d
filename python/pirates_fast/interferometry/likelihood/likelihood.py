"""The one likelihood: Student's t, about the fitted noise and calibration."""

import math
from collections.abc import Callable
from copy import copy, deepcopy
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ...common.profiles import cauchy_loss
from ..data.correlation import is_correlated
from ..data.observation import PHASE_BLOCKS, TRIANGLE_BLOCKS, Observation
from ..data.spectra import spectra
from ..forward.trends import Trend
from ..sky.points import Points
from .instrument import Instrument
from .noise import Noise
from .observables import Observables
from .redundancy import independent_share
from .whitening import Whitening

Loss = Callable[[Tensor], Tensor]
"""From residuals in units of their errors to the cost of each, in units of χ²."""

# Rows of the data; the logarithms that they use and the matrix from those, if packed; residuals.
_Piece = tuple[slice, Tensor | None, Tensor | None, Tensor]

_TAIL = 9.0  # ν
_PACKED_ROWS = 4080  # that are packed together; five exposures of the largest mask


def student_t(residuals: Tensor) -> Tensor:
    """Like χ² for small residuals, but growing only as a logarithm for outliers."""
    return (_TAIL + 1) * cauchy_loss(residuals, math.sqrt(_TAIL))


class Likelihood:
    """Called on skies' visibilities (..., planes, points), it gives −2 log L, less `noise.cost`."""

    def __init__(
        self,
        observation: Observation,
        errors: np.ndarray,
        points: Points,
        instrument: Instrument,
        loss: Loss = student_t,
    ) -> None:
        coverage, correlation = observation.coverage, observation.correlation
        self.instrument, self.loss = deepcopy(instrument), loss
        factors = self.instrument.start(coverage, observation.values)
        self.observables = Observables(coverage, points, factors, self.instrument.count)
        self.values = torch.as_tensor(observation.values)
        self.whitening = None if correlation is None else Whitening(correlation, self.values.device)
        counts, self.trends = np.ones(len(errors)), []
        for name, part in coverage.slices.items():
            samples, is_phase = coverage.blocks[name], name in PHASE_BLOCKS
            own = observation.values[part], errors[part]
            is_known = correlation is not None and is_correlated(correlation)[part].any()
            if is_phase and name in TRIANGLE_BLOCKS and not is_known:
                counts[part] = independent_share(samples, *own)
            if name == "flux":  # every telescope and night sees the same lines of the air
                counts[part] = 1 / (spectra(samples).max() + 1)
            if samples.order.max() >= 0:
                self.trends.append((part, Trend(samples, is_phase, *own)))
        absorbed = sum(counts[part.start] * trend.absorbed for part, trend in self.trends)
        self.noise = Noise(
            coverage,
            torch.as_tensor(errors),
            torch.as_tensor(counts),
            instrument.excess_noise,
            absorbed,
        )

    def copy(self) -> Self:
        """With an instrument and a noise of its own."""
        other = copy(self)
        other.instrument, other.noise = deepcopy(self.instrument), copy(self.noise)
        return other

    def __call__(self, visibilities: Tensor, counts: Tensor | None = None) -> Tensor:
        """With `counts` in place of the noise's."""
        counts = self.noise.counts if counts is None else counts
        return self.loss(self.residuals(self.predict(visibilities))) @ counts

    def predict(self, visibilities: Tensor) -> Tensor:
        predicted = self.observables(visibilities, self.instrument())
        for part, trend in self.trends:
            own = trend.aligned(predicted[..., part])
            predicted = predicted.slice_scatter(own, -1, part.start, part.stop)
        return predicted

    def differences(self, predicted: Tensor) -> Tensor:
        """Model minus data, with phases wrapped."""
        differences = predicted - self.values
        turns = (differences.detach() / (2 * math.pi)).round() * self.observables.is_phase
        return differences - 2 * math.pi * turns

    def residuals(self, predicted: Tensor) -> Tensor:
        """In units of the noise, and independent of each other but for its `counts`."""
        residuals = self.differences(predicted) / self.noise.sigma
        if self.whitening:
            # Outliers are tamed first, or whitening would spread them over their neighbours.
            residuals = self.whitening(_TAIL**0.5 * (residuals / _TAIL**0.5).asinh())
        columns = residuals.reshape(-1, len(self.values)).T  # one for each sky
        return self.noise.unshared(columns).T.reshape(predicted.shape)

    def trust(self, residuals: Tensor) -> Tensor:
        """The w for which Σ w r² has the loss's gradient at these residuals."""
        at = residuals.abs() + 1e-3
        rise = self.loss(at * (1 + 1e-6)) - self.loss(at)
        return (rise / (2e-6 * at**2)).clamp(min=0)

    def adapt(
        self, visibilities: Tensor, steps: int = 1, absorbed: float = 0.0, floor: float = 0.0
    ) -> None:
        """Fit the noise to this sky, whose unknowns have `absorbed` so many measurements. The
        error of the visibilities is kept above `floor`."""
        noise, predicted = self.noise, self.predict(visibilities)
        # A factor on the data, not the model, would let a fit gain by shrinking all its V².
        exposure = predicted.where(~self.observables.is_vis2, predicted.clamp(max=1))
        exposure = exposure.masked_fill(self.observables.is_phase, 1)
        noise.respond(self._responses(visibilities), exposure)
        left = max(1 - absorbed / noise.count, 0.5)
        for _ in range(steps):
            tamed = self.differences(predicted) * self.trust(self.residuals(predicted)).sqrt()
            noise.learn(tamed, left)
        if floor:
            noise.soften(floor)

    def _responses(self, visibilities: Tensor) -> Tensor:
        """The square of each measurement's change for a unit error of the visibilities. A phase
        changes as 1/V, a differential by that share of itself, and V² by twice that share."""
        observables, is_phase, blur = (
            self.observables,
            self.observables.is_phase,
            self.noise.floor**2,
        )
        powers = observables.leg_powers(visibilities) + blur
        inverse, at_null = 1 / powers, blur / powers.amin(1)
        gain, relative = inverse.mean(1), (inverse - 1).clamp(min=0.01).mean(1) * (1 + 2 * is_phase)
        # Away from nulls a block's typical signal is taken, or a large one would be its own noise.
        own = (self.values - (~is_phase).double()) ** 2
        typical = [(own[x] / gain[x]).median() * gain[x] for x in observables.slices.values()]
        of_amplitudes = torch.where(observables.is_vis2, 4 * powers[:, 0], self.values**2 * gain)
        of_intensity = torch.where(is_phase, relative, of_amplitudes)
        return torch.where(
            observables.is_differential,
            relative * (torch.cat(typical) + own * at_null),
            of_intensity,
        )

    def near_null(self, visibilities: Tensor, below: float = 0.01) -> Tensor:
        """Which ratios and phases use a baseline on which this sky's |V| is `below` so much."""
        observables = self.observables
        weak = (observables.leg_powers(visibilities) < below**2).any(1)
        return weak & (observables.is_phase | observables.is_differential)


class Response:
    """The weighted residuals about one sky, and how they change with its light, to first order.

    If `packed`, the many triangles of a mask are replaced by one row for each of its fringes. Sums
    of squares are then the same, but for a constant. It holds for changes of V up to `reach`.
    """

    def __init__(
        self, likelihood: Likelihood, visibilities: Tensor, packed: bool, reach: float = 0.0
    ) -> None:
        predicted, self._whitening = likelihood.predict(visibilities), likelihood.whitening
        residuals = likelihood.residuals(predicted)
        # The residuals have made the noise cache its shared errors, which the copy then keeps.
        observables, self._noise = likelihood.observables, copy(likelihood.noise)
        # Nearer to a null than the sky's own error, phases and ratios are far from linear, and
        # would trap a descent. They count for less.
        weakest = observables.leg_powers(visibilities).amin(1)
        linear = weakest / (weakest + max(self._noise.floor, reach) ** 2)
        linear = linear.where(observables.is_phase | observables.is_differential, 1)
        self.counts, losses = self._noise.counts * linear**2, likelihood.loss(residuals)
        self.misfit, self.smooth_misfit = (
            float(x @ losses) for x in (self._noise.counts, self.counts)
        )
        weights = (self.counts * likelihood.trust(residuals)).sqrt()
        self._slopes, self._weights = observables.slopes(visibilities), weights.float()[:, None]
        slope = torch.where(observables.is_phase, 1, predicted) / self._noise.sigma
        self._terms, self._signs = observables.terms, (observables.signs * slope[:, None]).float()
        self._factors, self._planes = likelihood.instrument.count, observables.planes
        self._trends = likelihood.trends
        self._blocks: list[tuple[slice, Tensor | None, Tensor | None]] = [(slice(None), None, None)]
        self.residuals = weights * residuals
        if packed and not self._whitening:
            each = [
                x for name, part in observables.slices.items() for x in self._pieces(name, part)
            ]
            self._blocks, self.residuals = [x[:3] for x in each], torch.cat([x[3] for x in each])

    def _pieces(self, name: str, part: slice) -> list[_Piece]:
        """A block whose rows share errors or trends stays as it is."""
        if name in self._noise.shared or any(x == part for x, _ in self._trends):
            return [(part, None, None, self.residuals[part])]
        starts = range(part.start, part.stop, _PACKED_ROWS)
        return [self._packed(slice(at, min(at + _PACKED_ROWS, part.stop))) for at in starts]

    def _packed(self, part: slice) -> _Piece:
        used, terms = self._terms[part].unique(return_inverse=True)
        count, residuals = len(used), self.residuals[part]
        if count > len(terms) / 2:
            return part, None, None, residuals
        rows = (self._weights[part] * self._signs[part]).double()
        pairs, products = terms[:, None] + count * terms[..., None], rows[:, None] * rows[..., None]
        gram = rows.new_zeros(count**2).index_add(0, pairs.flatten(), products.flatten())
        gram = gram.view(count, count)
        gram.diagonal().mul_(1 + 1e-9).add_(1e-30)
        pull = rows.new_zeros(count).index_add(
            0, terms.flatten(), (rows * residuals[:, None]).flatten()
        )
        factor = torch.linalg.cholesky_ex(gram)[0]
        residuals = torch.linalg.solve_triangular(factor, pull[:, None], upper=False)[:, 0]
        return part, used, factor.T.float(), residuals

    def __call__(self, changes: Tensor, of_factors: Tensor | None = None) -> Tensor:
        """From k changes of the visibilities, complex (k, planes, points), and of the logarithms of
        the instrument's factors (k, factors), to those of the residuals (rows, k)."""
        count, planes, points = changes.shape
        table = torch.zeros(self._planes, points, 2, count)
        table[:planes] = torch.view_as_real(changes).movedim(0, -1)
        places, weights = self._slopes
        fringes = embedding_bag(
            places, table.view(-1, count), mode="sum", per_sample_weights=weights
        )
        factors = torch.zeros(count, self._factors) if of_factors is None else of_factors.float()
        logarithms, found = torch.cat([factors.T, fringes]), []
        for part, used, matrix in self._blocks:
            if matrix is not None:
                found.append(matrix @ logarithms[used])
                continue
            terms, signs = self._terms[part], self._signs[part]
            rows = embedding_bag(terms, logarithms, mode="sum", per_sample_weights=signs)
            for own, trend in self._trends:
                if part in (own, slice(None)):
                    sigma, at = (
                        self._noise.sigma[own, None].float(),
                        slice(None) if part == own else own,
                    )
                    without = trend(rows[at] * sigma) / sigma
                    rows = rows.slice_scatter(without, 0, at.start, at.stop)
            rows = self._whitening(rows.T).T if self._whitening else rows
            found.append(self._weights[part] * self._noise.unshared(rows, part))
        return torch.cat(found)
