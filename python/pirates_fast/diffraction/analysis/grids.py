"""An orthogonal grid about a crystal that was phased on sheared voxels."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...common.errors import require_range
from .resampling import resampled

_DEFAULT_SIDE, _LONGEST_SIDE = 192, 384  # voxels
_BORDER = 3  # voxels about the crystal


@dataclass(frozen=True, eq=False)
class Grid:
    """Its voxel `index` lies at the object's index `origin + matrix @ index`."""

    voxel: float
    matrix: np.ndarray
    origin: np.ndarray
    shape: tuple[int, ...]
    is_inverted: bool  # it runs backwards through the object, and so shows the twin

    @classmethod
    def about(
        cls, support: np.ndarray, edges: np.ndarray, voxel: float | None, is_inverted: bool
    ) -> "Grid":
        """The columns of `edges` are the object's voxel, in nm."""
        places = np.argwhere(support & ~ndimage.binary_erosion(support)) @ edges.T
        corners = np.array(list(itertools.product((-0.5, 0.5), repeat=3))) @ edges.T
        low, high = places.min(0) + corners.min(0), places.max(0) + corners.max(0)
        span, reciprocal = (high - low).max(), np.linalg.inv(edges)
        # The planes of voxels that lie closest together set the finest detail.
        finest = 1 / np.linalg.norm(reciprocal, axis=1).max()
        voxel = max(finest, span / _DEFAULT_SIDE) if voxel is None else voxel
        require_range("the voxel in nm", voxel, span / _LONGEST_SIDE, max(finest, span / 4))
        reach = np.ceil((high - low) / (2 * voxel)).astype(int) + _BORDER
        matrix = reciprocal * (-voxel if is_inverted else voxel)
        origin = reciprocal @ (low + high) / 2 - matrix @ reach
        return cls(voxel, matrix, origin, tuple((2 * reach + 1).tolist()), is_inverted)

    def resampled(self, x: np.ndarray) -> np.ndarray:
        """The complex object, or its twin."""
        x = resampled(x, self.matrix, self.origin, self.shape)
        return x.conj() if self.is_inverted else x

    def interpolated(self, values: np.ndarray) -> np.ndarray:
        """Real values. The twin's slopes and errors are the object's at the opposite point."""
        return ndimage.affine_transform(
            values, self.matrix, self.origin, self.shape, order=1, mode="nearest"
        )
