"""Untrained decoders of 2D and 3D complex objects, for batches of independent starts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..arrays import Shape, along_axes, level_of, per_item

_CHANNELS, _LAYERS = 6, 4
_WEIGHT_RATE = 0.0015


class Pace(NamedTuple):
    """How a generator learns."""

    rate: float  # of the coarsest map
    ratio: float  # of each map's rate to that of the one before
    decay: float  # of the maps, at each step, which keeps the output responsive
    momentum: float = 0.0


class Decoder:
    """Layers of leaky ReLU, 1×1 convolution and linear upsampling, from a random code.

    Each layer adds a learnt bias map, which does the work of a far wider layer.
    """

    def __init__(
        self,
        starts: int,
        outputs: int,
        shape: Shape,
        pace: Pace,
        random: torch.Generator,
        device: torch.device,
    ) -> None:
        channels = [_CHANNELS] * (_LAYERS - 1) + [outputs]
        shapes = [tuple(math.ceil(n / 2**k) for n in shape) for k in reversed(range(_LAYERS))]

        def drawn(scale: float, *size: int) -> Tensor:
            return (
                (scale * torch.randn(starts, *size, generator=random)).to(device).requires_grad_()
            )

        self.pace = pace
        self.maps = [drawn(0.4, n, *size) for n, size in zip(channels, shapes, strict=True)]
        self.weights = [drawn(_CHANNELS**-0.5, n, _CHANNELS) for n in channels[1:]]

    def __call__(self) -> Tensor:
        """(starts, outputs, *shape)."""
        h = self.maps[0]
        for layer, bias in enumerate(self.maps[1:]):
            if layer < len(self.weights):
                mixed = torch.bmm(self.weights[layer], functional.leaky_relu(h, 0.3).flatten(2))
                h = mixed.unflatten(2, h.shape[2:])
            h = bias + resized(h, bias.shape[2:])
        return h

    def grow(self, chosen: Tensor, shape: Shape) -> None:
        """Keep some of the starts, and add a layer of upsampling to a finer shape."""
        self.maps = [bias.detach()[chosen].requires_grad_() for bias in self.maps]
        self.weights = [weight.detach()[chosen].requires_grad_() for weight in self.weights]
        last = self.maps[-1]
        self.maps.append(last.new_zeros(*last.shape[:2], *shape).requires_grad_())

    def groups(self) -> list[dict[str, Any]]:
        """The parameters, as AdamW's groups."""
        pace, betas = self.pace, (self.pace.momentum, 0.99)
        groups = [{"params": self.weights, "lr": _WEIGHT_RATE, "weight_decay": 0, "betas": betas}]
        for layer, bias in enumerate(self.maps):
            rate = pace.rate * pace.ratio ** min(layer, _LAYERS - 1)
            groups.append(
                {"params": [bias], "lr": rate, "weight_decay": pace.decay / rate, "betas": betas}
            )
        return groups


