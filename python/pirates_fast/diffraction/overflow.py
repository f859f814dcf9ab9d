"""A strong strain throws light past the detector's edge, and the object in the detector's own
voxels then rings. So it is sought in finer ones, with the pixels beyond the edge left free."""

from dataclasses import replace

import torch
from torch import Tensor

from .arrays import low_frequencies
from .measurement import Measurement

_BRIGHT = 0.4  # of the pattern's mean, by which a pixel of its rim exceeds the typical one there
_LEAST_SHARE = 0.003  # of the photons, in such pixels; sharp facets alone put less there
_WIDENING = 1.25


def rim(data: Measurement) -> Tensor:
    """True beyond the detector; or, if there is no such margin, in its outer sixteenths."""
    inner = data.detector or tuple(n - 2 * (n // 16) for n in data.shape)
    outer = torch.ones(data.shape, dtype=torch.bool)
    outer[low_frequencies(inner, data.shape)] = False
    return outer


def has_bright_rim(data: Measurement) -> bool:
    counts = data.counts[rim(data).to(data.device) & data.measured].cpu()
    total, excess = float(data.counts.sum()), counts - counts.median()
    bright = _BRIGHT * total / data.counts.numel()
    return bool(excess[excess > bright + 4 * bright**0.5].sum() > _LEAST_SHARE * total)


def extended(data: Measurement) -> Measurement:
    """With a margin of unmeasured pixels."""
    shape = tuple(max(n + 8, 16 * round(_WIDENING * n / 16)) for n in data.shape)

    def widened(x: Tensor, fill: float) -> Tensor:
        wide = x.new_full(shape, fill)
        wide[low_frequencies(data.shape, shape)] = x
        return wide

    counts, measured = widened(data.counts, 0), widened(data.measured, False)
    unseen = widened(data.unseen, -1)
    return replace(data, counts=counts, measured=measured, unseen=unseen, detector=data.shape)
