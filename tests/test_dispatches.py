import itertools

import torch

from harness.dispatches import Dispatches, why_not_replayable


def test_kernels_of_both_passes_are_counted_but_not_views():
    x = torch.ones(4, requires_grad=True)
    cotangent = torch.ones(2, 2)
    with Dispatches() as seen:
        torch.autograd.grad(x.view(2, 2).T.sin(), x, cotangent.T)
        torch.empty(3)
    assert seen.ops == {"sin": 1, "cos": 1, "mul": 1, "empty": 1}
    assert (seen.kernels, seen.read_backs, seen.uploads) == (4, 0, 0)


def test_every_way_to_the_host_is_counted():
    x = torch.arange(4.0)
    with Dispatches() as seen:
        _ = x[0].item(), float(x[1]), bool(x[2]), x.equal(x)
        _ = x.tolist(), x.numpy(), x[x > 1], x.nonzero(), x[torch.tensor([1])]
    assert (seen.scalars, seen.arrays, seen.uploads) == (4, 4, 1)


def test_a_step_is_replayable_only_if_all_that_changes_is_in_tensors():
    x, rate, count = torch.ones(3), torch.ones(()), itertools.count()
    assert not why_not_replayable(lambda: x.sub_(rate.mul_(0.5) * x))
    assert "the next time" in why_not_replayable(lambda: x.mul_(next(count)))
    assert "1 read-backs" in why_not_replayable(lambda: x.mul_(rate.item()))
