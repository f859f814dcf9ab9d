"""Whether the best object can be trusted, judged without the truth."""

from dataclasses import dataclass

from torch import Tensor

from .analysis.comparison import distance
from .arrays import made_real, occupied, support_of
from .measurement import Measurement
from .uniqueness import ambiguity, hidden_speckles

_MOST_DISAGREEMENT = 0.25
_MOST_EXCESS = 0.065
_MOST_HIDDEN = 40  # speckles
_FEWEST_PHOTONS = 5  # for each pixel of the support
_RIVAL_ERROR, _RIVAL_MARGIN = 0.4, 0.01  # an object this different that scores within this share


@dataclass(frozen=True)
class Verdict:
    x: Tensor  # scaled to the data
    support: Tensor
    r_factor: float
    excess_r_factor: float
    disagreement: float
    failure: str | None
    nearest: int = 0  # the rank of the start that is most like the best


def judge(data: Measurement, ranked: Tensor, scores: Tensor) -> Verdict:
    """The first of the objects of independent starts, and whether the data and the rest back it."""
    if not len(ranked):
        nothing = ranked.new_zeros(data.object_shape)
        return Verdict(nothing, nothing != 0, 1.0, 1.0, 1.0, "every start diverged")
    x = data.scaled(made_real(ranked[:1])[0])
    support = support_of(x)
    r_factor, excess = data.misfit(x)
    best, *others = ranked[occupied(ranked)].cpu().numpy()
    errors = [distance(other, best) for other in others]
    disagreement = min(errors, default=1.0)
    nearest = 1 + errors.index(disagreement) if errors else 0
    rivals = errors[: int((scores[1:] < scores[0] * (1 + _RIVAL_MARGIN)).sum())]
    photons = float(data.counts.sum() / support.sum())
    failure: str | None
    if disagreement > _MOST_DISAGREEMENT:
        failure = f"no two starts agree: the nearest to the best differs by {disagreement:.0%}"
    elif max(rivals, default=0) > _RIVAL_ERROR:
        failure = f"an object that differs by {max(rivals):.0%} explains the pattern as well"
    elif photons < _FEWEST_PHOTONS:
        failure = f"the pattern has only {photons:.2g} photons for each pixel of the object"
    elif excess > _MOST_EXCESS:
        failure = f"the object misses the amplitudes by {excess:.0%} beyond their noise"
    elif (hidden := hidden_speckles(data, support)) > _MOST_HIDDEN:
        failure = f"the mask hides the middle {hidden:.0f} speckles, which set the object's body"
    else:
        failure = ambiguity(x, support)
    return Verdict(x, support, r_factor, excess, disagreement, failure, nearest)
