"""Retrievals whose objects are given, so that what follows phasing is tested without it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import pirates_fast as pf


def retrieval_of(x, pattern):
    template = pf.read_retrieval(Path(__file__).parent / "stored/retrieval.cxi")
    x = x.astype(np.complex64)
    arrays = {"object": x, "first_mode": x, "support": abs(x) > 0.2 * abs(x).max()}
    return replace(template, **arrays, pattern=pattern, photon_intensity=1.0, blur=())


def phased_by_truth(scan, pattern):
    """From a simulated scan's own phases, at the pixels that the pattern says that it has."""
    field, sampling = scan.amplitudes.conj(), pattern.geometry.sampling
    for axis, (centre, factor, size) in enumerate(zip(*vars(sampling).values(), strict=True)):
        first = round(centre - (factor - 1) / 2) + factor * (np.arange(size) - size // 2)
        field = sum(field.take(first + k, axis, mode="clip") for k in range(factor))
    field = np.sqrt(pattern.intensity) * np.exp(1j * np.angle(field))
    x = np.fft.fftshift(np.fft.ifftn(np.fft.ifftshift(field), norm="ortho"))
    return retrieval_of(
        x[tuple(slice(n // 2 - n // 4, 2 * (n // 2) - n // 4) for n in x.shape)], pattern
    )
