"""Exchanging the beams H and V, which the pipelines treat as mere labels."""

from dataclasses import replace

import numpy as np

from ...common.errors import InputError
from .correlation import rescaled
from .observation import RATIO_BLOCKS, Observation


def with_swapped_beams(observation: Observation, q: bool, u: bool) -> Observation:
    """The data as they would be if these Stokes parameters had the other sign."""
    if not (q or u):
        return observation
    if not observation.coverage.polarised:
        raise InputError("there are no polarimetric data whose beams could be swapped")
    coverage, values, errors = observation.coverage, observation.values, observation.errors
    swapped = coverage.within(["q_ratio", "q_phase"] * q + ["u_ratio", "u_phase"] * u)
    ratios, sign = swapped & coverage.within(RATIO_BLOCKS), np.where(swapped, -1.0, 1.0)
    inverse = 1 / np.where(ratios & (values > 0), values, np.nan)
    changed = Observation.from_usable(
        coverage,
        np.where(ratios, inverse, sign * values),
        None if errors is None else np.where(ratios, errors * inverse**2, errors),
        observation.target,
        rescaled(observation.correlation, sign),
    )
    return replace(changed, notes=observation.notes + changed.notes)
