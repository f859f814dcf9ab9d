"""Stage 1: train a network to recover probes from their simulated observations.

Training runs in rounds. Each passes over its examples, validates and saves a checkpoint. A round
depends only on the seed and its number, so a resumed run ends where an unbroken one does.
"""

import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...common.devices import choose_device, float32_autograd
from ...common.errors import MAX_SEED, InputError, require_range
from ...common.files import check_output
from ...common.probe_file import ProbeSet, open_probes
from ...common.progress import Progress, silent
from ...common.team import Team, team_on
from ..fitting.consolidation import fisher_information
from ..models.network import NetworkSettings
from ..models.paper_network import PaperSettings
from ..models.prior import BUNDLED, Prior, build_network, read_prior
from .objectives import CompactObjective, Objective, PaperObjective

_OBJECTIVES: dict[str, Any] = {"compact": CompactObjective, "paper": PaperObjective}
_MAX_VALIDATION = 768


@dataclass(frozen=True)
class TrainSettings:
    """The recipe of a prior. Rounds, examples and rate of 0 take the network's own defaults."""

    rounds: int = 0
    examples_per_round: int = 0
    batch: int = 32
    rate: float = 0
    seed: int = 0
    network: NetworkSettings | PaperSettings = field(default_factory=NetworkSettings)
    fisher_batches: int = 100

    def __post_init__(self) -> None:
        defaults = _OBJECTIVES[self.network.kind].defaults
        for name, default in zip(("rounds", "examples_per_round", "rate"), defaults, strict=True):
            object.__setattr__(self, name, getattr(self, name) or default)
        require_range("the number of rounds", self.rounds, 1, 1_000_000)
        require_range("the examples per round", self.examples_per_round, 1, 65_536)
        require_range("the batch size", self.batch, 1, self.examples_per_round)
        require_range("the learning rate", self.rate, 1e-9, 1)
        require_range("the seed", self.seed, 0, MAX_SEED)
        require_range("the batches for the Fisher information", self.fisher_batches, 1, 100_000)


@float32_autograd()
def train(
    probes: Path | str,
    output: Path | str,
    settings: TrainSettings,
    *,
    device: str = "auto",
    overwrite: bool = False,
    start: Path | str | None = None,
    progress: Progress = silent,
) -> Prior:
    """Train a prior and write it. If `OUTPUT.checkpoint` exists, carry on from it.

    `start` is a prior's file, or "bundled", whose weights are taken in place of random ones.
    Under torchrun, the processes share each batch, and the first one reports and writes.
    """
    check_output(output, overwrite)
    checkpoint = Path(f"{output}.checkpoint")
    with open_probes(probes) as probe_set, team_on(choose_device(device)) as team:
        trainer = Trainer(probe_set, settings, team)
        if start is not None:
            trainer.start_from(read_prior(BUNDLED if start == "bundled" else start))
        if checkpoint.exists():
            trainer.resume(checkpoint)
        if len(set(team.map(lambda _: len(trainer.history), range(team.size)))) > 1:
            raise InputError(f"not all processes see the same {checkpoint}; use a shared folder")
        while trainer.goes_on():
            trainer.run_round()
            if team.leads:
                trainer.checkpoint().write(checkpoint, overwrite=True)
                remark = ", ".join(f"{name} {x:.4f}" for name, x in trainer.history[-1].items())
                progress(len(trainer.history), settings.rounds, remark)
        prior = replace(trainer.checkpoint(), fisher=trainer.fisher(), state={})
        if team.leads:
            prior.write(output, overwrite)
            checkpoint.unlink()
    return prior


