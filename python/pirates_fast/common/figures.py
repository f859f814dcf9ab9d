"""How every figure is titled and saved."""

from io import BytesIO
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from .files import atomic_path


class ShownFigure(Figure):
    """A figure that a notebook shows, with or without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := BytesIO(), dpi=100, format="png")
        return buffer.getvalue()


def save_figure(
    figure: Figure,
    title: str,
    path: Path | str | None,
    overwrite: bool,
    colour: str = "black",
    **place: float,
) -> None:
    """Give it a title, and save it if there is a path.

    The title is plain text. Characters that the font lacks are escaped, not drawn as boxes.
    """
    font = get_font(findfont(FontProperties()))
    legible = (c if c == "\n" or font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in title)
    figure.suptitle("".join(legible), color=colour, parse_math=False, **place)
    if path is None:
        return
    with atomic_path(path, overwrite) as temporary:
        figure.savefig(temporary, dpi=100, format=Path(path).suffix[1:] or "png")
