"""Averaging neighbouring spectral channels."""

from dataclasses import replace

import numpy as np

from ...common.errors import InputError, require_range
from .observation import PHASE_BLOCKS, Observation, Samples

_CHANNELS_PER_FRINGE = 4  # keeps 90% of a point's contrast at the edge of the field of view
_WIDEST_VIEW = 250.0  # λ/B, where the apertures' size is unknown
_GAP = 1.5  # a bin may span this many times the width of its channels


def spectra(samples: Samples) -> np.ndarray:
    """Labels from 0, which the channels of one baseline or triangle at one time share."""
    keys = np.column_stack([samples.uv.reshape(len(samples), -1), samples.mjd, samples.angle])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def bin_channels(observation: Observation, channels: int | str = "auto") -> Observation:
    """Average each spectrum in bins of so many channels, weighted by their errors.

    With "auto", bins are as wide as they can be without smearing anything that the apertures see.
    Channels that do not adjoin, such as separate filters, are never merged.
    """
    coverage = observation.coverage
    if channels != "auto":
        if not isinstance(channels, int | np.integer):
            raise InputError(f"the channels in a bin must be a whole number or auto: {channels!r}")
        require_range("the number of channels in a bin", channels, 1)
    view = min(coverage.beam_mas / coverage.resolution_mas, _WIDEST_VIEW * 2)
    view = view if coverage.aperture else _WIDEST_VIEW
    labels = np.zeros(len(observation), int)
    for name, part in coverage.slices.items():
        own = _bins(coverage.blocks[name], channels, 1 / (_CHANNELS_PER_FRINGE * view))
        labels[part] = own + (labels[: part.start].max() + 1 if part.start else 0)
    if labels.max() + 1 == len(labels):
        return observation
    binned = _averaged(observation, labels)
    return binned.noting(
        f"binned the channels of {len(observation)} measurements into {len(binned)}"
    )


def _bins(samples: Samples, channels: int | str, widest: float) -> np.ndarray:
    """Each row's bin, from 0. `widest` is the fractional bandwidth of automatic ones."""
    spectrum = spectra(samples)
    order = np.lexsort([samples.wavelength, spectrum])
    colours, widths = samples.wavelength[order], samples.bandwidth[order]
    steps = np.diff(colours)
    is_apart = (steps > _GAP * widths[1:]) & ((widths[1:] > 0) | (channels == "auto"))
    is_first = np.r_[True, (np.diff(spectrum[order]) != 0) | is_apart | (steps == 0)]
    first = np.flatnonzero(is_first)[is_first.cumsum() - 1]
    size = channels
    if channels == "auto":
        size = (widest * colours[first] / widths[first].clip(1e-30)).clip(1, len(order)).astype(int)
    labels = np.empty(len(order), int)
    labels[order] = np.cumsum((np.arange(len(order)) - first) % size == 0) - 1
    return labels


def _averaged(observation: Observation, labels: np.ndarray) -> Observation:
    from scipy import sparse

    coverage, values = observation.coverage, observation.values
    errors = np.ones(len(values)) if observation.errors is None else observation.errors
    weights = errors**-2 / np.bincount(labels, errors**-2)[labels]
    mean = sparse.csr_array((weights, (labels, np.arange(len(labels)))))
    first = np.unique(labels, return_index=True)[1]
    is_phase = coverage.within(PHASE_BLOCKS)[first]
    averages = np.where(is_phase, np.angle(mean @ np.exp(1j * values)), mean @ values)
    colours = coverage.column("wavelength")
    middle = mean @ colours
    # That of a flat band with the same variance.
    widths = mean @ (coverage.column("bandwidth") ** 2 + 12 * (colours - middle[labels]) ** 2)
    blocks = {}
    for name, part in coverage.slices.items():
        bins = np.unique(labels[part])
        rows = coverage.blocks[name][first[bins] - part.start]
        width = np.minimum(widths[bins] ** 0.5, middle[bins])
        blocks[name] = replace(rows, wavelength=middle[bins], bandwidth=width)
    spread, given = (mean * errors).tocsr(), observation.correlation
    covariance = spread @ spread.T if given is None else spread @ given @ spread.T
    sigma = covariance.diagonal().clip(1e-60) ** 0.5
    return replace(
        observation,
        coverage=replace(coverage, blocks=blocks),
        values=averages,
        errors=None if observation.errors is None else sigma,
        correlation=None if given is None else (covariance / sigma / sigma[:, None]).tocsr(),
    )
