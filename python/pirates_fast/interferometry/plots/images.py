"""A map of the sky in a panel."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize


def show_image(
    axes: Axes, pixel_mas: float, image: np.ndarray, title: str, cmap: str, norm: Normalize
) -> None:
    low, high = (np.array([0, len(image)]) - len(image) // 2 - 0.5) * pixel_mas
    shown = axes.imshow(image, cmap, norm, origin="lower", extent=(-low, -high, low, high))
    axes.set(title=title, xlabel="east (mas)", ylabel="north (mas)")
    axes.label_outer()
    bar = axes.figure.colorbar(shown, cax=axes.inset_axes((1.02, 0, 0.04, 1)))
    if not isinstance(norm, LogNorm):
        bar.ax.ticklabel_format(scilimits=(0, 0))
        bar.ax.yaxis.set_offset_position("left")
