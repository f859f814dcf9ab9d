"""Stages that make, join and thin out batches of starts, or run others on a smaller pattern."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..arrays import (
    Shape,
    best_first,
    blurred,
    frequencies,
    padded,
    per_item,
    power,
    resampled,
    space_axes,
    unbinned,
    unitary_fft,
)
from ..measurement import Measurement
from .state import Stage, State, chained

_CORE_SHARE = 0.95  # of the photons, along each axis
_SMALLEST_CORE = {2: 64, 3: 48}
_LEAST_OVERSAMPLING = 2.6  # after binning: room for an extent that noise hides a part of
_FEWEST_BINS = 32


@dataclass(frozen=True)
class RandomStarts:
    """Random objects in loose supports: the autocorrelation, in boxes of up to half the array."""

    count: int = 8
    smallest: float = 0.6  # of those boxes, over the largest
    threshold: float = 0.04  # of the autocorrelation, over its peak

    def __call__(self, state: State) -> State:
        data, random = state.data, state.random
        correlation = blurred(unitary_fft(data.signal[None], inverse=True).abs(), 1.0)
        support = correlation > self.threshold * correlation.max()
        shares = self.smallest + (1 - self.smallest) * torch.rand(self.count, generator=random)
        for axis, size in enumerate(data.shape):
            offset = frequencies(size).abs().view(-1, *[1] * (len(data.shape) - 1 - axis))
            support = support & (offset.to(data.device) <= per_item(shares, support) * size / 4)
        if data.support is not None:
            support = data.support.expand_as(support)
        noise = torch.randn(support.shape, dtype=torch.complex64, generator=random).to(data.device)
        return state.with_objects(data.amplitude_loss.project(noise * support), support)


@dataclass(frozen=True)
class Together:
    """Runs each chain of stages on the same state, and joins their batches."""

    chains: Sequence[Sequence[Stage]]

    def __call__(self, state: State) -> State:
        return state.with_objects(torch.cat([chained(c, state).periodic() for c in self.chains]))


@dataclass(frozen=True)
class Keep:
    """The most compact objects, best first."""

    count: int = 4

    def __call__(self, state: State) -> State:
        order = best_first(spread(state.data, state.objects))[: self.count]
        support = None if state.support is None else state.support[order]
        return state.with_objects(state.objects[order], support)


def spread(data: Measurement, x: Tensor) -> Tensor:
    """How much room each object takes once it is made to fit the data; the true one takes least.

    The residual is no guide, since a loose support fits best. This counts both a loose support and
    what a tight one leaves outside.
    """
    magnitude = power(data.amplitude_loss.project(padded(x, data.shape))).sqrt_()
    return (magnitude / data.counts.mean().sqrt()).log1p_().sum(space_axes(x))


@dataclass(frozen=True)
class OnCore:
    """Runs stages on the pattern's bright middle, binned if it is heavily oversampled. That holds
    the same object in fewer, larger voxels."""

    stages: Sequence[Stage]
    widening: float = 1.0

    def __call__(self, state: State) -> State:
        data, given = state.data, len(state.objects)
        factors = (1,) * len(data.shape) if given else binning(data)
        binned = data.binned(factors)
        core = binned.cropped(core_shape(binned, self.widening))
        x = resampled(state.periodic(), core.shape) if given else state.objects
        found = chained(self.stages, replace(state, data=core, objects=x, support=None))
        return state.with_objects(unbinned(found.periodic(), factors, data.shape))


def core_shape(data: Measurement, widening: float = 1.0) -> Shape:
    widths = (max(width, _SMALLEST_CORE[len(data.shape)]) for width in data.widths(_CORE_SHARE))
    rounded = (16 * math.ceil(round(widening * width) / 16) for width in widths)
    return tuple(map(min, data.shape, rounded))


def binning(data: Measurement, oversampling: float = _LEAST_OVERSAMPLING) -> Shape:
    """By how much each axis can be binned. A known support fixes the object's array."""
    if data.support is not None:
        return (1,) * len(data.shape)
    widths = (max(oversampling * n, _FEWEST_BINS) for n in data.autocorrelation.extent)
    return tuple(max(1, int(size / width)) for size, width in zip(data.shape, widths, strict=True))


@dataclass(frozen=True)
class Positive:
    """Runs stages on the assumption that the object is real and not negative."""

    stages: Sequence[Stage]

    def __call__(self, state: State) -> State:
        found = chained(self.stages, replace(state, data=replace(state.data, positive=True)))
        return state.with_objects(found.objects, found.support)
