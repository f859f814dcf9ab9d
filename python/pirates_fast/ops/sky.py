"""The sky kernel: from the unknowns of a star, companions, dust and gains to their light, and on to
the likelihood and its gradient."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .. import _core
from ..common.errors import InputError
from .backends import TWIN, choose_backend, launch_on
from .memory import OwnScratch, Room, address, scratch
from .sky_tables import Measurements, SkyTables, padded
from .sky_twin import CROSS_POLARISATION, FAINT, MAX_POLARISATION, twin_light, twin_misfit

Cost = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From unknowns (batch, n) to values (batch,) and their gradients (batch, n)."""

CONSTANTS = FAINT, CROSS_POLARISATION, MAX_POLARISATION
_DUST_TABLES = 8


class SkyOp:
    """Called on unknowns (batch, n), it gives the image (batch, 3, size, size), the analytic
    spectrum (batch, 3, 2, points) and the gains (batch, gains), with gradients."""

    def __init__(self, sky: SkyTables, backend: str | None = None) -> None:
        self.sky, self.device = sky, sky.prior.device
        self.backend = choose_backend(self.device, backend)
        if self.backend == TWIN:
            return
        star, dust, frequencies = sky.star, sky.dust, padded(sky.frequencies.T)
        of_dust = (len(dust.cosines), len(dust.basis), len(dust.spectrum)) if dust else (0, 0, 0)
        self._points = frequencies.shape[1]
        self.shape = [self._points, *star.projections.shape, len(star.orders), len(sky.places)]
        self.shape += [sky.size, *of_dust, sky.polarised, sky.gains, sky.unknowns]
        values = sum(sky.sections)
        if (sky.prior.shape, len(sky.held), len(sky.source)) != ((2, values), values, values):
            raise InputError(f"this sky needs a prior for each of its {values} values")
        self.tables: list[Tensor | None] = [frequencies, *star.native, sky.places]
        self.tables += dust.native if dust else [None] * _DUST_TABLES
        self.tables += [sky.prior, sky.held, sky.source]
        self._addresses = self.addresses_of(self.tables)

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return twin_light(self.sky, x) if self.backend == TWIN else _Light.apply(x, self)

    def transpose(self, x: Tensor) -> Callable[[Sequence[Tensor]], Tensor]:
        """About one point (n,): from any number of gradients of the light to those of x."""

        @torch.enable_grad()
        def of_twin(gradients: Sequence[Tensor]) -> Tensor:
            copies = x.expand(len(gradients[0]), -1).clone().requires_grad_()
            terms = [(y * d).sum() for y, d in zip(self(copies), gradients, strict=True)]
            return torch.autograd.grad(sum(terms[1:], terms[0]), copies)[0]

        if self.backend == TWIN:
            return of_twin
        kept = self.forward(x[None])[1]
        return lambda gradients: self.backward(gradients, kept.expand(len(gradients[0]), -1))

    def cost(self, data: Measurements) -> Cost:
        """−2 log posterior. The native kernel's results last until its next call."""
        if self.backend != TWIN:
            return _Misfit(self, data)
        misfit = twin_misfit(self.sky, data)

        @torch.enable_grad()
        def of_twin(x: Tensor) -> tuple[Tensor, Tensor]:
            values = misfit(x := x.detach().requires_grad_())
            return values.detach(), torch.autograd.grad(values.sum(), x)[0]

        return of_twin

    def forward(self, x: Tensor) -> tuple[tuple[Tensor, Tensor, Tensor], Tensor]:
        """The native pass: the light, and what the backward pass needs."""
        x, sky, batch = self.unknowns(x), self.sky, len(x)
        shapes = (3, sky.size, sky.size), (3, 2, self._points), (sky.gains,)
        image, analytic, gains = (x.new_empty(batch, *shape) for shape in shapes)
        kept = x.new_empty(batch, _core.sky_kept_size(self.shape))
        self.run(batch, [x, None, None, image, analytic, gains, kept])
        return (image, analytic[..., : len(sky.frequencies)], gains), kept

    def backward(self, gradients: Sequence[Tensor], kept: Tensor) -> Tensor:
        (image, analytic, gains), sky, batch = gradients, self.sky, len(kept)
        shapes = (3, sky.size, sky.size), (3, 2, len(sky.frequencies)), (sky.gains,)
        if [d.shape for d in gradients] != [(batch, *shape) for shape in shapes]:
            raise InputError("these are not the gradients of this sky's light")
        light = [
            image.contiguous() if sky.dust_moves else None,
            padded(analytic),
            gains.contiguous(),
        ]
        d_x = kept.new_empty(batch, sky.unknowns)
        self.run(batch, [None, d_x, None, *light, kept[0]], kept.stride(0))
        return d_x

    def unknowns(self, x: Tensor) -> Tensor:
        if x.shape[1:] != (self.sky.unknowns,) or not len(x):
            raise InputError(
                f"expected unknowns (batch, {self.sky.unknowns}), not {tuple(x.shape)}"
            )
        return x.resolve_neg().contiguous()

    def run(
        self,
        batch: int,
        arrays: Sequence[Tensor | None],
        kept_stride: int = 0,
        data: tuple[Sequence[float], ...] | None = None,
        room: Room = scratch,
    ) -> None:
        """One job of csrc/sky/plan.h."""
        job = self.backend, self.shape, self._addresses, CONSTANTS, data, batch
        addresses = self.addresses_of(arrays)

        def launch(context: int) -> None:
            size = _core.run_sky(*job, addresses, kept_stride, 0, context)
            memory = room(self.device, torch.float32.itemsize * size)
            _core.run_sky(*job, addresses, kept_stride, memory.data_ptr(), context)

        launch_on(self.device, launch)

    def addresses_of(self, arrays: Sequence[Tensor | None]) -> list[int]:
        for x in arrays:
            is_readable = x is None or (
                x.dtype in (torch.float32, torch.int32) and x.is_contiguous()
            )
            if not is_readable or (x is not None and x.device != self.device):
                raise InputError(f"the sky's kernel takes dense float32 tensors on {self.device}")
        return list(map(address, arrays))


