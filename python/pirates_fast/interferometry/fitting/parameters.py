"""The table of a sky's parameters, with errors that allow for the skies that fit nearly as well."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..sky.part import Figure, Part
from ..sky.points import Points
from .laplace import Fit
from .model import Model

_LEVELS = 2.0, 4.0  # σ, at each of which an error must cover the rival skies
_BOUNDED = 3.0  # a size that is under so many errors is only a limit
_MOST_FILTERS = 8  # at each of which the dust's share is listed
# What all the dust takes from its brightest part.
_OF_DUST = "radius_mas", "grain_radius_nm", "slope", "temperature_k"
_WITH_RIVALS = "star", "dust", "background"


class Parameter(NamedTuple):
    """A row of the table. A name that ends in `_limit` is a 3σ upper limit, and has no error."""

    part: str
    name: str
    value: float
    error: float
    unit: str = ""


def parameters_of(
    model: Model, fit: Fit | None = None, rivals: Sequence[Fit] = ()
) -> list[Parameter]:
    """Errors need its `fit`. At n σ, a rival whose cost is higher by Δ allows its own value, give
    or take √(n² − Δ) of its errors."""
    rows = _rows(model, fit)
    for rival in rivals:
        behind = max(rival.cost - fit.cost, 0) if fit else math.inf
        if behind >= _LEVELS[-1] ** 2:
            continue
        for key, other in _rows(rival.model, rival, _WITH_RIVALS).items():
            if key in rows and other.name != "position_angle_deg":
                apart = abs(other.value - rows[key].value)
                reach = (
                    (apart + other.error * (n**2 - behind) ** 0.5) / n
                    for n in _LEVELS
                    if n**2 > behind
                )
                rows[key] = rows[key]._replace(error=max(rows[key].error, *reach))
    found = []
    for row in rows.values():
        if (whole := rows.get(("dust", row.name))) and whole.value == row.value:
            row = row._replace(error=whole.error)  # one figure has one error
        found.append(row)
        if row.name == "diameter_mas" and row.value < _BOUNDED * row.error:
            limit = row.value + _BOUNDED * row.error
            found.append(Parameter(row.part, "diameter_mas_limit", limit, math.nan, row.unit))
    return found


def other_grains(found: Sequence[Parameter], ties: Sequence[Fit]) -> list[Parameter]:
    """A second solution for the grains' radius, from the best of these skies that has one."""
    key = "dust", "grain_radius_nm"
    for best in (row for row in found if row[:2] == key):
        for rival in ties:
            other = _rows(rival.model, rival, ["dust"]).get(key)
            if other and abs(other.value - best.value) > 2 * other.error:
                return [other._replace(name="other_grain_radius_nm")]
    return []


@torch.enable_grad()
def _rows(
    model: Model, fit: Fit | None, only: Sequence[str] = ()
) -> dict[tuple[str, str], Parameter]:
    sky, points = model.sky, model.points
    lights = {part: part.visibilities(points) for part in sky.members}
    fluxes = {part: part.flux(light) for part, light in lights.items()}
    total, figures, last = _total(fluxes.values()), {}, len(points.wavelengths) - 1
    for label, part in zip(sky.labels, sky.members, strict=True):
        own = part.figures() | {"share": Figure(fluxes[part] / total)}
        for name, value in (part.spectrum.figures() if part.spectrum else {}).items():
            own[name] = Figure(value, "K" * name.endswith("_k"))
        if "slope" in own and points.planes == 3:  # that of all its light, whatever the cause
            (blue, red), ends = lights[part][0, [1, last]].abs().log(), points.wavelengths.log()
            own["slope"] = Figure((red - blue) / (ends[last] - ends[1]))
        figures[label] = own
    if dust := sorted(sky.having("dust"), key=lambda part: -fluxes[part].item()):
        brightest = figures[sky.labels[sky.members.index(dust[0])]]
        whole = {"share": Figure(_total(fluxes[part] for part in dust) / total, positive=True)}
        if points.planes == 3 and 2 <= last <= _MOST_FILTERS:
            for k, colour in list(enumerate(points.wavelengths.tolist()))[1:]:
                each = {part: part.flux(light[:, k:]) for part, light in lights.items()}
                share = _total(each[part] for part in dust) / _total(each.values())
                whole[f"share_at_{1e9 * colour:.4g}nm"] = Figure(share, positive=True)
                if not only:
                    degree = _azimuthal_degree(dust, points, k)
                    whole[f"polarisation_at_{1e9 * colour:.4g}nm"] = Figure(degree)
        figures["dust"] = whole | {name: brightest[name] for name in _OF_DUST if name in brightest}
    return {
        (part, name): Parameter(part, name, x.value.item(), _error(fit, x, name), x.unit)
        for part, own in figures.items()
        for name, x in own.items()
        if not only or part in only
    }


def _azimuthal_degree(dust: Sequence[Part], points: Points, colour: int) -> Tensor:
    """Σ Qφ / Σ I of these parts, at this place among the wavelengths."""
    fluxes = [part.visibilities(points)[0, colour].real for part in dust]
    degrees = [part.azimuthal_degree(points, colour) for part in dust]
    return _total(x * y for x, y in zip(fluxes, degrees, strict=True)) / _total(fluxes)


def _total(fluxes: Iterable[Tensor]) -> Tensor:
    return torch.stack([flux.double() for flux in fluxes]).sum()


def _error(fit: Fit | None, figure: Figure, name: str) -> float:
    """Half the way to its upper 2σ bound, if it is Gaussian in its logarithm or its logit."""
    if fit is None:
        return math.nan
    value, error = figure.value.item(), fit.error(figure.value)
    if not (figure.positive and value > 0):
        return error
    if not name.startswith("share"):
        return value * math.expm1(min(2 * error / value, 6)) / 2
    odds = value / (1 - value + 1e-12)
    step = math.exp(min(2 * error * (1 + odds) / value, 20))
    return max(abs(x / (1 + x) - value) for x in (odds * step, odds / step)) / 2
