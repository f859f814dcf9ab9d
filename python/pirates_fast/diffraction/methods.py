"""Every method, as a list of recipes with the cheap ones first."""

from dataclasses import replace

from ..common.errors import InputError
from .algorithms.batches import Keep, OnCore, Positive, RandomStarts, Together
from .algorithms.decoders import RealImaginary, Single
from .algorithms.double_dip import DoubleDip
from .algorithms.facets import Facets
from .algorithms.object_models import CELL, CRYSTAL, POSITIVE, STRAINED, TEXTURED
from .algorithms.projections import ER, HIO, RAAR, Average, Shrinkwrap
from .algorithms.recipes import Recipe
from .algorithms.state import Stage
from .measurement import Measurement


def _search(*algorithms: Stage, starts: int = 8, widening: float = 1.0) -> OnCore:
    chains: list[list[Stage]] = [
        [RandomStarts(starts), algorithm, ER(20)] for algorithm in algorithms
    ]
    return OnCore([Together(chains), Keep(4)], widening)


def _is_2d(data: Measurement) -> bool:
    return len(data.shape) == 2


def _is_3d(data: Measurement) -> bool:
    return len(data.shape) == 3


def _lacks_middle(data: Measurement) -> bool:
    return not data.measured.flatten()[0]


def _is_symmetric(data: Measurement) -> bool:
    return data.positive or bool(data.centre)


def _is_2d_and_symmetric(data: Measurement) -> bool:
    return _is_2d(data) and _is_symmetric(data)


def _is_small_and_symmetric(data: Measurement) -> bool:
    """Decoders are too slow to try unasked on more, and take no constraints."""
    is_free = data.support is None and not data.positive
    return is_free and bool(data.centre) and _is_2d(data) and data.counts.numel() <= 256**2


_HIO = HIO(1500, Shrinkwrap(sigma=(2.5, 0.8), thresholds=(0.22, 0.45)), beta=0.6)
_RAAR = RAAR(1000, Shrinkwrap(thresholds=(0.25, 0.42)))
_SOFT_HIO = HIO(
    2000, Shrinkwrap(sigma=(2.5, 1.0), thresholds=(0.1, 0.2)), beta=0.8
)  # for faint edges
# Slower forms, for fine or hollow objects and for patterns that lack their middle.
_SLOW_HIO = HIO(6000, Shrinkwrap(thresholds=(0.27, 0.38)))
_SLOW_RAAR = RAAR(4000, Shrinkwrap(thresholds=(0.27, 0.55)))

