"""How long jobs report progress without knowing who listens."""

from collections.abc import Callable

Progress = Callable[[int, int, str], None]
"""Called with the work done, the total, and a short remark."""


def silent(done: int, total: int, remark: str) -> None:
    """Report nothing."""
