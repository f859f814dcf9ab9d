"""From an observation to an image: both stages, and the choices between them."""

from concurrent.futures import Executor
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor

from ..common.devices import choose_device, float32_autograd
from ..common.errors import MAX_SEED, InputError, Interrupted, require_range
from ..common.progress import Progress, silent
from ..common.units import in_unit
from .data.caveats import data_caveats, field_caveats
from .data.image import StokesImage
from .data.observation import RATIO_BLOCKS, Observation
from .fitting.consolidation import Consolidation
from .fitting.ensemble import MOST_SAMPLES, fit_ensemble
from .fitting.handedness import convention_warning
from .fitting.loop import Fit, Schedule
from .fitting.misfit import Misfit
from .fitting.starting import freeze, grid_for, start
from .fitting.sweep import sweep_strengths
from .forward.noise import nominal_errors
from .forward.observables import StokesObservables
from .forward.simulate import exact_values
from .models.generators import FieldGenerator
from .models.network import CompactNetwork, NetworkSettings
from .models.prior import BUNDLED, Prior, read_prior
from .result import Result

_FAST = {
    "compact": Schedule(3.5e-4, 1000, 100, 80, (0.015, 1e-3), 0.01),
    "untrained": Schedule(3e-3, 1000, 75, 100, (0.01, 1e-4), 0.005),
    "paper": Schedule(1e-4, 2000, 300, 200, (0.015, 1e-3), 0.005),
}
_PAPER = Schedule(1e-5, 150_000, 750, 0, (0.015, 1e-3), 0, epoch=75)
# With more of the data at nulls, a quick fit can lock them on the wrong side.
_MOST_AT_NULLS, _GENTLE_RATE, _GENTLE_HARDENING = 0.05, 1.5e-4, 300
_FEWEST_MEASUREMENTS = 8
_UNTRAINED_NETWORK = NetworkSettings((16, 32, 48))


