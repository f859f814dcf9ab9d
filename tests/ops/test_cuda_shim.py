"""The CUDA kernels, run on the CPU under the thread and address sanitisers."""

import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

from fourier_oracle import direct_loss, direct_projection, random_problem
from oracle import (
    KERNEL_BLOCKS,
    direct_sum,
    random_coverage,
    random_stokes,
    relative,
    value_and_gradient,
)
from pirates_fast.interferometry.forward.observables import coverage_fringes
from pirates_fast.ops.descent_twin import Penalty, twin_step
from pirates_fast.ops.facets import axis_tables
from pirates_fast.ops.facets_twin import faceted, mismatch
from pirates_fast.ops.magnitude_plan import CUDA_LANES, plan_axes, tiled
from pirates_fast.ops.observables_plan import build_tables, transform_tables

HERE = Path(__file__).parent


@pytest.fixture(scope="module", params=["thread", "address,undefined"])
def program(request, tmp_path_factory):
    """Builds the program that runs one family of kernels."""
    path = tmp_path_factory.mktemp("shim") / "run"
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-O0", "-pthread"]
    compiler += [f"-fsanitize={request.param}", "-fno-sanitize-recover=all"]
    empty = b"int main() {}"
    if (
        subprocess.run([*compiler, "-o", path, "-x", "c++", "-"], input=empty).returncode
        or subprocess.run(path).returncode
    ) and "CI" not in os.environ:
        pytest.skip(f"the {request.param} sanitiser does not work on this machine")

    @cache
    def build(name):
        source, built = HERE / f"shim/run_{name}.cpp", path.with_name(name)
        subprocess.run([*compiler, "-o", built, f"-I{HERE.parents[1]}/csrc", source], check=True)
        return built

    return build


@pytest.mark.parametrize(
    ("dtype", "shape", "count", "blocks", "filling"),
    [
        ("float64", (2, 3, 18, 21), 5, KERNEL_BLOCKS, 1),
        ("float32", (1, 3, 9, 35), 8, KERNEL_BLOCKS, 20),  # the columns are split among blocks
        ("float64", (1, 1, 8, 7), 80, KERNEL_BLOCKS[:2], 264),  # and the points, into many ranges
        ("float64", (1, 1, 75, 70), 20, KERNEL_BLOCKS[:2], 4),  # cores of several tiles
    ],
)
def test_observables(program, tmp_path, dtype, shape, count, blocks, filling):
    random = np.random.default_rng(count)
    coverage, stokes = random_coverage(random, count, blocks), random_stokes(random, *shape)
    cotangent = torch.from_numpy(random.normal(size=(shape[0], len(coverage))))
    fringes = coverage_fringes(coverage, 3.0)
    tables = build_tables(fringes, shape[1], shape[2:], getattr(torch, dtype))
    # Where the precision allows it, one pixel's light is handed over analytically as well.
    source = np.zeros((*shape[:2], 2, tables.shape[7] * (dtype == "float64")))
    flux, place = random.uniform(1, 2, shape[:2]), np.array([1, -2])
    wave, pixel = np.exp(-2j * np.pi * fringes.frequency @ place), np.array(shape[2:]) // 2 + place
    whole, parts = stokes.clone(), np.stack([wave.real, wave.imag])
    if source.size:
        source[..., : len(wave)] = flux[..., None, None] * parts
        whole[..., pixel[0], pixel[1]] += torch.from_numpy(flux)
    source.astype(dtype).tofile(tmp_path / "analytic")
    np.array(tables.shape, np.int32).tofile(tmp_path / "shape")
    for number, table in enumerate(tables.arrays):
        table.numpy().tofile(tmp_path / f"table{number}")
    stokes.numpy().astype(dtype).tofile(tmp_path / "images")
    cotangent.numpy().astype(dtype).tofile(tmp_path / "cotangent")

    subprocess.run([program("observables"), dtype, str(filling)], cwd=tmp_path, check=True)

    expected = value_and_gradient(lambda x: direct_sum(x, coverage, 3.0), whole, cotangent)
    for name, truth in zip(("values", "gradient"), expected, strict=True):
        found = np.fromfile(tmp_path / name, dtype).reshape(truth.shape)
        assert relative(found, truth) < (1e-11 if dtype == "float64" else 2e-5)
    if source.size:
        found = np.fromfile(tmp_path / "d_analytic").reshape(source.shape)[..., : len(wave)]
        assert relative((found * parts).sum((2, 3)), expected[1][..., pixel[0], pixel[1]]) < 1e-10


