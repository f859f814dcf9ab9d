"""The facets kernel, against its twin."""

import math
from functools import partial

import torch

from pirates_fast.ops.facets import STEEPEST, FacetsLoss

from .rows import kernel_row, require_close

_STARTS, _PLANES, _TERMS = 32, 24, 8


def headline(device):
    return (compare(shape, device) for shape in ((48, 48), (24, 24, 24)))


def compare(shape, device):
    rank, pattern = len(shape), torch.rand(shape, device=device)
    bases = [torch.vander(torch.linspace(-1, 1, n), _TERMS) for n in shape]
    normals = torch.nn.functional.normalize(torch.randn(_STARTS, _PLANES, rank), dim=2)
    exponents = STEEPEST * torch.nn.functional.pad(normals, (0, 1), value=-0.35 * shape[0])
    inputs = exponents.to(device), torch.randn(_STARTS, 1, *[_TERMS] * rank, device=device)
    jobs = {}
    for name, backend in ("native", None), ("torch", "torch"):
        loss = FacetsLoss(pattern, torch.ones_like(pattern), bases, 0.1, backend)
        loss.blur(1.0)
        jobs[name] = partial(loss, *inputs)
    for found, expected in zip(jobs["native"](), jobs["torch"](), strict=True):
        require_close(found, expected, 2e-3, "facets")
    each = 4 * (_PLANES + _TERMS) + 10 * math.log2(pattern.numel()) + 20 * rank
    case = " × ".join(map(str, (_STARTS, *shape)))
    return kernel_row(
        "facets", case, device, jobs, _STARTS * pattern.numel() * each, pattern.nbytes
    )
