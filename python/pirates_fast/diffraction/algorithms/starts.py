"""Starting from a known object, such as the last of a series, and keeping to its frame."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..arrays import frequencies, padded, power, profile, resampled, unitary_fft
from ..polynomials import carrier
from .state import State

_LAG = 2  # voxels, over which a phase's slope is compared


@dataclass(frozen=True, eq=False)
class StartFrom:
    """One object, periodic on the whole pattern's grid, with the ramp and scale that fit."""

    x: Tensor

    def __call__(self, state: State) -> State:
        data = state.data
        x = resampled(self.x[None].to(data.device), data.shape)
        x = data.cut(x if data.support is None else within(x, data.support))[0]
        for axis, size in enumerate(data.shape):
            sums = (profile(a, axis) for a in (data.signal, data.intensity(x) * data.fitted))
            seen, own = (a @ frequencies(size).numpy() / (a.sum() or 1) for a in sums)
            turns = float(seen - own) * torch.arange(x.shape[axis], device=x.device) / size
            x = (x.movedim(axis, -1) * torch.exp(2j * torch.pi * turns)).movedim(-1, axis)
        return state.with_objects(data.scaled(x)[None])


@dataclass(frozen=True)
class ScaledStrain:
    """Copies of the first object, with its smooth phase multiplied by each of these factors."""

    factors: tuple[float, ...] = (1.0, 1.15, 0.85, 1.35, 1.6, 0.6, 2.0, 0.3)
    degree: int = 4

    def __call__(self, state: State) -> State:
        x = state.windowed()[0]
        phase = carrier(x, self.degree)
        grid = torch.stack(torch.meshgrid(*map(torch.arange, x.shape), indexing="ij"), -1).to(phase)
        design, weights = torch.nn.functional.pad(grid, (0, 1), value=1), power(x)[..., None]
        lighted = (design * weights / weights.sum()).flatten(0, -2).T
        normal = lighted @ design.flatten(0, -2)
        bend = phase - design @ (torch.linalg.pinv(normal) @ (lighted @ phase.flatten()))
        return state.with_objects(
            torch.stack([x * torch.exp(1j * (f - 1) * bend) for f in self.factors])
        )


def within(x: Tensor, support: Tensor) -> Tensor:
    """Each periodic object, or its twin, moved to where most of it is in a known support."""
    fields = support[None].float()
    return torch.stack(
        [moved(one, *_best_move(one, lambda a: power(a)[None], fields)) for one in x]
    )


def move_onto(x: Tensor, reference: Tensor) -> tuple[bool, list[int]]:
    """The twin and the shift that bring an object to another whose strain may be far from its own.
    Slopes of the phase are compared, since they change far less than the phase does."""

    def slopes(a: Tensor) -> Tensor:
        return torch.stack([a.roll(-_LAG, axis) * a.conj() for axis in range(a.ndim)])

    return _best_move(x, slopes, slopes(padded(reference[None], tuple(x.shape))[0]))


def moved(x: Tensor, is_twin: bool, shifts: list[int]) -> Tensor:
    axes = tuple(range(x.ndim))
    return (x.flip(axes).conj().resolve_conj() if is_twin else x).roll(shifts, axes)


def _best_move(
    x: Tensor, features: Callable[[Tensor], Tensor], wanted: Tensor
) -> tuple[bool, list[int]]:
    spectra = (unitary_fft(features(moved(x, is_twin, [0] * x.ndim))) for is_twin in (False, True))
    goal = unitary_fft(wanted)
    overlaps = torch.stack(
        [unitary_fft(goal * own.conj(), inverse=True).abs().sum(0) for own in spectra]
    )
    twin, *shifts = map(int, np.unravel_index(int(overlaps.argmax()), overlaps.shape))
    return bool(twin), shifts
