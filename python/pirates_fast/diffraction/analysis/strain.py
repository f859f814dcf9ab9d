"""Displacement, strain and lattice spacing on an orthogonal grid.

The crystal scatters Σ exp(+iq·(r + u)), and the pattern is |FFT(object)|², so the object's phase is
−G·u. The local reciprocal lattice vector is the pattern's middle q plus the phase's gradient.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage
from skimage.restoration import unwrap_phase

from ...common.errors import InputError, require_range
from ...common.units import in_unit, wrap
from ..geometry import Geometry
from .gradients import PhaseGradient, continued
from .grids import Grid
from .resampling import box_about
from .uncertainty import phase_variances, resolution_along

if TYPE_CHECKING:
    from ..result import Retrieval

SIGN = (
    "displacement is along the scattering vector, and strain is positive where the planes lie "
    "further apart; the twin, with u(r) replaced by -u(-r), fits the pattern as well"
)
_FRAMES = "sample", "laboratory"
_MISFITS = 0.8, 1.2  # a reference spacing over the crystal's


@dataclass(frozen=True, eq=False)
class StrainMap:
    """Arrays are indexed [x, y, z], in cubic voxels about the crystal. Outside its support, all but
    the magnitude are NaN. Errors are one standard deviation."""

    magnitude: np.ndarray  # over the crystal's typical one
    support: np.ndarray
    displacement_nm: np.ndarray  # along the scattering vector, about its mean
    strain: np.ndarray  # spacing_nm / reference_nm − 1
    displacement_error_nm: np.ndarray
    strain_error: np.ndarray
    voxel_nm: float
    reference_nm: float  # the spacing at which the strain is zero
    scattering_vector: np.ndarray  # the crystal's mean, in radians per nm
    resolution_nm: np.ndarray  # the full period along x, y and z; NaN after a failure
    frame: str
    isosurface: float
    flipped: bool
    geometry: Geometry
    name: str
    failure: str | None  # why the object should not be trusted

    @property
    def spacing_nm(self) -> np.ndarray:
        """Of the lattice planes that scatter."""
        return self.reference_nm * (1 + self.strain.astype(float))

    @property
    def mean_spacing_nm(self) -> float:
        return float(self.spacing_nm[self.support].mean())

    @property
    def volume_nm3(self) -> float:
        return float(self.support.sum() * self.voxel_nm**3)

    def axis_nm(self, axis: int) -> np.ndarray:
        """The voxels' coordinates, from the grid's middle."""
        return self.voxel_nm * (np.arange(size := self.support.shape[axis]) - size // 2)

    def continued(self, values: np.ndarray) -> np.ndarray:
        """One of the arrays, with the nearest value in the support in place of each NaN."""
        return np.where(np.isnan(values), continued(values, self.support), values)

    @property
    def report(self) -> list[str]:
        """All that the command line prints."""

        def times(numbers: object) -> str:
            return " x ".join(f"{number:.3g}" for number in np.ravel(np.asarray(numbers)))

        (box,) = ndimage.find_objects(self.support.astype(np.uint8))
        size = [self.voxel_nm * (part.stop - part.start) for part in box]
        strain, error = self.strain[self.support], self.strain_error[self.support]
        return [
            f"{times(self.support.shape)} voxels of {self.voxel_nm:.3g} nm, along x, y and z of "
            f"the {self.frame}'s frame",
            f"crystal of {' x '.join(f'{x:.0f}' for x in size)} nm and {self.volume_nm3:.3g} nm^3, "
            f"at {self.isosurface:g} of its typical magnitude",
            f"mean spacing {self.mean_spacing_nm:.6f} nm"
            + f"; resolution {times(self.resolution_nm)} nm" * (not self.failure),
            f"RMS strain {np.sqrt(np.mean(strain**2)):.2e} against {self.reference_nm:.6f} nm; "
            f"median error of a voxel {np.median(error):.1e}",
            "flipped to the twin" if self.flipped else "the data do not tell it from its twin",
        ]


def strain_map(
    result: "Retrieval",
    geometry: Geometry | None = None,
    *,
    voxel_nm: float | None = None,
    isosurface: float = 0.5,
    reference_nm: float | None = None,
    frame: str = "sample",
    flip: bool = False,
) -> StrainMap:
    """A 3D Bragg retrieval on an orthogonal grid, in the sample's or the laboratory's `frame`.

    `geometry` adds to the result's own. The support is where the magnitude is over `isosurface` of
    its typical value. Strain is zero at the spacing `reference_nm`, by default the crystal's mean.
    `flip` takes the twin, which is the crystal inverted through its middle.
    """
    geometry = complete_geometry(result, geometry)
    require_range("the isosurface", isosurface, 0.01, 0.95)
    if frame not in _FRAMES:
        raise InputError(f"the frame must be {' or '.join(_FRAMES)}, not {frame!r}")
    turn = np.eye(3) if frame == "sample" else geometry.to_laboratory
    edges, middle_q = 1e9 * turn @ geometry.voxel_matrix, 1e-9 * turn @ geometry.scattering_vector

    box = box_about(result.support)
    own = result.object[box]
    solid = abs(own) > isosurface * (typical := _typical(abs(own)))
    grid = Grid.about(solid, edges, in_unit(voxel_nm, "nm", "the voxel"), flip)
    x = grid.resampled(own)
    magnitude = abs(x) / _typical(abs(x))
    support = np.pad(magnitude[1:-1, 1:-1, 1:-1] > isosurface, 1)

    gradient, reciprocal = PhaseGradient(own, solid), np.linalg.inv(edges)
    slopes = np.transpose([grid.interpolated(slope)[support] for slope in gradient.slopes])
    local_q = middle_q + slopes @ reciprocal
    spacing, mean_q = 2 * np.pi / np.linalg.norm(local_q, axis=1), local_q.mean(0)
    mean, length = spacing.mean(), np.linalg.norm(mean_q)
    reference_nm = mean if reference_nm is None else in_unit(reference_nm, "nm", "the reference")
    require_range("the reference spacing in nm", reference_nm, *mean * np.array(_MISFITS))

    # The object's own voxels follow its phase, however coarse the grid's are.
    rough = grid.interpolated(_unwrapped(own, solid))[support] * (-1 if flip else 1)
    phase = rough + wrap(np.angle(x[support]) - rough)
    phase += grid.voxel * np.argwhere(support) @ (middle_q - mean_q * mean / reference_nm)

    variance, rough_part = phase_variances(result, box, gradient.roughness * typical**2)
    phase_error = np.sqrt(grid.interpolated(variance)[support]) / abs(x[support])
    rough_part = rough_part / abs(own).clip(1e-3 * typical) ** 2
    strain_error = grid.interpolated(gradient.error(reciprocal @ mean_q / length**2, rough_part))

    def on_grid(values: np.ndarray) -> np.ndarray:
        array = np.full(grid.shape, np.nan, np.float32)
        array[support] = values
        return array

    return StrainMap(
        magnitude=magnitude,
        support=support,
        displacement_nm=on_grid((phase.mean() - phase) / length),
        strain=on_grid(spacing / reference_nm - 1),
        displacement_error_nm=on_grid(phase_error / length),
        strain_error=on_grid(strain_error[support]),
        voxel_nm=float(grid.voxel),
        reference_nm=float(reference_nm),
        scattering_vector=mean_q,
        resolution_nm=resolution_along(result, edges),
        frame=frame,
        isosurface=float(isosurface),
        flipped=bool(flip),
        geometry=geometry,
        name=result.pattern.name,
        failure=result.failure,
    )


def complete_geometry(result: "Retrieval", given: Geometry | None) -> Geometry:
    """The given values over the result's own, or an error that names what they lack."""
    if result.object.ndim != 3:
        raise InputError("strain needs the 3D result of a rocking curve, but this one is 2D")
    geometry = (given or Geometry()).over(result.pattern.geometry)
    if geometry.sampling and geometry.sampling.shape != result.pattern.shape:
        raise InputError("the geometry belongs to a pattern of another shape")
    if geometry.lacking:
        raise InputError(f"the result's geometry lacks: {', '.join(geometry.lacking)}")
    return geometry


def _unwrapped(x: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Outside the support, the nearest value within it."""
    phase = unwrap_phase(np.ma.array(np.pad(np.angle(x), 1), mask=~np.pad(support, 1)))
    return continued(np.asarray(phase)[1:-1, 1:-1, 1:-1], support)


def _typical(magnitude: np.ndarray) -> float:
    """The median of the voxels that are over half of it."""
    level = np.sum(magnitude.astype(float) ** 3) / np.sum(magnitude.astype(float) ** 2)
    for _ in range(3):
        level = np.median(magnitude[magnitude > level / 2])
    return float(level)
