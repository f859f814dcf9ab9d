"""The native magnitude kernel for one shape of object, with the tables that it points to."""

import math

import torch
from torch import Tensor

from .. import _core
from .backends import launch_on
from .magnitude_plan import CUDA_LANES, VECTOR_BYTES, Axis, tiled
from .magnitude_twin import MagnitudeTwin
from .memory import address, scratch

Mix = tuple[float, float, float, float]
"""With r half the gradient: the factors of x and of r inside the support, then outside it."""


def lanes_on(backend: str, axes: list[Axis], dtype: torch.dtype, device: torch.device) -> list[int]:
    """How many lines of each axis are transformed together; 0 where the back end cannot."""
    if backend != "cuda":
        return [2 * VECTOR_BYTES[backend] // dtype.itemsize] * len(axes)
    with torch.cuda.device(device):
        shared_bytes = _core.cuda_shared_bytes()
    return [
        axis.cuda_lanes(n, dtype, shared_bytes) for axis, n in zip(axes, CUDA_LANES, strict=True)
    ]


class NativeMagnitude:
    """Computes what `twin` does, on the device and in the precision of the twin's amplitudes."""

    def __init__(
        self, backend: str, twin: MagnitudeTwin, axes: list[Axis], lanes: list[int]
    ) -> None:
        amplitudes, weights = twin.amplitudes, twin.weights
        self._rank, self._real = amplitudes.ndim, amplitudes.dtype
        if weights is not None and bool(((weights == 0) | (weights == 1)).all()):
            amplitudes, weights = amplitudes.where(weights > 0, -1), None
        self._amplitudes = tiled(amplitudes, axes, lanes[-1], -1)
        self._weights = None if weights is None else tiled(weights, axes, lanes[-1], 0)
        self._tables = [
            [torch.from_numpy(t).to(amplitudes.device, self._real.to_complex()) for t in a.tables()]
            for a in axes
        ]
        described = [
            (
                [axis.object, axis.pattern, axis.length, count, *axis.radices],
                [*(table.data_ptr() for table in tables), 0, 0][:3],
            )
            for axis, count, tables in zip(axes, lanes, self._tables, strict=True)
        ]
        self._kernel = _core.MagnitudeKernel(
            backend,
            self._real == torch.float64,
            described,
            self._amplitudes.data_ptr(),
            address(self._weights),
            twin.background is not None,
            twin.background or 0.0,
            1 / math.sqrt(amplitudes.numel()),
        )

    def run(
        self, x: Tensor, out: Tensor | None, mix: Mix, support: Tensor | None, repeats: int
    ) -> Tensor:
        """The loss of each object. The tensors are contiguous and alike in shape."""
        loss = x.new_empty(x.shape[: -self._rank], dtype=self._real)
        batch = loss.numel()

        def launch(context: int) -> None:
            room = scratch(x.device, self._kernel.scratch_bytes(batch, context))
            inputs = x.data_ptr(), address(out), address(support), mix, repeats
            self._kernel.run(batch, *inputs, loss.data_ptr(), room.data_ptr(), context)

        if batch:
            launch_on(x.device, launch)
        return loss
