"""How every figure is laid out, titled and saved.

A command's figure can cost more than its fit. Most of that is matplotlib measuring and making
ticks, so panels have fixed places and few ticks, and no text goes through mathtext.
"""

import math
from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path
from textwrap import wrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, ScalarFormatter

from .files import atomic_path

_DPI = 100
_LINE_INCHES, _LETTERS_PER_INCH = 0.21, 10  # of the title
_STEPS = 1, 2, 5, 10  # between ticks
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class ShownFigure(Figure):
    """A figure that a notebook shows, with or without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := BytesIO(), dpi=_DPI, format="png")
        return buffer.getvalue()


def new_figure(
    width: float, height: float, lines: Iterable[str | None], alarm: bool = False, **options: Any
) -> Figure:
    """So many inches, beneath a title that is red for an `alarm`.

    The title is plain text. Characters that the font lacks are escaped, not drawn as boxes.
    """
    font = get_font(findfont(FontProperties()))
    legible = (
        "".join(c if font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in line)
        for line in filter(None, lines)
    )
    title = [part for line in legible for part in wrap(line, int(_LETTERS_PER_INCH * width))]
    height += _LINE_INCHES * len(title) + 0.1
    figure = ShownFigure(figsize=(width, height), **options)
    text = figure.suptitle("\n".join(title), color="red" if alarm else "black", parse_math=False)
    text.set_y(1 - 0.08 / height)
    return figure


def add_panels(
    figure: Figure,
    shape: tuple[int, int],
    corner: tuple[float, float],
    size: tuple[float, float],
    gaps: tuple[float, float] = (0, 0),
    **options: Any,
) -> np.ndarray:
    """Rows and columns of axes. The grid's lower left `corner` and the rest are in inches."""
    panels, inches = np.empty(shape, object), np.tile(figure.get_size_inches(), 2)
    for row, column in np.ndindex(shape):
        place = corner + np.add(size, gaps) * (column, shape[0] - 1 - row)
        panels[row, column] = axes = figure.add_axes((*place, *size) / inches, **options)
        axes.locator_params(nbins=4, steps=_STEPS, min_n_ticks=3)
    return panels


def colour_bar(colours: ScalarMappable, bar: Axes, **options: Any) -> None:
    """Fill the axes `bar` with the scale."""
    if isinstance(colours.norm, LogNorm):
        options |= {"ticks": _LogTicks(numticks=6), "format": FuncFormatter(_power_of_ten)}
    else:
        options |= {
            "ticks": MaxNLocator(4, steps=_STEPS, min_n_ticks=3),
            "format": ScalarFormatter(),
        }
        options["format"].set_powerlimits((-3, 4))
    bar.figure.colorbar(colours, cax=bar, **options)
    for axis in bar.xaxis, bar.yaxis:
        axis.set_minor_locator(NullLocator())
    bar.yaxis.set_offset_position("left")


def log_scale(axes: Axes, names: str) -> None:
    """Make the axes "x", "y" or "xy" logarithmic."""
    for name in names:
        axes.set(**{f"{name}scale": "log"})
        axis = axes.xaxis if name == "x" else axes.yaxis
        axis.set_major_locator(_LogTicks(numticks=8))
        axis.set_major_formatter(FuncFormatter(_power_of_ten))
        axis.set_minor_locator(NullLocator())


class _LogTicks(LogLocator):
    """At powers of ten; and at two and five times those, if under three would be in view."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        self.set_params(subs=(1, 2, 5) if vmax < 100 * vmin else (1,))
        return super().tick_values(vmin, vmax)


def _power_of_ten(value: float, _: Any) -> str:
    power = round(math.log10(value))
    if -3 < power < 3 or not math.isclose(value, 10.0**power):
        return f"{value:.3g}"
    return "10" + str(power).translate(_SUPERSCRIPTS)


def save_figure(figure: Figure, path: Path | str | None, overwrite: bool) -> Figure:
    """Finish it, and save it if there is a path."""
    insets: list[Any] = [inset for axes in figure.axes for inset in axes.child_axes]
    for axes in figure.axes + insets:
        # Left to place these, matplotlib would measure every tick for each.
        axes.set_title(axes.get_title(), y=1, fontsize=axes.title.get_fontsize())
        for axis in axes.xaxis, axes.yaxis:
            if not axis.get_label_text():
                axis.set_label_coords(0, 0)
    if path is not None:
        kind = Path(path).suffix[1:].lower() or "png"
        quick: dict[str, Any] = {"pil_kwargs": {"compress_level": 2}} if kind == "png" else {}
        with atomic_path(path, overwrite) as temporary:
            figure.savefig(temporary, dpi=_DPI, format=kind, **quick)
    return figure
