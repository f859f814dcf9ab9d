"""Error maps, from an ensemble of images that all fit the data.

Each member is fitted to the best image's own observables plus fresh noise, under the fit's prior
moved by a random draw of itself. Noise scatters what the data measure, and the draws what they
leave open. For a linear model, that samples the Gaussian posterior exactly.
"""

from concurrent.futures import Executor
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ...common.devices import float32_autograd
from ...common.executors import completed
from ...common.progress import Progress
from ...ops.bfgs_twin import Settings
from ..data.image import azimuthal
from .minimising import descend, neg_log_posterior
from .posterior import Posterior

MOST_SAMPLES = 1024
SIGNIFICANT = 3.0  # standard deviations
_BATCH = 32  # members in a task
_DESCENT = Settings(tolerance=1.0, most_steps=20)
_CHUNK_PIXELS = 2**17
_DRAWS, _LINEAR = 32, 0.05  # for the polarisation's error, and how far each is followed


@dataclass(frozen=True, eq=False)
class Ensemble:
    stokes: np.ndarray  # (members, planes, n, n)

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
        from scipy.special import chdtri

        planes, freedom = self.stokes[:, :1], len(self.stokes) - 1
        if self.stokes.shape[1] == 3:
            planes = np.concatenate([planes, azimuthal(self.stokes)[:, :1]], 1)
        most = planes.std(0, float, ddof=1) * np.sqrt(freedom / chdtri(freedom, 0.95))
        return planes.mean(0, float) / most.clip(1e-300)


@torch.no_grad()
def polarised_significance(posterior: Posterior, seed: int) -> np.ndarray:
    """The environment's √(Q² + U²) over its error in the linear posterior, (n, n)."""
    objective, unknowns = posterior.objective, posterior.unknowns
    best, grid = unknowns.get(), objective.grid
    op = objective.sky_op(unknowns.gaussians, grid)

    def draw(x: Tensor) -> Tensor:
        unknowns.set(x)
        return objective.sky.environment(grid)[0]

    def polarised(points: Tensor) -> Tensor:
        return (op(points.to(grid.device))[0] if op else torch.stack([*map(draw, points)]))[:, 1:]

    points = best + _LINEAR * posterior.draws(_DRAWS, torch.Generator().manual_seed(seed))
    try:
        centre, chunks = polarised(best[None]), points.split(1 + _CHUNK_PIXELS // grid.size**2)
        variance = sum((polarised(chunk) - centre).square().sum((0, 1)) for chunk in chunks)
    finally:
        unknowns.set(best)
    ratio = centre.square().sum((0, 1)) / (variance / _DRAWS / _LINEAR**2 + 1e-36)
    return ratio.sqrt().cpu().numpy()


def fit_ensemble(
    posterior: Posterior, count: int, seed: int, executor: Executor | None, progress: Progress
) -> Ensemble:
    progress(0, count, "sampling")
    seeds = np.random.default_rng(seed).integers(2**62, size=count)
    tasks = np.split(seeds, range(_BATCH, count, _BATCH))
    batches = {}
    with closing(completed(partial(_members, posterior), tasks, executor)) as done:
        for number, outcome in done:
            batches[number] = outcome()
            progress(sum(map(len, batches.values())), count, "sampling")
    return Ensemble(np.concatenate([batches[k] for k in sorted(batches)]))


@float32_autograd()
def _members(posterior: Posterior, seeds: np.ndarray) -> np.ndarray:
    objective, unknowns = deepcopy((posterior.objective, posterior.unknowns))
    likelihood, best = objective.likelihood, unknowns.get()
    weights = objective.robust_weights().clamp(min=1e-6)
    likelihood.values = objective.predict(objective.present_light())
    likelihood.counts, likelihood.loss, objective.regularisers = weights**2, torch.square, ()
    objective.forget_leverages()
    randoms = [torch.Generator().manual_seed(seed) for seed in seeds.tolist()]
    noise, shifts = (
        torch.stack([torch.randn(len(like), generator=random) for random in randoms]).to(like)
        for like in (weights, best)
    )
    cost = neg_log_posterior(objective, unknowns, noise / weights, best + shifts)
    start, inverse = best.expand_as(shifts), posterior.inverse_hessian
    *_, (members, _, _) = descend(cost, start, inverse, _DESCENT, replay=objective.is_built_in)
    images = []
    for member in members:
        unknowns.set(member)
        images.append(objective.sky(objective.grid)[: objective.planes])
    return torch.stack(images).cpu().numpy()
