"""How well the best starts predict unseen pixels, and down to what detail they agree."""

import numpy as np
import torch
from torch import Tensor

from ..analysis.comparison import aligned
from ..arrays import occupied, squared_frequencies
from ..model.peak import Peak
from ..trust import Trust

_SHELLS = 32
_LEAST_MODEL = 1e-3  # photons


def assess(
    data: Peak, starts: list[Tensor], sizes: np.ndarray, unit: str
) -> tuple[Trust, Tensor, Tensor]:
    """The figures of the first object; the first mode of all; and the others, aligned with it, less
    it. A voxel has these `sizes`, in that `unit`."""
    starts = [data.scaled(x).nan_to_num() for x in starts]
    best, box = starts[0], occupied(torch.stack(starts))[1:]
    stack = torch.stack([best[box], *(aligned(x[box], best[box]) for x in starts[1:])])
    flat = stack.flatten(1).to(torch.complex128)
    energies, mixtures = np.linalg.eigh((flat.conj() @ flat.T).cpu().numpy())
    first = mixtures[:, -1] * np.exp(-1j * np.angle(mixtures[0, -1])) / np.sqrt(len(stack))
    mode = torch.zeros_like(best)
    mode[box] = torch.tensordot(torch.from_numpy(first).to(stack), stack, 1)
    differences = best.new_zeros(len(stack) - 1, *best.shape)
    differences[(slice(None), *box)] = stack[1:] - stack[0]
    shells, prtf = _transfer(data, stack.mean(0), sizes.tolist())
    weights = energies[::-1].clip(0) / max(energies.sum(), 1e-300)
    return Trust(*_deviances(data, best), weights, shells, prtf, unit), mode, differences


def _deviances(data: Peak, x: Tensor) -> tuple[float, float]:
    """Twice the Poisson negative log-likelihood per pixel, less its least value: of the pixels that
    are fitted, and of those that are held out."""
    assert data.unseen is not None
    model, held = data.expected(x).nan_to_num_().clamp_(min=_LEAST_MODEL), data.unseen >= 0
    if data.detector.parasites is not None:
        held &= ~data.detector.parasites

    def deviance(counts: Tensor, where: Tensor) -> float:
        n, m = (a[where].double() for a in (counts, model))
        return 2 * float((m - n + torch.xlogy(n, n / m)).sum()) / max(1, len(m))

    return deviance(data.counts, data.fitted), deviance(data.unseen, held)


def _transfer(data: Peak, mean: Tensor, sizes: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """In each shell, the mean object's amplitudes over the measured ones, where those are not 0."""
    square = squared_frequencies(data.counts, (1 / np.multiply(data.shape, sizes)).tolist())
    highest, measured = 0.5 / max(sizes), data.counts * data.fitted > 0
    shell = (square.sqrt_() * (_SHELLS / highest)).long().clamp_(max=_SHELLS)[measured].cpu()
    model, counts = (
        np.bincount(shell, x[measured].sqrt().cpu(), _SHELLS + 1)[:-1]
        for x in (data.intensity(mean), data.counts)
    )
    if not (lit := counts > 0).any():
        return np.array([highest]), np.zeros(1)
    return ((np.arange(_SHELLS) + 0.5) * highest / _SHELLS)[lit], model[lit] / counts[lit]
