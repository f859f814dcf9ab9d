import pytest
import torch

from pirates_fast.common.graphs import replayed


def descend(device):
    """Ten steps towards a moving target: the weights, each loss, and how often Python ran."""
    weights, ran = torch.zeros(5, device=device, requires_grad=True), []

    def step(target):
        ran.append(True)
        loss = (weights - target).square().sum()
        weights.detach().sub_(torch.autograd.grad(loss, weights)[0], alpha=0.1)
        return loss.detach()

    run = replayed(step, torch.device(device))
    losses = [run(torch.full((5,), 1.0 + k, device=device)).item() for k in range(10)]
    return weights.tolist(), losses, len(ran)


def test_the_cpu_takes_plain_calls_even_if_graphs_are_asked_for(monkeypatch):
    monkeypatch.setenv("PIRATES_CUDA_GRAPHS", "1")
    assert descend("cpu")[2] == 10


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_a_cuda_graph_takes_the_same_steps_without_their_python(monkeypatch):
    monkeypatch.delenv("PIRATES_CUDA_GRAPHS", raising=False)
    weights, losses, ran = descend("cuda")
    monkeypatch.setenv("PIRATES_CUDA_GRAPHS", "1")
    assert (ran, descend("cuda")) == (10, (weights, losses, 4))
