"""The outcome of a phase retrieval."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft, ndimage

from .analysis.ramps import phase_ramp, with_ramp
from .pattern import Pattern
from .trust import Trust


@dataclass(frozen=True, eq=False)
class Presented:
    """A retrieval's arrays after a periodic shift, less a ramp and an offset of phase."""

    object: np.ndarray
    first_mode: np.ndarray
    support: np.ndarray
    ramp: np.ndarray  # radians per pixel along each axis, about the middle of the array
    shifts: tuple[int, ...]
    offset: float

    def like(self, x: np.ndarray) -> np.ndarray:
        """Another array of the fit, such as its rival or its spread, in the same frame."""
        x = np.roll(x, self.shifts, range(x.ndim))
        if not np.iscomplexobj(x):
            return x
        return with_ramp(x, -self.ramp) * np.complex64(np.exp(-1j * self.offset))

    def undone(self, x: np.ndarray) -> np.ndarray:
        """An array of this frame, as it was fitted."""
        if np.iscomplexobj(x):
            x = with_ramp(x * np.complex64(np.exp(1j * self.offset)), self.ramp)
        return np.roll(x, [-shift for shift in self.shifts], range(x.ndim))


@dataclass(frozen=True, eq=False)
class Retrieval:
    """A complex object, half the pattern's size along each axis, and how far to trust it.

    |unitary FFT|² of the zero-padded object is the model of the pattern, before any blur, flux
    and background. Its position, its global phase and which twin it is are not measured.
    """

    object: np.ndarray
    support: np.ndarray  # where the magnitude is over a fifth of its typical value
    first_mode: np.ndarray  # of the best starts, once they are aligned with the object
    pattern: Pattern
    r_factor: float  # the relative L2 error of the amplitudes
    excess_r_factor: float  # what is left of it beyond the noise
    disagreement: float  # object_error to the nearest other start under another prior
    trust: Trust
    photon_intensity: float  # the intensity of one photon, from the pattern's noise
    background: float  # a flat intensity in the model; 0 unless it scores better
    blur: tuple[float, ...]  # σ of the partial coherence, in the pattern's pixels; or none
    failure: str | None  # why the object should not be trusted
    kind: str | None  # the prior that won: crystal, textured, cell or positive
    rounds: int
    backend: str
    device: str
    settings: dict[str, Any]
    flux: np.ndarray | None = None  # of each frame, from a monitor or fitted, over their median
    parasites: np.ndarray | None = None  # true at the spots and hot rows that were left out
    rival: np.ndarray | None = None  # another object that explains the pattern as well
    spread: np.ndarray | None = None  # the RMS difference of the other good starts, in each voxel

    @property
    def converged(self) -> bool:
        """Whether independent starts agree on an object that explains the data."""
        return self.failure is None

    @property
    def summary(self) -> str:
        """The method and the figures of the fit, in one line."""
        method = self.settings["method"] + (f" ({self.kind})" if self.kind else "")
        return (
            f"{method}, {self.rounds} round{'s' * (self.rounds > 1)}; "
            f"the nearest other start differs by {self.disagreement:.1%}; "
            f"R factor {self.r_factor:.1%}, {self.excess_r_factor:.1%} beyond the noise"
        )

    @property
    def notes(self) -> list[str]:
        """How the pattern was prepared and modelled."""
        notes = list(self.pattern.notes)
        if self.background:
            notes.append(f"modelled a flat background of {self.background:.3g} in each pixel")
        if self.blur:
            widths = ", ".join(f"{sigma:.2f}" for sigma in self.blur)
            notes.append(f"modelled partial coherence as a blur of sigma ({widths}) pixels")
        if self.flux is not None:
            source = "fitted" if self.pattern.monitor is None else "took from the monitor"
            span = f"from {self.flux.min():.2f} to {self.flux.max():.2f}"
            notes.append(f"{source} a flux for each frame, {span} of the median")
        if self.parasites is not None:
            share = self.pattern.intensity[self.parasites].sum() / self.pattern.intensity.sum()
            places = ndimage.label(self.parasites)[1]
            what = "parasitic spots or hot rows" if places > 1 else "parasitic spot or hot row"
            notes.append(
                f"left out {places} {what}: "
                f"{self.parasites.sum()} pixels, with {share:.1%} of the photons"
            )
        return notes

    @property
    def report(self) -> list[str]:
        """All that the command line prints."""
        shape = " x ".join(map(str, self.object.shape))
        size = f"object of {shape} pixels, {self.support.sum()} of them in its support"
        return [*self.notes, size, self.summary, self.trust.summary]

    @cached_property
    def model(self) -> np.ndarray:
        """The object's intensities, centred like the pattern's."""
        import torch  # late, so that reading a result or mapping its strain needs none

        from .model.detector import Detector

        spectrum = fft.fftn(self.object.astype(complex), self.pattern.shape, norm="ortho")
        flux = None if self.flux is None else torch.from_numpy(fft.ifftshift(self.flux))
        detector = Detector(self.background, tuple(sigma**2 for sigma in self.blur), flux)
        return fft.fftshift(detector(torch.from_numpy(abs(spectrum) ** 2)).numpy())

    @cached_property
    def presented(self) -> Presented:
        """What files and figures show: the object in the middle, without its phase ramp."""
        ramp, shifts = phase_ramp(self.object), []
        # A result that began from another stays in that one's frame.
        is_free = not self.settings.get("start")
        for axis, size in enumerate(self.object.shape):
            lit = np.flatnonzero(np.moveaxis(self.support, axis, 0).reshape(size, -1).any(1))
            shifts.append(
                int(size // 2 - (lit[0] + lit[-1] + 1) // 2) if len(lit) and is_free else 0
            )
        x, mode, support = (
            np.roll(a, shifts, range(a.ndim)) for a in (self.object, self.first_mode, self.support)
        )
        x, mode = with_ramp(x, -ramp), with_ramp(mode, -ramp)
        offset = float(np.angle(np.sum(x[support].astype(complex)))) * is_free
        turn = np.complex64(np.exp(-1j * offset))
        return Presented(x * turn, mode * turn, support, ramp, tuple(shifts), offset)
