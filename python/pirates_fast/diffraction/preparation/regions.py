"""The part of a whole detector's scan that is worth loading."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from ...common.errors import InputError, require_range
from ..pattern import SHORTEST_AXIS, check_layout
from . import defects
from .cropping import placed, shape_with_signal
from .noise import faintest
from .raw import RawScan
from .stacks import Window

MOST_UNASKED = 2**25  # pixels that are loaded unless the crop asks for more
_STRIDE = 4  # frames; the central speckle of an oversampled peak is at least this wide
_BAND_BYTES = 2**26  # read at a time
_BLOCK, _SMOOTHING = 4, 2.0  # pixels a side; σ in blocks
_MARGIN = 16  # pixels, by which the centre may differ from the survey's peak
_FIRST_VIEW = 128  # pixels a side
_SPARE = 1.125  # the survey sees fewer photons than the crop that follows it


class Region(NamedTuple):
    window: Window  # what is loaded
    shape: tuple[int, ...]  # the most that the pattern may span about its centre
    detector: tuple[int, ...]  # the whole scan's shape
    note: str = ""


def choose_region(scan: RawScan) -> Region:
    settings, shape = scan.settings, scan.shape
    if settings.centre is not None:
        for at, size in zip(settings.per_axis("centre", len(shape)), shape, strict=True):
            require_range("the centre's index", at, 0, size - 1)
    kept = shape
    if not isinstance(settings.crop, str):
        kept = tuple(map(min, settings.per_axis("crop", len(shape)), shape))
        require_range("the pixels along an axis after crop and binning", min(kept), SHORTEST_AXIS)
    is_small = len(shape) == 2 or math.prod(shape) <= MOST_UNASKED
    if is_small or str(settings.crop) == "none":
        check_layout(shape, scan.values.dtype)
        return Region(tuple(slice(0, size) for size in shape), kept, shape)

    is_auto, limit = isinstance(settings.crop, str), ""
    if not is_auto:
        check_layout(kept, scan.values.dtype)
    image = _survey(scan) if is_auto or settings.centre is None else np.zeros(0)
    peak = _peak(image) if settings.centre is None else settings.per_axis("centre", 3)[1:]
    if is_auto:
        sides, cut_short = _sides(image, peak, shape[0])
        kept = (shape[0], *sides)
        limit = "; the signal may reach further, and a crop can ask for more" * cut_short
    margin = _MARGIN * (settings.centre is None)
    rows, columns = (
        slice(max(0, at - side // 2 - margin), min(size, at - side // 2 + side + margin))
        for at, side, size in zip(peak, kept[1:], shape[1:], strict=True)
    )
    note = f"read rows {rows.start} to {rows.stop - 1}, columns {columns.start} to "
    note += f"{columns.stop - 1}{limit}"
    return Region((slice(0, shape[0]), rows, columns), kept, shape, note)


def _survey(scan: RawScan) -> np.ndarray:
    """A sum of some frames, less each pixel's lowest value, which is all that a gap, a stuck pixel
    or a dark level has. Pixels that are known to be bad are NaN."""
    total, count = np.zeros(scan.shape[1:], np.float32), np.zeros((scan.shape[1], 1), np.float32)
    low, high = (np.zeros(scan.shape[1:], scan.values.dtype.newbyteorder("=")) for _ in "lh")
    for rows, frame in _sampled_frames(scan):
        if not count[rows.start]:
            low[rows] = high[rows] = frame
        np.minimum(low[rows], frame, out=low[rows])
        np.maximum(high[rows], frame, out=high[rows])
        np.add(total[rows], frame, out=total[rows], dtype=np.float32, casting="unsafe")
        count[rows] += 1
    total -= count * low.astype(np.float32)
    bad = ~np.isfinite(total) | (low == high) & (low != 0) | defects.top_codes(high)
    for mask in scan.masks.values():
        if len(mask.shape) == 2:
            bad |= np.ma.filled(mask[:, :] != 0, True)
    return np.where(bad, np.nan, total.clip(0))


def _sampled_frames(scan: RawScan) -> Iterator[tuple[slice, np.ndarray]]:
    """Bands of rows, read so that no chunk of the file is decoded twice."""
    frames, rows, columns = scan.shape
    chunks = list(getattr(scan.values, "chunks", None) or ())
    depth, height = (chunks.pop(scan.settings.rocking_axis), chunks[0]) if chunks else (1, rows)
    stride = max(1, min(_STRIDE, frames // SHORTEST_AXIS))
    row_bytes = math.ceil(depth / stride) * columns * scan.values.dtype.itemsize
    band = height * max(1, _BAND_BYTES // (row_bytes * height))
    for first in range(0, frames, depth):
        if (start := first + -first % stride) >= (stop := min(frames, first + depth)):
            continue
        for top in range(0, rows, band):
            part = slice(top, top + band)
            block = scan.cut(scan.values, (slice(start, stop, stride), part, slice(None)))
            yield from ((part, frame) for frame in np.ma.filled(block, 0))


def _peak(image: np.ndarray) -> tuple[int, ...]:
    """A fourth root favours the broad peak over a bright speck, and the least of four neighbours
    drops single hot pixels."""
    rows, columns = (size - size % _BLOCK for size in image.shape)
    image = image[:rows, :columns]
    least = np.fmin(image[::2], image[1::2])
    least = np.sqrt(np.sqrt(np.nan_to_num(np.fmin(least[:, ::2], least[:, 1::2]))))
    blocks = least[::2, ::2] + least[1::2, ::2] + least[::2, 1::2] + least[1::2, 1::2]
    if not blocks.any():
        raise InputError("no peak was found on the detector; give its centre and a crop")
    smooth = ndimage.gaussian_filter(blocks, _SMOOTHING)
    return tuple(int(at) * _BLOCK + _BLOCK // 2 for at in divmod(smooth.argmax(), smooth.shape[1]))


def _sides(image: np.ndarray, peak: tuple[int, ...], frames: int) -> tuple[tuple[int, ...], bool]:
    """The rows and columns that hold the signal, and whether the limit cut them short.

    The view widens only until its margins are flat, so other peaks on the detector have no say.
    """
    area = MOST_UNASKED // frames
    longest = fft.prev_fast_len(max(math.isqrt(area), area // min(image.shape)))
    most = np.minimum(image.shape, longest)
    view = np.minimum(most, _FIRST_VIEW)
    while True:
        near = placed(image, peak - view // 2, view, np.nan)
        mask, near = np.isnan(near), np.nan_to_num(near).astype(float)
        if not near.any():
            raise InputError("the pattern has no signal about the given centre")
        mask |= defects.hot_pixels(near, mask)
        photons = np.where(mask, 0, near) / faintest(near)
        lit = np.array(shape_with_signal(photons, mask, 4 * SHORTEST_AXIS))
        if not (widens := (lit == view) & (view < most)).any():
            break
        view = np.where(widens, np.minimum(most, view * 3 // 2), view)
    sides = np.minimum(most, [fft.next_fast_len(round(_SPARE * side)) for side in lit])
    return tuple(sides.tolist()), bool(((lit == most) & (most < image.shape)).any())
