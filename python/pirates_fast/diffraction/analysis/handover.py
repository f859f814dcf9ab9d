"""A retrieval as cdiutils takes one."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ...common.errors import InputError
from ..geometry import Geometry
from .strain import complete_geometry

if TYPE_CHECKING:
    from ..result import Retrieval


def to_cdiutils(
    result: "Retrieval", geometry: Geometry | None = None, voxel_nm: float | None = None
) -> tuple[Any, np.ndarray, np.ndarray]:
    """A `SpaceConverter` for the prepared pattern, the object in that pattern's shape, and the
    scattering vector in radians per Å, which includes the ramp that the object has lost.

    They are in xrayutilities' frame, with x along the beam, as cdiutils expects. `geometry` adds to
    the result's own. The converter's voxels are by default the object's shortest edge.
    """
    try:
        import cdiutils  # type: ignore[import-untyped]
    except ImportError:
        raise InputError("this needs cdiutils: pip install cdiutils") from None

    geometry, shape = complete_geometry(result, geometry), result.pattern.shape
    assert geometry.beam_axis
    turn = np.roll(np.eye(3), -"xyz".index(geometry.beam_axis[0]), 0)
    turn[:2] *= 1 if geometry.beam_axis[1] == "+" else -1
    edges, middle_q = 1e9 * turn @ geometry.voxel_matrix, 1e-10 * turn @ geometry.scattering_vector
    converter = cdiutils.SpaceConverter(
        cdiutils.Geometry(name=geometry.beamline),
        energy=geometry.energy_ev,
        shape=shape,
        q_lab_shift=middle_q,
        direct_lab_matrix=edges,
        direct_lab_voxel_size=voxel_nm or float(np.linalg.norm(edges, axis=0).min()),
    )
    x = result.presented.object
    margins = [
        (n // 2 - m // 2, n - n // 2 - m + m // 2) for n, m in zip(shape, x.shape, strict=True)
    ]
    peak = middle_q + np.linalg.solve(10 * edges.T, result.presented.ramp)
    return converter, np.pad(x, margins), peak
