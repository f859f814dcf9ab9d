"""What a fit may change, as one vector."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..models.gaussian import Gaussian
from .objective import Objective


class Unknowns:
    """In float32. A parameter that has no prior gets one of unit variance about its present value.

    The vector stays on a CUDA device; any other device lacks float64, and hands it to the CPU.
    """

    def __init__(self, objective: Objective, without: Sequence[nn.Module] = ()) -> None:
        """The unknowns of the modules `without` are left out."""
        held = {id(weight) for module in without for weight in module.parameters()}
        self.gaussians = [g for g in objective.gaussians if id(g.white) not in held]
        self.own = [weight for weight in objective.own_parameters if id(weight) not in held]
        self.tensors: list[Tensor] = [*(g.white for g in self.gaussians), *self.own]
        self.sizes = [tensor.numel() for tensor in self.tensors]
        device = objective.grid.device
        self.device = device if device.type == "cuda" else torch.device("cpu")
        self._centre = self._joined(self.tensors).detach()
        self._centre[: sum(self.sizes[: len(self.gaussians)])] = 0

    def get(self) -> Tensor:
        """How far they lie from their priors' means."""
        return self._joined(self.tensors).detach() - self._centre

    @torch.no_grad()
    def set(self, vector: Tensor) -> None:
        parts = (vector + self._centre).to(self.tensors[0]).split(self.sizes)
        shaped = [part.view_as(tensor) for tensor, part in zip(self.tensors, parts, strict=True)]
        torch._foreach_copy_(self.tensors, shaped)

    def gradient(self, value: Tensor) -> Tensor:
        return self._joined(torch.autograd.grad(value, self.tensors, materialize_grads=True))

    def columns(self, gaussian: Gaussian) -> slice:
        start = sum(self.sizes[: self.gaussians.index(gaussian)])
        return slice(start, start + gaussian.white.numel())

    def _joined(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat([part.flatten() for part in parts]).to(self.device, torch.float32)
