"""The CUDA kernels, run on the CPU under the thread and address sanitisers."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from oracle import BLOCKS, direct_sum, random_coverage, random_stokes, relative, value_and_gradient
from pirates_fast.interferometry.observables import coverage_fringes
from pirates_fast.ops.observables_plan import build_tables

HERE = Path(__file__).parent


@pytest.fixture(scope="module", params=["thread", "address,undefined"])
def program(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("shim") / "run"
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-O1", "-pthread", "-o", path]
    compiler += [f"-fsanitize={request.param}", "-fno-sanitize-recover=all"]
    empty = b"int main() {}"
    if (
        subprocess.run([*compiler, "-x", "c++", "-"], input=empty).returncode
        or subprocess.run(path).returncode
    ) and "CI" not in os.environ:
        pytest.skip(f"the {request.param} sanitiser does not work on this machine")
    source = HERE / "shim/run_observables.cpp"
    subprocess.run([*compiler, f"-I{HERE.parents[1] / 'csrc'}", source], check=True)
    return path


@pytest.mark.parametrize(
    ("dtype", "shape", "count", "blocks"),
    [
        ("float64", (2, 3, 18, 21), 5, BLOCKS),
        ("float32", (1, 3, 9, 8), 50, BLOCKS),
        ("float64", (2, 1, 8, 7), 140, BLOCKS[:2]),  # enough points to be split into ranges
    ],
)
def test_matches_direct_sum(program, tmp_path, dtype, shape, count, blocks):
    random = np.random.default_rng(count)
    coverage, stokes = random_coverage(random, count, blocks), random_stokes(random, *shape)
    cotangent = torch.from_numpy(random.normal(size=(shape[0], len(coverage))))
    tables = build_tables(
        coverage_fringes(coverage, 3.0), shape[1], shape[2:], getattr(torch, dtype)
    )
    np.array(tables.shape, np.int32).tofile(tmp_path / "shape")
    for number, table in enumerate(tables.arrays):
        table.numpy().tofile(tmp_path / f"table{number}")
    stokes.numpy().astype(dtype).tofile(tmp_path / "images")
    cotangent.numpy().astype(dtype).tofile(tmp_path / "cotangent")

    subprocess.run([program, dtype], cwd=tmp_path, check=True)

    expected = value_and_gradient(lambda x: direct_sum(x, coverage, 3.0), stokes, cotangent)
    for name, truth in zip(("values", "gradient"), expected, strict=True):
        found = np.fromfile(tmp_path / name, dtype).reshape(truth.shape)
        assert relative(found, truth) < (1e-11 if dtype == "float64" else 2e-5)
