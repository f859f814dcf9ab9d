"""The choices of stage 2."""

from dataclasses import dataclass, replace

from ...common.errors import InputError, require_range
from ..models.environment import Environment, NetworkPart
from ..models.sky import Sky
from .schedules import PAPER, Schedule, fast_schedule

_MOST_STEPS = 1_000_000


@dataclass(frozen=True)
class Stage2:
    """As `reconstruct` takes them."""

    layers: str | None
    ewc: float | str | None
    sweep: bool
    freeze: tuple[int, int]
    schedule: str | Schedule
    steps: int | None

    def __post_init__(self) -> None:
        if self.layers not in (None, "last", "all"):
            raise InputError(f"the layers to fit must be last or all, not {self.layers!r}")
        if not (isinstance(self.schedule, Schedule) or self.schedule in ("fast", "paper")):
            raise InputError(f"the schedule must be fast or paper, not {self.schedule!r}")
        if isinstance(self.ewc, str) and self.ewc != "auto":
            raise InputError(f"the strength of EWC must be a number or auto, not {self.ewc!r}")
        require_range("the strength of EWC", self.strength or 0, 0, 1e30)
        require_range("the number of steps", self.steps or 0, 0, _MOST_STEPS)

    @property
    def strength(self) -> float | None:
        """EWC's λ; None for the strongest that fits."""
        if isinstance(self.ewc, str) or (self.sweep and self.ewc is None):
            return None
        return float(self.ewc or 0)

    def prepare(self, sky: Sky) -> Schedule | None:
        """Free the layers that Adam is to fit, and return its schedule; None for Gauss-Newton."""
        parts = list(sky.each(NetworkPart))
        if (self.ewc or self.sweep) and not (len(parts) == 1 and parts[0].fisher):
            raise InputError("EWC needs one prior whose training has finished")
        asked = self.ewc or self.sweep or any(self.freeze) or self.schedule != "fast"
        needed = any(not (isinstance(part, Environment) and part.trained) for part in parts)
        if self.layers == "last" and (asked or needed):
            raise InputError(
                "the last layer alone is fitted only with a trained compact network, and without "
                "EWC, frozen layers or a schedule"
            )
        if not (asked or needed or self.layers == "all"):
            return None
        for part in parts:
            for count in *self.freeze, sum(self.freeze):
                most = len(part.network.layers()) - 1
                require_range("the number of frozen layers", count, 0, most)
            part.unfreeze(*self.freeze)
        schedule = self.schedule
        if not isinstance(schedule, Schedule):
            schedule = PAPER if schedule == "paper" else fast_schedule(next(iter(parts), None))
        return schedule if self.steps is None else replace(schedule, steps=int(self.steps))
