"""The grid on which a pattern is phased: the one that its object and its photons need.

A pattern that is finely sampled is binned, and a large one loses its dark outskirts. One whose
light spills past the detector's edge gains a margin of free pixels, since the object would ring in
the detector's own voxels.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from ..arrays import Shape, along_axes, frequencies, low_frequencies, profile
from .detector import Detector
from .peak import Peak, bins

_OVERSAMPLING = 3.3  # after binning: room for an extent that noise hides a part of
_FEWEST_BINS = 32
_BLOCKS = 6  # along each axis
_SMALL = {2: 256**2, 3: 64**3}  # pixels: a pattern with no more is never cropped
_DARK = 0.03  # photons in a pixel; fainter layers would add more noise than detail
_BRIGHT = 0.4  # of the pattern's mean, by which a pixel of its rim exceeds the typical one there
_LEAST_SHARE = 0.003  # of the photons, in such pixels; sharp facets alone put less there
_SEAM = 1.5  # the squared step across the edge, over that between neighbours
_WIDENING = 1.25


@dataclass(frozen=True)
class Grid:
    """`shape` pixels about zero frequency, each of `factors` pixels of the `whole` pattern."""

    whole: Shape
    factors: Shape
    shape: Shape

    @property
    def voxel(self) -> np.ndarray:
        """Its edges, in the voxels of the whole pattern's object."""
        return np.divide(self.whole, np.multiply(self.factors, self.shape))

    @property
    def binning_variances(self) -> np.ndarray:
        """Of the blur that the bins are, in the whole pattern's pixels²."""
        return (np.square(self.factors) - 1) / 12

    def blur_on_whole(self, variances: tuple[float, ...]) -> tuple[float, ...]:
        """The σ along each axis of what the bins do not explain; or none."""
        rest = np.square(self.factors) * (variances or 0) - self.binning_variances
        return tuple(np.sqrt(rest.clip(0)).tolist()) if rest.max() > 0 else ()

    def object_on_whole(self, x: Tensor) -> Tensor:
        """The object that has the same spectrum where the detector is, and none elsewhere."""
        return x if self.shape == self.whole else along_axes(x, self._matrices(x))

    def object_on_grid(self, x: Tensor) -> Tensor:
        return x if self.shape == self.whole else along_axes(x, [m.mH for m in self._matrices(x)])

    def pixels_on_whole(self, values: Tensor) -> Tensor:
        """Each of the pattern's pixels, or its frames, with the value of the nearest here."""
        for axis, size in enumerate(values.shape):
            nearest = (frequencies(self.whole[axis]) / self.factors[axis]).round().long()
            nearest = nearest.clamp(-(size // 2), (size - 1) // 2) % size
            values = values.index_select(axis, nearest.to(values.device))
        return values

    def _matrices(self, like: Tensor) -> list[Tensor]:
        matrices = []
        for whole, factor, size in zip(self.whole, self.factors, self.shape, strict=True):
            shared = frequencies(min(size, whole // factor)).double()
            ours, theirs = (torch.arange(n) - n // 2 for n in ((size + 1) // 2, (whole + 1) // 2))
            forth = torch.exp(-2j * math.pi * ours[:, None] * shared / size)
            back = torch.exp(2j * math.pi * shared[:, None] * theirs * factor / whole)
            in_field = theirs.abs() < whole / factor / 2
            matrices.append((forth @ back * in_field * (factor / whole / size) ** 0.5).to(like))
        return matrices


def on_its_grid(whole: Peak, extent: Shape = ()) -> tuple[Peak, Grid]:
    """The peak that is phased. A detector's known blur and flux carry over to it. An `extent`
    is the object's, where other peaks tell it better."""
    factors = binning(whole, _OVERSAMPLING, extent)
    peak = whole.under(Detector()).binned(factors)
    darkest, background = _darkest(peak)
    if peak.counts.numel() > _SMALL[len(factors)] and peak.support is None:
        peak = peak.cropped(_lit_shape(peak, darkest))
    if peak.support is None and _has_bright_rim(peak) and _has_seam(whole):
        peak = _extended(peak)
    known, flux = whole.detector, None
    if known.flux is not None:
        flux = known.flux @ bins(len(known.flux), factors[0])
        frames = frequencies(peak.shape[0]).clamp(-(len(flux) // 2), (len(flux) - 1) // 2)
        flux = flux[frames] / factors[0]
    grid = Grid(whole.shape, factors, peak.shape)
    variances = (
        (known.variances + grid.binning_variances) / np.square(factors)
        if any(known.variances)
        else ()
    )
    return peak.under(
        replace(known, background=background, variances=tuple(map(float, variances)), flux=flux)
    ), grid


def binning(data: Peak, oversampling: float, extent: Shape = ()) -> Shape:
    """By how much each axis can be binned. A known support fixes the object's array."""
    if data.support is not None:
        return (1,) * len(data.shape)
    widths = (max(oversampling * n, _FEWEST_BINS) for n in extent or data.autocorrelation.extent)
    return tuple(max(1, int(size / width)) for size, width in zip(data.shape, widths, strict=True))


def rim(data: Peak) -> Tensor:
    """True beyond the detector; or, if there is no such margin, in its outer sixteenths."""
    inner = data.reach or tuple(n - 2 * (n // 16) for n in data.shape)
    outer = torch.ones_like(data.measured)
    outer[low_frequencies(inner, data.shape)] = False
    return outer


def _darkest(data: Peak) -> tuple[float, float]:
    """The mean count in the darkest of a few blocks. And a first guess at a flat background: that,
    less the object's light, which is as much as its speckles scatter, to three standard errors."""
    blocks = [
        torch.eye(_BLOCKS)[torch.arange(n) * _BLOCKS // n].to(data.counts) for n in data.shape
    ]
    pixels, photons, squares = (
        along_axes(a, blocks).flatten()
        for a in (data.measured.float(), data.counts, data.counts**2)
    )
    at = torch.where(pixels > pixels.max() / 2, photons / pixels, torch.inf).argmin()
    mean, square = float(photons[at] / pixels[at]), float(squares[at] / pixels[at])
    speckles = math.sqrt(max(0.0, square - mean**2 - mean))
    return mean, max(0.0, mean - speckles * (1 + 3 / float(pixels[at]) ** 0.5))


def _lit_shape(data: Peak, darkest: float) -> Shape:
    """Beyond it, the layers are on average no more than `_DARK` brighter than the darkest block.
    A pattern that is cropped also loses the few layers that would make its transform slow."""
    shape = []
    for axis, size in enumerate(data.shape):
        photons, pixels = (
            np.bincount(frequencies(size).abs(), profile(a, axis))
            for a in (data.counts, data.measured)
        )
        width = 2 * int(np.cumsum(photons - (darkest + _DARK) * pixels).argmax())
        shape.append(min(size, max(_FEWEST_BINS, 16 * math.ceil(width / 16))))
    if tuple(shape) == data.shape:
        return data.shape
    return tuple(max(n for n in range(size + 1) if fft.next_fast_len(n) == n) for size in shape)


def _has_bright_rim(data: Peak) -> bool:
    counts = data.counts[rim(data) & data.measured]
    total, excess = float(data.counts.sum()), counts - counts.median()
    bright = _BRIGHT * total / data.counts.numel()
    return bool(excess[excess > bright + 4 * bright**0.5].sum() > _LEAST_SHARE * total)


def _has_seam(data: Peak) -> bool:
    """Whether opposite edges fail to join. They do join in the FFT of an object of whole voxels."""
    for axis, size in enumerate(data.shape):
        at = (torch.arange(-2, 2, device=data.device) + (size + 1) // 2) % size
        layers, known = (
            a.index_select(axis, at).movedim(axis, 0) for a in (data.counts, data.measured)
        )
        before, seam, after = (layers.sqrt().diff(dim=0).square() * known.all(0)).flatten(1).sum(1)
        if seam >= _SEAM * (before + after) / 2:
            return True
    return False


def _extended(data: Peak) -> Peak:
    shape = tuple(max(n + 8, 16 * round(_WIDENING * n / 16)) for n in data.shape)
    counts, measured = data.counts.new_zeros(shape), data.measured.new_zeros(shape)
    part = low_frequencies(data.shape, shape)
    counts[part], measured[part] = data.counts, data.measured
    return replace(data, counts=counts, measured=measured, reach=data.shape)