# A small core has few voxels to an object, whose support a narrow blur finds soonest.
_TIGHT = Shrinkwrap(sigma=(0.9, 0.55), thresholds=(0.35, 0.55))
_BRIEFEST = _search(HIO(220, _TIGHT, beta=0.7), RAAR(220, _TIGHT), starts=4, widening=2 / 3)
_HASTY = _search(replace(_HIO, steps=400), replace(_RAAR, steps=600), starts=4, widening=2 / 3)
_HASTY_MEAN = OnCore([_HASTY, Average(100)], widening=2 / 3)
_REAL = Positive([_search(_SOFT_HIO, _RAAR, starts=2, widening=2 / 3)])
_REAL_FACETS = Positive([Facets(starts=32, radius=(0.3, 0.85), vortex_rate=0.02)])
_SLOW_CRYSTAL = replace(CRYSTAL, steps=900, haste=1.0)
_SLOW_STRAINED = replace(STRAINED, steps=900, begin=0.4)
_LOOSENED = [Recipe([], [TEXTURED]), Recipe([OnCore([Average()], widening=1.5)], [TEXTURED])]
_SLOWEST = Recipe(
    [_search(_SLOW_HIO, _SLOW_RAAR, starts=6)],
    [_SLOW_CRYSTAL, CRYSTAL.resumed(), TEXTURED],
    "shrinkwrap",
    sequels=_LOOSENED,
)
_AUTO = [
    # One of each family, briefly.
    Recipe([_search(_HIO, _RAAR, starts=6)], [CRYSTAL], "shrinkwrap", _is_2d, sequels=_LOOSENED),
    Recipe([_BRIEFEST], [replace(CRYSTAL, haste=4.0)], "shrinkwrap", _is_3d, sequels=_LOOSENED),
    Recipe([Facets()], [STRAINED], "facets"),
    Recipe([_REAL_FACETS], [POSITIVE], "real facets", _is_symmetric),
    Recipe([_REAL], [POSITIVE, CELL], "real", _is_symmetric),
    Recipe([_HASTY_MEAN], [TEXTURED], "textured", sequels=_LOOSENED),
    # Then ever more thoroughly.
    Recipe([_HASTY], [CRYSTAL], "shrinkwrap", _is_3d, sequels=_LOOSENED),
    Recipe([Facets(starts=96)], [_SLOW_STRAINED], "facets", _is_3d),
    replace(_SLOWEST, suits=_lacks_middle),
    Recipe(
        [Facets(starts=192, steps=300, widening=1.5, degree=(10, 8))], [_SLOW_STRAINED], "facets"
    ),
    Recipe([_search(_HIO, _RAAR)], [_SLOW_CRYSTAL, TEXTURED], "shrinkwrap", sequels=_LOOSENED),
    Recipe(
        [Positive([_search(_SOFT_HIO, _HIO, _RAAR)])],
        [POSITIVE, CELL],
        "real",
        _is_2d_and_symmetric,
    ),
    Recipe([Facets(starts=128, vortices=True)], [STRAINED], "facets"),
    Recipe([Facets(keep=2)], [STRAINED], "facets", blur=0.7),
    Recipe([_HASTY, Keep(2)], [CRYSTAL], "shrinkwrap", blur=0.7),
    Recipe(
        [OnCore([_search(_SOFT_HIO, _HIO, starts=6, widening=1.5), Average()], 1.5)],
        [replace(TEXTURED, steps=1600)],
        "textured",
        _is_2d,
        sequels=_LOOSENED,
    ),
    Recipe([DoubleDip(RealImaginary)], [CELL], "real", _is_small_and_symmetric),
    _SLOWEST,
]
_DOUBLE_DIP = [
    Recipe([Facets(starts=128)], [DoubleDip()], "facets"),
    Recipe([DoubleDip()], family="decoders"),
]
_POLISH: list[Stage] = [
    RAAR(4000, Shrinkwrap(sigma=(0.8, 0.5), thresholds=(0.25, 0.45)), beta=(0.995, 0.7)),
    ER(20),
    Keep(4),
]
_SETTLE = [ER(20, Shrinkwrap(sigma=(0.5, 0.5), thresholds=(0.3, 0.4)))]
METHODS = {
    "auto": _AUTO,
    "double-dip": _DOUBLE_DIP,
    "dip": [Recipe([DoubleDip(Single)])],
    "hes": [
        Recipe([_search(*both), *_POLISH], _SETTLE)
        for both in ((_HIO, _RAAR), (_SLOW_HIO, _SLOW_RAAR))
    ],
    "raar": [Recipe([_search(one, starts=16), *_POLISH], _SETTLE) for one in (_RAAR, _SLOW_RAAR)],
    "hio": [Recipe([RandomStarts(4, smallest=1), HIO(2000), ER(200)])],
}
_SPLITS = {
    "magnitude-phase": {
        "auto": [recipe for recipe in _AUTO if not recipe.family.startswith("real")],
        "double-dip": _DOUBLE_DIP,
    },
    "real-imaginary": {
        "auto": [Recipe([_REAL], [CELL]), Recipe([DoubleDip(RealImaginary)], [CELL])],
        "double-dip": [Recipe([DoubleDip(RealImaginary)])],
    },
}


def recipes_of(method: str, split: str | None, is_constrained: bool) -> list[Recipe]:
    if method not in METHODS:
        raise InputError(f"the method must be one of {', '.join(METHODS)}, not {method!r}")
    if split is not None and split not in _SPLITS:
        raise InputError(f"the split must be {' or '.join(_SPLITS)}, not {split!r}")
    if split and method not in _SPLITS[split]:
        raise InputError(f"only auto and double-dip take a split, and {method} does not")
    if is_constrained and (method.endswith("dip") or split == "real-imaginary"):
        raise InputError("deep priors take no support or positivity; use auto without a split")
    return (_SPLITS[split] if split else METHODS)[method]
