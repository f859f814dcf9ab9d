"""The figure of a pattern, and panels of 2D or 3D arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from ...common.figures import add_panels, colour_bar, new_figure, save_figure
from ..pattern import Pattern


class Panel(NamedTuple):
    title: str
    values: np.ndarray
    colours: str
    norm: Normalize
    sizes: tuple[float | None, ...] = ()  # of a pixel along each axis, in metres


def plot_pattern(
    pattern: Pattern, path: Path | str | None = None, overwrite: bool = False
) -> Figure:
    """Draw, and with a path save, the pattern with its masked pixels in grey; in 3D, three slices
    and three sums."""
    rows, columns, side = (2, 3, 3.5) if len(pattern.shape) == 3 else (1, 1, 7)
    title = pattern.name, *(note for note in pattern.notes if note.startswith("masked"))
    figure = new_figure(columns * (side + 1.7), rows * (side + 0.95), title)
    grid = add_panels(figure, (rows, columns), (0.85, 0.6), (side, side), (1.7, 0.95))
    draw_cuts(grid[0], intensities("pattern", pattern.intensity, pattern.mask))
    for axis, axes in enumerate(grid[1]) if rows == 2 else ():
        panel = intensities(
            f"sum along axis {axis}", pattern.intensity.sum(axis), pattern.mask.all(axis)
        )
        _draw(axes, panel, panel.values, [other for other in range(3) if other != axis])
        _add_key(axes, panel)
    return save_figure(figure, path, overwrite)


def intensities(title: str, intensity: np.ndarray, mask: np.ndarray) -> Panel:
    peak, faintest = intensity.max(), intensity[intensity > 0].min()
    floor = max(faintest / 2, peak * 1e-8)
    return Panel(
        title, np.ma.array(intensity.clip(floor), mask=mask), "magma", LogNorm(floor, peak)
    )


def draw_cuts(panels: Sequence[Axes] | np.ndarray, panel: Panel) -> None:
    """The whole of a 2D array, or the three planes through the middle of a 3D one. The first has
    the title and the scale of all."""
    if panel.values.ndim == 2:
        _draw(panels[0], panel, panel.values, [0, 1])
    else:
        for cut, axes in enumerate(panels):
            plane = panel.values.take(panel.values.shape[cut] // 2, cut)
            _draw(axes, panel, plane, [axis for axis in range(3) if axis != cut])
    _add_key(panels[0], panel)


def _add_key(axes: Axes, panel: Panel) -> None:
    axes.set_title(panel.title)
    colour_bar(axes.images[0], axes.inset_axes((1.03, 0, 0.05, 1)))


def _draw(axes: Axes, panel: Panel, plane: np.ndarray, shown: list[int]) -> None:
    known = [1e9 * size for axis in shown if panel.sizes and (size := panel.sizes[axis])]
    steps, unit = (known, "nm") if len(known) == 2 else ([1.0, 1.0], "pixels")
    (low, high), (left, right) = (
        (step * (-0.5 - n // 2), step * (n - n // 2 - 0.5))
        for n, step in zip(plane.shape, steps, strict=True)
    )
    colours = colormaps[panel.colours].with_extremes(bad="0.6")
    axes.imshow(
        plane,
        colours,
        panel.norm,
        origin="upper",
        interpolation="nearest",
        extent=(left, right, high, low),
    )
    axes.set(ylabel=f"axis {shown[0]} ({unit})", xlabel=f"axis {shown[1]} ({unit})")