class _Light(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, op: SkyOp) -> tuple[Tensor, Tensor, Tensor]:
        light, ctx.kept = op.forward(x)
        ctx.op = op
        return light

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.op.backward([d.resolve_neg() for d in gradients], ctx.kept), None


class _Misfit:
    """One native call, which allocates nothing after the first."""

    def __init__(self, op: SkyOp, data: Measurements) -> None:
        sky, count, powers = op.sky, len(data.values), len(op.sky.frequencies)
        self._op, fringes = op, data.outputs.fringes
        found = [data.outputs.size, len(fringes.frequency), len(data.leverages)]
        found += [
            fringes.terms.shape[1] - powers,
            *map(len, (data.precision, data.counts, data.group)),
        ]
        if found != [sky.size, powers, powers, *[count] * 4]:
            raise InputError("the measurements are not of this sky's pixels and frequencies")
        widths = (data.noise, count), (data.centres, sky.unknowns)
        self._own = [(x.shape, width) for x, width in widths if x is not None]
        tables = data.outputs.native(op.device)
        ordered, by_group = data.group.sort(stable=True)
        first_of = torch.searchsorted(ordered, torch.arange(sky.gains + 1, device=op.device))
        indices = (x.int() for x in (data.group, by_group, first_of))
        self.arrays = [
            data.values,
            data.precision,
            data.counts,
            *indices,
            data.leverages,
            data.noise,
            data.centres,
        ]
        self._data = (
            tables.shape,
            [array.data_ptr() for array in tables.arrays],
            op.addresses_of(self.arrays),
            (count, powers),
            (data.tail, data.least_power),
        )
        self._tables = tables  # the kernel points into them
        self._results: tuple[Tensor, Tensor] | None = None
        self._scratch = OwnScratch()

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self._op.unknowns(x)
        if any(shape != (len(x), width) for shape, width in self._own):
            raise InputError("each member of the batch needs its own noise and centre")
        if self._results is None or len(self._results[0]) != len(x):
            self._results = x.new_empty(len(x)), torch.empty_like(x)
        arrays = [x, self._results[1], self._results[0], None, None, None, None]
        self._op.run(len(x), arrays, 0, self._data, self._scratch)
        return self._results