class ObjectModel(ABC):
    """Complex objects from one generator or two, in units of a learnt scale."""

    parts: Sequence[tuple[int, Pace]]  # the outputs and the pace of each generator

    def __init__(
        self, starts: int, shape: Shape, scale: float, random: torch.Generator, device: torch.device
    ) -> None:
        self.decoders = [Decoder(starts, n, shape, pace, random, device) for n, pace in self.parts]
        self.log_scale = torch.full((starts,), math.log(scale), device=device, requires_grad=True)
        self._dome = _dome(shape).to(device)
        self._offsets: list[Tensor] = []

    def begin_at(self, x: Tensor) -> None:
        """From now on the decoders only add to these objects."""
        level = level_of(x.abs())
        wanted = self.outputs_for(x / per_item(level, x))
        self._offsets = [
            goal - now.detach() for goal, now in zip(wanted, self._outputs(), strict=True)
        ]
        self.log_scale = level.log().requires_grad_()

    def _outputs(self) -> list[Tensor]:
        return [output for decoder in self.decoders for output in decoder().unbind(1)]

    def __call__(self, softness: Tensor) -> tuple[Tensor, Tensor]:
        """The objects, and their magnitudes before scaling."""
        outputs = self._outputs()
        for number, offset in enumerate(self._offsets):
            outputs[number] = outputs[number] + offset
        re, im, magnitude = self.combine(outputs, softness)
        scale = per_item(self.log_scale.exp(), re)
        return torch.complex(re * scale, im * scale), magnitude

    @abstractmethod
    def combine(self, outputs: list[Tensor], softness: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The real part, the imaginary part and the magnitude."""

    @abstractmethod
    def outputs_for(self, x: Tensor) -> list[Tensor]:
        """Those that `combine` turns into about these objects, of typical magnitude 1."""

    def grow(self, chosen: Tensor, shape: Shape) -> None:
        """Keep some of the starts, and give them this finer shape at the same energy."""
        thinning = math.log(self._dome.numel() / math.prod(shape)) / 2
        self.log_scale = (self.log_scale.detach()[chosen] + thinning).requires_grad_()
        self._dome = resized(self._dome, shape)
        for decoder in self.decoders:
            decoder.grow(chosen, shape)

    def groups(self) -> list[dict[str, Any]]:
        scale = {"params": [self.log_scale], "lr": 0.0016, "weight_decay": 0, "betas": (0.9, 0.99)}
        return [scale, *(group for decoder in self.decoders for group in decoder.groups())]


class MagnitudePhase(ObjectModel):
    """G₁ exp(i G₂). The phase is the angle of a 2-vector, so it can hold a dislocation's vortex."""

    parts: Sequence[tuple[int, Pace]] = (
        (1, Pace(rate=0.8, ratio=0.65, decay=0.0022, momentum=0.9)),
        (2, Pace(rate=0.07, ratio=0.84, decay=0.011)),
    )

    def combine(self, outputs: list[Tensor], softness: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        magnitude = torch.sigmoid(outputs[0] + 4.5 * self._dome)
        re, im = outputs[1:]
        factor = magnitude * (re**2 + im**2 + softness**2).rsqrt()
        return re * factor, im * factor, magnitude

    def outputs_for(self, x: Tensor) -> list[Tensor]:
        return [x.abs().logit(0.02) - 4.5 * self._dome, 2 * x.sgn().real, 2 * x.sgn().imag]


class RealImaginary(ObjectModel):
    """G₁ + i G₂, with a real part that is not negative and an imaginary part that learns slowly."""

    parts = (
        (1, Pace(rate=0.05, ratio=0.84, decay=0.002)),
        (1, Pace(rate=0.03, ratio=0.84, decay=0.01)),
    )

    def combine(self, outputs: list[Tensor], softness: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        re = functional.softplus(outputs[0] + self._dome, beta=8)
        return re, 0.2 * outputs[1] * torch.tanh(3 * re), re

    def outputs_for(self, x: Tensor) -> list[Tensor]:
        return [(8 * x.real.clamp(0.01, 10)).expm1().log() / 8 - self._dome, 5 * x.imag]


class Single(MagnitudePhase):
    """One generator, and so one pace, for both the magnitude and the phase."""

    parts = ((3, Pace(rate=0.3, ratio=0.78, decay=0.003, momentum=0.4)),)


def resized(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Linear interpolation of the last axes. As matrix products, it repeats exactly on a GPU."""
    sizes = zip(x.shape[-len(shape) :], shape, strict=True)
    return along_axes(x, [_interpolation(old, new, x.device) for old, new in sizes])


@lru_cache(64)
def _interpolation(old: int, new: int, device: torch.device) -> Tensor:
    return functional.interpolate(torch.eye(old)[None], new, mode="linear")[0].to(device)


def _dome(shape: Shape) -> Tensor:
    """Positive in the middle and negative at the edges: it stops objects drifting off the array."""
    grid = torch.meshgrid(*(torch.linspace(-1, 1, size) for size in shape), indexing="ij")
    return len(shape) / 4 - 2 * torch.stack(grid).square().sum(0)
