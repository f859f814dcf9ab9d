"""Transforms, blurs and windows of batches of 2D or 3D arrays. The batch is the first axis."""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np
import torch
from torch import Tensor

from ..common.profiles import gaussian_matrix

Shape = tuple[int, ...]


def space_axes(x: Tensor) -> tuple[int, ...]:
    return tuple(range(1, x.ndim))


def power(x: Tensor) -> Tensor:
    """|x|², at a fraction of the cost of `abs`."""
    return x.real.square().addcmul_(x.imag, x.imag)


def per_item(values: Tensor, like: Tensor) -> Tensor:
    """A number for each item, shaped to broadcast against the batch."""
    return values.to(like.device).view(-1, *[1] * (like.ndim - 1))


def level_of(magnitude: Tensor) -> Tensor:
    """The magnitude that is typical where each object's energy lies."""
    magnitude = magnitude.flatten(1)[:, None]
    squared = magnitude.square()
    return torch.bmm(squared / squared.sum(2, keepdim=True), magnitude.mT).flatten()


def support_of(x: Tensor) -> Tensor:
    """Where one object's magnitude is over a fifth of the typical one."""
    magnitude = power(x).sqrt()
    return magnitude > 0.2 * level_of(magnitude[None])


def best_first(scores: Tensor) -> Tensor:
    """The order of rising scores, with NaN last."""
    return scores.nan_to_num(torch.inf).argsort(stable=True)


def made_real(x: Tensor, part: Tensor | None = None) -> Tensor:
    """Each object with the global phase that makes it, or a part, most nearly real and positive."""
    part = x if part is None else part
    total = (part * power(part).sqrt()).sum(space_axes(x), keepdim=True)
    return x * torch.where(total == 0, 1, total.sgn().conj())


def real_and_positive(x: Tensor) -> Tensor:
    """The nearest such objects, whatever their global phase."""
    return made_real(x).real.relu().to(x.dtype)


def unitary_fft(x: Tensor, shape: Shape | None = None, inverse: bool = False) -> Tensor:
    """The transform of x, padded with zeros to `shape`."""
    # Not norm="ortho": torch 2.13 on the CPU applies that twice at some sizes, such as 2048².
    if inverse:
        transform = torch.fft.ifftn(x, shape, space_axes(x), norm="forward")
    else:
        transform = torch.fft.fftn(x, shape, space_axes(x))
    return transform.mul_(transform[0].numel() ** -0.5)


def frequencies(size: int) -> Tensor:
    """0, 1, ..., −2, −1."""
    return torch.from_numpy(np.fft.ifftshift(np.arange(size) - size // 2))


def squared_frequencies(pattern: Tensor, units: Sequence[float]) -> Tensor:
    """|q|² of each pixel in FFT order, where a step along each axis is so many units."""
    steps = zip(map(frequencies, pattern.shape), map(float, units), strict=True)
    squares = ((step * unit).square().to(pattern.device) for step, unit in steps)
    return reduce(lambda grid, square: grid[..., None] + square, squares)


def profile(x: Tensor, axis: int) -> np.ndarray:
    """The sums of one array over all its other axes."""
    return x.sum([other for other in range(x.ndim) if other != axis]).cpu().numpy().astype(float)


def low_frequencies(small: Shape, large: Shape) -> tuple[Tensor, ...]:
    """Indexes the part of a large spectrum that a small one holds, both in FFT order."""
    places = [frequencies(few) % many for few, many in zip(small, large, strict=True)]
    return tuple(own.view(-1, *[1] * (len(small) - 1 - k)) for k, own in enumerate(places))


def along_axes(x: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Multiply each of the last axes by its matrix."""
    x = x @ matrices[-1]
    for axis, matrix in enumerate(matrices[:-1], x.ndim - len(matrices)):
        sheets = x.reshape(-1, len(matrix), math.prod(x.shape[axis + 1 :]))
        product = torch.bmm(matrix.T.expand(len(sheets), -1, -1), sheets)
        x = product.view(*x.shape[:axis], -1, *x.shape[axis + 1 :])
    return x


def blurred(x: Tensor, sigma: float) -> Tensor:
    """Convolved with a Gaussian, round the edges."""
    return along_axes(x, [_gaussian(size, sigma, x.device) for size in x.shape[1:]])


def windowed(x: Tensor, shape: Shape) -> Tensor:
    """Each object cut out of its periodic array, in the middle of a window of this shape."""
    cut = []
    for item in x:
        energy = power(item).sqrt()
        for axis, size in enumerate(shape):
            # A flat top with steep shoulders centres the object's extent, and not its mass.
            top = (1 - (lags(item.shape[axis]) / (size / 2)) ** 8).clip(0)
            middle = int((profile(energy, axis) @ top).argmax())
            item = item.roll(size // 2 - middle, axis).narrow(axis, 0, size)
        cut.append(item)
    return torch.stack(cut)


def occupied(x: Tensor) -> tuple[slice, ...]:
    """Indexes the batch to a box with a margin round all its objects, if that halves its size."""
    energy, box = power(x).nan_to_num_(0, 0), []
    for axis in space_axes(x):
        within = np.cumsum([profile(one, axis - 1) for one in energy], 1)
        first, last = (
            int(end((within < q * within[:, -1:]).sum(1)))
            for end, q in ((min, 0.005), (max, 0.995))
        )
        margin = 4 + (last - first) // 6
        box.append(slice(max(0, first - margin), min(x.shape[axis], last + 1 + margin)))
    halves = 2 * math.prod(part.stop - part.start for part in box) < math.prod(x.shape[1:])
    return (slice(None), *box) if halves else tuple(map(slice, x.shape))


def padded(x: Tensor, shape: Shape) -> Tensor:
    """With zeros after the end of each axis."""
    extra = [n for have, want in zip(x.shape[1:], shape, strict=True) for n in (want - have, 0)]
    return torch.nn.functional.pad(x, extra[::-1])


def resampled(x: Tensor, shape: Shape) -> Tensor:
    """The same periodic field on another grid, with the same spectrum where the two overlap."""
    if x.shape[1:] == shape:
        return x
    spectrum, shared = x.new_zeros(len(x), *shape), tuple(map(min, x.shape[1:], shape))
    for item, own in zip(spectrum, unitary_fft(x), strict=True):
        item[low_frequencies(shared, shape)] = own[low_frequencies(shared, x.shape[1:])]
    return unitary_fft(spectrum, inverse=True)


def lags(size: int) -> np.ndarray:
    """How far apart each two places of a periodic axis are."""
    apart = abs(np.arange(size)[:, None] - np.arange(size))
    return np.minimum(apart, size - apart)


@lru_cache(6)
def _gaussian(size: int, sigma: float, device: torch.device) -> Tensor:
    return gaussian_matrix(_squared_lags(size, device), sigma).T


@lru_cache(6)
def _squared_lags(size: int, device: torch.device) -> Tensor:
    return torch.from_numpy(np.square(lags(size), dtype=np.float32)).to(device)
