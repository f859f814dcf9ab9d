"""Islands of pixels that no fit sees, on which its predictions are judged."""

import math

import numpy as np
import torch
from torch import Tensor

from ...common.profiles import cauchy_loss
from ..measurement import Measurement

_SHARE, _RADIUS = 0.03, 2  # of the pixels; of an island, which is about a speckle across
_SPARED = 0.06  # of the pattern's width: the middle, which no fit can do without
_SINGLES, _MIDDLE = {2: 100, 3: 500}, 0.2  # pairs; the share of the pattern's width that they reach
_LEAST_MODEL = 1e-3  # photons
_CHANCE = 3.0  # standard errors
LEAST_GAIN = 0.02  # of the loss: many pixels make even a trifle significant


def islands(shape: tuple[int, ...]) -> np.ndarray:
    """In FFT order, and the same for every run. Each island's mirror image is held out too, since
    it holds the same numbers in a pattern that has been made symmetric."""
    rank, random = len(shape), np.random.default_rng(0)
    steps = np.indices((2 * _RADIUS + 1,) * rank).reshape(rank, -1).T - _RADIUS
    ball = steps[np.linalg.norm(steps, axis=1) < _RADIUS + 0.3]
    places = random.uniform(-0.5, 0.5, (math.ceil(_SHARE * math.prod(shape) / len(ball) / 2), rank))
    spared = _SPARED + (_RADIUS + 2) / min(shape)
    middles = np.rint(places[np.linalg.norm(places, axis=1) > spared] * shape).astype(int)
    pixels, held = (middles[:, None] + ball).reshape(-1, rank), np.zeros(shape, bool)
    held[tuple(np.vstack([pixels, -pixels]).T)] = True
    return held


def singles(shape: tuple[int, ...]) -> np.ndarray:
    """Lone pixels of the bright middle, where wrong objects differ most from the right one but a
    whole island would be missed. Their indices are odd, so that none touches another."""
    random, held = np.random.default_rng(1), np.zeros(shape, bool)
    directions = random.normal(size=(_SINGLES[len(shape)], len(shape)))
    radii = random.uniform(0, _MIDDLE, (len(directions), 1))
    places = directions / np.linalg.norm(directions, axis=1, keepdims=True) * radii * shape
    pixels = 2 * np.floor(places / 2).astype(int) + 1
    held[tuple(np.vstack([pixels, -pixels]).T)] = True
    return held


def free_losses(data: Measurement, expected: Tensor) -> Tensor:
    """How badly each held-out pixel is predicted, as Cauchy's loss of its residual in σ, so that no
    few pixels rule. Parasites give NaN."""
    held = data.unseen >= 0
    residual = 2 * ((expected[held] + 1).sqrt() - (data.unseen[held] + 1).sqrt())
    losses = cauchy_loss(residual, 2).cpu()
    if data.instrument.parasites is not None:
        losses[data.instrument.excluded(data.shape)[held.cpu()]] = torch.nan
    return losses


def wins(losses: Tensor, others: Tensor, least: float = LEAST_GAIN) -> bool:
    """Whether the first predictions beat the others by more than chance, pixel for pixel, and by
    the `least` share of their loss."""
    gains = others - losses
    if len(gains := gains[~gains.isnan()]) < 2:
        return False
    chance = _CHANCE * gains.std() * len(gains) ** 0.5
    return bool(gains.sum() > max(chance, least * others.nansum()))


def deviances(data: Measurement, expected: Tensor) -> tuple[float, float]:
    """Of the fitted pixels, and of the islands."""
    held = torch.from_numpy(islands(data.shape)) & ~data.instrument.excluded(data.shape)
    held = held.to(data.device) & (data.unseen >= 0)
    fitted = deviance(data.counts[data.fitted], expected[data.fitted])
    return fitted, deviance(data.unseen[held], expected[held])


def deviance(counts: Tensor, model: Tensor) -> float:
    """Twice the Poisson negative log-likelihood per pixel, less its least value. Noise alone gives
    about 1 where there are several photons to a pixel, and less where there are few."""
    counts, model = counts.cpu().double(), model.cpu().double().clamp(min=_LEAST_MODEL)
    return (
        2 * float((model - counts + torch.xlogy(counts, counts / model)).sum()) / max(1, len(model))
    )
