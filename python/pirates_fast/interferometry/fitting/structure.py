"""Whether residuals of Stokes I follow wavelength, baseline or time.

Scatter beyond the stated errors is usual, and the likelihood allows for it. A pattern means that
the model lacks something. Each test is of whole spectra, since their channels share errors.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data.binning import spectra
from ..data.observation import Observation, Samples

_SIGNIFICANT = 5.0  # σ
_GROSS = {"vis2": 0.04, "closure": 0.2}  # in |V| and radians: more than calibration usually misses
_NOTABLE = 0.25  # of that
_SCATTER = 2.5  # of that, for residuals with no pattern
_ERRORS = 2.0  # stated errors, which a pattern must also exceed
_NIGHT = 0.4  # days without data, which end one
_ADVICE = {
    "wavelength": "the source's shape may change with colour; try a narrower range of wavelengths",
    "baseline": "the model lacks some structure; try another model, a wider field or a start image",
    "time": "the source or the calibration changed; try the nights apart",
    "": "the data may be corrupt or of several stars; plot them, and leave out the bad ones",
}


class Structure(NamedTuple):
    size: float  # over what fails a fit
    description: str

    @property
    def is_gross(self) -> bool:
        return self.size > 1


def residual_structure(
    observation: Observation, model: np.ndarray, sigma: np.ndarray
) -> Structure | None:
    """The strongest pattern, if any is notable. `sigma` are the errors as they were fitted."""
    found, differences = [], observation.residuals(model)
    for name, part in observation.coverage.slices.items():
        # A V² changes by twice its visibility times that visibility's change.
        unit = 2 * np.sqrt(model[part].clip(1e-3)) if name == "vis2" else 1
        residuals, fitted = differences[part] / unit, sigma[part] / unit
        stated = 0 if observation.errors is None else np.median(observation.errors[part] / unit)
        sizes = dict(_patterns(observation.coverage.blocks[name], residuals, fitted))
        scatter = 1.48 * np.median(abs(residuals))
        for against, size in (sizes | {"": scatter / _SCATTER}).items():
            size /= max(_GROSS[name], _ERRORS * stated)
            if size > (_NOTABLE if against else 1):
                what = f"vary with {against}" if against else "are gross"
                found.append(Structure(size, f"the {name} residuals {what}: {_ADVICE[against]}"))
    return max(found, default=None)


def _patterns(
    samples: Samples, residuals: np.ndarray, errors: np.ndarray
) -> Iterator[tuple[str, float]]:
    """The root mean square of each that is significant."""
    from scipy.spatial import KDTree

    labels, weights = spectra(samples), 1 / (errors**2 + np.median(errors) ** 2)
    first, totals = np.unique(labels, return_index=True)[1], np.bincount(labels, weights)
    if len(first) < 3:
        return

    def mean(x: np.ndarray) -> np.ndarray:
        return np.bincount(labels, weights * x) / totals

    def if_significant(against: str, terms: np.ndarray, size: float) -> list[tuple[str, float]]:
        return [(against, size)] * bool(terms.sum() > _SIGNIFICANT * np.linalg.norm(terms))

    residuals = residuals.clip(*np.quantile(residuals, [0.02, 0.98]))
    means, trust = mean(residuals), totals / np.bincount(labels)
    trust /= trust.sum()
    colours = np.log(samples.wavelength)
    colours = colours - mean(colours)[labels]
    tilts = mean(residuals * colours) / (mean(colours**2) + 1e-12) ** 0.5
    tilts *= np.sign(trust @ tilts)
    yield from if_significant("wavelength", trust * tilts, float(trust @ tilts))

    days = np.unique(samples.mjd)
    night = np.searchsorted(days[1:][np.diff(days) > _NIGHT], samples.mjd[first], "right")
    weight, total = (np.bincount(night, x)[night] for x in (trust, trust * means))
    others = (total - trust * means) / (weight - trust + 1e-12)  # the rest of each one's night
    of_night = trust * (means - trust @ means) * (others - trust @ means) * (night.max() > 0)
    timed = if_significant("time", of_night, abs(of_night.sum()) ** 0.5)
    yield from timed

    means = means - others * bool(timed)
    places = samples.uv[first].reshape(len(first), -1)
    places = places * np.where(places[:, :1] < 0, -1, 1) if samples.uv.ndim == 2 else places
    nearest = KDTree(places).query(places, 2)[1]
    other = np.where(nearest[:, 1] == np.arange(len(first)), nearest[:, 0], nearest[:, 1])
    products = trust * means * means[other]
    yield from if_significant("baseline", products, abs(products.sum()) ** 0.5)
