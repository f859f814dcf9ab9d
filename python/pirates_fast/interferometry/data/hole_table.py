"""Read a user's table of a mask's holes."""

import csv
import re
import unicodedata
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ...common.errors import InputError, reading, require_range
from ...common.unit_names import converted

MAX_HOLES = 100
_MOST_BYTES = 1_000_000
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
_QUANTITY = re.compile(rf"({_NUMBER}) ?([^\W\d_]*)")
_THOUSANDS = re.compile(r"[-+]?\d{1,3}([., '])\d{3}(?!\1)[.,]\d")  # plain if decimals follow
_COMMENT = re.compile(r"#(?!n/a|[a-z/0]+[!?])|^\s*(?:%|//|!)")  # but not a spreadsheet's #DIV/0!
_AXIS = re.compile(
    r"(?:hole[_ ]?)?([xuyv])(?:[_ -]?(?:position|pos|coordinate|coord))?"
    r"(?:[_/ ]+(?:in )?(.*)|\((.*)\)|\[(.*)\])?"
)
_STATED_UNIT = re.compile(
    r"(?:^\W*|\b(?:units?|positions?|coordinates?|coords|holes|values|x\W+(?:and )?y)\W+)"
    r"(?:(?:are|given|in) )*([^\W\d_]+)\W*?(?:$|[,;.)\]])"
)
_OTHER_UNIT = re.compile(
    r"(?<![^\W\d_])(?:mm|cm|(?<![\d.] )(?<!\d)(?:[uμ]m|microns?)|px|pix|pixels?|inch(?:es)?|feet)\b"
    r"|(?:milli|centi|micro)met\w*"
)
_POLAR = re.compile(r"\b(?:theta|phi|deg|degrees)\b")
_SUMMARY = re.compile(r"(?:grand |sub)?(?:totals?|sum|summe|mean|average|avg)\b.*")
_HEADING = "a heading such as `x (m), y (m)`"


@dataclass(frozen=True)
class _Line:
    number: int
    cells: list[str]
    comment: str
    text: str

    @property
    def numbers(self) -> int:
        return sum(bool(_quantity(cell)) for cell in self.cells)


def read_holes(path: Path | str) -> np.ndarray:
    """Positions (holes, 2) in metres, from a text file with a hole on each line.

    With more than two columns, a heading must name x and y. A unit may stand in the heading, as in
    `x (mm)`, beside each number, in a column or in a comment.
    """
    with reading(path, "a table of holes in UTF-8 text"):
        require_range("the size in bytes", Path(path).stat().st_size, 0, _MOST_BYTES)
        text = unicodedata.normalize("NFKC", Path(path).read_text("utf-8-sig")).lower()
        lines = [_line(n, line) for n, line in enumerate(text.replace("−", "-").splitlines(), 1)]
        start, columns = _heading(lines)
        body = [line for line in lines[start:] if _is_row(line)]
        require_range("the number of holes", len(body), 2, MAX_HOLES)
        remarks = [line.comment for line in lines]
        remarks += [cell for line in lines[:start] for cell in [" ".join(line.cells), *line.cells]]
        columns = columns or _unnamed_columns(body, " ".join(remarks))
        entries = [_entries(line, columns, body[0]) for line in body]
        units = _units(columns, body, remarks)
        holes = np.array(
            [
                [_metres(number, unit, line) for number, unit in zip(pair, units, strict=True)]
                for line, pair in zip(body, entries, strict=True)
            ]
        )
        if len(np.unique(holes, axis=0)) < len(holes):
            raise InputError("lists a hole twice")
        if len(holes) > 2 and np.allclose(holes[:-1].sum(0), holes[-1], 0, 5e-3 * holes.std()):
            raise InputError(
                f"line {body[-1].number} is the sum of those above; delete it if it is a total, "
                "or move it up if it is a hole"
            )
        return holes


def _line(number: int, text: str) -> _Line:
    table, *comment = _COMMENT.split(text, 1)
    return _Line(number, _cells(table), "".join(comment).strip("# "), text)


def _cells(line: str) -> list[str]:
    line = re.sub(r" +(?=[(\[])", "", line.strip("\t "))
    if re.fullmatch(rf"{_NUMBER}(?: +{_NUMBER})+", line):  # whose commas are decimal
        return line.split()
    delimiter = next((mark for mark in ";\t|," if mark in line), " ")
    if delimiter in " \t":  # runs of these align columns
        line = re.sub(f"{delimiter}+", delimiter, line)
    cells = [
        c.strip() for c in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    ]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _quantity(cell: str) -> tuple[str, str] | None:
    """A number, and its unit if it has one."""
    if grouped := _THOUSANDS.match(cell):
        cell = grouped[0].replace(grouped[1], "") + cell[grouped.end() :]
    found = _QUANTITY.fullmatch(cell)
    return (found[1], found[2]) if found and (not found[2] or _is_length(found[2])) else None


def _is_length(word: str) -> bool:
    """Of a size that suits a mask; a hole may well be labelled `a`."""
    return (converted(1, word, "m") or 0) >= 1e-6


