"""Models of measurement noise."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...common.errors import InputError, require_range
from ...common.units import wrap
from ..data.observation import BLOCKS, PHASE_BLOCKS, Coverage, Observation
from ..data.selection import per_block
from .observables import StokesObservables

_PAPER_SNR = dict(zip(BLOCKS, (25, 3, 12, 3, 12, 3), strict=True))
_NOMINAL_FLOORS = dict(zip(BLOCKS, (2e-4, 3e-3, 1e-4, 1e-4, 1e-4, 1e-4), strict=True))
_LEAST_ERROR = 1e-6  # for blocks with no signal at all


def paper_errors(coverage: Coverage, values: Tensor) -> Tensor:
    """One error per block: its mean departure from an unpolarised blank, over a fixed factor."""
    errors = torch.empty_like(values)
    for name, part in coverage.slices.items():
        level = _signal(name, values[..., part]).mean(-1, keepdim=True)
        errors[..., part] = (level / _PAPER_SNR[name]).clamp(min=_LEAST_ERROR)
    return errors


def nominal_errors(observation: Observation) -> np.ndarray:
    """Stand-ins for unknown errors, which standardise each block by its own signal.

    They are the paper's, but from medians, which points at a null cannot inflate, and with floors
    for blocks that hold no signal.
    """
    errors = np.empty(len(observation))
    for name, part in observation.coverage.slices.items():
        level = _signal(name, torch.from_numpy(observation.values[part])).median().item()
        errors[part] = max(level / _PAPER_SNR[name], _NOMINAL_FLOORS[name])
    return errors


def _signal(block: str, values: Tensor) -> Tensor:
    return (values - float(block.endswith("ratio"))).abs()


@dataclass(frozen=True)
class PaperNoise:
    """The PIRATES authors' model, `paper_errors`, times `scale`. It ignores visibility nulls."""

    scale: float = 1.0

    def __post_init__(self) -> None:
        require_range("the noise's scale", self.scale, 1e-6, 1e6)

    def measure(
        self, model: StokesObservables, stokes: Tensor, random: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Noisy observables of images, and their errors."""
        exact = model(stokes)
        errors = self.scale * paper_errors(model.coverage, exact)
        return _perturb(model.coverage, exact, errors, random), errors


@dataclass(frozen=True)
class BlockNoise:
    """Independent Gaussian noise with one standard deviation per block; radians for phases."""

    errors: Mapping[str, float]

    def __post_init__(self) -> None:
        object.__setattr__(self, "errors", per_block(self.errors))
        for name, error in self.errors.items():
            require_range(f"the noise of {name}", error, 1e-12, 1e3)

    def measure(
        self, model: StokesObservables, stokes: Tensor, random: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Noisy observables of images, and their errors."""
        if missing := [name for name in model.slices if name not in self.errors]:
            raise InputError(f"no noise is given for {', '.join(missing)}")
        exact = model(stokes)
        errors = torch.empty_like(exact)
        for name, part in model.slices.items():
            errors[..., part] = self.errors[name]
        return _perturb(model.coverage, exact, errors, random), errors


@dataclass(frozen=True)
class VisibilityNoise:
    """Gaussian noise on the real and imaginary part of every visibility.

    Errors of ratios and phases then grow as 1/|V| near nulls, and triangles that share a baseline
    are correlated, as in real data. `differential` applies to the two polarised beams, which
    calibrate each other; it defaults to `sigma`.
    """

    sigma: float
    differential: float | None = None

    def __post_init__(self) -> None:
        for level in self.sigma, self.sigma if self.differential is None else self.differential:
            require_range("the visibility noise", level, 1e-12, 1)

    def measure(
        self, model: StokesObservables, stokes: Tensor, random: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Noisy observables of images, and their errors to first order."""
        twin = model.op.twin(stokes.dtype, stokes.device)
        analysed = torch.from_numpy(model.op.fringes.analysed)
        sigma = stokes.new_tensor([self.sigma, self.differential or self.sigma])[analysed.long()]
        beams = torch.stack(twin.beams(stokes[..., : model.op.image_shape[0], :, :]))
        noisy = beams + sigma * torch.randn(beams.shape, dtype=beams.dtype, generator=random)
        power_h, power_v = beams.square().sum(-2) + 2 * sigma**2
        of_phase = sigma**2 * (1 / power_v + analysed / power_h)
        of_power = 4 * of_phase * torch.where(analysed, power_v / power_h, power_v) ** 2
        values = twin.assemble(*noisy)
        if model.smeared:
            values = values + model(stokes) - twin.assemble(*beams)
        return values, twin.gather(of_power, of_phase, of_phase).sqrt()


Noise = PaperNoise | BlockNoise | VisibilityNoise


def _perturb(coverage: Coverage, exact: Tensor, errors: Tensor, random: torch.Generator) -> Tensor:
    noisy = exact + errors * torch.randn(exact.shape, dtype=exact.dtype, generator=random)
    is_phase = torch.from_numpy(coverage.within(PHASE_BLOCKS))
    return torch.where(is_phase, wrap(noisy), noisy)
