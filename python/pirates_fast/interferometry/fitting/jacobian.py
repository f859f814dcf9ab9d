"""The linear response of the weighted residuals, on a basis of what any sky can change.

Thousands of measurements depend on a few hundred Fourier components, so that basis is small. Each
of its vectors is carried back through the observables, and then through the sky.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ...ops.gram import lower_gram
from ...ops.sky import SkyOp
from .chromatic import ChromaticObjective
from .objective import Light, Objective
from .response import Response
from .unknowns import Unknowns

_MOST_EXACT, _RANDOM_ROWS = 1300, 1024  # rows of a basis
_MOST_ENTRIES, _CHUNK_ENTRIES = 2**27, 2**20
_NUDGE = 1e-7  # of a change, in a finite difference in float64
_STEP = 0.02  # σ of the prior, in a central difference in float32


@dataclass(frozen=True, eq=False)
class Basis:
    """Orthonormal rows over the measurements, in blocks that each span a range of them."""

    blocks: list[Tensor]

    def project(self, vector: Tensor) -> Tensor:
        parts = vector.split([block.shape[1] for block in self.blocks])
        return torch.cat([block @ part for block, part in zip(self.blocks, parts, strict=True)])

    def spread(self, vectors: Tensor) -> Tensor:
        """From (..., rows) to (..., measurements)."""
        parts = vectors.to(self.blocks[0]).split([len(block) for block in self.blocks], -1)
        return torch.cat([part @ block for block, part in zip(self.blocks, parts, strict=True)], -1)

    def squares(self) -> Tensor:
        """How much of each measurement it spans."""
        return torch.cat([block.square().sum(0) for block in self.blocks])

    def chunks(self, size: int) -> Iterator[Tensor]:
        """Its rows, so many at a time. The last chunk is filled with zeros."""
        rows, columns = np.cumsum([(0, 0), *(block.shape for block in self.blocks)], 0).T
        for start in range(0, rows[-1], size):
            chunk = self.blocks[0].new_zeros(size, columns[-1])
            for k, block in enumerate(self.blocks):
                first, last = max(start, rows[k]), min(start + size, rows[k + 1])
                if first < last:
                    own = chunk[first - start : last - start, columns[k] : columns[k + 1]]
                    own.copy_(block[first - rows[k] : last - rows[k]])
            yield chunk


@dataclass(frozen=True, eq=False)
class Jacobian:
    """On the device of the unknowns."""

    basis: Basis
    residuals: Tensor  # (rows,)
    rows: Tensor  # (rows, unknowns)
    pixels: Tensor | None = None  # (rows, ...): of the response to light added to the environment
    to_pixels: Callable[[Tensor], Tensor] | None = None
    """From gradients (k, measurements) of the weighted residuals to those of the pixels."""


def jacobian(
    objective: Objective,
    unknowns: Unknowns,
    of_pixels: Callable[[Tensor], Tensor] | None = None,
    weights: Tensor | None = None,
) -> Jacobian:
    """`of_pixels` says what to keep of responses (k, planes, n, n) to the pixels. The robust
    `weights` are by default those of the present residuals."""
    is_plain = weights is None and not of_pixels
    if is_plain and isinstance(objective, ChromaticObjective):
        return _compressed(*Response(objective).with_priors(unknowns.tensors))
    likelihood, light = objective.likelihood, objective.present_light()
    residuals = likelihood.residuals(objective.predict(light))
    weights = likelihood.robust_weights(residuals) if weights is None else weights
    op, device = objective.sky_op(unknowns.gaussians), unknowns.device
    if is_plain and op and not op.sky.dust:
        columns = weights * _of_stars(objective, op, light, unknowns.get().to(op.device))
        return _compressed((weights * residuals).to(device), columns.T.to(device))
    width = max(sum(unknowns.sizes), len(weights), bool(of_pixels) * light.image.numel())
    if likelihood.closures.design.width <= min(_MOST_EXACT, most := _MOST_ENTRIES // width):
        basis = _closure_basis(objective, weights, device)
    else:
        basis = _random_basis(objective, light, weights, min(_RANDOM_ROWS, most), device)
    size, count = _batch_size(light, len(weights)), sum(map(len, basis.blocks))
    through_observables = _observables_transpose(objective, light, weights, size)
    through_sky = _sky_transpose(objective, unknowns, op)
    found: list[Tensor] = []
    for start, chunk in zip(range(0, count, size), basis.chunks(size), strict=True):
        gradients = through_observables(chunk)
        parts = [through_sky(gradients), *([of_pixels(gradients[0])] if of_pixels else [])]
        found = found or [x.new_empty(count, *x.shape[1:], device=device) for x in parts]
        for whole, part in zip(found, parts, strict=True):
            whole[start : start + size] = part[: count - start]
    held = copy(objective)
    held.likelihood = copy(likelihood)  # whose noise the fit goes on to change
    residuals, pixels = (
        basis.project(weights * residuals).to(device),
        found[1] if of_pixels else None,
    )
    return Jacobian(basis, residuals, found[0], pixels, partial(_to_pixels, held, light, weights))


def _to_pixels(objective: Objective, light: Light, weights: Tensor, gradients: Tensor) -> Tensor:
    chunks = gradients.split(_batch_size(light, len(weights)))
    return torch.cat(
        [_observables_transpose(objective, light, weights, len(x))(x)[0] for x in chunks]
    )


def _compressed(residuals: Tensor, rows: Tensor) -> Jacobian:
    """In float64, on no more rows than there are unknowns. It has no basis."""
    rows, residuals = rows.double(), residuals.double()
    if len(rows) > rows.shape[1]:
        gram = lower_gram(rows.T)
        gram.diagonal().mul_(1 + 1e-11).add_(1e-9)
        factor, pull = torch.linalg.cholesky(gram), (residuals @ rows)[:, None]
        residuals, rows = torch.linalg.solve_triangular(factor, pull, upper=False)[:, 0], factor.T
    return Jacobian(Basis([]), residuals, rows)


@torch.no_grad()
def _of_stars(objective: Objective, op: SkyOp, light: Light, x: Tensor) -> Tensor:
    """The response (unknowns, measurements). Stars have so few that differences are quicker."""
    steps, found = _STEP * torch.eye(len(x), device=x.device), []
    for chunk in steps.split(_batch_size(light, len(objective.errors))):
        sides = (objective.light_of(op(x + sign * chunk)) for sign in (1, -1))
        slopes = Light(*((a - b) / (2 * _STEP) for a, b in zip(*sides, strict=True)))
        found.append(_response(objective, light, slopes))
    return torch.cat(found)


def _response(objective: Objective, light: Light, changes: Light) -> Tensor:
    """Of the residuals, to first order, to a batch of changes of the light."""
    likelihood, group, light = (
        objective.likelihood,
        objective.instrument.group.cpu(),
        light.precise(),
    )
    steps = iter(changes.precise().tensors)
    moved = light.map(lambda x: torch.add(x, next(steps), alpha=_NUDGE))
    after, before = (x.gains[..., group] * objective.forward(*x[:2]) for x in (moved, light))
    # The sine undoes a phase's wrapping.
    slopes = ((after - before).sin() / _NUDGE).to(likelihood.sigma) / likelihood.sigma
    return likelihood.whitening(slopes) if likelihood.whitening else slopes


def _observables_transpose(
    objective: Objective, light: Light, weights: Tensor, size: int
) -> Callable[[Tensor], Sequence[Tensor]]:
    """From `size` gradients of the weighted residuals to those of the light's tensors."""
    likelihood, group = objective.likelihood, objective.instrument.group
    batch = light.map(lambda x: x.expand(size, *x.shape).requires_grad_())
    seen = objective.forward(batch.image, batch.visibilities)
    groups = torch.arange(len(light.gains), device=group.device)
    of_gains = (group[:, None] == groups) * (seen[0].detach() / likelihood.sigma)[:, None]
    of_seen, spectra = light.gains[group] / likelihood.sigma, batch.tensors[:-1]

    def transpose(chunk: Tensor) -> Sequence[Tensor]:
        chunk = likelihood.whitening(chunk * weights) if likelihood.whitening else chunk * weights
        # A scalar's gradient, since torch imports SymPy to check any other's shape.
        total = seen.flatten() @ (chunk * of_seen).flatten()
        return *torch.autograd.grad(total, spectra, retain_graph=True), chunk @ of_gains

    return transpose


