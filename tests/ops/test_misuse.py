"""No call into the ops can crash the interpreter."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import torch

import pirates_fast as pf
from pirates_fast.ops.descent import PenalisedDescent
from pirates_fast.ops.descent_twin import Penalty
from pirates_fast.ops.fringes import Fringes
from pirates_fast.ops.observables import ObservablesOp
from pirates_fast.ops.transfer import transfer

REFUSALS = (ValueError, TypeError, RuntimeError)
PENALTY = Penalty(0.5, 0.02, 0.3, 0.05, 0.7, 0.15, 0.09, 15.0)


def awkward(x):
    """Tensors that resemble x, but may not be read as it is."""
    yield from (x.to(dtype) for dtype in (torch.complex128, torch.complex64))
    yield from (x.real.to(dtype) for dtype in (torch.half, torch.int32, torch.bool, torch.double))
    yield from (x[:0], x[..., :0], x[..., 1:], x.flatten(), x.sum(), x[None, None], x.mT, x.conj())
    yield from (
        x[..., :1].expand_as(x),
        x.repeat_interleave(2, -1)[..., ::2],
        torch.cat([x, x], -1),
    )
    yield from (x.to("meta"), x.to_sparse(), x * torch.nan, x * torch.inf, x.numpy(), None)


def render(depth=0.02, radius=2.0, threads=2, **changes):
    settings = {"views": 6, "size": 8, "rays": 300, "packets": 300, "seed": 0} | changes
    table = np.tile([1 / (4 * np.pi), 0, 0, 0], (16, 1))
    return transfer(depth * np.ones((9, 9, 9)), radius, 0.9, table, threads=threads, **settings)[1]


@pytest.fixture
def ops():
    torch.manual_seed(0)
    model = pf.StokesObservables.from_mask("g18", 750e-9, 2.0, 128)
    loss = pf.MagnitudeLoss(torch.rand(160, 160))
    return model, torch.rand(2, 3, 128, 128), loss, torch.randn(2, 80, 80, dtype=torch.complex64)


def test_awkward_tensors_are_served_as_by_the_twin_or_refused():
    torch.manual_seed(0)  # a rare draw has a null, where float32 cannot agree
    amplitudes, x = torch.rand(13, 13), torch.randn(2, 6, 6, dtype=torch.complex64)

    def calls(backend):
        model = pf.StokesObservables.from_mask("g7", 750e-9, 8.0, 6, backend=backend)
        loss = pf.MagnitudeLoss(amplitudes, backend=backend)

        def descend(start, gradient, level):
            descent = PenalisedDescent(start, backend)
            descent.step(gradient, level, PENALTY, 0.01, 1e3)
            return descent.x

        yield (
            lambda a: model(a).cos(),
            torch.rand(2, 3, 6, 6) * torch.tensor([9, 1, 1])[:, None, None],
        )
        yield from ((call, x) for call in (loss, loss.project))
        yield lambda a: loss.iterate(x.clone(), a), torch.ones(2, 6, 6)
        yield lambda a: descend(a, x, torch.ones(2)), x
        yield lambda a: descend(x, a, torch.ones(2)), x
        yield lambda a: descend(x, x, a), torch.ones(1, 2)

    served = 0
    for (native, good), (twin, _) in zip(calls(None), calls("torch"), strict=True):
        for tensor in awkward(good):
            with suppress(*REFUSALS, AttributeError):
                found, expected = native(tensor), twin(tensor)
                if (
                    not found.is_meta
                    and tensor is not None
                    and torch.as_tensor(tensor).isfinite().all()
                ):
                    torch.testing.assert_close(
                        found, expected, atol=2e-3, rtol=2e-3, equal_nan=True
                    )
                    served += 1
    assert served > 30


def test_registered_ops_check_their_tensors(ops):
    model, stokes, _, _ = ops
    op = model.op
    out, spectrum = torch.ops.pirates_fast.observables(stokes, op._id, 0, 0)
    for gradient, saved in (out[:, 1:], spectrum), (out, spectrum[:1]), (out.double(), spectrum):
        with pytest.raises(pf.InputError):
            torch.ops.pirates_fast.observables_vjp(gradient, saved, op._id, op.image_shape)


@pytest.mark.parametrize(
    "change",
    [
        {"point": np.array([1, 5])},
        {"point": np.array([-1, 1])},
        {"point": np.array([1, 0])},
        {"terms": np.array([[7], [6], [6]])},
        {"terms": np.array([[-1], [6], [6]])},
        {"terms": np.array([[0], [6]])},
        {"analyser": np.zeros((2, 1))},
        {"frequency": np.full((2, 2), np.nan)},
    ],
)
def test_bad_indices(change):
    good = {
        "frequency": np.array([[0, 0], [0.1, 0.2]]),
        "point": np.array([0, 1]),
        "analyser": np.zeros((2, 2)),
        "terms": np.array([[1], [6], [6]]),
    }
    assert ObservablesOp(Fringes(**good), 1, (4, 4))(torch.rand(1, 4, 4)).shape == (1,)
    with pytest.raises(pf.InputError):
        ObservablesOp(Fringes(**good | change), 1, (4, 4))(torch.rand(1, 4, 4))


def test_extreme_scenes():
    for depth, radius, size in (0, 2, 8), (100, 4, 1), (1e-30, 1e-3, 33), (3, 3.99, 2):
        assert np.isfinite(render(depth, radius, size=size)).all()
    for change in {"depth": np.nan}, {"radius": 9}, {"views": 7}, {"rays": -1}, {"size": 0}:
        with pytest.raises(pf.InputError):
            render(**change)


def everything(model, stokes, loss, x):
    leaf = stokes.clone().requires_grad_()
    gradient = torch.autograd.grad(model(leaf), leaf, torch.ones(2, 2907))[0]
    return gradient, loss.project(x), torch.from_numpy(render())


def test_python_threads_share_the_ops(ops):
    with ThreadPoolExecutor(6) as pool:
        outcomes = list(pool.map(lambda _: everything(*ops), range(18)))
    expected = everything(*ops)
    assert all(all(map(torch.equal, outcome, expected)) for outcome in outcomes)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_forked_data_loaders_after_threads_have_run(ops):
    expected = everything(*ops)
    loader = torch.utils.data.DataLoader(
        range(4),
        num_workers=2,
        collate_fn=lambda _: everything(*ops),
        multiprocessing_context="fork",
        timeout=60,
    )
    assert all(all(map(torch.equal, outcome, expected)) for outcome in loader)
