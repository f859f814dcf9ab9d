"""A pattern as the solvers see it: in photons, in FFT order, and on their device."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..ops.magnitude import MagnitudeLoss
from .arrays import (
    Shape,
    along_axes,
    frequencies,
    low_frequencies,
    power,
    profile,
    real_and_positive,
    unitary_fft,
    windowed,
)
from .instrument import Instrument
from .oversampling import Autocorrelation

_DECONVOLUTIONS = 12  # steps of Richardson and Lucy's; more would sharpen the noise
_PART_FILLED = 0.15  # of a coarse voxel, by a known support, which then includes it
_MOSTLY_KNOWN = 0.7  # of a bin's pixels; with fewer measured, it is free


@dataclass(frozen=True, eq=False)
class Measurement:
    """The data, and what is known of the object and the instrument."""

    counts: Tensor  # zero where not `measured`
    measured: Tensor  # false where the pattern is masked or held out
    unseen: Tensor  # the counts that are held out, and -1 elsewhere
    support: Tensor | None = None  # of the pattern's shape, and within `object_shape`
    positive: bool = False
    instrument: Instrument = Instrument()
    centre: tuple[float, ...] = ()  # in pixels, if the pattern is nearly symmetric about one
    detector: Shape = ()  # the middle that was measured, if a margin has been added

    @property
    def shape(self) -> Shape:
        return tuple(self.counts.shape)

    @property
    def object_shape(self) -> Shape:
        """The largest object that the pattern determines."""
        return tuple((size + 1) // 2 for size in self.shape)

    @property
    def device(self) -> torch.device:
        return self.counts.device

    @cached_property
    def fitted(self) -> Tensor:
        """The measured pixels, less the parasites."""
        if self.instrument.parasites is None:
            return self.measured
        return self.measured & ~self.instrument.excluded(self.shape).to(self.device)

    @cached_property
    def signal(self) -> Tensor:
        """The counts that a perfect instrument would have given, for searches."""
        own = self.instrument
        seen = (self.counts - own.background).clamp_(min=0).mul_(self.fitted)
        sharp = seen = seen.div_(own.exposure(seen))
        if any(own.variances):
            known = self.fitted.float()
            sharp = torch.where(self.fitted, seen, own.blur(seen) / (own.blur(known) + 1e-6))
            for _ in range(_DECONVOLUTIONS):
                sharp = sharp * own.blur(
                    torch.where(self.fitted, seen / (own.blur(sharp) + 1e-6), 1)
                )
        return sharp * self.fitted

    @cached_property
    def amplitude_loss(self) -> MagnitudeLoss:
        return MagnitudeLoss(self.signal.sqrt(), self.fitted)

    @cached_property
    def autocorrelation(self) -> Autocorrelation:
        known = self.measured | (self.unseen >= 0)
        return Autocorrelation.of(self.counts + self.unseen.clamp(min=0), known)

    @cached_property
    def likelihood(self) -> MagnitudeLoss:
        """Poisson's, if there is no blur."""
        return self._poisson_loss(self._levelled_counts(), self.instrument.background)

    def likelihood_near(self, x: Tensor, muting: float) -> MagnitudeLoss:
        """With the gradient of a blurred likelihood near one object, since the counts are shared
        out as that would have sent them: a step of Richardson and Lucy's.

        `muting` photons are added to data and model alike. That biases nothing, and mutes the
        pixels that are fainter.
        """
        own, sharp = self.instrument, self.intensity(x)
        background = own.background + muting
        ratio = (self._levelled_counts() + muting).div_(own.blur(sharp).add_(background))
        counts = own.blur(ratio.masked_fill_(~self.fitted, 1)).mul_(sharp.add_(background))
        return self._poisson_loss(counts, background)

    def _levelled_counts(self) -> Tensor:
        """As if every frame had the same flux."""
        own = self.instrument
        signal = (self.counts - own.background).div_(own.exposure(self.counts))
        return signal.add_(own.background).clamp_(min=0)

    def _poisson_loss(self, counts: Tensor, background: float) -> MagnitudeLoss:
        own = self.instrument
        weights = self.fitted if own.flux is None else self.fitted * own.exposure(counts)
        return MagnitudeLoss(counts.sqrt_(), weights, poisson=True, background=background)

    def blurred_gradient(self, x: Tensor, muting: float) -> Tensor:
        """That of the muted likelihood for a batch, exact under a blur."""
        own, spectrum = self.instrument, unitary_fft(x, self.shape)
        exposure = own.exposure(self.counts)
        model = own.blur(power(spectrum)).add_(muting).mul_(exposure).add_(own.background)
        slope = (1 - (self.counts + muting * exposure) / model).mul_(2 * exposure * self.fitted)
        gradient = unitary_fft(spectrum.mul_(own.blur(slope)), inverse=True)
        return gradient[tuple(map(slice, x.shape))]

    def widths(self, share: float) -> Shape:
        """How many pixels about zero frequency hold this share of the photons, along each axis."""
        widths, signal = [], (self.counts - self.instrument.background) * self.fitted
        for axis, size in enumerate(self.shape):
            within = np.bincount(frequencies(size).abs(), profile(signal, axis).clip(0)).cumsum()
            widths.append(2 * int(np.searchsorted(within, share * within[-1])))
        return tuple(widths)

    def cropped(self, shape: Shape) -> "Measurement":
        """The pattern's middle, which describes the same object on a coarser grid."""
        if shape == self.shape:
            return self
        part, support = low_frequencies(shape, self.shape), None
        if self.support is not None:
            spectrum = unitary_fft(self.support[None].float())[0][part]
            share = unitary_fft(spectrum[None], inverse=True)[0].real
            support = share > _PART_FILLED * math.sqrt(math.prod(self.shape) / math.prod(shape))
        counts, measured, unseen = (x[part] for x in (self.counts, self.measured, self.unseen))
        return Measurement(
            counts, measured, unseen, support, self.positive, self.instrument, self.centre
        )

    def binned(self, factors: Shape) -> "Measurement":
        """The signal in larger pixels, which describe the middle of the object's array."""
        if max(factors) == 1:
            return self
        matrices = []
        for size, factor in zip(self.shape, factors, strict=True):
            # A bin is centred on a pixel, so an even one shares its outermost two.
            apart = frequencies(size)[:, None] - factor * frequencies(size // factor)
            matrices.append((factor / 2 + 0.5 - apart.abs()).clamp(0, 1).to(self.counts))
        total, known = (along_axes(x, matrices) for x in (self.signal, self.fitted.float()))
        measured = known > _MOSTLY_KNOWN * math.prod(factors)
        centre = tuple(at / factor for at, factor in zip(self.centre, factors, strict=False))
        counts = torch.where(measured, total * math.prod(factors) / known, 0)
        return Measurement(
            counts, measured, -torch.ones_like(counts), None, self.positive, centre=centre
        )

    def under(self, instrument: Instrument) -> "Measurement":
        return self if instrument is self.instrument else replace(self, instrument=instrument)

    def cut(self, x: Tensor) -> Tensor:
        """Objects of `object_shape` from periodic ones of the pattern's, true to what is known."""
        if self.support is None:
            x = windowed(x, self.object_shape)
        else:
            x = (x * self.support)[tuple(map(slice, (len(x), *self.object_shape)))]
        if not self.positive:
            return x
        return real_and_positive(x * self.ramp(x).conj()) * self.ramp(x)

    def ramp(self, x: Tensor) -> Tensor:
        """The phase factor that a centre between pixels gives to real objects like these."""
        phase = torch.zeros(())
        for at, size, own in zip(self.centre, self.shape, x.shape[1:], strict=False):
            places = frequencies(own) if own == size else torch.arange(own) - own // 2
            phase = phase[..., None] + 2 * math.pi * at * places / size
        return torch.polar(torch.ones_like(phase), phase).to(self.device)

    def intensity(self, x: Tensor) -> Tensor:
        """Of one object, before the instrument."""
        return power(unitary_fft(x[None], self.shape)[0])

    def expected(self, x: Tensor) -> Tensor:
        """The counts that one object would give."""
        return self.instrument(self.intensity(x))

    def scaled(self, x: Tensor) -> Tensor:
        """The object with as many photons as the data, in the pixels that are fitted."""
        model = replace(self.instrument, background=0)(self.intensity(x))
        predicted, photons = (
            (a * self.fitted).sum(-1).cpu().double().sum() for a in (model, self.counts)
        )
        signal = photons - self.instrument.background * int(self.fitted.sum())
        return x * float((signal.clamp(min=0.01 * photons) / predicted).sqrt())
