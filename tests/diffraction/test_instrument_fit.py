import numpy as np
import pytest
import torch
from scipy.optimize import lsq_linear

from pirates_fast.diffraction.algorithms.instrument_fit import _bounded_step


@pytest.mark.parametrize("seed", range(20))
def test_the_bounded_step_is_scipys(seed):
    random = np.random.default_rng(seed)
    design = random.normal(size=(50, 5)) + 3 * random.normal(size=(50, 1))
    design, wanted = design * 10 ** random.uniform(-3, 3, 5), random.normal(size=50)
    limits = random.random((5, 2)) * random.choice([1, np.inf], (5, 2)) * [-1, 1]
    found = _bounded_step(torch.tensor(design), torch.tensor(wanted), limits.tolist())
    expected = lsq_linear(design, wanted, limits.T, "bvls").x
    assert design @ found == pytest.approx(design @ expected, abs=1e-7)
