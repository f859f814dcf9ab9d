import os
from typing import NamedTuple

import pytest
import torch

from pirates_fast.ops import memory
from pirates_fast.ops.backends import cpu_backends

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")

# The address sanitiser sees an overrun only if each launch has scratch memory of its own size.
if "ASAN_OPTIONS" in os.environ:
    memory._MOST_KEPT = 0


class Place(NamedTuple):
    name: str
    device: str
    backend: str | None


@pytest.fixture(params=[*cpu_backends(), "torch", pytest.param("cuda", marks=NO_GPU)])
def place(request):
    """Each back end that this machine has, with the device and the option that select it."""
    name = request.param
    return Place(name, "cuda", None) if name == "cuda" else Place(name, "cpu", name)
