import math
from argparse import ArgumentTypeError

import pytest

from pirates_fast.cli import values
from pirates_fast.cli.parser import build_parser


@pytest.mark.parametrize(
    ("parse", "texts", "value"),
    [
        (values.electronvolts, ["9keV", "9kev", "9 KeV", "9000ev", "9e3eV"], 9000),
        (values.metres, ["1.38A", "1.38Å", "1.38\u212b", "1.38 Angstroms", "138pm"], 1.38e-10),
        (values.metres, ["750nm", "750NM", ".75µm", ".75μm", "0.75 microns"], 750e-9),
        (values.metres, ["0.5m", "50cm", "0.5 meters"], 0.5),
        (values.degrees, ["-20°", "−20deg", "-20DEG", "-20 degrees"], -20),
        (values.degrees, [f"{math.pi}rad"], pytest.approx(180, rel=1e-15)),
        (values.mas, ["24mas", "24MAS", '0.024"', "24000µas"], 24),
    ],
)
def test_spellings(parse, texts, value):
    assert [parse(text) for text in texts] == [value] * len(texts)


@pytest.mark.parametrize("text", ["750", "750ms", "9keV", "nm", "1e999m", "1,5m"])
def test_what_is_not_a_length(text):
    with pytest.raises(ArgumentTypeError, match="with a unit"):
        values.metres(text)


def test_a_negative_angle_is_not_an_option():
    assert build_parser().parse_args(["info", "a", "--angle", "-20°,5°"]).angle == [-20, 5]
