"""Bessel functions from tables, since torch's have no gradients."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

_STEP, _ENTRIES = 1 / 128, 2**15


@cache
def _table(of_discs: bool, dtype: torch.dtype, device: torch.device) -> Tensor:
    """(entries, 4): two functions, and their rise to the next entry."""
    from scipy.special import j0, j1

    x = np.arange(_ENTRIES + 1).clip(0.02) * _STEP
    disc, sphere = 2 * j1(x) / x, 3 * (np.sin(x) / x - np.cos(x)) / x**2
    values = np.column_stack([disc, sphere] if of_discs else [j0(x), disc - j0(x)])
    return torch.tensor(
        np.hstack([values[:-1], np.diff(values, axis=0)]), dtype=dtype, device=device
    )


def _looked_up(x: Tensor, of_discs: bool) -> tuple[Tensor, Tensor]:
    place = (x / _STEP).nan_to_num_().clamp(0, _ENTRIES - 1)
    below = place.detach().long()
    rows = _table(of_discs, x.dtype, x.device).index_select(0, below.flatten()).view(*x.shape, 4)
    first, second, first_rise, second_rise = rows.unbind(-1)
    place = place - below
    return first.addcmul(place, first_rise), second.addcmul(place, second_rise)


def disc_visibility(x: Tensor, darkening: Tensor | float = 0.0) -> Tensor:
    """V of a linearly limb-darkened disc, at x = π × frequency × diameter."""
    uniform, cosine = _looked_up(x, of_discs=True)
    return uniform + (cosine - uniform) * (2 * darkening / (3 - darkening))


def j0_and_j2(x: Tensor) -> tuple[Tensor, Tensor]:
    return _looked_up(x, of_discs=False)