def _sky_transpose(
    objective: Objective, unknowns: Unknowns, op: SkyOp | None
) -> Callable[[Sequence[Tensor]], Tensor]:
    """From gradients of the light's tensors to those of the unknowns."""
    if op:
        transpose, planes = op.transpose(unknowns.get().to(op.device)), objective.planes

        def through_kernel(gradients: Sequence[Tensor]) -> Tensor:
            image, visibilities, gains = gradients
            spectra = [image, torch.view_as_real(visibilities).mT]
            if planes == 1:
                spectra = [torch.nn.functional.pad(x, (0, 0, 0, 0, 0, 2)) for x in spectra]
            return transpose([*spectra, gains])

        return through_kernel
    light = objective.light()[0].tensors
    moving = [k for k, x in enumerate(light) if x.requires_grad]

    def through_autograd(*gradients: Tensor) -> Tensor:
        outputs, tensors = [light[k] for k in moving], unknowns.tensors
        parts = torch.autograd.grad(outputs, tensors, gradients, True, allow_unused=True)
        pairs = zip(parts, tensors, strict=True)
        return torch.cat([(torch.zeros_like(x) if g is None else g).flatten() for g, x in pairs])

    return lambda gradients: torch.vmap(through_autograd)(*(gradients[k] for k in moving))


