"""Random tables for the sky kernel, and the twin's answers in float64."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import torch

import pirates_fast as pf
from oracle import BLOCKS, random_coverage
from pirates_fast.ops.sky_tables import DustTables, Measurements, SkyTables
from pirates_fast.ops.sky_twin import twin_light, twin_misfit


def changed(value, change):
    """The same change to each tensor within."""
    if is_dataclass(value):
        return replace(
            value, **{f.name: changed(getattr(value, f.name), change) for f in fields(value)}
        )
    return change(value) if isinstance(value, torch.Tensor) else value


def doubled(value):
    return changed(value, lambda x: x.double() if x.is_floating_point() else x)


def random_sky(size=13, cells=8, companions=2, polarised=True, batch=3, members=True, orders=2.5):
    """Its tables, measurements near its own, and unknowns. A tenth of its values are held."""
    random, torch_random = np.random.default_rng(0), torch.Generator().manual_seed(0)

    def normal(*shape, mean=0.0, spread=1.0):
        return mean + spread * torch.randn(shape, generator=torch_random)

    forward = pf.StokesObservables(random_coverage(random, 9, BLOCKS), 3.0, size)
    star, dust = pf.Star(), None
    star._tabulate(orders)
    if cells:
        maps = normal(9, size, size, spread=0.6)
        maps[3:7] = maps[3:7].abs() * torch.tensor([1, 1, 1, 0.3 / size**2])[:, None, None]
        tables = normal(5, cells, cells), normal(7, 7), normal(cells, 7), normal(size, cells)
        dust = DustTables(maps, *(0.4 * table for table in tables))
    frequencies, places = forward.frequencies.float(), normal(companions, 2, spread=20)
    sky = SkyTables(
        frequencies, star.tables(places.device), places, dust, size, polarised, 4, *[None] * 5
    )
    means = [
        [np.log(9), 0.4, 0.1, 0, 0],
        0,
        [-3, 0, 0] * companions,
        [-0.3, 0, 0][: 3 * bool(cells)],
        0,
        0,
        0,
    ]
    spreads = 0.05, 0.01, 0.3, 0.2, 0.5, 0.5, 0.05
    prior = [
        np.concatenate([np.broadcast_to(x, n) for x, n in zip(row, sky.sections, strict=True)])
        for row in (means, spreads)
    ]
    is_free = random.random(len(prior[0])) < 0.9
    is_free[:5], source = True, np.full(len(is_free), -1, np.int32)
    source[is_free] = random.permutation(is_free.sum())
    sky = replace(
        sky,
        prior=torch.tensor(np.array(prior)).float(),
        held=normal(len(source)),
        source=torch.from_numpy(source),
        unknowns=int(is_free.sum()),
        dust_moves=bool(cells),
    )
    x, count = normal(batch, sky.unknowns), len(forward.coverage)
    image, analytic, _ = twin_light(sky, x[:1])
    data = Measurements(
        outputs=forward.with_powers,
        values=forward.op(image, analytic)[0] + normal(count, spread=0.05),
        precision=normal(count, mean=20),
        counts=normal(count).abs(),
        group=torch.tensor(random.integers(4, size=count) * ~forward.op.fringes.is_phase),
        tail=9.0,
        leverages=normal(len(frequencies)).abs(),
        least_power=1e-3,
        noise=normal(batch, count) if members else None,
        centres=normal(*x.shape) if members else None,
    )
    return sky, data, x


def exact_cost(sky, data, x):
    values = twin_misfit(doubled(sky), doubled(data))(x := x.double().requires_grad_())
    return values.detach(), torch.autograd.grad(values.sum(), x)[0]
