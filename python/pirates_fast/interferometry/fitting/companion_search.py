"""Where a companion would help most, and how faint a one would have been found.

About a fitted sky, a faint point changes the data linearly. One FFT gives that matched filter over
the whole field of view. Its peaks are then tested exactly, with the sky's own unknowns
marginalised. Rings of trial places give the filter's real noise, and so the detection limits.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...ops.gram import lower_gram
from ..data.observation import Coverage
from .chromatic import ChromaticObjective
from .posterior import factorised, solve
from .response import Response
from .unknowns import Unknowns

_THRESHOLD = 22.0  # in χ², beside the star; chance then finds a companion once in 1000 searches
_CHANCE_MARGIN = -10.0  # pure noise passes it in about one search of ten
_ABOVE_NEGATIVE = 2.0  # how much faster than the best negative peak the threshold rises
_WIDEST, _UNKNOWN_VIEW = 340.0, 50.0  # λ/B: at most, and without bandwidths or apertures
_SAMPLING = 3  # of the map, per λ/B
_INNER = 2.5  # λ/B within which every place is tested exactly
_NEAREST = 0.25  # λ/B from the star's limb
_PEAKS, _RINGS, _ANGLES = 32, 20, 24
_CHUNK_ENTRIES = 2**19


class Candidate(NamedTuple):
    east_mas: float
    north_mas: float
    ratio: float
    margin: float  # its gain in χ², over the threshold at its separation


class DetectionLimits(NamedTuple):
    """The flux ratio that passes the threshold, at nine in ten position angles."""

    separation_mas: np.ndarray
    ratio: np.ndarray


def view_radius_mas(coverage: Coverage) -> float:
    """As far as one aperture sees, or to where the median baseline's fringes are washed out."""
    widths = coverage.column("bandwidth") / coverage.column("wavelength")
    smearing = float(np.median(widths * coverage.frequency))
    radius = min(coverage.beam_mas, 1 / smearing if smearing else math.inf)
    resolution = coverage.resolution_mas
    radius = radius if radius < math.inf else _UNKNOWN_VIEW * resolution
    return float(np.clip(radius, _INNER * resolution, _WIDEST * resolution))


def threshold(separation: Tensor | float) -> Tensor:
    """In χ², at so many λ/B. It grows with the number of places that are as near."""
    return _THRESHOLD + 4 * torch.as_tensor(separation).log1p()


