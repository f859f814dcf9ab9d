"""From what a detector stored to a pattern that can be phased."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ...common.errors import InputError, require_range
from ..analysis.geometry import Geometry
from ..pattern import SHORTEST_AXIS, Pattern, check_layout
from . import defects
from .centring import find_centre
from .cropping import binned, middle, shape_with_signal
from .noise import photon_intensity

_FLAT_RANGE = 0.3, 3.0  # of a pixel's gain over the median one
_MOST_NEGATIVE = 0.05  # of the peak: what noise about a subtracted background can reach


@dataclass(frozen=True)
class Preparation:
    """Positions and sizes are in the file's pixels and order of axes, before binning."""

    amplitudes: bool | None = None  # the values are √intensity; by default, as the file says
    saturation: float | None = None  # the lowest value that is saturated
    centre: Sequence[int] | None = None  # by default it is found
    crop: str | int | Sequence[int] = "auto"  # or "none", or the size that is kept
    bin: int | Sequence[int] = 1
    rocking_axis: int = 0  # along which the frames of a 3D pattern lie; it becomes the first
    geometry: Geometry = field(default_factory=Geometry)


def prepare(
    stored: ArrayLike,
    settings: Preparation | None = None,
    *,
    masks: Mapping[str, ArrayLike] | None = None,
    dark: ArrayLike | None = None,
    flat: ArrayLike | None = None,
    name: str = "",
) -> Pattern:
    """Mask, correct, centre, crop and bin an array that still has its file's type.

    `masks` maps a reason to an array that is true at bad pixels. Masks, `dark` and `flat` have the
    shape of the data or of one frame.
    """
    settings, values = settings or Preparation(), np.asarray(stored).squeeze()
    check_layout(values.shape, values.dtype)
    require_range("the rocking axis", settings.rocking_axis, 0, 2 * (values.ndim == 3))
    work = _Work(values, settings.rocking_axis)
    work.mask_off("not finite", ~np.isfinite(work.stored))
    work.mask_off("gap codes", defects.gap_codes(work.stored))
    for reason, bad in (masks or {}).items():
        work.mask_off(reason, work.like_data(bad, "mask") != 0)
    if settings.saturation is not None:
        work.mask_off("saturated", work.stored >= settings.saturation)
    work.find_defects(bool(settings.amplitudes), dark, flat)
    return work.reshaped(settings, name)


