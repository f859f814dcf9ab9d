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
from itertools import islice

import numpy as np
import torch
from scipy.special import chdtri
from torch import Tensor

from ...common.devices import float32_autograd
from ...common.executors import completed
from ...common.progress import Progress
from ..data.image import azimuthal
from .lbfgs import descend
from .posterior import Posterior

MOST_SAMPLES = 1024
SIGNIFICANT = 3.0  # standard deviations
_BATCH = 8  # members in a task
_STEPS, _TOLERANCE = 20, 1.0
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
        planes, freedom = self.stokes[:, :1], len(self.stokes) - 1
        if self.stokes.shape[1] == 3:
            planes = np.concatenate([planes, azimuthal(self.stokes)[:, :1]], 1)
        most = planes.std(0, float, ddof=1) * np.sqrt(freedom / chdtri(freedom, 0.95))
        return planes.mean(0, float) / most.clip(1e-300)


@torch.no_grad()
def polarised_significance(posterior: Posterior, seed: int) -> np.ndarray:
    """The environment's √(Q² + U²) over its error in the linear posterior, (n, n)."""
    objective, unknowns = posterior.objective, posterior.unknowns
    best, centre = unknowns.get(), objective.sky.environment(objective.grid)[0][1:]
    variance = torch.zeros_like(centre)
    try:
        for draw in posterior.draws(_DRAWS, torch.Generator().manual_seed(seed)):
            unknowns.set(best + _LINEAR * draw)
            variance += (objective.sky.environment(objective.grid)[0][1:] - centre) ** 2
    finally:
        unknowns.set(best)
    ratio = centre.square().sum(0) / (variance.sum(0) / _DRAWS / _LINEAR**2 + 1e-36)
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
    likelihood, best, images = objective.likelihood, unknowns.get(), []
    with torch.no_grad():
        exact = objective.predict(objective.light()[0])
        weights = objective.robust_weights()
    likelihood.values = exact

    def cost(noise: Tensor, centre: Tensor, x: Tensor) -> tuple[float, Tensor]:
        unknowns.set(x)
        residuals = weights * likelihood.residuals(objective.predict(objective.light()[0]))
        misfit = (residuals + noise).square().sum()
        away = x - centre
        return misfit.item() + float(away @ away), unknowns.gradient(misfit) + 2 * away

    for seed in seeds.tolist():
        random = torch.Generator().manual_seed(seed)
        noise = torch.randn(len(exact), generator=random).to(exact.device)
        centre, member = best + torch.randn(len(best), generator=random), best
        path = descend(partial(cost, noise, centre), best, posterior.inverse_hessian, _TOLERANCE)
        for member, _ in islice(path, _STEPS):  # noqa: B007 (it is kept)
            pass
        unknowns.set(member)
        images.append(objective.sky(objective.grid)[: objective.planes].cpu().numpy())
    return np.array(images)