class CompanionSearch:
    """Of the places beyond `limb_mas` from the centre."""

    def __init__(self, objective: ChromaticObjective, limb_mas: float) -> None:
        coverage = objective.observation.coverage
        self._resolution, self.radius_mas = coverage.resolution_mas, view_radius_mas(coverage)
        self.nearest_mas = min(limb_mas + _NEAREST * self._resolution, self.radius_mas / 2)
        self._response = Response(objective)
        unknowns, residuals = Unknowns(objective), self._response.residuals.double()
        self._rows = self._response.to_unknowns(unknowns.tensors).double()
        self._factor = factorised(lower_gram(self._rows.T))
        step = solve(self._factor, (residuals @ self._rows + unknowns.get())[None])[0]
        self._residuals = residuals - self._rows @ step  # as if the fit had fully converged
        self._spectra = objective.likelihood.spectrum_count
        self._radii = torch.tensor(np.geomspace(self.nearest_mas, self.radius_mas, _RINGS)).float()
        angles = 2.399963 * torch.arange(_RINGS * _ANGLES).view(_RINGS, -1)  # the golden angle
        places = torch.view_as_real(torch.polar(self._radii[:, None].expand_as(angles), angles))
        sigmas, errors = self._test(places.view(-1, 2))
        self._errors = errors.view(_RINGS, -1)
        power = sigmas.view(1, _RINGS, -1).square().mean(2)
        self._noise = functional.avg_pool1d(power, 5, 1, 2, count_include_pad=False)[0].clamp(min=1)

    def needed(self, separation_mas: float) -> float:
        """The gain in χ² that makes a detection there, given what is left in the residuals.

        Noise beyond the errors is known from only so many spectra, so its tail is Student's. Faults
        also mimic companions of negative flux, and a real one must stand well above those.
        """
        excess = float(np.interp(separation_mas, self._radii, self._noise)) - 1
        plain = float(threshold(separation_mas / self._resolution))
        of_noise = excess * self._spectra * math.expm1(plain / self._spectra)
        return plain + max(of_noise, _ABOVE_NEGATIVE * (self._negative_margin - _CHANCE_MARGIN))

    @cached_property
    def _negative_margin(self) -> float:
        return max((x.margin for x in self.candidates(1, sign=-1)), default=-math.inf)

    @property
    def limits(self) -> DetectionLimits:
        sigmas = torch.tensor([self.needed(radius) for radius in self._radii.tolist()]).sqrt()
        ratios = (sigmas * self._errors.quantile(0.9, 1)).clamp(max=1)
        return DetectionLimits(self._radii.double().numpy(), ratios.double().numpy())

    def candidates(self, count: int, sign: int = 1) -> list[Candidate]:
        """The best places that lie apart, best first."""
        pixel = self._resolution / _SAMPLING
        places = torch.cat([_square(round(_INNER * _SAMPLING)) * pixel, self._peaks(pixel, sign)])
        places = places[self._margins(places, sign)[0].argsort(descending=True)[: 2 * _PEAKS]]
        places = (places[:, None] + _square(1) * pixel / 3).view(-1, 2)
        margins, ratios = self._margins(places, sign)
        found: list[Candidate] = []
        while len(found) < count and margins.max() > -math.inf:
            best = int(margins.argmax())
            east, north = places[best].tolist()
            found.append(Candidate(east, north, float(ratios[best]), float(margins[best])))
            margins[(places - places[best]).norm(dim=1) < 0.7 * self._resolution] = -math.inf
        return found

    def _margins(self, places: Tensor, sign: int) -> tuple[Tensor, Tensor]:
        (sigmas, errors), radii = self._test(places), places.norm(dim=1)
        margins = sigmas**2 - threshold(radii / self._resolution)
        is_allowed = (sign * sigmas > 0) & (radii >= self.nearest_mas) & (radii <= self.radius_mas)
        return margins.where(is_allowed, -math.inf), sigmas * errors

    def _test(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """The significance of a point at each place, and the error of its flux."""
        response, pulls, powers = self._response, [], []
        for chunk in places.split(_CHUNK_ENTRIES // len(self._rows) + 1):
            changes = response.to_points(chunk).double()
            shared = torch.linalg.solve_triangular(
                self._factor, (changes @ self._rows).T, upper=False
            )
            powers.append(changes.square().sum(1) - shared.square().sum(0))
            pulls.append(-changes @ self._residuals)
        errors = torch.cat(powers).clamp(min=1e-6).rsqrt()
        return (torch.cat(pulls) * errors).float(), errors.float()

    def _peaks(self, pixel: float, sign: int) -> Tensor:
        """The highest maxima of the matched filter."""
        half = math.ceil(self.radius_mas / pixel)
        axis = torch.arange(-half, half + 1) * pixel
        radii = torch.hypot(axis[:, None], axis)
        typical = np.interp(radii, self._radii, self._errors.median(1).values)
        sigmas = self._matched_filter(pixel, half) * torch.from_numpy(typical).float()
        margins = (sign * sigmas).clamp(min=0) ** 2 - threshold(radii / self._resolution)
        margins[(radii < self.nearest_mas) | (radii > self.radius_mas)] = -math.inf
        middle, is_peak = margins[1:-1, 1:-1], margins[1:-1, 1:-1] > -math.inf
        for side in margins[2:, 1:-1], margins[:-2, 1:-1], margins[1:-1, 2:], margins[1:-1, :-2]:
            is_peak &= middle >= side
        best = middle[is_peak].topk(min(_PEAKS, int(is_peak.sum()))).indices
        return axis[is_peak.nonzero()[best] + 1]

    def _matched_filter(self, pixel: float, half: int) -> Tensor:
        """Σ residual × response, on (east, north). The uv points are spread bilinearly on a grid
        that is padded twofold, each as a short radial line for its bandwidth."""
        from scipy.fft import next_fast_len

        response, objective = self._response, self._response.objective
        with torch.enable_grad():
            change = torch.zeros_like(response.residuals, requires_grad=True)
            (pull,) = torch.autograd.grad(
                -response.weighted(change) @ self._residuals.float(), change
            )
        terms = (response.coefficients * pull * response.starlight).flatten()
        strengths = terms.new_zeros(len(objective.points)).index_add(
            0, objective.legs.flatten(), terms
        )
        size = next_fast_len(4 * half + 2)
        cells = terms.new_zeros(size * size)
        for node, weight in zip(*np.polynomial.legendre.leggauss(5), strict=True):
            at = objective.points * (1 + objective.widths[:, None] * node / 2) * pixel * size
            for corner in torch.cartesian_prod(*[torch.arange(2)] * 2):
                cell = at.floor().long() + corner
                share = (1 - (at - cell).abs()).prod(1) * weight / 2
                cells.index_add_(0, (cell % size) @ torch.tensor([size, 1]), strengths * share)
        index = torch.arange(-half, half + 1)
        image = torch.fft.fft(torch.fft.fft(cells.view(size, size))[:, index], dim=0)[index].real
        taper = (index / size).sinc() ** 2
        return image / taper / taper[:, None]


def _square(half: int) -> Tensor:
    return torch.cartesian_prod(*[torch.arange(-half, half + 1.0)] * 2)