class _Work:
    """A pattern on its way, with the frames along its first axis."""

    def __init__(self, stored: np.ndarray, rocking_axis: int) -> None:
        self.file_shape, self.axis = stored.shape, rocking_axis
        self.stored = np.moveaxis(stored, rocking_axis, 0)
        self.intensity = np.array(self.stored, float, order="C")
        self.mask = np.zeros(self.stored.shape, bool)
        self.reasons: dict[str, int] = {}
        self.notes: list[str] = []

    def like_data(self, array: ArrayLike, what: str) -> np.ndarray:
        array = np.squeeze(array)
        if array.shape == self.file_shape:
            return np.moveaxis(array, self.axis, 0)
        if array.shape != self.stored.shape[-2:]:
            raise InputError(f"the {what} has shape {array.shape}, but the data {self.file_shape}")
        return array

    def mask_off(self, reason: str, bad: np.ndarray) -> None:
        if count := int((new := bad & ~self.mask).sum()):
            self.reasons[reason] = self.reasons.get(reason, 0) + count
            self.mask |= new
            self.intensity[new] = 0

    def find_defects(
        self, amplitudes: bool, dark: ArrayLike | None, flat: ArrayLike | None
    ) -> None:
        gain = None if flat is None else self._gain(self.like_data(flat, "flat field"))
        if dark is not None:
            self._subtract(self.like_data(dark, "dark field").astype(float))
        self._clip(subtracted=dark is not None)
        if amplitudes:
            self.intensity **= 2
        self._require_signal()
        self.mask_off("hot", defects.hot_pixels(self.intensity, self.mask))
        self.mask_off("saturated", defects.saturated(np.where(self.mask, 0, self.stored)))
        self._require_signal()
        self.mask_off("blocks of zeros", defects.dead_areas(self.intensity, self.mask))
        if gain is not None:
            self.intensity /= gain

    def _require_signal(self) -> None:
        if not self.intensity.any():
            raise InputError("the pattern has no signal: every pixel is zero or masked")

    def _gain(self, flat: np.ndarray) -> np.ndarray:
        if not (usable := np.isfinite(flat) & (flat > 0)).any():
            raise InputError("the flat field has no positive value")
        gain = flat / np.median(flat[usable])
        good = usable & (gain > _FLAT_RANGE[0]) & (gain < _FLAT_RANGE[1])
        self.mask_off("bad in the flat field", ~good)
        self.notes.append("divided by the flat field")
        return np.where(good, gain, 1)

    def _subtract(self, dark: np.ndarray) -> None:
        """Pixels that stand out in the dark are hot. Some beamlines' darks mark nothing else."""
        low, typical, high = np.nanquantile(dark, [0.01, 0.5, 0.99])
        self.mask_off("hot in the dark field", ~(dark <= typical + 5 * (high - low) + 5))
        self.intensity -= np.where(self.mask, 0, dark)
        self.notes.append("subtracted the dark field")

    def _clip(self, subtracted: bool) -> None:
        if not (count := np.count_nonzero(self.intensity < 0)):
            return
        if not subtracted and self.intensity.min() < -_MOST_NEGATIVE * self.intensity.max():
            raise InputError(
                f"{count} values are negative, too far for noise, so this is no diffraction "
                "pattern; if they mark bad pixels, give a --mask"
            )
        self.intensity.clip(0, out=self.intensity)
        self.notes.append(f"set {count} negative values to zero")

    def _per_axis(self, given: int | Sequence[int], what: str) -> tuple[int, ...]:
        numbers = np.ravel(given).tolist()
        if len(numbers) not in (1, self.stored.ndim) or not all(
            isinstance(n, int) for n in numbers
        ):
            raise InputError(f"{what} needs one whole number, or {self.stored.ndim}")
        numbers = numbers * (self.stored.ndim // len(numbers))
        return (numbers.pop(self.axis), *numbers)

    def reshaped(self, settings: Preparation, name: str) -> Pattern:
        shape = self.stored.shape
        if settings.centre is None:
            centre = find_centre(self.intensity, self.mask)
        else:
            centre = self._per_axis(settings.centre, "the centre")
            for at, size in zip(centre, shape, strict=True):
                require_range("the centre's index", at, 0, size - 1)
        shifts = [size // 2 - at for at, size in zip(centre, shape, strict=True)]
        intensity, mask = (
            np.roll(x, shifts, range(len(shape))) for x in (self.intensity, self.mask)
        )
        factors = self._per_axis(settings.bin, "the binning")
        kept = self._kept_shape(settings.crop, factors, intensity, mask)
        # A crop that reaches past the detector's edge must not find the far side there. With zero
        # frequency in the corner, though, the array is periodic.
        in_corner = all(abs(shift) > 0.48 * size for shift, size in zip(shifts, shape, strict=True))
        beyond = np.zeros(shape, bool)
        for axis, shift in enumerate(shifts):
            if kept[axis] < shape[axis] and not in_corner:
                beyond.swapaxes(0, axis)[slice(shift) if shift >= 0 else slice(shift, None)] = True
        if count := int((beyond & ~mask)[middle(shape, kept)].sum()):
            self.reasons["beyond the detector"] = count
        mask |= beyond
        intensity, mask = binned(intensity[middle(shape, kept)], mask[middle(shape, kept)], factors)
        extent = tuple(n * factor for n, factor in zip(intensity.shape, factors, strict=True))

        in_file = list(centre[1:])
        in_file.insert(self.axis, centre[0])
        notes = [*self.notes, f"centred on pixel {tuple(in_file)} of {self.file_shape}"]
        if intensity.shape != shape:
            changes = ["cropped"] * (kept != shape) + ["binned"] * (max(factors) > 1)
            notes.append(f"{' and '.join(changes)} to {intensity.shape}")
        if self.reasons:
            each = ", ".join(f"{count} {reason}" for reason, count in self.reasons.items())
            notes.insert(0, f"masked {sum(self.reasons.values())} pixels: {each}")
        notes += filter(None, [settings.geometry.summary])
        if any(sizes := settings.geometry.voxel_size(extent)):
            voxel, field_of_view = (
                " x ".join(
                    f"{1e9 * s * n:.4g}" if s else "?" for s, n in zip(sizes, counts, strict=True)
                )
                for counts in ([1] * len(sizes), np.divide(intensity.shape, 2))
            )
            notes.append(f"voxels of {voxel} nm; field of view {field_of_view} nm")
        if lacking := settings.geometry.lacking(len(shape)):
            notes.append(f"sizes are in pixels; the voxel size needs {', '.join(lacking)}")
        return Pattern(intensity, mask, name, sizes, tuple(notes), centred=True)

    def _kept_shape(
        self,
        crop: str | int | Sequence[int],
        factors: tuple[int, ...],
        intensity: np.ndarray,
        mask: np.ndarray,
    ) -> tuple[int, ...]:
        if not isinstance(crop, str):
            kept = tuple(map(min, self._per_axis(crop, "the crop"), intensity.shape))
        elif crop == "none":
            kept = intensity.shape
        elif crop == "auto":
            photon = min(photon_intensity(Pattern(intensity, mask)), intensity[intensity > 0].min())
            kept = shape_with_signal(intensity / photon, mask, 2 * SHORTEST_AXIS * max(factors))
        else:
            raise InputError(f"the crop must be auto, none or a size, not {crop!r}")
        for size, factor in zip(kept, factors, strict=True):
            require_range("the binning", factor, 1)
            require_range(
                "the pixels along an axis after crop and binning", size // factor, SHORTEST_AXIS
            )
        return kept
