"""One comparison: the same work in several forms, timed in turns."""

import math
import threading
from dataclasses import dataclass, field
from functools import cache
from unittest import mock

import numpy as np
import torch

from pirates_fast.ops import memory

from .timing import graphed, interleaved

OURS = "native"


@dataclass
class Row:
    """Forms whose names start with `native` are this package's."""

    work: str
    case: str
    device: str
    seconds: dict[str, list[float]] = field(default_factory=dict)  # of each form, in each round
    megabytes: dict[str, float] = field(default_factory=dict)  # at the peak
    errors: dict[str, list[float]] = field(default_factory=dict)  # of whole jobs
    figures: dict[str, float] = field(default_factory=dict)  # of ours, by their units
    ceiling: float | None = None  # our share of the arithmetic or the bandwidth, if that is more
    threads: int = field(default_factory=torch.get_num_threads)

    def add(self, form, seconds, megabytes=None, error=None):
        self.seconds.setdefault(form, []).append(seconds)
        if megabytes:
            self.megabytes[form] = max(megabytes, self.megabytes.get(form, 0))
        if error is not None:
            self.errors.setdefault(form, []).append(float(error))

    def median(self, form):
        return float(np.median(self.seconds[form]))

    def spread(self, form):
        """Half the interquartile range, over the median."""
        low, high = np.quantile(self.seconds[form], [0.25, 0.75])
        return (high - low) / 2 / self.median(form)

    def fastest(self):
        """The fastest form of each family: ours, torch's and each peer's."""
        best = {}
        for form in sorted(self.seconds, key=self.median):
            best.setdefault(form.split(",")[0], form)
        return best

    def ratios(self):
        """Each other family's time over ours."""
        best = self.fastest()
        ours = self.median(best.pop(OURS))
        return {family: self.median(form) / ours for family, form in best.items()}


def kernel_row(work, case, device, jobs, flops, traffic):
    """`flops` and `traffic` are the operations and the bytes that the native form needs."""
    peaks = {name: _peak_bytes(job, device) / 1e6 for name, job in jobs.items()}
    if device == "cuda":
        jobs = jobs | {f"{name}, graphed": graphed(job) for name, job in jobs.items()}
    row = Row(work, case, device, interleaved(jobs, device, 7, 0.02), peaks)
    most_flops, most_bytes = ceilings(device, row.threads)
    row.ceiling = max(flops / most_flops, traffic / most_bytes) / row.median(row.fastest()[OURS])
    return row


def require_close(found, expected, tolerance, name):
    miss = float((found - expected).norm() / expected.norm())
    assert miss < tolerance, f"{name} differs by {miss:.2g}"


@cache
def ceilings(device, threads):
    """The best float32 operations and bytes a second that torch's libraries reach."""
    square, image = (torch.rand(n, device=device) for n in ((2048, 2048), (8, 128, 64, 64)))
    image = image.contiguous(memory_format=torch.channels_last)
    kernel, (source, target) = image.new_ones(128, 128, 3, 3), square.new_ones(2, 2**26)
    jobs = {
        "product": lambda: square @ square,
        "convolution": lambda: torch.conv2d(image, kernel, padding=1),
        "copy": lambda: target.copy_(source),
    }
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        product, convolution, copy = map(min, interleaved(jobs, device, 7).values())
    return max(2 * 2048**3 / product, 2 * image.numel() * 128 * 9 / convolution), 2**29 / copy


def _peak_bytes(job, device):
    """Of the tensors that one call makes, if it finds none that an earlier call has left."""
    job()
    with (
        mock.patch.multiple(memory, _kept=threading.local(), _LARGE=math.inf),
        torch.profiler.profile(profile_memory=True) as profile,
    ):
        job()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    own = (e for e in events if e.name() == "[memory]" and e.device_type().name.lower() == device)
    return int(np.cumsum([0, *(event.nbytes() for event in own)]).max())
