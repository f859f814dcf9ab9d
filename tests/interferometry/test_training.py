from dataclasses import replace

import numpy as np
import pytest
import torch

import pirates_fast as pf
from pirates_fast.common.probe_file import open_probes
from pirates_fast.common.team import Team
from pirates_fast.interferometry.models.output_layer import Canvas
from pirates_fast.interferometry.models.prior import BUNDLED
from pirates_fast.interferometry.training.examples import make_examples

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


def test_any_fields_give_a_physical_image(probe_path):
    with open_probes(probe_path) as probes:
        look = make_examples(
            probes, range(4), np.random.default_rng(0), Team(torch.device("cpu"))
        ).look
    torch.manual_seed(0)
    fields = torch.randn(4, 4, 64, 64) * torch.tensor([0.1, 1, 100, 1e4])[:, None, None, None]
    i, q, u = Canvas((torch.arange(75) - 37) * 0.4, 32, 0.3)(
        fields, torch.randn(4, 2), look
    ).unbind(1)
    assert torch.all(i.double() >= torch.hypot(q.double(), u.double()))
    assert i.sum((1, 2)).tolist() == pytest.approx([1] * 4, abs=1e-5)


def test_the_bundled_prior_is_small_and_made_by_the_default_recipe():
    prior = pf.read_prior()
    recipe = prior.recipe
    assert prior.fisher
    assert BUNDLED.stat().st_size < 8e6
    assert (
        pf.TrainSettings(**recipe["training"], network=prior.network.settings) == pf.TrainSettings()
    )
    assert (
        pf.ProbeSettings(*(recipe["probes"][key] for key in ("count", "seed", "noise")))
        == pf.ProbeSettings()
    )
