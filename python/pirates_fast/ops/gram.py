"""The product of a matrix with its own transpose."""

import torch
from torch import Tensor

from .. import _core
from ..common.errors import InputError
from .backends import TWIN, choose_backend


def lower_gram(rows: Tensor, weights: Tensor | None = None, backend: str | None = None) -> Tensor:
    """rows diag(weights) rowsᵀ, of which only the lower triangle need be right; with no gradient.

    Torch has only a general product. On the CPU, the kernel does half of that work.
    """
    weights = rows.new_ones(rows.shape[1:]) if weights is None else weights
    is_alike = (weights.shape, weights.type()) == (rows.shape[1:], rows.type())
    if not (rows.ndim == 2 and is_alike and rows.dtype in (torch.float32, torch.float64)):
        raise InputError("expected a real matrix, and a weight of its type for each column")
    backend = choose_backend(rows.device, backend)
    if backend == TWIN or not rows.is_cpu:
        return (rows * weights) @ rows.T
    (count, columns), (depth, width_bytes) = rows.shape, _core.GRAM_PANEL
    width, threads = width_bytes // rows.itemsize, torch.get_num_threads()
    out = rows.new_zeros(count, count + -count % width)
    arrays = [x.resolve_neg().contiguous() for x in (rows, weights)]
    arrays += [out, rows.new_empty(threads, depth, width)]
    addresses = [array.data_ptr() for array in arrays]
    _core.lower_gram(backend, rows.dtype == torch.float64, count, columns, addresses, threads)
    return out[:, :count]
