"""Stage 1: train the network to recover probes from their simulated observations.

Training runs in rounds. Each observes a random part of the probes afresh, passes over those
examples a few times, validates and saves a checkpoint. A round depends only on the seed and its
number, so a resumed run ends where an unbroken one does.
"""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..common.devices import choose_device, float32_autograd, has_fast_bfloat16
from ..common.errors import MAX_SEED, InputError, require_range
from ..common.files import check_output
from ..common.probe_file import ProbeSet, open_probes
from ..common.progress import Progress, silent
from .canvas import Canvas, star_radius
from .examples import Examples, example_axis, make_examples
from .first_look import CELLS
from .network import CompactNetwork, NetworkSettings
from .prior import Prior, read_prior

_PASSES = 4
_MAX_VALIDATION = 768
_LIMB_BLUR = 0.2  # cells; what blurring, turning and resampling do to a probe's limb
_LOSS_BLUR = 0.3  # cells; hides the probes' Monte Carlo noise from the loss


@dataclass(frozen=True)
class TrainSettings:
    """The recipe of a prior."""

    rounds: int = 100
    examples_per_round: int = 2048
    batch: int = 32
    rate: float = 2e-3
    seed: int = 0
    network: NetworkSettings = field(default_factory=NetworkSettings)

    def __post_init__(self) -> None:
        require_range("the number of rounds", self.rounds, 1, 1_000_000)
        require_range("the examples per round", self.examples_per_round, 1, 65_536)
        require_range("the batch size", self.batch, 1, self.examples_per_round)
        require_range("the learning rate", self.rate, 1e-9, 1)
        require_range("the seed", self.seed, 0, MAX_SEED)


