"""The magnitude kernel's loss and gradient, and its projection, against pure torch."""

import math
from functools import partial

import torch

from pirates_fast import MagnitudeLoss
from pirates_fast.ops.backends import cpu_backends

from .rows import kernel_row, require_close

_BEAMLINES = (96, 120, 180, 200, 250)


def headline(device):
    for shape in (256, 256), (128, 128, 128):
        yield gradients(shape, 1, device, is_headline=True)
    for shape in (64, 64), (64, 64, 64), (128, 128, 128):
        yield projections(shape, device)


def sweep(device):
    shapes = [(n, n) for n in (64, *_BEAMLINES, 257, 512, 1021, 2048)]
    shapes += [(n, n, n) for n in (32, 67, *_BEAMLINES, 256)]
    for shape in shapes:
        yield gradients(shape, 1, device)
    for batch in 16, 256:
        yield gradients((256, 256), batch, device)
    for shape in (256, 256), (257, 257), (2048, 2048), (32, 32, 32), (67, 67, 67):
        yield projections(shape, device)


def gradients(shape, batch, device, is_headline=False):
    """For an object half the pattern's size, through autograd."""
    axes, amplitudes = tuple(range(-len(shape), 0)), torch.rand(shape, device=device)
    x = torch.randn(batch, *(n // 2 for n in shape), dtype=torch.complex64, device=device)
    cotangent = amplitudes.new_ones(batch)

    def dense(x):
        modulus = torch.fft.fftn(x * amplitudes.numel() ** -0.5, shape, axes).abs()
        return (modulus - amplitudes).square().sum(axes)

    def separable(x):
        """Skips the lines that hold only padding, and torch's slow complex `abs`."""
        x = x * amplitudes.numel() ** -0.5
        for axis in axes:
            x = torch.fft.fft(x, shape[axis], axis)
        real, imaginary = torch.view_as_real(x).unbind(-1)
        return ((real.square() + imaginary.square()).sqrt() - amplitudes).square().sum(axes)

    def both(form):
        loss = form(leaf := x.detach().requires_grad_())
        return loss, torch.autograd.grad(loss, leaf, cotangent)[0]

    forms = {"native": MagnitudeLoss(amplitudes), "torch": dense, "torch, separable": separable}
    if is_headline:
        torch.compiler.reset()
        forms["torch, compiled"] = torch.compile(dense, dynamic=False)
        forms["torch, separable, compiled"] = torch.compile(separable, dynamic=False)
        for name in cpu_backends()[:-1] if device == "cpu" else ():
            forms[name] = MagnitudeLoss(amplitudes, backend=name)
    jobs = {name: partial(both, form) for name, form in forms.items()}
    for name, job in jobs.items():
        for found, expected in zip(job(), jobs["native"](), strict=True):
            require_close(found.detach(), expected.detach(), 2e-3, name)
    lines = (2.0 ** -(len(shape) - 1 - k) * math.log2(n) for k, n in enumerate(shape))
    flops, traffic = 10 * batch * amplitudes.numel() * sum(lines), 2 * x.nbytes + amplitudes.nbytes
    return kernel_row("magnitude", _name(shape, batch), device, jobs, flops, traffic)


def projections(shape, device):
    """A step of RAAR, on an object of the pattern's size."""
    amplitudes = torch.rand(shape, device=device)
    start = torch.randn(shape, dtype=torch.complex64, device=device)
    support = (torch.rand(shape, device=device) < 0.1).float()
    of_x, of_projection = 0.9 * (1 - support), 1.8 * support - 0.8
    loss, ours, theirs = MagnitudeLoss(amplitudes), start.clone(), start.clone()
    scaled = amplitudes * amplitudes.numel() ** -0.5

    def in_torch():
        # Unnormalised, since torch 2.13 on the CPU applies a norm twice at 2048².
        projected = torch.fft.ifftn(torch.fft.fftn(theirs).sgn_().mul_(scaled), norm="forward")
        theirs.mul_(of_x).addcmul_(projected, of_projection)

    jobs = {"native": lambda: loss.iterate(ours, support, 0.9, -0.8), "torch": in_torch}
    for job in jobs.values():
        job()
    require_close(ours, theirs, 2e-3, "RAAR")
    jobs["FFT pair"] = lambda: torch.fft.ifftn(torch.fft.fftn(start))
    flops, traffic = 10 * start.numel() * math.log2(start.numel()), 3 * start.nbytes
    return kernel_row("projection", _name(shape, 1), device, jobs, flops, traffic)


def _name(shape, batch):
    return f"{shape[0]}{'²' if len(shape) == 2 else '³'}" + f", batch {batch}" * (batch > 1)