def write_arrays(folder, **arrays):
    for name, array in arrays.items():
        np.asarray(array).tofile(folder / name)


@pytest.mark.parametrize(
    ("dtype", "shape", "pattern", "filling", "task"),
    [
        # The general transform: double precision, large radices and chirps.
        ("float64", (2, 11, 19), (24, 35), 264, "gradient"),
        ("float64", (2, 2, 3, 5), (4, 11, 13), 1, "gradient"),
        ("float64", (1, 3, 4, 19), (3, 4, 19), 1, "iterate"),
        # Fused stages, of each fixed length and of others.
        ("float32", (1, 9, 40), (17, 128), 264, "poisson"),
        ("float32", (1, 100, 7), (256, 64), 1, "gradient"),
        ("float32", (1, 20, 300), (30, 512), 1, "gradient"),
        ("float32", (1, 3, 70, 60), (6, 140, 60), 1, "gradient"),
        ("float32", (2, 5, 100), (8, 210), 264, "loss"),
        # Whole planes.
        ("float32", (2, 64, 64), (64, 64), 264, "iterate"),
        ("float32", (2, 7, 11), (15, 28), 264, "loss"),
        ("float32", (2, 5, 9, 10), (6, 16, 20), 1, "gradient"),
        ("float32", (1, 2, 12, 10), (2, 12, 10), 1, "iterate"),
        ("float32", (2, 12, 10), (12, 10), 1, "bounded"),
    ],
)
def test_magnitude(program, tmp_path, dtype, shape, pattern, filling, task):
    random = np.random.default_rng(sum(shape))
    x, amplitudes, weights = random_problem(random, shape, pattern)
    axes, complex_type = plan_axes(shape[1:], pattern), np.result_type(dtype, 1j)
    for number, (axis, count) in enumerate(zip(axes, CUDA_LANES, strict=True)):
        sizes = [axis.object, axis.pattern, axis.length, count, *axis.radices]
        np.array(sizes, np.int32).tofile(tmp_path / f"axis{number}")
        for k, table in enumerate([*axis.tables(), [], []][:3]):
            np.array(table, complex_type).tofile(tmp_path / f"axis{number}table{k}")
    background = 0.3 if task == "poisson" else None
    if task in ("iterate", "bounded"):
        support, mix, weights = random.random(shape) < 0.5, [1, -1, 0.3, 0.7, 2], weights**0
        expected, mix = x, mix + [1] * (task == "bounded")
        for _ in range(2):
            loss = direct_loss(expected, amplitudes, weights)
            projected = direct_projection(expected, amplitudes)
            outside = expected - 0.7 * projected
            step = (projected - outside) * torch.from_numpy(support)
            expected = outside + (step / step.abs().clamp(min=1) if task == "bounded" else step)
    else:
        support, mix = [], [0, 2, 0, 0, task != "loss"]
        loss, expected = value_and_gradient(
            lambda x: direct_loss(x, amplitudes, weights, background), x, torch.ones(len(x))
        )
    write_arrays(
        tmp_path,
        x=x.numpy().astype(complex_type),
        amplitudes=tiled(amplitudes, axes, 1, -1).numpy().astype(dtype),
        weights=tiled(weights, axes, 1, 0).numpy().astype(dtype),
        support=np.array(support, dtype),
        numbers=np.array([background or 0, amplitudes.numel() ** -0.5, *mix], dtype),
    )

    subprocess.run([program("magnitude"), dtype, str(filling)], cwd=tmp_path, check=True)

    tolerance = 1e-12 if dtype == "float64" else 1e-5
    assert relative(np.fromfile(tmp_path / "loss", dtype), loss) < tolerance
    if task != "loss":
        assert relative(np.fromfile(tmp_path / "out", complex_type), expected.flatten()) < tolerance


@pytest.mark.parametrize("shape", [(2, 5, 37), (2, 3, 4, 5)])
def test_descent(program, tmp_path, shape):
    torch.manual_seed(0)
    x, momentum, gradient = torch.randn(3, *shape, dtype=torch.complex64)
    state = {"x": x, "momentum": momentum, "variance": torch.rand(shape), "gradient": gradient}
    state["level"] = torch.tensor([0.7, 1.6])
    penalty, settings = Penalty(*np.linspace(0.2, 1.1, 10)), (0.1, 0.3, 1.0)
    write_arrays(
        tmp_path,
        **{name: tensor.numpy() for name, tensor in state.items()},
        shape=np.array([shape[0], len(shape) - 1, *(1, *shape[1:])[-3:]], np.int32),
        penalty=np.float32(penalty),
        settings=np.float32(settings),
    )

    subprocess.run([program("descent")], cwd=tmp_path, check=True)

    twin_step(*state.values(), penalty, *settings)
    assert relative(np.fromfile(tmp_path / "x", np.complex64), x.flatten()) < 1e-6