@float32_autograd()
def train(
    probes: Path | str,
    output: Path | str,
    settings: TrainSettings,
    *,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> Prior:
    """Train a prior and write it. If `OUTPUT.checkpoint` exists, carry on from it."""
    check_output(output, overwrite)
    checkpoint = Path(f"{output}.checkpoint")
    with open_probes(probes) as probe_set:
        trainer = _Trainer(probe_set, settings, choose_device(device))
        if checkpoint.exists():
            trainer.resume(checkpoint)
        for number in range(len(trainer.history), settings.rounds):
            trainer.run_round(number)
            trainer.prior(with_state=True).write(checkpoint, overwrite=True)
            scores = trainer.history[-1]
            remark = f"training {scores['training']:.4f}, validation {scores['validation']:.4f}"
            progress(number + 1, settings.rounds, remark)
    prior = trainer.prior(with_state=False)
    prior.write(output, overwrite)
    checkpoint.unlink()
    return prior


def image_errors(images: Tensor, truth: Examples) -> Tensor:
    """Mean squared errors (batch, 3) of polarisation, of dust and of the star's region.

    Each is relative to the truth's own power there, since the star outshines the dust.
    """
    axis = example_axis().to(images.device)
    blur = (-0.5 * ((axis[:, None] - axis) / _LOSS_BLUR) ** 2).clamp(min=-20).softmax(1)
    outside = torch.hypot(axis[:, None], axis) > truth.star_radius[:, None, None] + 1

    def power(cubes: Tensor) -> Tensor:
        square = (blur @ cubes @ blur.T).square()
        regions = square[:, 1] + square[:, 2], square[:, 0] * outside, square[:, 0] * ~outside
        return torch.stack([region.sum((1, 2)) for region in regions], 1)

    return power(images - truth.stokes) / (power(truth.stokes) + 1e-11)


class _Trainer:
    def __init__(self, probes: ProbeSet, settings: TrainSettings, device: torch.device) -> None:
        self.probes, self.settings, self.device = probes, settings, device
        # Whole scenes are held out, since the views of one scene resemble each other.
        held_out = probes.views * max(1, min(len(probes) // 20, _MAX_VALIDATION) // probes.views)
        if len(probes) <= held_out:
            raise InputError(f"training needs more than {held_out} probes, not {len(probes)}")
        self.training_probes = np.arange(held_out, len(probes))
        self.validation = make_examples(probes, range(held_out), np.random.default_rng(0))
        self.recipe = {
            "probes": {"count": len(probes), **probes.attributes},
            "training": {**asdict(settings), "network": list(settings.network.widths)},
        }
        self.history: list[dict[str, float]] = []
        self.canvas = Canvas(example_axis(), CELLS, _LIMB_BLUR).to(device)
        self.network = CompactNetwork(settings.network, settings.seed).to(device)
        hidden = self.network.hidden_matrices()
        others = [p for p in self.network.parameters() if not any(p is h for h in hidden)]
        self.optimisers = (
            torch.optim.Muon(hidden, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam(others, betas=(0.9, 0.98)),
        )

    def run_round(self, number: int) -> None:
        settings = self.settings
        random = np.random.default_rng([settings.seed, number])
        chosen = np.resize(random.permutation(self.training_probes), settings.examples_per_round)
        examples = make_examples(self.probes, chosen.tolist(), random)
        batches = [
            rows
            for _ in range(_PASSES)
            for rows in torch.from_numpy(random.permutation(len(examples))).split(settings.batch)
        ]
        total = torch.zeros((), device=self.device)
        for step, rows in enumerate(batches):
            loss = self._loss(examples.batch(rows, self.device, int(random.integers(8))))
            self.network.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            done = (number + (step + 0.5) / len(batches)) / settings.rounds
            for optimiser in self.optimisers:
                optimiser.param_groups[0]["lr"] = settings.rate * min(
                    50 * done, 1, (1 - done) / 0.7
                )
                optimiser.step()
            total += loss.detach()
        with torch.no_grad():
            parts = torch.arange(len(self.validation)).split(settings.batch)
            held = sum(len(r) * self._loss(self.validation.batch(r, self.device)) for r in parts)
        scores = float(total) / len(batches), float(held) / len(self.validation)
        if not math.isfinite(sum(scores)):
            raise InputError(f"training diverged in round {number + 1}; lower the learning rate")
        self.history.append({"training": round(scores[0], 5), "validation": round(scores[1], 5)})

    def _loss(self, batch: Examples) -> Tensor:
        look = batch.look
        with torch.autocast(self.device.type, torch.bfloat16, has_fast_bfloat16(self.device)):
            fields, corrections = self.network(self.network.planes(look), look.summary)
        errors = image_errors(self.canvas(fields, corrections, look), batch)
        radius = (star_radius(corrections, look) - batch.star_radius) ** 2
        # The root keeps hopeless examples, such as pure noise, from ruling a batch.
        polarised, dust, star = (errors + 0.01).sqrt().unbind(1)
        return (polarised + dust + star + 4 * radius.clamp(max=0.1)).mean()

    def prior(self, with_state: bool) -> Prior:
        state = {
            f"{which}.{index}.{name}": tensor
            for which, optimiser in enumerate(self.optimisers if with_state else ())
            for index, entries in optimiser.state_dict()["state"].items()
            for name, tensor in entries.items()
        }
        return Prior(self.network, {**self.recipe, "history": self.history}, state)

    def resume(self, checkpoint: Path) -> None:
        saved = read_prior(checkpoint)
        if any(saved.recipe[key] != value for key, value in self.recipe.items()):
            raise InputError(
                f"{checkpoint} is from other probes or settings; repeat those, or delete it"
            )
        self.history = saved.recipe["history"]
        self.network.load_state_dict(saved.network.state_dict())
        states = [optimiser.state_dict() for optimiser in self.optimisers]
        for key, tensor in saved.state.items():
            which, index, name = key.split(".")
            states[int(which)]["state"].setdefault(int(index), {})[name] = tensor
        for optimiser, state in zip(self.optimisers, states, strict=True):
            optimiser.load_state_dict(state)
