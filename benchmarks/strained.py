"""The manual's picture: one crystal as its strain grows, by shrinkwrap and by the default.

python benchmarks/strained.py docs/strained.png
"""

import sys

import numpy as np
import torch
from matplotlib.figure import Figure

import pirates_fast as pf
from pirates_fast.diffraction.analysis.comparison import aligned

RANGES = 1, 2, 4, 8, 12, 15  # of the phase, over π


def show(axes, x, level, title):
    """Hue is the phase, and opacity the magnitude."""
    opacity = (abs(x) / level).clip(0, 1).astype(float)
    axes.imshow(np.angle(x), "hsv", vmin=-np.pi, vmax=np.pi, alpha=opacity, interpolation="nearest")
    axes.set_title(title, fontsize=10)


if __name__ == "__main__":
    figure = Figure(figsize=(12, 8.6), layout="constrained")
    grid = figure.subplots(4, len(RANGES), subplot_kw={"xticks": [], "yticks": []})
    for column, turns in zip(grid.T, RANGES, strict=True):
        settings = {"outline": "winterbottom", "strain": "random", "phase_range": turns * np.pi}
        crystal = pf.make_crystal(pf.CrystalSettings(size=64, photons=1e7, **settings))
        column[0].imshow(np.log1p(crystal.data), "magma")
        column[0].set_title(f"{turns}π")
        show(column[1], crystal.truth, 1, "")
        for axes, method, rounds in (column[2], "hes", 1), (column[3], "auto", None):
            result = pf.retrieve(pf.Pattern(crystal.data, centred=True), method, rounds=rounds)
            x, error = (
                aligned(*map(torch.from_numpy, (result.object, crystal.truth))).numpy(),
                pf.object_error(result.object, crystal.truth),
            )
            level = np.linalg.norm(x) / np.linalg.norm(crystal.truth)
            show(axes, x, level, f"error {error:.2f}" + ", not converged" * (not result.converged))
    for axes, name in zip(grid[:, 0], ["pattern", "truth", "hes", "auto"], strict=True):
        axes.set_ylabel(name)
    figure.savefig(sys.argv[1], dpi=75)
