"""Pixels that measured nothing, told from their values alone."""

import itertools

import numpy as np
from scipy import ndimage

from ..pattern import Pattern
from .noise import photon_intensity

_WRAPPED = (2**16 - 1, 2**31 - 1, 2**32 - 2, 2**32 - 1)  # codes that outlive a cast
_HOT_RATIO, _HOT_PHOTONS = 5, 12  # over the second brightest neighbour, and beyond that
_CLUSTER_RATIO = 50  # over the fourth brightest
_MOST_HOT = 0.002  # of the pixels; more are single photons on a detector with gain
_LINE_PHOTONS = 30  # in the lines on both sides of an empty one
_BLOCK_PHOTONS, _BLOCK_EVIDENCE = 4, 50.0  # around a block of zeros; nats against chance


def gap_codes(stored: np.ndarray) -> np.ndarray:
    """Detectors mark gaps and bad pixels with -1, -2, or their largest integers."""
    negative, codes = stored < 0, (stored == -1) | (stored == -2)
    # Among other negative values, those two are what subtracting a background left.
    found = codes if codes.sum() > 0.9 * negative.sum() else np.zeros(stored.shape, bool)
    top = stored.max(initial=0, where=np.isfinite(stored))
    if stored.dtype.kind in "iu":
        most = np.iinfo(stored.dtype).max
        found |= stored >= most - (stored.dtype.kind == "u" and most > 255)
    is_sum = 0 < top < 2**53 and float(top) % (2**32 - 1) == 0  # of several frames' codes
    if is_sum or float(top) in (*_WRAPPED, 2**31, 2**32):
        found |= stored >= top - 1
    return found


def saturated(intensity: np.ndarray) -> np.ndarray:
    """A plateau at the top of whole counts. Symmetrised patterns have their top twice."""
    at_top = intensity == (top := intensity.max())
    return at_top & (at_top.sum() > 2 and top >= 255 and top == round(top) and top < 2**24)


def hot_pixels(intensity: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Pixels far above their neighbours, as no oversampled fringe can be. In 3D, also those that
    are so in a sum of frames."""
    least = intensity[intensity > 0].min()
    found = _spikes(intensity, mask, least)
    if found.any() and intensity[~found].any():
        # Only without them can the noise be measured, and it may explain some.
        noise = photon_intensity(Pattern(intensity, mask | found))
        found = _spikes(intensity, mask, least := max(least, noise))
        # The faintest of a cluster may stand out only once the rest have gone.
        found |= _spikes(np.where(found, 0, intensity), mask | found, least)
    for axis in range(3) if intensity.ndim == 3 else ():
        rest = np.where(found, 0, intensity)
        sums = rest.sum(axis)
        spikes = _spikes(sums, (mask | found).mean(axis) > 0.5, least)
        found = found | np.expand_dims(spikes & (rest.max(axis) < sums / 3), axis)
    return found


def dead_areas(intensity: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Lines and blocks of zeros where photons must have arrived. Scattered zeros are counts."""
    found = np.zeros(intensity.shape, bool)
    least = intensity[intensity > 0].min()
    # A detector's flaws show in a 2D pattern itself, and in a 3D one's sum over the frames.
    sums: list[tuple[int, ...]] = [()] if intensity.ndim == 2 else [(0,), (1,), (2,)]
    for axes in sums:
        found |= np.expand_dims(_empty_lines(intensity.sum(axes) / least), axes)
    photon = max(least, photon_intensity(Pattern(intensity, mask | found)))
    for axes in sums:
        hidden = np.asarray((mask | found).all(axes))
        found |= np.expand_dims(_empty_blocks(intensity.sum(axes) / photon, hidden), axes)
    if intensity.ndim == 3:
        found |= _empty_blocks(intensity / photon, mask | found)
    return found & ~mask


def _spikes(image: np.ndarray, mask: np.ndarray, photon: float) -> np.ndarray:
    surroundings = ndimage.uniform_filter(image, 3, mode="wrap")
    places = np.argwhere((image > 2 * surroundings) & (image > _HOT_PHOTONS * photon))
    steps = [step for step in itertools.product((-1, 0, 1), repeat=image.ndim) if any(step)]
    brightest, hidden = np.zeros((4, len(places))), np.zeros(len(places))
    empty = hidden.copy()
    for step in steps:
        at = tuple(((places + step) % image.shape).T)
        brightest, hidden = np.sort(np.vstack([brightest, image[at]]), 0)[1:], hidden + mask[at]
        empty += image[at] == 0
    values = image[tuple(places.T)]
    of_cluster = np.where(
        hidden > len(steps) / 2 - 1, np.inf, _CLUSTER_RATIO * (brightest[0] + 4 * photon)
    )
    # A streak that leaves a beamstop has only one bright neighbour.
    beside = np.where(empty > 1, brightest[-1], brightest[-2])
    excess = values - np.minimum(_HOT_RATIO * beside, of_cluster)
    hot = excess > _HOT_PHOTONS * photon
    if hot.sum() > max(100, _MOST_HOT * image.size):
        hot &= excess > _HOT_PHOTONS * np.median(values[hot])
    found = np.zeros(image.shape, bool)
    found[tuple(places[hot].T)] = True
    return found


def _empty_lines(photons: np.ndarray) -> np.ndarray:
    found = np.zeros(photons.shape, bool)
    for axis in 0, 1:
        sums = photons.sum(1 - axis)
        for (run,) in ndimage.find_objects(ndimage.label(sums == 0)[0]):
            beside = [sums[at] for at in (run.start - 1, run.stop) if 0 <= at < len(sums)]
            if min(beside, default=0) >= _LINE_PHOTONS:
                found.swapaxes(0, axis)[run] = True
    return found


def _empty_blocks(photons: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Under speckle of mean n, a pixel is empty with a chance of 1 / (1 + n)."""
    found = np.zeros(photons.shape, bool)
    boxes = ndimage.find_objects((photons >= 2 * _BLOCK_PHOTONS).astype(np.uint8))
    if not boxes:
        return found
    box = tuple(slice(max(0, part.start - 2), part.stop + 2) for part in boxes[0])
    photons, mask, rank = photons[box], mask[box], photons.ndim
    empty = photons == 0
    blocks = ndimage.maximum_filter(ndimage.minimum_filter(empty, 3), 3)
    blocks = ndimage.binary_dilation(blocks, mask=empty, iterations=2)
    lit = ~blocks & ~mask
    if not (blocks & ~mask).any() or not lit.any():
        return found
    logarithm = np.log1p(photons, dtype=np.float32)
    total, weight = (ndimage.uniform_filter(x, 5, np.float32) for x in (logarithm * lit, lit))
    nearest = tuple(
        ndimage.distance_transform_edt(~lit, return_distances=False, return_indices=True)
    )
    surprise = total[nearest] / weight[nearest]
    labels, count = ndimage.label(
        blocks & ~mask & (surprise > np.log1p(_BLOCK_PHOTONS)), np.ones((3,) * rank)
    )
    evidence = np.bincount(labels.ravel(), surprise.ravel(), count + 1)
    found[box] = (evidence > _BLOCK_EVIDENCE)[labels] & (labels > 0)
    return found
