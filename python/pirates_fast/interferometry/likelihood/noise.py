"""The noise, which is fitted for each block.

Measurement i has the variance s² σᵢ² + φ² gᵢ², where σᵢ is its stated error, the floor φ is an
error of the visibilities, and gᵢ is the response to it. The channels of one baseline or triangle at
one time also share errors of calibration, which are relative for an amplitude: an offset τ, and a
smooth ripple ρ along the spectrum. A sky that misses the data gets wide noise, which smooths its
fit; but the priors charge for it, and so does the verdict.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..data.observation import INTENSITY_BLOCKS, Coverage
from ..data.spectra import spectra
from ..forward.curves import Curves, SharedErrors
from .observables import OBSERVABLES

FIRST_FLOOR = 0.02  # a rough sky has its nulls in the wrong place
_USUAL_EXCESS = 0.4  # of s² over 1
_TAIL = 8.0  # ν of the four priors
_MOST = np.array([np.inf, 0.04, 0.08, 0.08]) ** 2  # s², φ², τ² and ρ²; a worse misfit goes to s
_WORST = 3.0  # times a block's usual errors, which they may reach if that is more
_MOST_CURVES = 9  # the offset, and the polynomials of a ripple
_BAND = 0.2  # the fractional width of a spectrum whose ripple is ρ; a narrower one has less
_INSIDE = np.indices((2,) * 4).reshape(4, -1).T > 0


class FittedErrors(NamedTuple):
    """Of one block. Phases are in radians."""

    scale: float  # on the stated errors
    floor: float  # the median of what is added to them in quadrature
    shared: float  # by the channels of one spectrum; for V² it is relative
    ripple: float = 0.0  # along a spectrum, likewise


class Noise:
    """Its arrays are replaced and never changed, so a shallow copy is a noise of its own."""

    def __init__(
        self, coverage: Coverage, errors: Tensor, counts: Tensor, is_free: bool, absorbed: float
    ) -> None:
        """`counts` is how much of an independent number each measurement is, and trends have
        `absorbed` so many."""
        self.slices, self.errors, self.counts = coverage.slices, errors, counts
        self.count = max(float(counts.sum()) - absorbed, 1)
        sizes = torch.tensor([len(samples) for samples in coverage.blocks.values()])
        self._block = torch.arange(len(sizes)).repeat_interleave(sizes)
        self._weights = (self._block == torch.arange(len(sizes))[:, None]) * counts
        own = [OBSERVABLES[name] for name in self.slices]
        self._usual = (
            np.array([[_USUAL_EXCESS, x.floor**2, x.shared**2, x.ripple**2] for x in own]) + 1e-30
        )
        self._most = np.maximum(_MOST, _WORST**2 * self._usual)
        self._least = np.array([[1, x.least**2, 0, 0] for x in own])
        self.variances = np.tile([1, FIRST_FLOOR**2, 0, 0], (len(own), 1))  # s², φ², τ² and ρ²
        self._is_free = np.array([[is_free, True, is_free and x.shared > 0, False] for x in own])
        self._is_alone, self._curves = torch.ones_like(errors), {}
        for k, (name, samples) in enumerate(coverage.blocks.items()):
            count = min(np.bincount(spectra(samples)).max(), _MOST_CURVES) if own[k].ripple else 1
            if count > 1:
                curves, powers = Curves(samples, count), torch.arange(count)
                basis = curves.values * (powers > torch.tensor(samples.order)[:, None])
                basis[:, 1:] *= (curves.span[:, None] / _BAND).clamp(max=1).sqrt() / powers[1:]
                self._curves[name] = k, curves, basis
                self._is_alone[self.slices[name]], self._is_free[k, 3] = 0, is_free
        self.respond(torch.zeros_like(errors), torch.ones_like(errors))

    def respond(self, responses: Tensor, exposure: Tensor) -> None:
        """Take each measurement's g², and what it gains from a unit of τ or ρ."""
        self.responses, self._exposure = responses, exposure
        variances = torch.as_tensor(self.variances)
        # A spectrum of one channel shares nothing, so its τ is just more of its own noise.
        self._own = torch.stack([self.errors**2, responses, self._is_alone * exposure**2])
        self.sigma = (variances[self._block, :3].T * self._own).sum(0).sqrt()
        vars(self).pop("shared", None)

    @cached_property
    def shared(self) -> dict[str, SharedErrors]:
        """Of each block that has spectra."""
        return {
            name: SharedErrors(
                curves,
                basis * (self._exposure / self.sigma)[self.slices[name], None],
                torch.as_tensor(self.variances[k, 2:]) @ _of_curves(basis.shape[1]),
            )
            for name, (k, curves, basis) in self._curves.items()
        }

    def unshared(self, x: Tensor, part: slice = slice(None)) -> Tensor:
        """Makes rows (n, k) independent that are in units of `sigma`: all, or one block's."""
        for name, shared in self.shared.items():
            if part == (own := self.slices[name]):
                return shared.whitened(x)
            if part == slice(None):
                x = x.slice_scatter(shared.whitened(x[own]), 0, own.start, own.stop)
        return x

    @property
    def floor(self) -> float:
        """The largest φ."""
        return float(self.variances[:, 1].max()) ** 0.5

    @property
    def missed_visibility(self) -> float:
        """The typical error of |V| in Stokes I that all the added noise amounts to."""
        added = (self.total**2 - self.errors**2).clamp(min=0) / self.responses
        parts = (self.slices[name] for name in INTENSITY_BLOCKS if name in self.slices)
        return min(max((float(added[x].median()) for x in parts), default=0.0) ** 0.5, 0.2)

    @property
    def total(self) -> Tensor:
        """Each measurement's whole standard deviation."""
        shared = torch.as_tensor(self.variances[:, 2:].sum(1))[self._block] * (1 - self._is_alone)
        return (self.sigma**2 + shared * self._exposure**2).sqrt()

    @property
    def cost(self) -> float:
        """The part of −2 log posterior that depends on the noise alone."""
        volume = self.counts @ (self.sigma / self.errors).log()
        for name, shared in self.shared.items():
            volume = volume + self.counts[self.slices[name].start] * shared.roots.log().sum()
        prior = _TAIL * np.log1p((self.variances - self._least) / (_TAIL * self._usual)).sum()
        return 2 * float(volume) + float(prior)

    def learn(self, differences: Tensor, left: float) -> None:
        """A step of Fisher scoring, from model minus data. The fit has absorbed all but the share
        `left` of the noise."""
        solved, diagonal = differences / self.sigma, torch.ones_like(differences)  # C⁻¹r, diag C⁻¹
        own = functional.pad(self._own / self.sigma**2, (0, 0, 0, 1))  # each variance's share in C
        scores, fishers = own.new_zeros(len(self.slices), 4), own.new_zeros(len(self.slices), 4, 4)
        for name, shared in self.shared.items():
            part, (k, curves, _), basis = self.slices[name], self._curves[name], shared.basis
            inverse = torch.eye(basis.shape[1]) - (posterior := shared.posterior) @ shared.gram
            through, mixed = curves.expand(basis, inverse), curves.expand(basis, posterior)
            pulls = curves.project(through, solved[part, None])[..., 0]  # Uᵀ C⁻¹ r
            solved[part] -= curves.expand(mixed, curves.project(basis, solved[part, None]))[:, 0]
            diagonal[part] -= (mixed * basis).sum(1)
            powers, which = shared.gram @ inverse, _of_curves(basis.shape[1])  # Uᵀ C⁻¹ U
            count, crossed = self.counts[part.start], own[:, part] @ through**2 @ which.T
            scores[k, 2:] = count * which @ (pulls**2 / left - powers.diagonal(0, 1, 2)).sum(0)
            fishers[k, :, 2:] += count * crossed
            fishers[k, 2:] += count * crossed.T
            fishers[k, 2:, 2:] += count * which @ powers.square().sum(0) @ which.T
        weighted = own * diagonal
        scores += self._weights @ (own * solved**2 / left - weighted).T
        fishers += (self._weights[:, None] * weighted) @ weighted.T
        self._step(scores.cpu().numpy(), fishers.cpu().numpy())

    def _step(self, scores: np.ndarray, fishers: np.ndarray) -> None:
        if not np.isfinite(scores.sum() + fishers.sum()):
            return
        excess = self.variances - self._least
        scores, lowest = scores - 1 / (self._usual + excess / _TAIL), -0.98 * excess
        is_free = self._is_free & ((self.variances < self._most) | (scores < 0))
        self.variances = np.minimum(
            self.variances + _bounded_steps(fishers, scores, lowest, is_free), self._most
        )
        self.respond(self.responses, self._exposure)

    def soften(self, floor: float, exactly: bool = False) -> None:
        """Raise every block's φ to this, or set it."""
        floors = np.maximum(self._least[:, 1] if exactly else self.variances[:, 1], floor**2)
        self.variances = np.column_stack([self.variances[:, 0], floors, self.variances[:, 2:]])
        self.respond(self.responses, self._exposure)

    @property
    def fitted(self) -> dict[str, FittedErrors]:
        return {
            name: FittedErrors(
                math.sqrt(scale),
                math.sqrt(floor * self.responses[part].median()),
                math.sqrt(shared),
                math.sqrt(ripple),
            )
            for (name, part), (scale, floor, shared, ripple) in zip(
                self.slices.items(), self.variances, strict=True
            )
        }


def _of_curves(count: int) -> Tensor:
    """Which curves (2, count) have the variance τ², and which ρ²."""
    is_offset = torch.arange(count) == 0
    return torch.stack([is_offset, ~is_offset]).double()


def _bounded_steps(
    fishers: np.ndarray, scores: np.ndarray, lowest: np.ndarray, is_free: np.ndarray
) -> np.ndarray:
    """For each block, the Newton step (4,) that stays above `lowest`. With four unknowns, every
    choice of which lie on their bounds can be tried at once."""
    size = np.sqrt(fishers.diagonal(axis1=1, axis2=2) + 1e-100)
    curvature = (fishers / size[:, None] / size[..., None] + 0.01 * np.eye(4))[:, None]
    pulls, bounds = (scores / size)[:, None], (lowest * size * is_free)[:, None]
    inside = _INSIDE & is_free[:, None]
    systems = np.where(inside[..., None], curvature, np.eye(4))
    steps = np.linalg.solve(systems, np.where(inside, pulls, bounds)[..., None])[..., 0]
    steps = np.maximum(steps, bounds)
    gains = np.sum(steps * (pulls - (curvature @ steps[..., None])[..., 0] / 2), -1)
    return steps[np.arange(len(steps)), gains.argmax(1)] / size
