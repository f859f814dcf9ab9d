"""How well the best starts predict unseen pixels, and down to what detail they agree."""

import numpy as np
import torch
from torch import Tensor

from ..analysis.comparison import aligned
from ..arrays import occupied, squared_frequencies
from ..measurement import Measurement
from ..pattern import Pattern
from ..trust import Trust
from .held_out import deviances

_MOST_STARTS, _WORSE = 4, 1.25  # a start is left out if its free deviance is this much higher
_SHELLS = 32


def assess(
    data: Measurement, ranked: list[Tensor], pattern: Pattern
) -> tuple[Trust, Tensor, Tensor]:
    """The figures; the first mode of the best starts; and their RMS difference from the best."""
    starts = [data.scaled(x).nan_to_num() for x in ranked[:_MOST_STARTS]]
    (llk, free), *others = (deviances(data, data.expected(x)) for x in starts)
    good = [n for n, (_, own) in enumerate(others, 1) if n == 1 or own < _WORSE * free]
    best, box = starts[0], occupied(torch.stack([starts[n] for n in (0, *good)]))[1:]
    reference = best[box].cpu().numpy()
    stack = np.array([reference, *(aligned(starts[n][box].cpu().numpy(), reference) for n in good)])
    flat = stack.reshape(len(stack), -1).astype(complex)
    energies, mixtures = np.linalg.eigh(flat.conj() @ flat.T)
    first = mixtures[:, -1] * np.exp(-1j * np.angle(mixtures[0, -1])) / np.sqrt(len(stack))
    mode = torch.zeros_like(best)
    mode[box] = torch.from_numpy(np.tensordot(first, stack, 1)).to(mode)
    spread = torch.zeros_like(best.real)
    squares = np.square(abs(stack - reference)).sum(0) / max(1, len(stack) - 1)
    spread[box] = torch.from_numpy(np.sqrt(squares)).to(spread)

    sizes = [1e9 * size for size in pattern.voxel_size if size]
    known = len(sizes) == len(data.shape)
    mean = torch.from_numpy(stack.mean(0)).to(best)
    shells, prtf = _transfer(data, mean, sizes if known else [1.0] * len(data.shape))
    weights = energies[::-1].clip(0) / max(energies.sum(), 1e-300)
    return Trust(llk, free, weights, shells, prtf, "nm" if known else "pixel"), mode, spread


def _transfer(data: Measurement, mean: Tensor, sizes: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """In each shell, the mean object's amplitudes over the measured ones, where those are not 0."""
    square = squared_frequencies(data.shape, (1 / np.multiply(data.shape, sizes)).tolist())
    highest, measured = 0.5 / max(sizes), (data.counts * data.fitted).cpu() > 0
    shell = (square.sqrt_() * (_SHELLS / highest)).long().clamp_(max=_SHELLS)[measured]
    model, counts = (
        np.bincount(shell, x.cpu()[measured].sqrt(), _SHELLS + 1)[:-1]
        for x in (data.intensity(mean), data.counts)
    )
    if not (lit := counts > 0).any():
        return np.array([highest]), np.zeros(1)
    return ((np.arange(_SHELLS) + 0.5) * highest / _SHELLS)[lit], model[lit] / counts[lit]
