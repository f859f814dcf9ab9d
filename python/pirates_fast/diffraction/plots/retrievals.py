"""The figure of a retrieval."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from ...common.figures import save_figure
from ..result import Retrieval
from ..trust import Trust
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
    _draw_prtf(bottom.subplots(), result.trust)
    lines = [f"{pattern.name}: " * bool(pattern.name) + result.summary, result.trust.summary]
    lines += [f"NOT CONVERGED: {result.failure}"] if result.failure else []
    save_figure(figure, "\n".join(lines), path, overwrite, "red" if result.failure else "black")


def _draw_prtf(axes: Axes, trust: Trust) -> None:
    axes.plot(trust.frequencies, trust.prtf, ".-")
    axes.axhline(1 / np.e, color="0.5", linestyle="--")
    axes.set(xlabel=f"spatial frequency (cycles per {trust.unit})", ylabel="PRTF", ylim=(0, 1.15))