@float32_autograd()
def reconstruct(
    observation: Observation,
    *,
    pixel_mas: float | None = None,
    size: int | None = None,
    prior: str | Path | Prior | None = None,
    star_diameter_mas: float | None = None,
    fit_offsets: bool = False,
    samples: int = 0,
    ewc: float | None = None,
    sweep: bool = False,
    freeze_first: int = 0,
    freeze_last: int = 0,
    stage: int = 2,
    schedule: str = "fast",
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Result:
    """Reconstruct Stokes I, Q and U; or Stokes I alone, from data without differentials.

    `prior` is "bundled", "none" for an untrained network, or one from `train`, or its file.
    By default, polarimetric data are taken to be of a dusty star and get the bundled prior, and
    others get none. The grid defaults to one that suits the baselines. `star_diameter_mas` guides
    the first image, and is required without V². `samples` is the size of an ensemble that gives
    error maps, and an `executor` fits its batches side by side. `fit_offsets` frees an instrumental
    factor on the Q and U ratios of each angle and wavelength.

    The rest steer stage 2, which `stage=1` leaves out. `ewc` is the strength λ of elastic weight
    consolidation, by default the strongest that fits, and `sweep` also tries others. So many
    layers can be frozen at each end. `schedule` is "fast" or "paper", and `steps` limits it.
    Check the result's `failure`. Ctrl-C raises `Interrupted`, which holds the image so far.
    """
    coverage, where = observation.coverage, choose_device(device)
    pixel_mas = in_unit(pixel_mas, "mas", "the pixel size")
    star_diameter_mas = in_unit(star_diameter_mas, "mas", "the star's diameter")
    _check_data(observation, fit_offsets)
    prior = prior or ("bundled" if coverage.polarised else "none")
    name = prior.name if isinstance(prior, Prior) else str(prior)
    require_range("the seed", seed, 0, MAX_SEED)
    trained = name != "none"
    if isinstance(prior, Prior):
        source = deepcopy(prior)
    elif trained:
        source = read_prior(BUNDLED if name == "bundled" else name)
    else:
        source = Prior(CompactNetwork(_UNTRAINED_NETWORK, seed), {})
    network = source.network.to(where).eval()
    kind = network.settings.kind if trained else "untrained"
    plan = _schedule(schedule, kind, steps, stage)
    _check_extras(source, samples, ewc, sweep, stage)
    freeze(network, freeze_first, freeze_last)
    grid = grid_for(observation, network, trained or coverage.polarised, pixel_mas, size)

    errors = nominal_errors(observation) if observation.errors is None else observation.errors
    model = StokesObservables(coverage, grid.pixel_mas, grid.size)
    misfit = Misfit.of(observation, errors, model, where, fit_offsets)
    generator = start(observation, errors, network, trained, grid, misfit, star_diameter_mas, seed)
    consolidation = Consolidation(network, source.fisher) if source.fisher else None
    fit = Fit(generator, misfit, consolidation, progress)
    planes = 3 if coverage.polarised else 1

    def as_image(stokes: Tensor) -> StokesImage:
        cube = stokes[:planes].cpu().numpy()
        return StokesImage(cube, grid.pixel_mas, observation.target, on_sky=coverage.on_sky)

    at_nulls = misfit.near_null(fit.image).float().mean()
    if (schedule, kind) == ("fast", "compact") and at_nulls > _MOST_AT_NULLS:
        plan = replace(plan, rate=_GENTLE_RATE, hardening_steps=_GENTLE_HARDENING)
    first = as_image(fit.image)
    warning = convention_warning(misfit, coverage, fit.image, grid) if coverage.polarised else None
    diameter, share, ensemble, interrupted = None, None, None, False
    try:
        fit.run(plan, ewc if consolidation else 0.0)
        if samples and isinstance(generator, FieldGenerator):
            ensemble = fit_ensemble(generator, misfit, samples, planes, seed, executor, progress)
    except KeyboardInterrupt:
        interrupted = True
    image = as_image(fit.image)
    if isinstance(generator, FieldGenerator):
        with torch.no_grad():
            figures = generator.figures(*generator.state())
        diameter, share = [figure.item() for figure in figures] or (None, None)
    predicted, offsets = torch.from_numpy(exact_values(image, coverage)), {}
    if misfit.offsets:
        factors = misfit.ratio_factors(fit.image).cpu()
        predicted *= misfit.offsets.spread(factors, predicted)
        offsets = dict(zip(misfit.offsets.names, (factors - 1).tolist(), strict=True))
    notes = field_caveats(coverage, grid.size * grid.pixel_mas) + data_caveats(coverage)
    notes += ["bandwidth smearing is modelled"] * model.smeared
    result = Result(
        image=replace(image, star_diameter_mas=diameter),
        stage1=first,
        observation=observation.noting(*(note for note in notes if note not in observation.notes)),
        model=predicted.numpy(),
        ratio_offsets=offsets,
        convention_warning=warning,
        errors=errors,
        near_null=misfit.near_null(fit.image).cpu().numpy(),
        dust_share=share,
        ensemble=ensemble,
        ewc=fit.strength,
        steps=len(fit.losses),
        backend=model.backend(fit.image.device),
        device=str(where),
        settings={
            "pixel_mas": float(grid.pixel_mas),
            "size": grid.size,
            "prior": name,
            "star_diameter_mas": star_diameter_mas and float(star_diameter_mas),
            "fit_offsets": bool(fit_offsets),
            "samples": int(samples),
            "ewc": ewc and float(ewc),
            "freeze": [int(freeze_first), int(freeze_last)],
            "stage": int(stage),
            "seed": int(seed),
            "schedule": asdict(plan),
        },
    )
    if sweep and not interrupted:
        try:
            result = replace(result, sweep=sweep_strengths(fit, plan.rate, as_image))
        except KeyboardInterrupt:
            interrupted = True
    if interrupted:
        raise Interrupted(replace(result, interrupted=True))
    return result


def _schedule(name: str, kind: str, steps: int | None, stage: int) -> Schedule:
    if name not in ("fast", "paper"):
        raise InputError(f"the schedule must be fast or paper, not {name!r}")
    require_range("the stage", stage, 1, 2)
    plan = _PAPER if name == "paper" else _FAST[kind]
    steps = plan.steps if steps is None else steps
    require_range("the number of steps", steps, 0, 1_000_000)
    return replace(plan, steps=int(steps) if stage == 2 else 0)


def _check_data(observation: Observation, fit_offsets: bool) -> None:
    if len(observation) < _FEWEST_MEASUREMENTS:
        raise InputError(
            f"{len(observation)} measurements are too few for an image; add more files, or fit a "
            "model with another tool"
        )
    if fit_offsets and not observation.coverage.within(RATIO_BLOCKS).any():
        raise InputError("there are no ratios to fit an offset to")


def _check_extras(prior: Prior, samples: int, ewc: float | None, sweep: bool, stage: int) -> None:
    if ewc is not None:
        require_range("the strength of EWC", ewc, 0, 1e30)
    if samples:
        require_range("the number of samples", samples, 2, MOST_SAMPLES)
    if stage == 1 and (samples or ewc or sweep):
        raise InputError("samples, EWC and its sweep belong to stage 2, which is left out")
    if (ewc or sweep) and not prior.fisher:
        raise InputError("EWC needs a prior whose training has finished")
    if samples and not isinstance(prior.network, CompactNetwork):
        raise InputError("error maps need the compact network, and this prior is the paper's")