def _batch_size(light: Light, measurements: int) -> int:
    return int(np.clip(_CHUNK_ENTRIES // max(light.image.numel(), measurements), 1, 128))


def _closure_basis(objective: Objective, weights: Tensor, device: torch.device) -> Basis:
    """The powers and phases of the fringes, weighted and made orthonormal block by block."""
    likelihood, whitening = objective.likelihood, objective.likelihood.whitening
    blocks = [x.to(weights.device) for x in likelihood.closures.independent]
    if whitening:
        blocks = [weights * whitening(torch.block_diag(*blocks) / likelihood.sigma)]
    else:
        scales = (weights / likelihood.sigma).split([block.shape[1] for block in blocks])
        blocks = [block * scale for block, scale in zip(blocks, scales, strict=True)]
    return Basis([_orthonormal(block, device) for block in blocks])


def _orthonormal(rows: Tensor, device: torch.device) -> Tensor:
    """With the same span, found on a device that has float64. A row that adds nothing vanishes."""
    gram = lower_gram(precise := rows.to(device).double())
    gram.diagonal().mul_(1 + 1e-11).add_(1e-300)
    return torch.linalg.solve_triangular(torch.linalg.cholesky(gram), precise, upper=False).to(rows)


def _random_basis(
    objective: Objective, light: Light, weights: Tensor, count: int, device: torch.device
) -> Basis:
    """The span of the responses to random changes of the image, stronger near its middle."""
    grid, random = objective.fit_grid, torch.Generator().manual_seed(0)
    axis, size, found = grid.axis / grid.axis[0], _batch_size(light, len(weights)), []
    envelope = 1 / grid.size / (1 + 16 * (axis[:, None] ** 2 + axis**2))
    for start in range(0, count := min(count, len(weights)), size):
        batch = min(size, count - start)
        images, gains = (torch.randn(batch, *x.shape, generator=random) for x in light[::2])
        none = light.visibilities
        none = None if none is None else none.new_zeros(batch, *none.shape)
        found.append(_response(objective, light, Light(envelope * images, none, gains)))
    return Basis([_orthonormal(torch.cat(found) * weights, device)])
