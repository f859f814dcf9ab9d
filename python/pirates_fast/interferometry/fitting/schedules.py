"""How Adam's rate changes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """Adam's rate warms up and holds while the softening of the errors is taken away. Once the
    loss stops falling, or the steps are about to run out, the rate cools to zero.

    With an `epoch` of so many steps, the rate instead falls whenever the loss stalls.
    """

    rate: float
    steps: int  # at most
    hardening_steps: int
    cooling_steps: int
    softening: tuple[float, float]  # first and last uncertainty of the visibilities
    tolerance: float  # the relative fall in loss, over two checks, that counts as progress
    epoch: int = 0


FAST = {
    "compact": Schedule(3.5e-4, 1000, 150, 80, (0.015, 1e-3), 0.01),
    "untrained": Schedule(3e-3, 1000, 75, 100, (0.01, 1e-4), 0.005),
    "paper": Schedule(1e-4, 2000, 300, 200, (0.015, 1e-3), 0.005),
}
"""For each kind of network."""

PAPER = Schedule(1e-5, 150_000, 750, 0, (0.015, 1e-3), 0, epoch=75)
