"""The native radiative transfer kernel. Lengths are in cells."""

import numpy as np

from .. import _core
from ..common.errors import MAX_SEED, InputError, require_range

MAX_VIEWS = _core.MAX_VIEWS
MAX_CELLS = 513
MAX_IMAGE = 1024
MAX_CELL_DEPTH = 100.0


def transfer(
    cell_depth: np.ndarray,  # (n, n, n): optical depth across each cell, [z, y, x]
    star_radius: float,
    albedo: float,
    phase_table: np.ndarray,  # (bins, 4): S11, S12, S33, S34, evenly spaced in sin(angle / 2)
    *,
    views: int,
    size: int,
    rays: int,
    packets: int,
    seed: int,
    threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Direct light (views, size, size) and scattered I, Q, U (views, 3, size, size)."""
    shape = np.shape(cell_depth)
    if len(shape) != 3 or len(set(shape)) != 1:
        raise InputError(f"the dust grid must be a cube, not of shape {shape}")
    require_range("the dust grid's side", shape[0], 3, MAX_CELLS)
    depth = np.ascontiguousarray(cell_depth, np.float32)
    for extreme in depth.min(), depth.max():
        require_range("the optical depth across a cell", extreme, 0, MAX_CELL_DEPTH)
    require_range("the star's radius in cells", star_radius, 1e-3, (shape[0] - 1) // 2)
    require_range("the albedo", albedo, 0, 1)
    require_range("the number of views", views, 1, MAX_VIEWS)
    require_range("the image size", size, 1, MAX_IMAGE)
    require_range("the number of rays", rays, 0, 1e11)
    require_range("the number of packets", packets, 0, 1e11)
    require_range("the seed", seed, 0, MAX_SEED)
    require_range("the number of threads", threads, 1, 1024)
    table = np.ascontiguousarray(phase_table, np.float32)
    if table.ndim != 2 or table.shape[1] != 4 or not table.size or not np.isfinite(table).all():
        raise InputError("the scattering matrix must be a finite table of four columns")
    if (table[:, 0] <= 0).any() or (
        np.linalg.norm(table[:, 1:], axis=1) > 1.001 * table[:, 0]
    ).any():
        raise InputError("the scattering matrix needs S11 > 0 and S11² ≥ S12² + S33² + S34²")

    star = np.empty((views, size, size), np.float32)
    scattered = np.empty((views, 3, size, size), np.float32)
    _core.render(
        depth.ctypes.data,
        len(depth),
        star_radius,
        albedo,
        table.ctypes.data,
        len(table),
        views,
        size,
        rays,
        packets,
        seed,
        threads,
        star.ctypes.data,
        scattered.ctypes.data,
    )
    return star, scattered
