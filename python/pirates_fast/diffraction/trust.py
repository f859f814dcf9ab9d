"""The figures by which an object is judged."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Trust:
    """Log-likelihoods are Poisson deviances per pixel: lower is better."""

    llk: float
    free_llk: float  # of the pixels that were held out
    mode_weights: np.ndarray  # the share of the aligned starts' energy in each of their modes
    frequencies: np.ndarray  # of the PRTF's shells, in cycles per unit
    prtf: np.ndarray
    unit: str  # nm, or pixel if the voxel size is unknown
    converged: bool = True

    @property
    def resolution(self) -> float:
        """The full period, in `unit`, at which the PRTF first falls to 1/e; else the shortest.
        It is NaN for an object that has not converged."""
        if not self.converged:
            return np.nan
        frequency, prtf = self.frequencies, self.prtf
        fallen = np.flatnonzero((prtf < 1 / np.e) & (np.maximum.accumulate(prtf) >= 1 / np.e))
        if not len(fallen):
            return float(1 / frequency[-1]) if (prtf >= 1 / np.e).any() else np.inf
        around = [fallen[0], fallen[0] - 1]
        return float(1 / np.interp(1 / np.e, prtf[around], frequency[around]))

    @property
    def summary(self) -> str:
        unit = "pixels" if self.unit == "pixel" else self.unit
        limit = " or finer" * bool(self.prtf[-1] >= 1 / np.e)
        resolution = f"; PRTF resolution {self.resolution:.3g} {unit}{limit}" * self.converged
        return (
            f"free log-likelihood {self.free_llk:.4g} (fitted {self.llk:.4g}); "
            f"first mode {self.mode_weights[0]:.1%} of {len(self.mode_weights)} starts{resolution}"
        )
