"""The figure of an observation."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...common.figures import add_panels, colour_bar, new_figure, save_figure
from ...common.units import MAS
from ..data.observation import RATIO_BLOCKS, Coverage, Observation
from ..data.selection import wavelength_span
from .blocks import LABELS, MOST_POINTS, draw_bars, draw_block, off_scale, tame_limits, thinned


def plot_observation(
    observation: Observation, path: Path | str | None = None, overwrite: bool = False
) -> Figure:
    """Draw, and with a path save, the uv coverage, V² and phases against baseline, and ratios
    against its azimuth.

    Ratios are drawn in the instrument's frame, where a shell gives a cosine of twice the azimuth in
    Q and a sine in U, at every sky angle.
    """
    coverage = observation.coverage
    count = 1 + len(coverage.blocks)
    rows = 1 + (count > 3)
    columns = -(-count // rows)
    title = f"{observation.target.name}, {wavelength_span(coverage)}"
    figure = new_figure(5.3 * columns, 4.4 * rows, [title])
    panels = list(add_panels(figure, (rows, columns), (0.9, 0.6), (3.5, 3.5), (1.8, 0.9)).flat)
    _draw_uv(panels[0], coverage)
    ordered = sorted(coverage.blocks, key=lambda name: name.endswith("phase"))
    for axes, name in zip(panels[1:], ordered, strict=False):
        remark = (_draw_ratios if name in RATIO_BLOCKS else draw_block)(axes, observation, name)
        axes.set_title(f"{len(coverage.blocks[name])} points{remark}", fontsize="medium")
    for unused in panels[count:]:
        unused.remove()
    return save_figure(figure, path, overwrite)


def _draw_uv(axes: Axes, coverage: Coverage) -> None:
    blocks = coverage.blocks.values()
    places = np.concatenate([samples.legs @ [1, 1j] for samples in blocks], None) / MAS / 1e6
    colours = np.concatenate([s.wavelength.repeat(s.legs.shape[1]) for s in blocks])
    distinct = np.unique(places.round(4), return_index=True)[1]
    shown = distinct[:: 1 + len(distinct) // (3 * MOST_POINTS)]
    both, microns = np.hstack([places[shown], -places[shown]]), np.tile(1e6 * colours[shown], 2)
    if np.ptp(microns):
        points = axes.scatter(both.real, both.imag, 5, microns, cmap="turbo")
        colour_bar(points, axes.inset_axes((1.02, 0, 0.04, 1)), label="wavelength (µm)")
    else:
        axes.scatter(both.real, both.imag, 5, "0.3")
    reach = 1.08 * abs(both).max()
    u, v = ("u, east", "v, north") if coverage.on_sky else ("instrument's u", "instrument's v")
    axes.set(xlim=(reach, -reach), ylim=(-reach, reach), xlabel=f"{u} (Mλ)", ylabel=f"{v} (Mλ)")
    axes.set_aspect("equal")
    axes.set_title(f"λ/B = {coverage.resolution_mas:.3g} mas", fontsize="medium")


def _draw_ratios(axes: Axes, observation: Observation, name: str) -> str:
    part = thinned(observation.coverage.slices[name])
    samples = observation.coverage.blocks[name][np.arange(0, part.stop - part.start, part.step)]
    (u, v), values = samples.uv.T, observation.values[part]
    azimuth = (np.degrees(np.arctan2(v, u) + samples.angle) + 90) % 180 - 90
    if observation.errors is not None:
        draw_bars(axes, azimuth, values, observation.errors[part])
    axes.axhline(1, color="0.6", linewidth=0.8, zorder=0)
    points = axes.scatter(azimuth, values, 12, np.hypot(u, v), cmap="viridis")
    colour_bar(points, axes.inset_axes((1.02, 0, 0.04, 1)), label="baseline (m)")
    axes.set(xlabel="azimuth from the instrument's u (°)", ylabel=f"{LABELS[name]}, V² of V over H")
    axes.set(xticks=range(-90, 91, 45), ylim=tame_limits(values))
    return off_scale(axes, values)
