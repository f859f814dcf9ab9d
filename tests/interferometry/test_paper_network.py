import numpy as np
import pytest
import torch

import pirates_fast as pf
from pirates_fast.interferometry.fitting.schedules import plateau_factor
from pirates_fast.interferometry.models.paper_network import PaperNetwork

G9 = pf.mask_coverage("g9", 750e-9)


@pytest.fixture(scope="module")
def prior(probe_path, tmp_path_factory):
    path = tmp_path_factory.mktemp("paper") / "prior"
    network = pf.PaperSettings(width=8, mask="g9")
    pf.train(probe_path, path, pf.TrainSettings(4, 48, 8, 3e-3, network=network, fisher_batches=3))
    return path


def test_the_default_has_the_papers_size_and_recipe():
    network, recipe = PaperNetwork(pf.PaperSettings()), pf.TrainSettings(network=pf.PaperSettings())
    assert sum(weight.numel() for weight in network.parameters()) == 15_957_563
    assert (recipe.examples_per_round, recipe.batch, recipe.rate) == (10_000, 32, 1e-4)


@pytest.mark.parametrize(("depth", "kernel"), [(1, 2), (4, 3), (7, 6)])
def test_any_depth_and_kernel_fill_the_grid(depth, kernel):
    network = PaperNetwork(pf.PaperSettings(4, depth, kernel, mask="g9"))
    assert network(torch.zeros(2, len(G9))).shape == (2, 3, 128, 128)
    assert len(network.layers()) == depth + 3


def test_standardising_is_undone(scene):
    network, stokes = (
        PaperNetwork(pf.PaperSettings(1, mask="g9")),
        torch.tensor(scene.stokes[None]).float(),
    )
    network.standardise(torch.rand(5, len(G9)), stokes)
    encoded = network.encoded(stokes)
    assert encoded.std((0, 2, 3)).tolist() == pytest.approx([1, 1, 1], rel=1e-3)
    assert torch.allclose(network.decoded(encoded), stokes, rtol=1e-3, atol=2e-8)


def test_gaps_keep_their_place_in_the_vector(scene):
    seen, keep = pf.observe(scene, G9), np.random.default_rng(0).random(len(G9)) < 0.8
    vector = PaperNetwork(pf.PaperSettings(1, mask="g9")).vector(seen.select(keep))
    assert vector.numpy() == pytest.approx(np.where(keep, seen.values, np.nan), nan_ok=True)


@pytest.mark.parametrize("schedule", ["fast", "paper"])
def test_stage_2_improves_the_fit(prior, scene, schedule):
    seen = pf.observe(scene, G9, pf.PaperNoise())
    first = pf.reconstruct(seen, prior=prior, stage=1)
    final = pf.reconstruct(seen, prior=prior, schedule=schedule, steps=240)
    assert np.array_equal(first.stokes, final.stage1.stokes)
    assert np.median(final.residuals**2) < 0.8 * np.median(first.residuals**2)
    assert final.star_diameter_mas is None


@pytest.mark.parametrize(
    ("coverage", "settings", "message"),
    [
        (pf.mask_coverage("g9", 700e-9), {}, "only g9 at 750 nm"),
        (pf.mask_coverage("g9", 750e-9, 10), {}, "only g9 at 750 nm"),
        (G9, {"size": 64}, "only images of 128"),
        (G9, {"samples": 8}, "compact network"),
    ],
)
def test_refuses_what_it_cannot_do(prior, scene, coverage, settings, message):
    with pytest.raises(pf.InputError, match=message):
        pf.reconstruct(pf.observe(scene, coverage), prior=prior, **settings)


def test_the_rate_falls_after_five_epochs_without_progress():
    assert plateau_factor([3, 2, 2, 2, 2, 2], 0.1) == 1
    assert plateau_factor([3, 2, 2, 2, 2, 2, 2, 1], 0.1) == 0.8
    assert plateau_factor([1] * 60, 0.1) == 0
