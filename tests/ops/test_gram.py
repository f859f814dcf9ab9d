import pytest
import torch

from pirates_fast.ops.gram import lower_gram


@pytest.mark.parametrize("shape", [(1, 1), (70, 300), (129, 5)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-12)])
def test_the_lower_triangle_is_that_of_the_product(place, shape, dtype, tolerance):
    torch.manual_seed(0)
    rows, weights = torch.randn(shape, dtype=dtype), torch.rand(shape[1], dtype=dtype)
    rows[:64, 128:256] = 0
    found = lower_gram(rows.to(place.device), weights.to(place.device), place.backend).cpu()
    exact = (rows.double() * weights) @ rows.double().T
    assert (found - exact).tril().abs().max() < tolerance