def _is_row(line: _Line) -> bool:
    """Neither empty, nor a rule, nor a row that is labelled as a total."""
    is_total = any(map(_SUMMARY.fullmatch, [*line.cells[:1], *line.cells[-1:]]))
    return not is_total and bool("".join(line.cells).strip("-=:+`"))


def _heading(lines: list[_Line]) -> tuple[int, list[tuple[int, str]]]:
    """Where the holes start; and the place and unit of x and y, if a heading names them."""
    first = next((n for n, line in enumerate(lines) if line.numbers >= 2), len(lines))
    for n in reversed(range(first)):
        for cells in lines[n].cells, _cells(lines[n].comment):
            if columns := _named_columns(cells):
                return _below_units(lines, n + 1, columns)
    if first < len(lines) and lines[first].cells == ["", "0", "1"]:  # as pandas saves an array
        return first + 1, [(1, ""), (2, "")]
    # Above the first hole lie titles, and perhaps a hole whose entry is damaged.
    damaged = (n for n in range(first) if lines[n].numbers and len(lines[n].cells) <= 2)
    return next(damaged, first), []


def _named_columns(cells: list[str]) -> list[tuple[int, str]]:
    matches = map(_AXIS.fullmatch, cells)
    found = {m[1] in "yv": (n, m[2] or m[3] or m[4] or "") for n, m in enumerate(matches) if m}
    return [found[False], found[True]] if len(found) == 2 else []


def _below_units(
    lines: list[_Line], start: int, columns: list[tuple[int, str]]
) -> tuple[int, list[tuple[int, str]]]:
    """A heading may have its units on a second line."""
    cells = [cell.strip("()[]") for line in lines[start : start + 1] for cell in line.cells]
    units = [cells[index] for index, _ in columns if index < len(cells)]
    if len(units) == 2 and all(map(_is_length, units)):
        return start + 1, [(index, unit or cells[index]) for index, unit in columns]
    return start, columns


def _unnamed_columns(body: list[_Line], remarks: str) -> list[tuple[int, str]]:
    first, *others = body
    if polar := _POLAR.search(remarks):
        raise InputError(f"mentions '{polar[0]}'; give x and y, under {_HEADING}")
    places = [n for n, cell in enumerate(first.cells) if not _is_length(cell)]
    if len(places) > 2:
        raise InputError(
            f"has {len(places)} columns on line {first.number}; add a heading that names x and y"
        )
    stands_out = not any(cell.lstrip("-").isdigit() for line in others for cell in line.cells)
    if first.cells == ["0", "1"] or (first.cells == ["1", "2"] and stands_out):
        raise InputError(
            f"line {first.number} may be a hole or the columns' numbers; put {_HEADING} above it "
            "or in its place"
        )
    return [(n, "") for n in (places if len(places) == 2 else (0, 1))]


def _entries(line: _Line, columns: list[tuple[int, str]], first: _Line) -> list[str]:
    """A row's x and y. With more or fewer numbers than the first row, its columns have slipped."""
    found = [_quantity(line.cells[index]) for index, _ in columns if index < len(line.cells)]
    numbers = [number for number, _ in filter(None, found)]
    if len(numbers) < 2 or line.numbers != first.numbers:
        raise InputError(
            f"line {line.number} is not a hole with an x and a y: {line.text.strip()[:60]!r}"
        )
    return numbers


def _units(columns: list[tuple[int, str]], body: list[_Line], remarks: list[str]) -> list[float]:
    """Of x and y, in metres. All that is said of one must agree, and no unit go unexplained."""
    said = [word for text in remarks for word in _STATED_UNIT.findall(text) if _is_length(word)]
    for index, cells in enumerate(zip_longest(*(line.cells for line in body), fillvalue="")):
        if index in dict(columns):
            said += [unit for _, unit in filter(None, map(_quantity, cells))]
        elif all(map(_is_length, filter(None, cells))):
            said += cells
        else:
            remarks = [*remarks, *cells]
    units = []
    for _, heading in columns:
        names = sorted({heading, *said} - {""})
        if unknown := [name for name in names if not _is_length(name)]:
            raise InputError(f"gives holes in '{unknown[0]}'; use m, cm or mm")
        if len(sizes := {converted(1, name, "m") or 1.0 for name in names}) > 1:
            raise InputError(f"gives holes in {' and in '.join(names)}; keep one unit")
        if not sizes and (other := _OTHER_UNIT.search(" ".join(remarks).replace("_", " "))):
            raise InputError(f"mentions '{other[0]}', but not the holes' unit; add {_HEADING}")
        units.append(sizes.pop() if sizes else 1.0)
    return units


def _metres(number: str, unit: float, line: _Line) -> float:
    """No mask is a kilometre across, so only in small units can 1,500 be over a thousand."""
    marks = "[.,]" if ";" in line.text else ","
    if unit < 0.01 and re.fullmatch(rf"[-+]?[1-9]\d?\d?{marks}\d\d\d", number):
        raise InputError(
            f"{number} on line {line.number} may have a mark for thousands or for decimals; "
            "save it with a decimal point, and commas between the columns"
        )
    return float(number.replace(",", ".")) * unit
