"""Units as people and programs spell them: in options, FITS headers and tables."""

import math
import unicodedata
from decimal import Decimal

# Decimal sizes make 750nm the same float as 750e-9.
_LENGTHS = {
    "pm picometre": Decimal("1e-12"),
    "Å A AA Ang angstrom ångström": Decimal("1e-10"),
    "nm nanometre": Decimal("1e-9"),
    "um µm micron micrometre": Decimal("1e-6"),
    "mm millimetre": Decimal("1e-3"),
    "cm centimetre": Decimal("1e-2"),
    "m metre": Decimal(1),
}
_ANGLES = {
    "uas µas microarcsec microarcsecond": Decimal("1e-3"),
    "mas milliarcsec milliarcsecond": Decimal(1),
    'arcsec arcsecond " ″': Decimal(1000),
    "arcmin arcminute": Decimal(60_000),
    "mdeg": Decimal(3600),
    "deg degree ° º": Decimal(3_600_000),
    "mrad": Decimal(648_000) / Decimal(math.pi),
    "rad radian": Decimal(648_000_000) / Decimal(math.pi),
}
_ENERGIES = {"eV": Decimal(1), "keV": Decimal(1000)}


def _spelling(name: str) -> str:
    plain = unicodedata.normalize("NFKC", name).strip().casefold().replace("meter", "metre")
    return plain.removesuffix("s") if len(plain) > 3 else plain


_KINDS = [
    {_spelling(name): size for names, size in kind.items() for name in names.split()}
    for kind in (_LENGTHS, _ANGLES, _ENERGIES)
]


def converted(number: float, name: str, unit: str) -> float | None:
    """So many of the named unit, in `unit`; None unless the name is of a unit of that kind.

    Case, padding and plurals do not matter.
    """
    sizes = next(kind for kind in _KINDS if _spelling(unit) in kind)
    if (size := sizes.get(_spelling(name))) is None:
        return None
    return float(Decimal(str(number)) * size / sizes[_spelling(unit)])
