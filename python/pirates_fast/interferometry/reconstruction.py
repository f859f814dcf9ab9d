"""From an observation to an image: the default sky, and the order of its fits."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..common.devices import choose_device, float32_autograd
from ..common.errors import MAX_SEED, InputError, Interrupted, require_range
from ..common.progress import Progress, silent
from ..common.units import in_unit
from .data import binning
from .data.image import StokesImage
from .data.observation import RATIO_BLOCKS, Observation
from .fitting.ensemble import MOST_SAMPLES
from .fitting.intensity_stages import KINDS, IntensitySettings, IntensityStages
from .fitting.likelihood import Loss, student_t
from .fitting.regularisers import Choice, weighted
from .fitting.schedules import Schedule
from .fitting.settings import Stage2
from .fitting.stages import Stages
from .models.disc import Disc
from .models.environment import Environment, NetworkPart, as_prior
from .models.free_image import FreeImage
from .models.generators import sky_of
from .models.grid import Grid, choose_grid
from .models.instrument import Instrument
from .models.prior import Prior
from .models.sky import Part, Sky
from .outcome import result_of
from .result import Result

_FEWEST_MEASUREMENTS = 8
_FREE_OFFSETS = 0.3  # σ of ratio offsets that nothing is known of


@float32_autograd()
def reconstruct(
    observation: Observation,
    *,
    model: Sky | str | None = None,
    regularisers: Sequence[Choice] | None = None,
    start: StokesImage | None = None,
    companions: bool = True,
    bin_channels: int | str = "auto",
    instrument: Instrument | None = None,
    loss: Loss = student_t,
    callback: Callable[[int, StokesImage], object] | None = None,
    pixel_mas: float | None = None,
    size: int | None = None,
    prior: str | Path | Prior | None = None,
    star_diameter_mas: float | None = None,
    fit_offsets: bool = False,
    samples: int = 0,
    layers: str | None = None,
    ewc: float | str | None = None,
    sweep: bool = False,
    freeze_first: int = 0,
    freeze_last: int = 0,
    stage: int = 2,
    schedule: str | Schedule = "fast",
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Result:
    """Reconstruct Stokes I, Q and U; or Stokes I alone, from data without differentials.

    A copy of `model` is fitted. By default polarimetric data get `Sky(Star(star_diameter_mas),
    Environment(prior))`, and any `companions` that are found. `prior` is "bundled", "none" for an
    untrained network, or one from `train`, or its file. `regularisers` are pairs of a weight and a
    function of the environment's image, or its name. `loss` gives each residual's cost, and
    `callback(step, image)` follows the fit. `fit_offsets` widens the prior on the ratios' offsets
    to 30%.

    Stokes I gets whichever has the most evidence of "stars", a spotted "surface", a free "image"
    and a star in an "environment"; `model` may name one. Its channels are binned, and `companions`
    are sought. The image may be given a `start`. A regulariser without a weight, or with "auto",
    gets one from the data, and `sweep` shows that choice.

    The grid defaults to one that suits the baselines. `samples` is the size of an ensemble that
    gives error maps, and an `executor` fits its batches side by side.

    The rest steer stage 2, which `stage=1` leaves out. `layers="all"` fits the whole network with
    Adam, as do `ewc` (the strength λ, or "auto"), its `sweep`, frozen layers and a `schedule`.
    Check the result's `failure`. Ctrl-C raises `Interrupted`, which holds the image so far.
    """
    pixel_mas = in_unit(pixel_mas, "mas", "the pixel size")
    star_diameter_mas = in_unit(star_diameter_mas, "mas", "the star's diameter")
    stage2 = Stage2(layers, ewc, sweep, (freeze_first, freeze_last), schedule, steps)
    _check(observation, fit_offsets, seed, samples, stage, stage2)
    if instrument is None:
        instrument = Instrument(ratio_offset=_FREE_OFFSETS) if fit_offsets else Instrument()
    chosen, prior = _model(observation, model, prior, star_diameter_mas, seed)
    penalties, on = weighted(regularisers or ()), choose_device(device)
    is_intensity = _is_intensity(observation, chosen)
    if is_intensity or bin_channels != "auto":
        observation = binning.bin_channels(observation, bin_channels)
    stages: Stages
    if isinstance(chosen, str) or is_intensity:
        if layers or ewc or freeze_first or freeze_last or schedule != "fast":
            raise InputError("layers, EWC and schedules are for a network, and this sky has none")
        grid = choose_grid(observation.coverage, False, pixel_mas, size)
        wanted = IntensitySettings(
            model=chosen,
            regularisers=penalties,
            start=start,
            star_diameter_mas=star_diameter_mas,
            companions=companions,
            sweep=sweep,
            steps=steps,
            fixed_field=size is not None,
        )
        stages = IntensityStages(observation, wanted, deepcopy(instrument), grid, loss, seed)
        if stage == 1:
            stages.leave_unfitted()
    else:
        if start is not None or any(weight is None for weight, _ in penalties):
            raise InputError("a start image and automatic weights are for images of Stokes I")
        if samples and not chosen.has_posterior:
            raise InputError("this prior gives no error maps; they need the compact network")
        grid = replace(_grid(observation, chosen, pixel_mas, size), device=on)
        stages = Stages(observation, chosen, deepcopy(instrument), grid, loss, stage2, seed)
        stages.objective.regularisers = [(weight or 0, penalty) for weight, penalty in penalties]
    try:
        if stage == 2:
            stages.fit(progress, callback, search=companions and not isinstance(model, Sky))
            stages.add_errors(samples, executor, progress)
    except KeyboardInterrupt:
        stages.interrupted = True
    settings: dict[str, Any] = {
        "pixel_mas": float(grid.pixel_mas),
        "size": stages.objective.grid.size,
        "prior": prior.name if isinstance(prior, Prior) else str(prior or "the model's own"),
        "model": [
            type(part).__name__
            for part in (chosen if isinstance(chosen, Sky) else stages.objective.sky).parts
        ],
        "star_diameter_mas": stages.setup.star_diameter_mas
        and float(stages.setup.star_diameter_mas),
        "instrument": [*map(float, instrument.spreads), bool(instrument.excess_noise)],
        "companions": bool(companions),
        "samples": int(samples),
        "ewc": ewc if isinstance(ewc, str) else ewc and float(ewc),
        "freeze": [int(freeze_first), int(freeze_last)],
        "stage": int(stage),
        "seed": int(seed),
        "steps": steps and int(steps),
        "schedule": stages.schedule and asdict(stages.schedule),
    }
    result = result_of(stages, settings)
    if result.interrupted:
        raise Interrupted(result)
    return result


def _model(
    observation: Observation,
    model: Sky | str | None,
    prior: str | Path | Prior | None,
    diameter_mas: float | None,
    seed: int,
) -> tuple[Sky | str, str | Path | Prior | None]:
    """The sky to fit, or the kind of sky to find for Stokes I; and the prior that it takes."""
    polarised = observation.coverage.polarised
    if isinstance(model, Sky) and prior is None and diameter_mas is None:
        return deepcopy(model), None
    if not (model is None or (isinstance(model, str) and model in KINDS)):
        raise InputError(
            "the model must be a Sky, whose parts take any prior and star's diameter; or one of "
            + ", ".join(KINDS)
        )
    prior = prior or ("bundled" if polarised else "none")
    source = as_prior(prior, seed)
    if not (source.recipe or polarised):
        return model or "auto", prior
    if model not in (None, "auto"):
        raise InputError(f"the model {model!r} is for Stokes I alone, without a trained prior")
    return sky_of(source, diameter_mas), prior


def _is_intensity(observation: Observation, model: Sky | str) -> bool:
    """Whether the fit is that of Stokes I, with colour and errors of calibration."""
    if isinstance(model, str):
        return True
    has_own_parts = any(model.each(FreeImage)) or any(model.each(Disc))
    return has_own_parts and not (observation.coverage.polarised or any(model.each(NetworkPart)))


def _grid(observation: Observation, sky: Sky, pixel_mas: float | None, size: int | None) -> Grid:
    for fixed_mas, fixed_size in (part.fixed_grid for part in sky.each(Part) if part.fixed_grid):
        if pixel_mas not in (None, fixed_mas) or size not in (None, fixed_size):
            raise InputError(
                f"this prior makes only images of {fixed_size} pixels of {fixed_mas:g} mas"
            )
        pixel_mas, size = fixed_mas, fixed_size
    dusty = observation.coverage.polarised or any(sky.each(Environment))
    return choose_grid(observation.coverage, dusty, pixel_mas, size)


def _check(
    observation: Observation, fit_offsets: bool, seed: int, samples: int, stage: int, stage2: Stage2
) -> None:
    slices = observation.coverage.slices
    if len(observation) < _FEWEST_MEASUREMENTS:
        raise InputError(
            f"{len(observation)} measurements are too few for an image; add more files, or fit a "
            "model with another tool"
        )
    if "vis2" in slices and not (observation.values[slices["vis2"]] > 0).any():
        raise InputError("no V² is above zero, so there is no signal to make an image from")
    if fit_offsets and not observation.coverage.within(RATIO_BLOCKS).any():
        raise InputError("there are no ratios to fit an offset to")
    require_range("the seed", seed, 0, MAX_SEED)
    require_range("the stage", stage, 1, 2)
    if samples:
        require_range("the number of samples", samples, 2, MOST_SAMPLES)
    if stage == 1 and (samples or stage2.ewc or stage2.sweep):
        raise InputError("samples, EWC and its sweep belong to stage 2, which is left out")
