"""The magnitude kernel on every back end that this machine has."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

from fourier_oracle import direct_loss, direct_projection, direct_transform, random_problem
from harness.dispatches import Dispatches
from oracle import relative, value_and_gradient
from pirates_fast import InputError, MagnitudeLoss

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
SHAPES = [
    ((1, 1), (1, 1)),
    ((3, 1, 9), (2, 17)),
    ((64, 64), (128, 128)),
    ((2, 2, 37, 21), (77, 65)),
    ((5, 50, 45), (101, 90)),
    ((19, 23), (19, 23)),
    ((3, 600), (6, 1210)),
    ((700, 2), (1409, 5)),
    ((16, 16, 16), (32, 32, 32)),
    ((3, 5, 9, 20), (11, 18, 39)),
    ((2, 9, 1, 17), (19, 3, 34)),
    ((1, 6, 7), (1, 12, 14)),
    ((4, 7, 1), (49, 7, 1)),
]


@pytest.fixture
def build(place):
    """Makes a function of CPU tensors that runs on one back end."""

    def make(*data, **options):
        loss = MagnitudeLoss(*data, backend=place.backend, **options)

        def call(x):
            assert loss.backend(x.to(place.device)) == place.name
            return loss(x.to(place.device)).cpu()

        return call

    return make


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.complex128, 1e-12), (torch.complex64, 2e-5)]
)
@pytest.mark.parametrize(("shape", "pattern"), SHAPES)
def test_matches_direct_sum(build, dtype, tolerance, shape, pattern):
    random = np.random.default_rng(sum(shape))
    x, amplitudes, weights = random_problem(random, shape, pattern)
    cotangent = torch.as_tensor(random.normal(size=shape[: -len(pattern)]))
    for given, background in [(None, None), (weights, None), (weights > 0.5, 0.2), (weights, 0.2)]:
        loss = build(amplitudes, given, poisson=bool(background), background=background or 0)
        data = amplitudes, 1.0 if given is None else given, background
        found = value_and_gradient(loss, x.to(dtype), cotangent)
        expected = value_and_gradient(lambda x, data=data: direct_loss(x, *data), x, cotangent)
        assert (found[0].shape, found[0].dtype) == (cotangent.shape, dtype.to_real())
        assert max(map(relative, found, expected)) < tolerance
        assert torch.equal(loss(x.to(dtype)), found[0])


def test_every_length(build):
    random = np.random.default_rng(0)
    for length in range(1, 70):
        size = int(random.integers(1, length + 1))
        x, amplitudes, _ = random_problem(random, (size, size), (length, length))
        one = torch.tensor(1.0)
        found = value_and_gradient(build(amplitudes), x, one)
        expected = value_and_gradient(lambda x, a=amplitudes: direct_loss(x, a), x, one)
        assert max(map(relative, found, expected)) < 1e-12, length


def test_large_pattern_keeps_parseval(build):
    x = torch.randn(1024, 1024, dtype=torch.complex64, generator=torch.manual_seed(0))
    loss, gradient = value_and_gradient(build(torch.zeros(2048, 2048)), x, torch.tensor(1.0))
    assert loss == pytest.approx(float(x.to(torch.complex128).norm()) ** 2, rel=1e-5)
    assert relative(gradient, 2 * x) < 1e-5


@pytest.mark.parametrize("poisson", [False, True])
@pytest.mark.parametrize(("shape", "pattern"), [((2, 3, 4), (7, 8)), ((2, 2, 3), (4, 3, 17))])
def test_gradcheck(build, poisson, shape, pattern):
    x, *data = random_problem(np.random.default_rng(1), shape, pattern)
    assert torch.autograd.gradcheck(build(*data, poisson=poisson), x.requires_grad_())


@pytest.mark.parametrize("poisson", [False, True])
def test_finite_where_the_transform_is_zero(build, poisson):
    amplitudes = torch.ones(8, 8).tril()
    for x in torch.zeros(4, 4, dtype=torch.complex64), torch.ones(4, 4, dtype=torch.complex64):
        found = value_and_gradient(build(amplitudes, poisson=poisson), x, torch.tensor(1.0))
        assert all(part.isfinite().all() for part in found)


def test_poisson_keeps_its_digits_at_high_counts(build):
    x = 300 * random_problem(np.random.default_rng(2), (16, 16), (32, 32))[0]
    model = direct_transform(x, (32, 32)).abs() ** 2
    amplitudes = torch.poisson(model, torch.manual_seed(0)).sqrt()
    found = build(amplitudes, poisson=True, background=0.1)(x.to(torch.complex64))
    assert relative(found, direct_loss(x, amplitudes, background=0.1)) < 1e-3


def test_masked_pixels_may_hold_anything(build):
    x, amplitudes, weights = random_problem(np.random.default_rng(3), (5, 6), (10, 12))
    spoilt = amplitudes.where(weights > 0, torch.nan)
    assert relative(build(spoilt, weights)(x), direct_loss(x, amplitudes, weights)) < 1e-12


def test_awkward_tensors(build):
    x, amplitudes, _ = random_problem(np.random.default_rng(4), (3, 6, 6), (12, 13))
    loss = build(amplitudes.numpy().astype(">f8")[::-1][::-1])
    for view in x.conj(), x.mT, x[:1].expand(2, 6, 6), x[1:, 1:, ::2], x.flatten()[1:37].view(6, 6):
        leaf = view.detach().requires_grad_()
        loss(leaf).sum().backward()
        ones = torch.ones(view.shape[:-2])
        expected = value_and_gradient(lambda x: direct_loss(x, amplitudes), view, ones)[1]
        assert relative(leaf.grad.resolve_conj(), expected.resolve_conj()) < 1e-12
    assert value_and_gradient(loss, x[:0], torch.ones(0))[1].shape == (0, 6, 6)


@pytest.mark.parametrize("shape", [(3, 12, 17), (2, 6, 5, 20)])
@pytest.mark.parametrize(("keep", "gain"), [(0, 0), (1, -0.9), (0.8, -0.6)])
def test_projection_algorithms(place, shape, keep, gain):
    random = np.random.default_rng(5)
    x, amplitudes, weights = random_problem(random, shape, shape[1:])
    support = torch.from_numpy(random.random(shape[1:]) < 0.3)
    loss = MagnitudeLoss(amplitudes, weights > 0, backend=place.backend)
    state = x.to(place.device, copy=True)
    assert relative(loss.project(state), direct_projection(x, amplitudes, weights == 0)) < 1e-12
    found = loss.iterate(state, support, keep, gain, steps=3)
    for _ in range(3):
        before, projected = x, direct_projection(x, amplitudes, weights == 0)
        x = projected.where(support, keep * x + gain * projected)
    assert relative(state, x) < 1e-11
    assert relative(found, direct_loss(before, amplitudes, weights > 0)) < 1e-11


@pytest.mark.parametrize(("keep", "gain"), [(0, 0), (1, -0.9)])
def test_projections_under_a_bound(place, keep, gain):
    random = np.random.default_rng(5)
    x, amplitudes, weights = random_problem(random, (3, 12, 17), (12, 17))
    bound = torch.from_numpy(random.uniform(-1, 2, x.shape).clip(0))
    state = x.to(place.device, copy=True)
    MagnitudeLoss(amplitudes, backend=place.backend).iterate(state, bound, keep, gain, 2, True)
    for _ in range(2):
        projected = direct_projection(x, amplitudes)
        outside = keep * x + gain * projected
        x = outside + (projected - outside).sgn() * (projected - outside).abs().minimum(bound)
    assert relative(state, x) < 1e-11


def test_a_bound_loss_follows_its_tensor_and_dispatches_nothing(place):
    random = np.random.default_rng(10)
    x, amplitudes, weights = random_problem(random, (2, 12, 10), (12, 10))
    support = torch.from_numpy(random.random(x.shape) < 0.3).double().to(place.device)
    with Dispatches() as building:
        plain = MagnitudeLoss(amplitudes, weights > 0, backend=place.backend)
        held = torch.zeros_like(x, device=place.device)
        projections = plain.bound(held)
    counts = MagnitudeLoss(amplitudes, weights, poisson=True, background=0.2, backend=place.backend)
    likelihood = counts.bound(held)
    projections.project(), likelihood.gradient(), held.copy_(x)
    with Dispatches() as running:
        gradient, projected = likelihood.gradient(muting=0.5), projections.project()
        loss = projections.iterate(support, 0.8, -0.6, 2)
    assert building.read_backs == 1
    assert running.kernels == 0 or place.name == "torch"
    muted = (amplitudes**2 + 0.5).sqrt(), weights, 0.7
    expected = value_and_gradient(lambda x: direct_loss(x, *muted), x, torch.ones(2))
    assert max(map(relative, (likelihood.loss, gradient), expected)) < 1e-12
    assert relative(projected, direct_projection(x, amplitudes, weights == 0)) < 1e-12
    assert relative(loss, plain.iterate(x, support.cpu(), 0.8, -0.6, 2)) < 1e-12
    assert relative(held, x) < 1e-12
    with pytest.raises(InputError, match="contiguous support"):
        projections.iterate(support[0])
    with pytest.raises(InputError, match="needs poisson"):
        projections.gradient(muting=1)
    held.transpose_(1, 2)
    with pytest.raises(InputError, match="keep its shape"):
        projections.project()


@pytest.mark.parametrize(
    ("shape", "pattern"), [((3, 70, 90), (140, 180)), ((3, 16, 20, 9), (32, 40, 18))]
)
def test_threads_change_no_bit(shape, pattern):
    x, *data = random_problem(np.random.default_rng(6), shape, pattern)
    loss, before, results = MagnitudeLoss(*data), torch.get_num_threads(), []
    try:
        for threads in 1, 2, 3, 5:
            torch.set_num_threads(threads)
            results.append(loss.loss_and_gradient(x))
    finally:
        torch.set_num_threads(before)
    with ThreadPoolExecutor(3) as pool:
        results += pool.map(copy.deepcopy(loss).loss_and_gradient, [x] * 3)
    assert all(all(map(torch.equal, result, results[0])) for result in results)


def test_under_torch_compile():
    x, *data = random_problem(np.random.default_rng(7), (2, 5, 6), (10, 12))
    loss, cotangent = MagnitudeLoss(*data), torch.tensor([1.0, -2.0])
    compiled = torch.compile(lambda x: loss(2 * x), backend="aot_eager", fullgraph=True)
    found = value_and_gradient(compiled, x, cotangent)
    expected = value_and_gradient(lambda x: direct_loss(2 * x, *data), x, cotangent)
    assert max(map(relative, found, expected)) < 1e-12


@NO_GPU
def test_cuda_graph_replays_on_new_data():
    x, amplitudes, _ = random_problem(np.random.default_rng(8), (2, 6, 9, 10), (12, 18, 20))
    loss, held, graph = MagnitudeLoss(amplitudes), torch.ones_like(x).cuda(), torch.cuda.CUDAGraph()
    loss(held)
    with torch.cuda.graph(graph):
        value = loss.loss_and_gradient(held)[0]
    held.copy_(x)
    graph.replay()
    assert relative(value, direct_loss(x, amplitudes)) < 1e-12


@NO_GPU
@pytest.mark.parametrize("length", [4096, 8191, 40_000])
def test_cuda_lines_near_and_past_the_shared_memory(length):
    x, amplitudes, _ = random_problem(np.random.default_rng(9), (2, length // 2), (4, length))
    found = MagnitudeLoss(amplitudes).loss_and_gradient(x.cuda())
    assert max(map(relative, found, MagnitudeLoss(amplitudes).loss_and_gradient(x))) < 1e-11


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([torch.ones(4)], {}, "2D or 3D"),
        ([torch.ones(4, 0)], {}, "2D or 3D"),
        ([-torch.ones(4, 4)], {}, "not negative"),
        ([np.full((4, 4), np.nan)], {}, "finite"),
        ([np.ones((4, 4), complex)], {}, "must be real"),
        ([torch.ones(4, 4), torch.ones(4, 5)], {}, r"\(4, 5\).*\(4, 4\)"),
        ([torch.ones(4, 4)], {"background": 1}, "poisson=True"),
    ],
)
def test_refuses_bad_data(arguments, options, message):
    with pytest.raises(InputError, match=message):
        MagnitudeLoss(*arguments, **options)


def test_refuses_bad_objects():
    loss, x = MagnitudeLoss(torch.ones(4, 6)), torch.ones(5, 5, dtype=torch.complex64)
    for bad, message in [(x, "does not fit"), (x[0], "does not fit"), (x.real[:2], "complex64")]:
        with pytest.raises(InputError, match=message):
            loss(bad)
    with pytest.raises(InputError, match="in place"):
        loss.iterate(x[:3, :3], torch.ones(3, 3))
    with pytest.raises(InputError, match=r"support has shape \(3, 3\)"):
        loss.iterate(x[:4], np.ones((3, 3)))
    with pytest.raises(InputError, match="torch tensor"):
        loss(x[:4].numpy())


def test_autograd_is_refused_rather_than_wrong():
    loss, x = MagnitudeLoss(torch.ones(4, 6)), torch.ones(4, 6, dtype=torch.complex64)
    product = (torch.ones_like(x, requires_grad=True) * x).real.sum()
    loss.iterate(x, np.ones((4, 6)))
    with pytest.raises(RuntimeError, match="inplace"):
        product.backward()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
        loss(forward_ad.make_dual(x, x))
