"""Error maps, from an ensemble of images that all fit the data.

Each member starts from the fitted image with a random, smooth change to its fields. It is then
fitted to the image's own observables plus fresh noise, while it is held near that start. Noise
scatters what the data measure, and the starts scatter what they leave open. For a linear model,
that samples the Gaussian posterior.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import chdtri
from torch import Tensor

from ...common.devices import float32_autograd
from ...common.executors import completed
from ...common.progress import Progress
from ..data.image import azimuthal
from ..models.generators import FieldGenerator
from .misfit import Misfit, robust_square

MOST_SAMPLES = 1024
SIGNIFICANT = 3.0  # standard deviations
_BATCH_PIXELS = 2**19
_ITERATIONS = 60
_CORRELATION = 1.1  # the length of the changes, in knots of the fields
_SOFTENING = 2e-3
_FLOORS = (
    0.012,
    0.05,
)  # relative; what the model of the star costs its diameter and the dust share
_SKETCH_ROWS, _SKETCH_ENTRIES = 640, 2**27


@dataclass(frozen=True, eq=False)
class Ensemble:
    stokes: np.ndarray  # (members, planes, n, n)
    figure_errors: tuple[float, ...]  # σ of a dusty star's diameter in mas, and of its dust share

    @property
    def mean(self) -> np.ndarray:
        return self.stokes.mean(0)

    @property
    def std(self) -> np.ndarray:
        return self.stokes.std(0, ddof=1)

    @property
    def significance(self) -> np.ndarray:
        """The mean over the standard deviation of I, and of Qφ if there is any: (1 or 2, n, n).

        The deviation is taken at its 95% upper limit, or a few members would agree by chance.
        """
        planes, freedom = self.stokes[:, :1], len(self.stokes) - 1
        if self.stokes.shape[1] == 3:
            planes = np.concatenate([planes, azimuthal(self.stokes)[:, :1]], 1)
        most = planes.std(0, float, ddof=1) * np.sqrt(freedom / chdtri(freedom, 0.95))
        return planes.mean(0, float) / most.clip(1e-300)


class _Changes:
    """From white noise (batch, size) to the generator's state with a change of typical size."""

    def __init__(self, generator: FieldGenerator) -> None:
        with torch.no_grad():
            fields, self._corrections = generator.state()
        spread = fields.new_tensor(generator.spread)
        self._of_fields, self._of_corrections = spread[:-2, None, None], spread[-2:]
        self._fields = fields[:, : len(self._of_fields)]
        self.size, knots = self._fields.numel() + 2, fields.shape[-1]
        frequency = 2 * torch.pi * torch.fft.fftfreq(knots).to(fields.device)
        spectrum = (1 + _CORRELATION**2 * (frequency[:, None] ** 2 + frequency**2)) ** -2
        self._spectrum = (spectrum / spectrum.square().mean().sqrt())[:, : knots // 2 + 1]

    def __call__(self, white: Tensor) -> tuple[Tensor, Tensor]:
        planes = white[:, 2:].unflatten(1, self._fields.shape[1:])
        smooth = torch.fft.irfft2(self._spectrum * torch.fft.rfft2(planes))
        return (
            self._fields + self._of_fields * smooth,
            self._corrections + self._of_corrections * white[:, :2],
        )


class _Members:
    """Fits batches of members about the generator's present image."""

    def __init__(self, generator: FieldGenerator, misfit: Misfit, random: torch.Generator) -> None:
        self._generator, self._changes = deepcopy(generator), _Changes(generator)
        del self._generator.network  # it only paints, and may be sent to workers
        zero = torch.zeros(1, self._changes.size, device=misfit.device)
        image = generator.paint(*self._changes(zero))[0]
        self._exact = misfit.softened(image, _SOFTENING).about(image)
        self.batch = max(1, _BATCH_PIXELS // image[0].numel())
        self.draws = self._changes.size, len(misfit) + 1  # for a member's start, and its noise
        self._axes = _preconditioner(self._residuals, zero, self.batch, random)

    @float32_autograd()
    def __call__(self, draws: list[Tensor]) -> tuple[np.ndarray, tuple[Tensor, ...]]:
        """The images, and their figures."""
        start, noise = (draw.to(self._exact.device) for draw in draws)
        states = self._changes(_fitted(self._residuals, noise, start, self._axes))
        return self._generator.paint(*states).cpu().numpy(), self._generator.figures(*states)

    def _residuals(self, white: Tensor) -> Tensor:
        states = self._changes(white)
        known = self._generator.outside_knowledge(states[1])
        return torch.cat([self._exact.residuals(self._generator.paint(*states)), known[:, None]], 1)


def fit_ensemble(
    generator: FieldGenerator,
    misfit: Misfit,
    count: int,
    planes: int,
    seed: int,
    executor: Executor | None,
    progress: Progress,
) -> Ensemble:
    """The ensemble about the generator's present image, in batches that bound the memory."""
    progress(0, count, "sampling")
    random = torch.Generator().manual_seed(seed)
    fit = _Members(generator, misfit, random)
    sizes = [min(fit.batch, count - first) for first in range(0, count, fit.batch)]
    draws = ([torch.randn(size, n, generator=random) for n in fit.draws] for size in sizes)
    batches = {}
    with closing(completed(fit, draws, executor)) as done:
        for number, outcome in done:
            batches[number] = outcome()
            progress(sum(sizes[k] for k in batches), count, "sampling")
    members, figures = zip(*(batches[k] for k in sorted(batches)), strict=True)
    errors = (
        float(torch.hypot(values.std(), floor * values.mean()))
        for values, floor in zip(map(torch.cat, zip(*figures, strict=True)), _FLOORS, strict=False)
    )
    return Ensemble(np.concatenate([part[:, :planes] for part in members]), tuple(errors))


def _preconditioner(
    residuals: Callable[[Tensor], Tensor], zero: Tensor, batch: int, random: torch.Generator
) -> Tensor:
    """A with 1 − AᵀA ≈ (1 + JᵀJ)^(−1/2), from random sums of rows of the residuals' Jacobian J.

    The data hold some changes a thousand times more tightly than others, and descent alone would
    never settle the loose ones.
    """
    count = min(_SKETCH_ROWS, _SKETCH_ENTRIES // zero.numel())
    white = zero.repeat(min(batch, count), 1).requires_grad_()
    values, sketch = residuals(white), zero.new_empty(count, zero.numel())
    for rows in sketch.split(len(white)):
        weights = torch.randn(values.shape, generator=random).to(zero.device) / count**0.5
        rows[:] = torch.autograd.grad(values, white, weights, retain_graph=True)[0][: len(rows)]
    squares, mixing = torch.linalg.eigh((sketch @ sketch.T).cpu().double())
    squares = squares.clamp(min=1e-7 * float(squares[-1]) + 1e-3)
    weighted = mixing * ((1 - (1 + squares) ** -0.5) / squares).sqrt()
    return weighted.T.float().to(zero.device) @ sketch


def _fitted(
    residuals: Callable[[Tensor], Tensor],
    noise: Tensor,
    start: Tensor,
    axes: Tensor,
) -> Tensor:
    """The white noise that best trades each member's fit against the distance from its start."""

    def shrink(x: Tensor) -> Tensor:
        return x - (x @ axes.T) @ axes

    free = shrink(start).requires_grad_()

    def loss() -> Tensor:
        white = shrink(free)
        total = robust_square(residuals(white) + noise).sum() + (white - start).square().sum()
        free.grad = torch.autograd.grad(total, free)[0]
        return total.detach()

    optimiser = torch.optim.LBFGS(
        [free], 1, _ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )
    optimiser.step(loss)
    return shrink(free.detach())
