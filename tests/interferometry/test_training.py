from dataclasses import replace

import numpy as np
import pytest
import torch

import pirates_fast as pf
from pirates_fast.interferometry.models.output_layer import OutputLayer
from pirates_fast.interferometry.models.prior import BUNDLED
from pirates_fast.interferometry.training.stars import with_star_flaws

COMPACT = pf.TrainSettings(3, 24, 6, 1e-2, network=pf.NetworkSettings((8, 8, 8)), fisher_batches=5)
PAPER = replace(COMPACT, batch=2, rate=3e-3, network=pf.PaperSettings(12, dropout=0.1, mask="g9"))


@pytest.mark.parametrize("settings", [COMPACT, PAPER])
def test_learns_and_resumes_to_the_same_weights(probe_path, tmp_path, settings):
    def interrupt(done, total, remark):
        raise KeyboardInterrupt

    whole = pf.train(probe_path, tmp_path / "whole", settings, device="cpu")
    history = whole.recipe["history"]
    assert history[-1]["training"] < 0.9 * history[0]["training"]

    with pytest.raises(KeyboardInterrupt):
        pf.train(probe_path, tmp_path / "broken", settings, device="cpu", progress=interrupt)
    with pytest.raises(pf.InputError, match="other probes or settings"):
        pf.train(probe_path, tmp_path / "broken", replace(settings, seed=1))
    rounds = []
    pf.train(
        probe_path,
        tmp_path / "broken",
        settings,
        device="cpu",
        progress=lambda n, *_: rounds.append(n),
    )
    resumed = pf.read_prior(tmp_path / "broken")
    assert rounds == [2, 3]
    assert resumed.recipe == whole.recipe
    assert all(map(torch.equal, resumed.network.parameters(), whole.network.parameters()))
    assert all(
        torch.equal(resumed.fisher[n], whole.fisher[n])
        for n in whole.network.state_dict()
        if "scales" not in n
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken", "whole"]


def test_any_fields_give_a_physical_image():
    torch.manual_seed(0)
    fields = torch.randn(4, 3, 64, 64) * torch.tensor([0.1, 1, 100, 1e4])[:, None, None, None]
    i, q, u = OutputLayer((torch.arange(75) - 37) * 0.4, 32)(fields, torch.ones(4)).unbind(1)
    assert torch.all(i.double() >= torch.hypot(q.double(), u.double()))


def test_training_can_start_from_a_prior(probe_path, tmp_path):
    settings = pf.TrainSettings(1, 8, 8, 1e-8, fisher_batches=1)
    prior = pf.train(probe_path, tmp_path / "a", settings, start="bundled")
    pairs = zip(prior.network.parameters(), pf.read_prior().network.parameters(), strict=True)
    assert all(torch.allclose(*pair, atol=1e-5) for pair in pairs)
    with pytest.raises(pf.InputError, match="another network"):
        pf.train(probe_path, tmp_path / "b", COMPACT, start="bundled")


def test_a_flawed_star_leaves_the_dust_alone(scene):
    stokes, radius = (
        torch.tensor(scene.stokes).float().expand(40, -1, -1, -1),
        torch.full((40,), 5.5),
    )
    change = with_star_flaws(stokes, radius, np.random.default_rng(0)) - stokes
    assert 5 < torch.count_nonzero(change.abs().sum((1, 2, 3)) > 0.01) < 30
    assert change[:, :, torch.from_numpy(np.hypot(*scene.offsets) > 11)].abs().max() < 1e-5


def test_the_bundled_prior_is_small_and_made_from_the_default_probes():
    prior = pf.read_prior()
    assert prior.fisher
    assert BUNDLED.stat().st_size < 8e6
    made = pf.ProbeSettings(*(prior.recipe["probes"][key] for key in ("count", "seed", "noise")))
    assert made == pf.ProbeSettings()
