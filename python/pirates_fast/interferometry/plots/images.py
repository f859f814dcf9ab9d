"""A map of the sky in a panel."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from ...common.figures import colour_bar


def show_image(
    axes: Axes, pixel_mas: float, image: np.ndarray, title: str, cmap: str, norm: Normalize
) -> None:
    low, high = (np.array([0, len(image)]) - len(image) // 2 - 0.5) * pixel_mas
    shown = axes.imshow(image, cmap, norm, origin="lower", extent=(-low, -high, low, high))
    axes.set_title(title)
    colour_bar(shown, axes.inset_axes((1.02, 0, 0.04, 1)))


def label_frame(panels: np.ndarray, on_sky: bool) -> None:
    """Label a grid of maps along its left and lower edges."""
    across, up = ("east", "north") if on_sky else ("instrument's u", "instrument's v")
    for (row, column), axes in np.ndenumerate(panels):
        is_left, is_lowest = column == 0, row == len(panels) - 1
        axes.set(xlabel=f"{across} (mas)" * is_lowest, ylabel=f"{up} (mas)" * is_left)
        axes.tick_params(labelleft=is_left, labelbottom=is_lowest)
