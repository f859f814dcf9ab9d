"""The linear response of the weighted residuals, on a basis of what any sky can change.

Thousands of measurements depend on a few hundred Fourier components, so that basis is small. Each
of its vectors is carried back through the kernel, and then through the sky's own code.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .chromatic import ChromaticObjective
from .objective import Light, Objective
from .response import Response

_MOST_EXACT, _RANDOM_ROWS = 1300, 1024  # rows of a basis
_MOST_ENTRIES, _CHUNK_ENTRIES = 2**27, 2**20
_NUDGE = 1e-7  # of the flux, in a finite difference


@dataclass(frozen=True, eq=False)
class Jacobian:
    """On the CPU."""

    basis: Tensor  # (rows, measurements)
    residuals: Tensor  # (rows,)
    rows: Tensor  # (rows, unknowns)
    pixels: Tensor | None  # (rows, planes, n, n): the response to light added to the environment


def jacobian(
    objective: Objective,
    unknowns: Sequence[Tensor],
    pixels: bool = False,
    weights: Tensor | None = None,
) -> Jacobian:
    """The robust `weights` are by default those of the present residuals."""
    if isinstance(objective, ChromaticObjective) and weights is None and not pixels:
        residuals, square = Response(objective).compressed(unknowns)
        return Jacobian(torch.zeros(len(square), 0), residuals, square, None)  # it needs no basis
    likelihood, light = objective.likelihood, objective.light()[0]
    fixed = light.map(Tensor.detach)
    residuals = likelihood.residuals(objective.predict(fixed))
    weights = likelihood.robust_weights(residuals) if weights is None else weights
    width = sum(x.numel() for x in unknowns)
    most = _MOST_ENTRIES // max(width, len(weights), pixels * light.image.numel())
    if likelihood.design.shape[1] <= min(_MOST_EXACT, most):
        basis = _closure_basis(objective, weights)
    else:
        basis = _random_basis(objective, fixed, weights, min(_RANDOM_ROWS, most))
    cotangents = basis * weights
    if likelihood.whitening:
        cotangents = likelihood.whitening(cotangents)
    moving = [k for k, x in enumerate(light.tensors) if x.requires_grad]

    def through_sky(*gradients: Tensor) -> Tensor:
        outputs = [light.tensors[k] for k in moving]
        parts = torch.autograd.grad(outputs, unknowns, gradients, True, allow_unused=True)
        pairs = zip(parts, unknowns, strict=True)
        return torch.cat([(torch.zeros_like(x) if g is None else g).flatten() for g, x in pairs])

    rows, images = [], []
    for gradients in _through_kernel(objective, fixed, cotangents / likelihood.sigma):
        rows.append(torch.vmap(through_sky)(*(gradients[k] for k in moving)).cpu())
        images += [gradients[0].cpu()] * pixels
    projected = (basis @ (weights * residuals)).cpu().double()
    return Jacobian(
        basis.cpu(), projected, torch.cat(rows).double(), torch.cat(images) if pixels else None
    )


def _through_kernel(
    objective: Objective, light: Light, cotangents: Tensor
) -> Iterator[list[Tensor]]:
    """Batches of the gradients of the light's tensors."""
    size = _batch_size(light, cotangents.shape[1])
    batch = light.map(lambda x: x.expand(size, *x.shape).clone().requires_grad_())
    predicted = objective.predict(batch)
    for chunk in cotangents.split(size):
        padded = torch.nn.functional.pad(chunk, (0, 0, 0, size - len(chunk)))
        gradients = torch.autograd.grad(predicted, batch.tensors, padded, retain_graph=True)
        yield [gradient[: len(chunk)] for gradient in gradients]


def _batch_size(light: Light, measurements: int) -> int:
    return int(np.clip(_CHUNK_ENTRIES // max(light.image.numel(), measurements), 1, 128))


def _closure_basis(objective: Objective, weights: Tensor) -> Tensor:
    """The powers and phases of the fringes, weighted and made orthonormal block by block."""
    likelihood = objective.likelihood
    blocks = [slice(0, len(weights))] if likelihood.whitening else likelihood.slices.values()
    bases = []
    for part in blocks:
        design = likelihood.design[part]
        columns = torch.from_numpy(design[:, np.unique(design.indices)].toarray().T)
        columns = columns.float().to(weights.device) / likelihood.sigma[part]
        columns = likelihood.whitening(columns) if likelihood.whitening else columns
        columns = (columns * weights[part]).cpu().double()
        columns /= columns.norm(dim=1, keepdim=True) + 1e-300
        gram = columns @ columns.T + 1e-9 * torch.eye(len(columns))
        basis = torch.linalg.solve_triangular(torch.linalg.cholesky(gram), columns, upper=False)
        bases.append(basis[basis.norm(dim=1) > 0.01].float())
    return torch.block_diag(*bases).to(weights.device)


def _random_basis(objective: Objective, light: Light, weights: Tensor, count: int) -> Tensor:
    """The span of the responses to random changes of the image, stronger near its middle."""
    likelihood, grid = objective.likelihood, objective.fit_grid
    random, axis = torch.Generator().manual_seed(0), grid.axis / grid.axis[0]
    envelope = _NUDGE / grid.size / (1 + 16 * (axis[:, None] ** 2 + axis**2))
    image, analytic, gains = light.precise()
    group = objective.instrument.group.cpu()
    centre, changes = gains[group] * objective.forward(image, analytic), []
    size = _batch_size(light, len(weights))
    for start in range(0, count := min(count, len(weights)), size):
        batch = min(size, count - start)
        images = image + envelope * torch.randn(batch, *image.shape, generator=random)
        factors = gains + _NUDGE * torch.randn(batch, len(gains), generator=random).double()
        each = None if analytic is None else analytic.expand(batch, -1, -1)
        change = factors[:, group] * objective.forward(images, each) - centre
        changes.append((change.sin() / _NUDGE).float())  # the sine undoes a phase's wrapping
    responses = torch.cat(changes).to(weights.device) / likelihood.sigma
    responses = likelihood.whitening(responses) if likelihood.whitening else responses
    return torch.linalg.qr((responses * weights).T.cpu())[0].T.to(weights.device)
