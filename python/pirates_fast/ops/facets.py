"""From the parameters of faceted objects to their loss and its gradient, in one native pass."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _core
from ..common.errors import InputError
from .backends import TWIN, choose_backend, launch_on
from .facets_twin import faceted, floored, mismatch, smeared
from .magnitude_plan import CUDA_LANES, order_on, plan_axes, tables_on
from .memory import OwnScratch

STEEPEST = 4.0  # of a plane's exponent, per voxel, which keeps the kernel's factors within range
_GROUP = 4  # the kernel takes sides that are multiples of this


class FacetsLoss:
    """`facets_twin.mismatch` of `facets_twin.faceted` objects, with r in voxels from the middle.

    `intensities` and `weights` are in FFT order, and have the objects' shape: nothing is padded.
    `floor` mutes the pixels that are fainter than that share of the mean.
    """

    def __init__(
        self,
        intensities: Tensor,
        weights: Tensor,
        bases: Sequence[Tensor],
        floor: float,
        backend: str | None = None,
    ) -> None:
        shape, self._floor = tuple(intensities.shape), floor
        if len(shape) not in (2, 3) or not shape == weights.shape == tuple(map(len, bases)):
            raise InputError("the intensities, weights and bases must share a 2D or 3D shape")
        self._weights = weights.float().contiguous()
        self._data = intensities.float() * self._weights
        self._bases = [basis.to(self._data).contiguous() for basis in bases]
        self._places = [(torch.arange(n) - (n - 1) / 2).to(self._data) for n in shape]
        self._room = OwnScratch()
        self._kernel = self._native(choose_backend(self._data.device, backend), shape)
        self.blur(0)

    def blur(self, sigma: float) -> None:
        """From now on, blur the model and the data alike by a Gaussian of so many pixels."""
        reach = min(round(2.5 * sigma), min(self._data.shape) // 2 - 1)
        taps = (-0.5 * (torch.arange(reach + 1.0) / max(sigma, 0.1)) ** 2).exp()
        self._taps, rank = (taps / (2 * taps.sum() - 1)).to(self._data), self._data.ndim
        blurred = smeared(self._data, self._taps, rank)
        self._amplitudes = floored(blurred, self._floor, rank).contiguous()

    def __call__(self, exponents: Tensor, series: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each start's loss, and its gradients. No slope may exceed `STEEPEST`."""
        rank, terms = len(self._bases), tuple(basis.shape[1] for basis in self._bases)
        batch, planes, fields = *exponents.shape[:2], series.shape[1]
        fits = exponents.shape[2:] == (rank + 1,) and series.shape == (batch, fields, *terms)
        if not (fits and fields in (1, 3) and batch and planes):
            raise InputError(f"{tuple(exponents.shape)} and {tuple(series.shape)} do not fit")
        exponents, series = (x.detach().to(self._data).contiguous() for x in (exponents, series))
        if self._kernel is None or planes > _core.FACETS_LIMITS[0]:
            return self._twin(exponents.requires_grad_(), series.requires_grad_())
        exponents = torch.nn.functional.pad(exponents, (3 - rank, 0))
        outputs = exponents.new_empty(batch), torch.empty_like(exponents), torch.empty_like(series)
        tensors = exponents, series, self._weights, self._amplitudes, self._taps, *outputs
        kernel, sizes, reach = self._kernel, (batch, planes, fields), len(self._taps) - 1

        def launch(context: int) -> None:
            held = self._room(exponents.device, kernel.scratch_bytes(*sizes, context))
            at = [tensor.data_ptr() for tensor in (*tensors, held)]
            kernel.run(*sizes, at, reach, self._floor, context)

        launch_on(exponents.device, launch)
        return outputs[0], outputs[1][..., 3 - rank :], outputs[2]

    @torch.enable_grad()
    def _twin(self, exponents: Tensor, series: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = faceted(exponents, series, self._places, self._bases)
        loss = mismatch(x, self._weights, self._amplitudes, self._taps, self._floor)
        of_exponents, of_series = torch.autograd.grad(loss.sum(), [exponents, series])
        return loss.detach(), of_exponents, of_series

    def _native(self, backend: str, shape: tuple[int, ...]) -> "_core.FacetsKernel | None":
        _, most_terms, longest = _core.FACETS_LIMITS
        fits = all(n % _GROUP == 0 and n <= longest for n in shape)
        fits &= all(axis.length == axis.pattern for axis in plan_axes(shape, shape))
        if backend == TWIN or not fits or max(b.shape[1] for b in self._bases) > most_terms:
            return None
        self._axes = axis_tables(self._bases)
        described = [(n, [t.data_ptr() for t in own], own[2].shape[1]) for n, own in self._axes]
        return _core.FacetsKernel(backend, described)


def axis_tables(bases: Sequence[Tensor]) -> list[tuple[list[int], list[Tensor]]]:
    """For planes, rows and columns: the FFT's numbers; and its roots, its order and the basis."""
    shape, device = tuple(map(len, bases)), bases[0].device
    return [
        (
            [*[axis.length] * 3, lanes, *axis.radices],
            [*tables_on(axis, torch.complex64, device), order_on(axis, device), basis],
        )
        for axis, lanes, basis in zip(
            plan_axes(shape, shape), CUDA_LANES, [bases[0].new_ones(1, 1), *bases][-3:], strict=True
        )
    ]