class Trainer:
    def __init__(self, probes: ProbeSet, settings: TrainSettings, team: Team) -> None:
        self.settings, self.team, self.device = settings, team, team.device
        # Whole scenes are held out, since the views of one scene resemble each other.
        held_out = probes.views * max(1, min(len(probes) // 20, _MAX_VALIDATION) // probes.views)
        if len(probes) <= held_out:
            raise InputError(f"training needs more than {held_out} probes, not {len(probes)}")
        self.network = build_network(settings.network, settings.seed).to(self.device)
        self.objective: Objective = _OBJECTIVES[settings.network.kind](self.network, probes, team)
        self.training_probes, self.held_out = np.arange(held_out, len(probes)), held_out
        self.validation = self.objective.examples(range(held_out), np.random.default_rng(0))
        self.examples: Any = None
        recipe = {name: value for name, value in asdict(settings).items() if name != "network"}
        self.recipe: dict[str, Any] = {"training": recipe}
        self.recipe["probes"] = {"count": len(probes), **probes.attributes}
        self.recipe["averages_symmetries"] = settings.network.kind == "compact"
        self.history: list[dict[str, float]] = []

    def start_from(self, prior: Prior) -> None:
        if prior.network.settings != self.settings.network:
            raise InputError(f"{prior.name} is another network: {prior.network.settings}")
        self.network.load_state_dict(prior.network.state_dict())
        self.recipe["start"] = {key: x for key, x in prior.recipe.items() if key != "history"}

    def goes_on(self) -> bool:
        return len(self.history) < self.settings.rounds and self._rate(0.5) > 0

    def run_round(self) -> None:
        number, size = len(self.history), self.settings.batch
        random = np.random.default_rng([self.settings.seed, number])
        self._choose_examples(random)
        batches = [rows for _ in range(self.objective.passes) for rows in self._shuffled(random)]
        total = torch.zeros((), device=self.device)
        self.network.train()
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(hash((self.settings.seed, number)) + self.team.rank)  # for dropout
            for step, rows in enumerate(batches):
                total += self._backward(rows, int(random.integers(8)))
                torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
                for optimiser in self.objective.optimisers:
                    optimiser.param_groups[0]["lr"] = self._rate((step + 0.5) / len(batches))
                    optimiser.step()
        self.network.eval()
        with torch.no_grad():
            parts = torch.arange(self.held_out).split(size)
            held = sum(len(rows) * self.objective.loss(self.validation, rows) for rows in parts)
        scores = float(total) / len(batches), float(held) / self.held_out
        if not math.isfinite(sum(scores)):
            raise InputError(f"training diverged in round {number + 1}; lower the learning rate")
        self.history.append({"training": round(scores[0], 5), "validation": round(scores[1], 5)})

    def _backward(self, rows: Tensor, symmetry: int) -> Tensor:
        """The batch's loss; the weights get its gradient."""
        own, weights = self.team.share(rows), list(self.network.parameters())
        # A process that is left without an example still needs gradients to add, of zero.
        loss = self.objective.loss(self.examples, own if len(own) else rows[:1], symmetry)
        loss = loss * (len(own) / len(rows))
        self.network.zero_grad()
        loss.backward()
        self.team.add_up([loss := loss.detach(), *(w.grad for w in weights if w.grad is not None)])
        return loss

    def fisher(self) -> dict[str, Tensor]:
        """Each weight's importance, from batches of training examples."""
        random = np.random.default_rng([self.settings.seed, self.settings.rounds])
        self._choose_examples(random)
        batches: list[Tensor] = []
        while len(batches) < self.settings.fisher_batches:
            batches += self._shuffled(random)
        chosen = batches[: self.settings.fisher_batches]
        losses = (self.objective.loss(self.examples, rows) for rows in chosen)
        return fisher_information(self.network.eval(), losses)

    def _choose_examples(self, random: np.random.Generator) -> None:
        if not self.objective.renews_examples:
            if self.examples is not None:
                return
            random = np.random.default_rng(self.settings.seed)
        order = random.permutation(self.training_probes)
        chosen = np.resize(order, self.settings.examples_per_round)
        self.examples = self.objective.examples(chosen.tolist(), random)

    def _shuffled(self, random: np.random.Generator) -> tuple[Tensor, ...]:
        order = random.permutation(self.settings.examples_per_round)
        return torch.from_numpy(order).split(self.settings.batch)

    def _rate(self, within_round: float) -> float:
        done = (len(self.history) + within_round) / self.settings.rounds
        validation = [scores["validation"] for scores in self.history]
        return self.settings.rate * self.objective.rate_factor(done, validation)

    def checkpoint(self) -> Prior:
        state = {
            f"{which}.{index}.{name}": tensor
            for which, optimiser in enumerate(self.objective.optimisers)
            for index, entries in optimiser.state_dict()["state"].items()
            for name, tensor in entries.items()
        }
        return Prior(self.network, {**self.recipe, "history": self.history}, state=state)

    def resume(self, checkpoint: Path) -> None:
        saved = read_prior(checkpoint)
        same = all(saved.recipe.get(key) == value for key, value in self.recipe.items())
        if not same or saved.network.settings != self.settings.network:
            raise InputError(
                f"{checkpoint} is from other probes or settings; repeat those, or delete it"
            )
        self.history = saved.recipe["history"]
        self.network.load_state_dict(saved.network.state_dict())
        states = [optimiser.state_dict() for optimiser in self.objective.optimisers]
        for key, tensor in saved.state.items():
            which, index, name = key.split(".")
            states[int(which)]["state"].setdefault(int(index), {})[name] = tensor
        for optimiser, state in zip(self.objective.optimisers, states, strict=True):
            optimiser.load_state_dict(state)
