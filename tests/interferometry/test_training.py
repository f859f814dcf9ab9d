from dataclasses import replace

import numpy as np
import pytest
import torch

import pirates_fast as pf
from harness.dispatches import Dispatches
from pirates_fast.common.probe_file import open_probes
from pirates_fast.interferometry.prior.files import BUNDLED
from pirates_fast.interferometry.prior.output_layer import OutputLayer
from pirates_fast.interferometry.training.loop import Trainer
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


@pytest.mark.parametrize("settings", [COMPACT, PAPER])
def test_a_step_reads_nothing_back(probe_path, settings):
    with open_probes(probe_path) as probes:
        trainer = Trainer(probes, settings, torch.device("cpu"))
        batches = trainer.batches(np.random.default_rng(0))
        trainer.step(next(batches), 0, 0.1)
        with Dispatches() as seen:
            trainer.step(next(batches), 5, 0.2)
    assert seen.ops["convolution_backward"] > 0
    assert seen.read_backs == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
@pytest.mark.parametrize("network", [pf.NetworkSettings(), pf.PaperSettings()])
def test_the_full_networks_learn_on_cuda(probe_path, tmp_path, scene, network):
    settings = pf.TrainSettings(4, 256, 16, network=network, fisher_batches=2)
    history = pf.train(probe_path, tmp_path / "prior", settings, device="cuda").recipe["history"]
    assert history[-1]["training"] < 0.9 * history[0]["training"]
    seen = pf.observe(scene, pf.mask_coverage("g18", 750e-9))
    result = pf.reconstruct(seen, prior=tmp_path / "prior", layers="all", steps=100, device="cuda")
    first, final = (pf.evaluate(x, scene).polarised_error for x in (result.stage1, result.image))
    assert final < first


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


def test_the_bundled_prior_is_small_and_says_which_probes_made_it():
    prior = pf.read_prior()
    assert prior.fisher
    assert BUNDLED.stat().st_size < 8e6
    made = pf.ProbeSettings(*(prior.recipe["probes"][key] for key in ("count", "seed", "noise")))
    assert made == pf.ProbeSettings(count=4800, seed=27, noise=0.12)
