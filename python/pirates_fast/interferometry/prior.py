"""Trained networks on disk, as safetensors with their recipe inside."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from ..common.errors import InputError, reading, require_version
from ..common.files import atomic_path
from .network import CompactNetwork, NetworkSettings

FORMAT = "pirates_fast prior"
VERSION = 1
BUNDLED = Path(__file__).parents[1] / "data/prior.safetensors"


@dataclass(frozen=True, eq=False)
class Prior:
    """A network, how it was trained, and, in a checkpoint, the optimisers' state."""

    network: CompactNetwork
    recipe: dict[str, Any]
    state: dict[str, Tensor] = field(default_factory=dict)

    def write(self, path: Path | str, overwrite: bool = False) -> None:
        """Save it."""
        groups = {"network": self.network.state_dict(), "state": self.state}
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        metadata = {
            "format": FORMAT,
            "version": str(VERSION),
            "network": json.dumps({"kind": "compact", **asdict(self.network.settings)}),
            "recipe": json.dumps(self.recipe),
        }
        with atomic_path(path, overwrite) as temporary:
            temporary.write_bytes(save(tensors, metadata))


def read_prior(path: Path | str = BUNDLED) -> Prior:
    """Load a prior; by default, the bundled one."""
    with reading(path, "a prior"), safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if metadata.get("format") != FORMAT:
            raise InputError("is not a prior; make one with `pirates train`")
        require_version(int(metadata["version"]), VERSION)
        groups: dict[str, dict[str, Tensor]] = {"network": {}, "state": {}}
        for key in file.keys():  # noqa: SIM118 (not a dict)
            group, name = key.split("/", 1)
            groups[group][name] = file.get_tensor(key)
        if not all(weight.isfinite().all() for weight in groups["network"].values()):
            raise InputError("has weights that are not finite")
        network = CompactNetwork(NetworkSettings(json.loads(metadata["network"])["widths"]))
        network.load_state_dict(groups["network"])
        return Prior(network, json.loads(metadata["recipe"]), groups["state"])
