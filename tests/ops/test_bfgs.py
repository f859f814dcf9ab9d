import pytest
import torch

from pirates_fast.ops.bfgs import Bfgs
from pirates_fast.ops.bfgs_twin import Settings


def rosenbrock(x):
    x = x.clone().requires_grad_()
    values = (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(1)
    return values.detach(), torch.autograd.grad(values.sum(), x)[0]


def searched(cost, start, settings, place, trials):
    search = Bfgs(start.to(place.device), settings, place.backend)
    for _ in range(trials):
        values, gradients = cost(search.state.trials)
        search.step(values, gradients, gradients / 100)
    return search


def test_each_member_finds_rosenbrocks_minimum(place):
    start = torch.tensor([[-1.2, 1, 0.5], [0, 0, 0], [2, 2, 3], [1, 1, 1]])
    search = searched(rosenbrock, start, Settings(1e-9, 200), place, 150)
    assert search.look()[2]
    assert search.state.points.cpu() == pytest.approx(torch.ones(4, 3), abs=1e-3)


def test_it_takes_the_textbooks_steps_and_no_more_than_it_may(place):
    torch.manual_seed(0)
    curvatures, x = 20 + 80 * torch.rand(37).double(), torch.randn(37).double()
    own = curvatures.float().to(place.device)
    search = searched(lambda x: (x**2 @ own / 2, own * x), x[None], Settings(0, 3), place, 9)
    inverse = (unit := torch.eye(37).double()) / 100
    for _ in range(3):
        step = -inverse @ (curvatures * x)
        x, change = x + step, curvatures * step
        across = unit - step.outer(change) / (step @ change)
        inverse = across @ inverse @ across.T + step.outer(step) / (step @ change)
    assert search.look()[1:] == (3, True)
    assert search.state.points[0].cpu() == pytest.approx(x, abs=1e-5)


def test_it_backs_away_from_values_that_are_not_finite(place):
    def barrier(x):
        return (1000 * (x - x.log())).sum(1), 1000 * (1 - 1 / x)

    search = searched(barrier, torch.full((1, 2), 3.0), Settings(1e-3, 50), place, 60)
    assert search.state.points.cpu() == pytest.approx(torch.ones(1, 2), abs=1e-2)
