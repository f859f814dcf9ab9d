"""Following a fit."""

from collections.abc import Callable
from dataclasses import dataclass

from ...common.progress import Progress, silent
from ..data.image import StokesImage
from .minimising import LOOK_INTERVAL
from .objective import Objective

Callback = Callable[[int, StokesImage], object]
Report = Callable[[Objective, float], None]
"""Called after a step, with the loss per measurement."""


@dataclass
class Monitor:
    """A `Report` that counts steps and shows progress. It gives a `callback` each step's image."""

    progress: Progress = silent
    expected_steps: int = 0
    callback: Callback | None = None
    draw: Callable[[Objective], StokesImage] | None = None
    steps: int = 0

    @property
    def interval(self) -> int:
        """How many trials may pass between calls."""
        return 1 if self.callback else LOOK_INTERVAL

    def __call__(self, objective: Objective, loss: float, steps: int = 1) -> None:
        self.steps += steps
        self.progress(min(self.steps, self.expected_steps), self.expected_steps, f"loss {loss:.3g}")
        if self.callback and self.draw:
            self.callback(self.steps, self.draw(objective))
