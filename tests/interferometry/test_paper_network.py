import numpy as np
import pytest
import torch

import pirates_fast as pf
from harness.dispatches import Dispatches
from pirates_fast.interferometry.paper.adam import FlatAdam
from pirates_fast.interferometry.paper.network import PaperNetwork
from pirates_fast.interferometry.paper.scaling import SCALINGS, VisibilityScaling

G9, G18 = (pf.mask_coverage(mask, 750e-9) for mask in ("g9", "g18"))


@pytest.fixture(scope="module")
def prior(probe_path, tmp_path_factory):
    path = tmp_path_factory.mktemp("paper") / "prior"
    network = pf.PaperSettings(width=8, mask="g9")
    pf.train(probe_path, path, pf.TrainSettings(4, 48, 8, 3e-3, network=network, fisher_batches=3))
    return path


def test_the_default_has_the_papers_size():
    network = PaperNetwork(pf.PaperSettings())
    assert sum(weight.numel() for weight in network.parameters()) == 15_957_563


@pytest.mark.parametrize(("depth", "kernel"), [(1, 2), (4, 3), (7, 6)])
def test_any_depth_and_kernel_fill_the_grid(depth, kernel):
    network = PaperNetwork(pf.PaperSettings(4, depth, kernel, mask="g9"))
    assert network(torch.zeros(2, len(G9))).shape == (2, 3, 128, 128)
    assert len(network.layers()) == depth + 3


def scaled(kind, stokes, coverage=G9):
    stokes, scaling = torch.tensor(stokes[None]).float(), kind(coverage)
    vectors = pf.StokesObservables(coverage, 2.0, 128)(stokes)
    scaling.standardise(vectors, stokes)
    return scaling, stokes, vectors


@pytest.mark.parametrize("name", SCALINGS)
def test_standardising_is_undone(scene, name):
    scaling, stokes, vectors = scaled(SCALINGS[name], scene.stokes)
    size = scaling.inputs(vectors)[1]
    encoded = scaling.encoded(stokes, size)
    assert encoded.std((0, 2, 3)).tolist() == pytest.approx([1, 1, 1], rel=1e-3)
    errors = (scaling.decoded(encoded, size) - stokes).norm(dim=(2, 3)) / stokes.norm(dim=(2, 3))
    # The floor under log I holds 0.2% of the flux, and some dust lies in front of the star.
    assert errors.max() < (0.003 if name == "block" else 0.03)


def test_what_the_data_cannot_see_is_not_drawn(scene):
    scaling, stokes, vectors = scaled(VisibilityScaling, scene.stokes)
    size, unseen = scaling.inputs(vectors)[1], stokes.clone()
    unseen[:, 1] += 0.002 * stokes[:, 0]
    unseen[:, 2] += 0.003 * (stokes[:, 0].roll(1, -1) - stokes[:, 0].roll(-1, -1))
    plain, cleaned = (scaling.decoded(scaling.encoded(x, size), size) for x in (stokes, unseen))
    assert (cleaned - plain)[:, 1:].norm() < 0.01 * (unseen - stokes).norm()


def test_inputs_ignore_nulls_and_the_amount_of_polarisation(scene):
    """A 33 mas disc has a null among the baselines, where the plain ratios are wild."""
    disc = (np.hypot(*scene.offsets) < 8.3) * 1.0
    stokes = np.array([disc / disc.sum(), *scene.stokes[1:]])
    scaling, _, vectors = scaled(VisibilityScaling, stokes, G18)
    fainter = scaled(VisibilityScaling, stokes * [[[1]], [[0.2]], [[0.2]]], G18)[2]
    inputs, sizes = scaling.inputs(torch.cat([vectors, fainter]))
    ratios = vectors[0, G18.slices["q_ratio"]] - 1
    assert ratios.abs().max() > 30 * ratios.abs().median()
    assert inputs.abs().max() < 5
    assert sizes[1].item() == pytest.approx(0.2 * sizes[0].item(), rel=0.02)
    assert (inputs[1] - inputs[0]).abs().median() < 0.01 * inputs[0].abs().median()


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


def test_it_draws_no_dust_about_a_bare_star(prior):
    radius = 2 * np.hypot(*(np.indices((64, 64)) - 32))
    disc = np.array([1.0, 0, 0])[:, None, None] * (radius < 11)
    result = pf.reconstruct(pf.observe(pf.StokesImage(disc, 2), G9, pf.OnSkyNoise()), prior=prior)
    assert (result.detected, result.stokes[1:].any()) == (False, False)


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


def test_adam_reads_back_less_than_once_in_ten_steps(prior, scene):
    counts = []
    with Dispatches() as seen:
        pf.reconstruct(
            pf.observe(scene, G9),
            model=pf.Sky(pf.PaperImage(prior)),
            steps=60,
            progress=lambda *_: counts.append(seen.read_backs),
        )
    assert counts[35] - counts[5] < 3


def test_the_papers_rate_falls_after_five_epochs_without_progress(prior, scene, monkeypatch):
    rates = []  # the weights never move, so no epoch after the first makes progress
    monkeypatch.setattr(FlatAdam, "step", lambda _, gradient, rate: rates.append(rate))
    schedule = pf.Schedule(1e-5, 44, 10, 0, (0.01, 0.01), 0, epoch=2)
    pf.reconstruct(pf.observe(scene, G9), prior=prior, schedule=schedule)
    rates = [rate for rate in rates if rate <= 1e-5][-44:]
    assert rates[20:] == pytest.approx([1e-5] * 2 + [8e-6] * 10 + [6.4e-6] * 10 + [5.12e-6] * 2)
