"""Read the PIRATES vector: all of a mask's observables in one NumPy array."""

from pathlib import Path

import numpy as np

from ...common.errors import InputError, reading
from ..data.masks import Mask, mask_coverage
from ..data.observation import INTENSITY_BLOCKS, PHASE_BLOCKS, Observation, Target


def read_vector(
    path: Path | str,
    mask: Mask,
    wavelength: float,
    errors: Path | str | None = None,
    angle_deg: float = 0.0,
    bandwidth: float = 0.0,
) -> Observation:
    """A vector of all six blocks, or of the two of Stokes I. NaN marks a missing value.

    `errors` holds its standard deviations, or its covariance matrix.
    """
    coverage = mask_coverage(mask, wavelength, angle_deg, bandwidth=bandwidth)
    intensity = coverage.within(INTENSITY_BLOCKS)
    values = _load(path, [(len(coverage),), (int(intensity.sum()),)])
    sigma = None if errors is None else _load(errors, [values.shape, values.shape * 2])
    correlation = None
    if sigma is not None and sigma.ndim == 2:
        from scipy.sparse import csr_array

        with np.errstate(invalid="ignore", divide="ignore"):
            covariance, sigma = sigma, np.sqrt(sigma.diagonal())
            correlation = csr_array(covariance / sigma / sigma[:, None])
    if len(values) < len(coverage):
        coverage = coverage.select(intensity)
    with reading(path, "a PIRATES vector"):
        observation = Observation.from_usable(
            coverage, values, sigma, Target(Path(path).stem), correlation
        )
        # Noise can carry a phase past ±π, but not several turns past it.
        phases = observation.coverage.within(PHASE_BLOCKS)
        spread = 0 if observation.errors is None else np.minimum(observation.errors[phases], 1)
        if np.any(abs(observation.values[phases]) > 3 * np.pi + 5 * spread):
            raise InputError("has phases far beyond ±π; they must be in radians, not degrees")
    return observation


def _load(path: Path | str, shapes: list[tuple[int, ...]]) -> np.ndarray:
    with reading(path, "a NumPy array"):
        array = np.lib.format.open_memmap(path, "r").squeeze()
        if array.shape not in shapes:
            wanted = " or ".join(" x ".join(map(str, shape)) for shape in shapes)
            raise InputError(f"has shape {array.shape}, but this mask needs {wanted} numbers")
        if array.dtype.kind not in "fiu":
            raise InputError(f"holds {array.dtype}, not real numbers")
        return np.array(array, float)
