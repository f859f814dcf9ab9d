"""A large pattern is searched on its middle, and only the best objects go on to all of it."""

from dataclasses import replace

import torch

from ..measurement import Measurement
from ..validation.candidates import Candidate
from .batches import core_shape
from .instrument_choice import useful_terms
from .instrument_fit import refitted
from .maximum_likelihood import MaximumLikelihood
from .parasites import with_whole_rows
from .recipes import resumed
from .state import Watch

LARGE = 2**21  # pixels
_WORKING_PIXELS = 2**20  # of the middle


def is_large(data: Measurement) -> bool:
    return data.counts.numel() > LARGE


def working_part(data: Measurement) -> Measurement:
    """The middle of a large pattern: at least its core, and else in proportion."""
    if not is_large(data):
        return data
    share = (_WORKING_PIXELS / data.counts.numel()) ** (1 / len(data.shape))
    sizes = zip(data.shape, core_shape(data), strict=True)
    return data.cropped(tuple(min(n, max(core, 16 * round(share * n / 16))) for n, core in sizes))


def finished(candidates: list[Candidate], whole: Measurement, watch: Watch) -> list[Candidate]:
    """Fitted on to the whole pattern, by the first's model and under its instrument."""
    best, x = candidates[0], torch.stack([one.on_voxels_of(whole) for one in candidates])
    instrument = best.data.instrument
    if instrument.parasites is not None:
        rows = with_whole_rows(instrument.parasites, best.data.shape, whole.shape)
        instrument = replace(instrument, parasites=rows)
    data = whole.under(instrument)
    if isinstance(best.fit, MaximumLikelihood):
        # The middle has few empty pixels, where even a faint background tells.
        terms = useful_terms(data, x[0], {"background"}, least=0)
        data = data.under(refitted(data, data.intensity(x[0]), terms))
    return resumed(candidates, x, data, watch)