@pytest.mark.parametrize(
    ("shape", "fields", "taps"),
    [((20, 72), 1, [0.4, 0.2, 0.1]), ((4, 12, 8), 3, [0.6, 0.2]), ((4, 28), 3, [1.0])],
)
def test_facets(program, tmp_path, shape, fields, taps):
    random, rank = np.random.default_rng(sum(shape)), len(shape)
    bases = [np.vander(np.linspace(-1, 1, n), 2 + axis) for axis, n in enumerate(shape)]
    arrays = {
        "exponents": random.uniform(-3.9, 3.9, (2, 9, rank + 1)) * 4 / np.array([*shape, 4]),
        "series": random.normal(size=(2, fields, *(basis.shape[1] for basis in bases))),
        "weights": random.uniform(-0.2, 1, shape).clip(0),
        "amplitudes": random.dirichlet(np.ones(np.prod(shape))).reshape(shape) ** 0.5,
        "taps": np.array(taps),
    }
    arrays["exponents"][..., -1] -= 7
    exponents, series, *data = map(torch.tensor, arrays.values())
    arrays["exponents"] = np.pad(arrays["exponents"], [(0, 0), (0, 0), (3 - rank, 0)])
    write_arrays(
        tmp_path,
        **{name: np.float32(array) for name, array in arrays.items()},
        sizes=np.int32([2, 9, fields]),
        floor=np.float32(0.01),
    )
    for axis, (numbers, tables) in enumerate(axis_tables([torch.tensor(b).float() for b in bases])):
        named = {f"axis{axis}table{k}": table.numpy() for k, table in enumerate(tables)}
        write_arrays(tmp_path, **named, **{f"axis{axis}": np.int32(numbers)})

    subprocess.run([program("facets")], cwd=tmp_path, check=True)

    places = [torch.arange(n).double() - (n - 1) / 2 for n in shape]
    leaves = exponents.requires_grad_(), series.requires_grad_()
    loss = mismatch(faceted(*leaves, places, list(map(torch.tensor, bases))), *data, 0.01)
    d_exponents, d_series = torch.autograd.grad(loss.sum(), leaves)
    d_exponents = torch.nn.functional.pad(d_exponents, (3 - rank, 0))
    for name, truth in (
        ("loss", loss.detach()),
        ("d_exponents", d_exponents),
        ("d_series", d_series),
    ):
        assert relative(np.fromfile(tmp_path / name, np.float32), truth.flatten()) < 2e-5


def test_the_transform_of_two_channels(program, tmp_path):
    random = np.random.default_rng(0)
    frequency, images = random.uniform(-0.4, 0.4, (2, 70, 2)), random.normal(size=(2, 3, 9, 12))
    tables = transform_tables(frequency, 3, (9, 12), torch.float64)
    cotangent = np.zeros((2, 3, 2, tables.shape[7]))
    cotangent[..., :70] = random.normal(size=(2, 3, 2, 70))
    write_arrays(tmp_path, **{f"table{k}": x.numpy() for k, x in enumerate(tables.arrays)})
    write_arrays(tmp_path, shape=np.int32(tables.shape), images=images, analytic=cotangent)
    write_arrays(tmp_path, cotangent=[])

    subprocess.run([program("observables"), "float64", "20"], cwd=tmp_path, check=True)

    places = np.moveaxis(np.indices((9, 12)), 0, -1) - [4, 6]
    waves = np.exp(-2j * np.pi * np.einsum("yxk,bpk->byxp", places, frequency))
    waves = np.stack([waves.real, waves.imag], 1)
    spectrum = np.fromfile(tmp_path / "spectrum").reshape(cotangent.shape) - cotangent
    assert relative(spectrum[..., :70], np.einsum("bsyx,bcyxp->bscp", images, waves)) < 1e-11
    gradient = np.einsum("bscp,bcyxp->bsyx", cotangent[..., :70], waves)
    assert relative(np.fromfile(tmp_path / "gradient"), gradient.ravel()) < 1e-11
