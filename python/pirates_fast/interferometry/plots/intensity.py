"""The panels of a result that has only Stokes I."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, PowerNorm
from matplotlib.patches import Ellipse

from ...common.figures import log_scale
from ..result import Result
from .images import show_image

_SHOWN_FLUX = 0.9
_MARGIN, _LEAST_BEAMS = 1.4, 2.5  # half the view, over the reach of that flux and over the beam


def draw_intensity(panels: np.ndarray, result: Result) -> None:
    """The image; its environment, or its faint parts; and any ensemble's scatter."""
    i, pixel = result.stokes[0], result.image.pixel_mas
    if result.environment is None:
        show_image(panels[0], pixel, i, "I", "inferno", Normalize(0))
        show_image(panels[1], pixel, i, "I, square-root scale", "inferno", PowerNorm(0.5, 0))
    else:
        # A point outshines the dust's pixels by far; a resolved star has a surface to show.
        is_resolved = (result.star_diameter_mas or 0) > result.beam.major_mas
        deep = LogNorm(result.environment.max() / 30, i.max(), clip=True)
        show_image(panels[0], pixel, i, "I", "inferno", Normalize(0) if is_resolved else deep)
        show_image(panels[1], pixel, result.environment, "environment", "inferno", Normalize(0))
        panels[1].plot(0, 0, "*", color="cyan", markersize=9)
    if result.ensemble:
        show_image(panels[2], pixel, result.ensemble.std[0], "σ of I", "inferno", Normalize(0))
    for axes in panels:
        for east, north in _companion_places(result):
            axes.plot(east, north, "o", color="cyan", markersize=16, markerfacecolor="none")
        zoom(axes, result)


def zoom(axes: Axes, result: Result) -> None:
    """On the source, with the beam in a corner."""
    light = result.stokes[0] if result.environment is None else result.environment
    pixel, beam = result.image.pixel_mas, result.beam
    distances = pixel * abs(result.image.offsets).max(0).ravel()
    order = distances.argsort()
    within = light.ravel()[order].cumsum()
    reach = distances[order][np.searchsorted(within, _SHOWN_FLUX * within[-1])]
    field = (len(light) // 2 - 0.5) * pixel
    places = [far for place in _companion_places(result) if (far := abs(place).max()) < field]
    half = min(max(_MARGIN * max([reach, *places]), _LEAST_BEAMS * beam.major_mas), field)
    axes.set(xlim=(half, -half), ylim=(-half, half))
    corner = 0.93 * half - beam.major_mas / 2
    outline = Ellipse((corner, -corner), beam.minor_mas, beam.major_mas, angle=-beam.angle_deg)
    outline.set(fill=False, color="white")
    axes.add_artist(outline)


def draw_limits(axes: Axes, result: Result) -> None:
    assert result.limits
    log_scale(axes, "xy")
    axes.plot(*result.limits, color="0.3", label="would surely be found")
    if result.limits_3_sigma:
        axes.plot(*result.limits_3_sigma, color="0.6", linestyle="--", label="3σ of the noise")
    if result.companions:
        found = np.array([(x.separation_mas.value, x.ratio.value) for x in result.companions])
        axes.plot(*found.T, "o", color="tab:red", label="found")
    axes.set(title="companions", xlabel="separation (mas)", ylabel="flux ratio")
    lowest = (result.limits_3_sigma or result.limits).ratio.min()
    axes.set_ylim(10 ** np.floor(np.log10(lowest / 1.1)), 1.2)
    axes.legend(fontsize="small")


def _companion_places(result: Result) -> list[np.ndarray]:
    angles = (np.radians(x.angle_deg.value) for x in result.companions)
    pairs = zip(result.companions, angles, strict=True)
    return [x.separation_mas.value * np.array([np.sin(a), np.cos(a)]) for x, a in pairs]
