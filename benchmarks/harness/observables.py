"""Forward plus backward of the observables kernel, against pure torch and FINUFFT."""

from functools import partial
from importlib.util import find_spec

import numpy as np
import torch

import pirates_fast as pf
from pirates_fast.ops.backends import cpu_backends
from pirates_fast.ops.observables_plan import build_tables
from pirates_fast.ops.observables_twin import ObservablesTwin

from .rows import OURS, kernel_row, require_close

_MOST_DENSE = 2**27  # entries of the DFT's matrix


class DenseTwin(ObservablesTwin):
    """The DFT as one real matrix, in place of the twin's two separable products."""

    def __init__(self, fringes, size, dtype, device):
        super().__init__(fringes, size, dtype, device)
        offsets = np.indices(size).reshape(2, -1).T - np.array(size) // 2
        phase = -2 * np.pi * offsets @ fringes.frequency.T
        waves = np.hstack([np.cos(phase), np.sin(phase)])
        self.matrix = torch.tensor(waves, dtype=dtype, device=device)

    def spectrum(self, stokes):
        return (stokes.flatten(-2) @ self.matrix).unflatten(-1, (2, -1))


def headline(device):
    yield compare("g18", 128, 1, device)
    yield (usual := compare("g18", 128, 32, device))
    large = compare("g18", 128, 256, device, with_torch=False)
    each = large.median(OURS) / 256, usual.median(OURS) / 32
    large.figures["times an image's cost at batch 32"] = each[0] / each[1]
    yield large
    for case in ("g18", 32, 1), (100_000, 128, 1):
        yield compare(*case, device, with_torch=False)


def sweep(device):
    cases = [("g18", 128, batch) for batch in (4, 256)]
    cases += [("g18", size, 1) for size in (32, 67, 255, 512)]
    cases += [(points, 128, 1) for points in ("g7", 1000, 10_000, 100_000)]
    return (compare(*case, device) for case in cases)


def compare(points, size, batch, device, with_torch=True):
    """`points` is a mask, or a number of scattered V²."""
    if isinstance(points, str):
        coverage = pf.mask_coverage(points, 750e-9)
    else:
        uv = np.random.default_rng(0).uniform(-5, 5, (points, 2))
        coverage = pf.Coverage({"vis2": pf.Samples(uv, 750e-9)})
    model = pf.StokesObservables(coverage, 256 / size, size)
    op = model.op
    stokes = torch.rand(batch, *op.image_shape, device=device) / size**2
    stokes[:, 0, size // 2, size // 2] = 3
    cotangent = torch.randn(batch, len(coverage), device=device)
    pure = {"separable": op.twin(stokes.dtype, stokes.device)} if with_torch else {}
    if with_torch and 2 * size**2 * len(op.fringes.frequency) <= _MOST_DENSE:
        pure["dense"] = DenseTwin(op.fringes, model.size, stokes.dtype, stokes.device)
    torch.compiler.reset()
    forms = {"native": model}
    if with_torch and device == "cpu":
        forms |= {
            name: pf.StokesObservables(coverage, 256 / size, size, name)
            for name in cpu_backends()[:-1]
        }
    for name, form in pure.items():
        forms[f"torch, {name}"] = form
        forms[f"torch, {name}, compiled"] = torch.compile(form, dynamic=False)

    def both(form):
        values = form(leaf := stokes.detach().requires_grad_())
        return values, torch.autograd.grad(values, leaf, cotangent)[0]

    jobs = {name: partial(both, form) for name, form in forms.items()}
    reference = both(op.twin(stokes.dtype, stokes.device))
    for name, job in jobs.items():
        for found, expected in zip(job(), reference, strict=True):
            require_close(found.detach(), expected.detach(), 1e-4, name)
    if device == "cpu" and find_spec("finufft"):
        for threads in {1, torch.get_num_threads()}:
            jobs[f"FINUFFT, {threads} threads"] = _finufft(op, stokes, threads)

    _, _, _, rank_y, _, rank_x, _, count, _, _ = build_tables(
        op.fringes, 1, model.size, stokes.dtype
    ).shape
    products = size * rank_y * (size + rank_x) + count * rank_y * rank_x
    flops, traffic = 4 * products * stokes.shape[:2].numel(), 2 * stokes.nbytes
    case = f"{points if isinstance(points, str) else f'{points:,} points'}, {size}², batch {batch}"
    return kernel_row("observables", case, device, jobs, flops, traffic)


def _finufft(op, stokes, threads):
    """Only the transform and its adjoint, to 10⁻⁴, from plans and arrays that are made once."""
    import finufft

    images = stokes.flatten(0, 1).to(torch.complex64).numpy()
    options = {"eps": 1e-4, "dtype": "complex64", "nthreads": threads, "showwarn": 0}
    forward, adjoint = (
        finufft.Plan(kind, images.shape[1:], len(images), isign=sign, **options)
        for kind, sign in ((2, -1), (1, 1))
    )
    for plan in forward, adjoint:
        plan.setpts(*(2 * np.pi * op.fringes.frequency.T).astype(np.float32, order="C"))
    spectrum, gradient = forward.execute(images), np.empty_like(images)
    expected = torch.complex(*op.twin(stokes.dtype, stokes.device).spectrum(stokes).unbind(-2))
    require_close(torch.from_numpy(spectrum).view_as(expected), expected, 1e-3, "FINUFFT")
    return lambda: adjoint.execute(forward.execute(images, spectrum), gradient)
