"""The figure of a retrieval."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure, SubFigure

from ...common.figures import save_figure
from ..result import Retrieval
from ..validation.trust import Trust
from .patterns import Panel, draw_cuts, intensities


def plot_retrieval(result: Retrieval, path: Path | str, overwrite: bool = False) -> None:
    """Save the magnitude, the phase, the pattern and the residual, in 3D as three slices of each;
    and the PRTF."""
    pattern, shown, rank = result.pattern, result.presented, result.object.ndim
    inside = np.argwhere(shown.support) - np.array(shown.support.shape) // 2
    reach = int(1.15 * abs(inside).max()) + 3 if len(inside) else max(shown.support.shape)
    box = tuple(slice(max(0, n // 2 - reach), n // 2 + reach) for n in shown.support.shape)
    x, support = shown.object[box], shown.support[box]
    photons, model = (
        values / result.photon_intensity for values in (pattern.intensity, result.model)
    )
    # Anscombe's transform gives Poisson counts a variance near 1.
    residual = np.ma.array(
        2 * (np.sqrt(photons + 3 / 8) - np.sqrt(model + 3 / 8)), mask=pattern.mask
    )
    spread = max(3.0, float(np.percentile(abs(residual.compressed()), 99)))
    widest = float(np.percentile(np.append(abs(np.angle(x[support])), 0), 97))
    colours, most = ("twilight", np.pi) if widest > np.pi / 2 else ("PuOr", max(0.1, widest))
    phase, sizes = np.ma.array(np.angle(x), mask=~support), pattern.voxel_size
    panels = [
        Panel("magnitude", abs(x).astype(float), "viridis", Normalize(0, abs(x).max() or 1), sizes),
        Panel("phase (rad)", phase, colours, Normalize(-most, most), sizes),
        intensities("pattern", pattern.intensity, pattern.mask),
        Panel("pattern − model (σ)", residual, "RdBu_r", Normalize(-spread, spread)),
    ]

    rows = 3 if rank == 3 else 1
    figure = Figure(figsize=(16, 3.3 + 3.2 * rows), layout="constrained")
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=[3.2 * rows, 2.3])[:, 0]
    for column, panel in zip(top.subplots(rows, len(panels), squeeze=False).T, panels, strict=True):
        draw_cuts(list(column), panel)
        if result.parasites is not None and panel.values.shape == pattern.shape:
            _outline(list(column), result.parasites)
    _draw_below(bottom, result, box)
    lines = [f"{pattern.name}: " * bool(pattern.name) + result.summary, result.trust.summary]
    lines += [f"NOT CONVERGED: {result.failure}"] if result.failure else []
    save_figure(figure, "\n".join(lines), path, overwrite, "red" if result.failure else "black")


def _outline(column: list[Axes], parasites: np.ndarray) -> None:
    """In 3D, as they are seen along each axis: few lie in the middle planes."""
    for axis, axes in enumerate(column):
        seen = np.pad(parasites.any(axis) if parasites.ndim == 3 else parasites, 1)
        rows, columns = (np.arange(n) - n // 2 for n in seen.shape)
        with_limits = {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}
        axes.contour(columns, rows, seen, [0.5], colors="limegreen", linewidths=1)
        axes.set(**with_limits)


def _draw_below(figure: SubFigure, result: Retrieval, box: tuple[slice, ...]) -> None:
    """The PRTF; the flux, if it varies; and the middle of a rival, if there is one."""
    count = 1 + (result.flux is not None) + 2 * (result.rival is not None)
    row = list(figure.subplots(1, count, squeeze=False)[0])
    _draw_prtf(row.pop(0), result.trust)
    if result.flux is not None:
        frames = np.arange(len(result.flux)) - len(result.flux) // 2
        row[0].plot(frames, result.flux, ".-")
        row.pop(0).set(xlabel="frame", ylabel="flux", ylim=(0, None))
    if result.rival is not None:
        x = result.presented.like(result.rival)[box]
        x = x[len(x) // 2] if x.ndim == 3 else x
        phase = np.ma.array(np.angle(x), mask=abs(x) <= 0.15 * abs(x).max())
        draw_cuts(row[:1], Panel("rival's magnitude", abs(x), "viridis", Normalize(0)))
        draw_cuts(
            row[1:], Panel("rival's phase (rad)", phase, "twilight", Normalize(-np.pi, np.pi))
        )


def _draw_prtf(axes: Axes, trust: Trust) -> None:
    axes.plot(trust.frequencies, trust.prtf, ".-", color="C0" if trust.converged else "0.6")
    axes.axhline(1 / np.e, color="0.5", linestyle="--")
    axes.set(xlabel=f"spatial frequency (cycles per {trust.unit})", ylabel="PRTF", ylim=(0, 1.15))
