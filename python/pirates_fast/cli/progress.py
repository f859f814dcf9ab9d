"""Progress on the terminal."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tqdm import tqdm

from ..common.progress import Progress


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """A bar that appears at the first report. In a log file it is redrawn less often."""
    bars: list[tqdm] = []
    with ExitStack() as stack:

        def report(done: int, total: int, remark: str) -> None:
            if not bars:
                interval = 0.1 if sys.stderr.isatty() else 10
                bar = tqdm(
                    desc=label,
                    total=total,
                    initial=done,
                    mininterval=interval,
                    miniters=1,
                    maxinterval=60,
                )
                bars.append(stack.enter_context(bar))
            bars[0].total = total
            bars[0].set_postfix_str(remark, refresh=False)
            bars[0].update(done - bars[0].n)

        yield report
