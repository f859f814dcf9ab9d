"""The facets kernel against direct sums in float64, and its gradient against their differences."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from pirates_fast import InputError
from pirates_fast.ops.facets import FacetsLoss

FLOOR = 0.01


def direct(exponents, series, bases, data, weights, sigma):
    points = np.indices(data.shape).reshape(data.ndim, -1).T
    offsets = points - (np.array(data.shape) - 1) / 2
    x = 1 / (1 + np.exp(offsets @ exponents[:, :-1].T + exponents[:, -1]).sum(1))
    product = bases[0]
    for basis in bases[1:]:
        product = np.kron(product, basis)
    phase, *vector = series.reshape(len(series), -1) @ product.T
    x = (x * np.exp(1j * phase)).reshape(data.shape)
    if vector:
        w = (vector[0] + 1j * vector[1]).reshape(data.shape)
        x = x * w / np.sqrt(1 + abs(w) ** 2)
    for n in data.shape:
        x = np.tensordot(x, np.exp(-2j * np.pi * np.outer(range(n), range(n)) / n), (0, 0))
    model, seen = (
        ndimage.gaussian_filter(weights * a, sigma, mode="wrap", radius=round(2.5 * sigma))
        for a in (abs(x) ** 2, data)
    )
    model, seen = (np.sqrt(a + FLOOR * a.mean()).ravel() for a in (model, seen))
    return np.linalg.lstsq(model[:, None], seen)[1][0] / (seen @ seen)


@pytest.mark.parametrize(
    ("shape", "batch", "fields", "sigma"),
    [((12, 72), 19, 1, 1.5), ((20, 28), 1, 3, 0), ((8, 12, 16), 3, 3, 0.8), ((9, 17), 2, 1, 0.8)],
)
def test_loss_and_gradient(place, shape, batch, fields, sigma):
    random, rank = np.random.default_rng(sum(shape)), len(shape)
    bases = [np.vander(np.linspace(-1, 1, n), 2 + axis) for axis, n in enumerate(shape)]
    exponents = random.uniform(-3.9, 3.9, (batch, 9, rank + 1)) * 8 / np.array([*shape, 1])
    exponents[:, 0, -2] = 3.9
    exponents[..., -1] = random.uniform(-12, -5, (batch, 9))
    series = random.normal(size=(batch, fields, *(basis.shape[1] for basis in bases)))
    data, weights = random.exponential(size=shape), random.uniform(-0.2, 1, shape).clip(0)
    tensors = [torch.tensor(a).to(place.device) for a in (data, weights, exponents, series, *bases)]
    loss = FacetsLoss(*tensors[:2], tensors[4:], FLOOR, place.backend)
    loss.blur(sigma)
    values, *gradients = (x.cpu().numpy() for x in loss(*tensors[2:4]))
    for item in {0, batch - 1}:
        at = [exponents[item], series[item]]
        assert values[item] == pytest.approx(direct(*at, bases, data, weights, sigma), rel=1e-4)
        for which, gradient in enumerate(gradients):
            step = np.zeros(2, object)
            step[which] = 1e-6 * random.normal(size=at[which].shape)
            ahead, behind = (
                direct(at[0] + k * step[0], at[1] + k * step[1], bases, data, weights, sigma)
                for k in (1, -1)
            )
            slope, size = np.sum(gradient[item] * step[which]), np.linalg.norm(gradient[item])
            assert slope == pytest.approx((ahead - behind) / 2, abs=1e-9 * float(size))


@pytest.mark.parametrize(
    ("exponents", "series"),
    [((2, 5, 4), (2, 1, 3, 3)), ((2, 5, 3), (3, 1, 3, 3)), ((2, 5, 3), (2, 2, 3, 3))],
)
def test_refuses_other_shapes(exponents, series):
    loss = FacetsLoss(torch.ones(8, 8), torch.ones(8, 8), [torch.ones(8, 3)] * 2, FLOOR)
    with pytest.raises(InputError, match="do not fit"):
        loss(torch.zeros(exponents), torch.zeros(series))
