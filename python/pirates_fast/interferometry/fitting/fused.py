"""The built-in sky, as the sky kernel takes it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...ops.sky import SkyOp
from ...ops.sky_tables import SkyTables
from ..models.companion import Companion
from ..models.environment import Environment
from ..models.gaussian import Gaussian
from ..models.grid import Grid
from ..models.instrument import Instrument
from ..models.sky import Sky
from ..models.star import Star


@torch.no_grad()
def sky_op(
    sky: Sky, instrument: Instrument, grid: Grid, frequencies: Tensor, free: Sequence[Gaussian]
) -> SkyOp | None:
    """As a function of the whites of `free`, with all else as it now is.

    None unless the sky is one star, any companions, and at most one environment that is fitted in
    its last layer. A subclass may draw anything, so it does not count.
    """
    stars = [part for part in sky.each(Star) if type(part) is Star]
    companions = [part for part in sky.each(Companion) if type(part) is Companion]
    environments = [part for part in sky.each(Environment) if type(part) is Environment]
    is_known = len(stars) + len(companions) + len(environments) == len(sky.parts)
    if not (is_known and len(stars) == 1 and len(environments) < 2):
        return None
    if type(instrument) is not Instrument or any(part.fits_all_layers for part in environments):
        return None
    dust = environments[0] if environments else None
    parts: tuple = *stars, *companions, *environments, instrument
    gaussians = [gaussian for part in parts for gaussian in part.gaussians]
    sizes = [gaussian.white.numel() for gaussian in gaussians]
    ends = np.cumsum([0, *(gaussian.white.numel() for gaussian in free)])
    starts = dict(zip(free, ends, strict=False))
    source = [
        np.arange(size) + starts[gaussian] if gaussian in starts else np.full(size, -1)
        for gaussian, size in zip(gaussians, sizes, strict=True)
    ]
    prior = np.repeat(np.array([(g.mean, g.spread) for g in gaussians], np.float32).T, sizes, 1)
    places = [part.first_place[None] for part in companions]
    tables = SkyTables(
        frequencies=frequencies,
        star=stars[0].tables(grid.device),
        places=torch.cat(places) if places else frequencies[:0],
        dust=dust.tables(grid) if dust else None,
        size=grid.size,
        polarised=sky.polarised,
        gains=1 + sum(gaussian.white.numel() for gaussian in instrument.gaussians),
        prior=torch.from_numpy(prior).to(grid.device),
        held=torch.cat([gaussian.white.flatten() for gaussian in gaussians]),
        source=torch.from_numpy(np.concatenate(source, dtype=np.int32)).to(grid.device),
        unknowns=int(ends[-1]),
        dust_moves=bool(dust and starts.keys() & set(dust.gaussians)),
    )
    return SkyOp(tables)
