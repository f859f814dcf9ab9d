"""Ctrl-C and SIGTERM: treated alike, and held back from work that they must not break into."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def held_interrupts() -> Iterator[list[int]]:
    """A list that interrupts add to. If it is not empty at the end, the first is raised then."""
    held: list[int] = []
    caught = [n for n in (signal.SIGINT, signal.SIGTERM) if callable(signal.getsignal(n))]
    with _handling(caught, lambda number, _: held.append(number)):
        yield held
    if held:
        signal.raise_signal(held[0])


@contextmanager
def termination_as_interrupt() -> Iterator[threading.Event]:
    """SIGTERM sets this event and raises `KeyboardInterrupt`. It does so once, because a queue's
    signal can come again by way of a launcher, while the work so far is being saved."""
    terminated = threading.Event()

    def interrupt(*_: object) -> None:
        if not terminated.is_set():
            terminated.set()
            raise KeyboardInterrupt

    with _handling([signal.SIGTERM], interrupt):
        yield terminated


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[..., Any]) -> Iterator[None]:
    """Only the main thread receives signals, or may say how."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
