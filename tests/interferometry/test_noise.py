import numpy as np
import pytest
import torch

import pirates_fast as pf
from pirates_fast.common.units import wrap
from pirates_fast.interferometry.data.observation import BLOCKS
from pirates_fast.interferometry.fitting.redundancy import independent_errors
from pirates_fast.interferometry.forward.observables import coverage_fringes


@pytest.mark.parametrize(
    "noise",
    [
        pf.PaperNoise(2.0),
        pf.BlockNoise(dict(zip(BLOCKS, (0.01, 0.02, 0.003, 0.004, 0.005, 0.006), strict=True))),
        pf.VisibilityNoise(0.002, 0.0003),
    ],
)
def test_errors_describe_the_scatter(scene, noise):
    model = pf.StokesObservables.from_mask("g7", 750e-9, 4.0, 32)
    stokes = torch.from_numpy(scene.stokes[:, 32:96:2, 32:96:2])
    values, errors = noise.measure(
        model, stokes.expand(1000, -1, -1, -1), torch.Generator().manual_seed(0)
    )
    scatter = (wrap((values - model(stokes)).numpy()) / errors.numpy()).std(0)
    assert scatter == pytest.approx(1, abs=0.1)


def test_visibility_noise_grows_near_nulls_and_closes(scene):
    coverage = pf.mask_coverage("g18", 600e-9)
    exact, noisy = (
        pf.observe(scene, coverage, noise) for noise in (None, pf.VisibilityNoise(1e-4))
    )
    amplitude = np.sqrt(exact.values[:153])
    assert amplitude.min() < 0.02
    ratio = coverage.slices["q_ratio"]
    assert np.median((noisy.errors / exact.values)[ratio] * amplitude) == pytest.approx(
        8**0.5 * 1e-4, rel=0.02
    )
    # Triangles 012, 013, 023 and 123 bound a tetrahedron, so their phases sum to zero.
    closure = noisy.values[coverage.slices["closure"]][[0, 1, 16, 136]]
    assert wrap(closure @ [1, -1, 1, -1]) == pytest.approx(0, abs=1e-12)


def test_paper_errors_match_the_reference(data):
    image = pf.read_image(data / "scenes/ring_i30.fits")
    observation = pf.observe(image, pf.mask_coverage("g18", 750e-9), pf.PaperNoise())
    assert observation.errors == pytest.approx(
        np.load(data / "scenes/ring_i30.errors.npy"), rel=1e-6
    )


def test_seeds(scene):
    a, b, c = (
        pf.observe(scene, pf.mask_coverage("g7", 750e-9), pf.PaperNoise(), s).values
        for s in (1, 1, 2)
    )
    assert np.array_equal(a, b)
    assert not np.any(a == c)


@pytest.mark.parametrize(
    ("noise", "repeats"), [(pf.PaperNoise(), 1), (pf.VisibilityNoise(1e-3), 816 / 136)]
)
def test_closure_phases_count_once_each(scene, noise, repeats):
    seen = pf.observe(scene, pf.mask_coverage("g18", 750e-9), noise)
    widened = independent_errors(seen, seen.errors, coverage_fringes(seen.coverage, 2.0))
    expected = np.where(seen.coverage.within(BLOCKS[1::2]), repeats, 1)
    assert (widened / seen.errors) ** 2 == pytest.approx(expected, rel=0.25)
