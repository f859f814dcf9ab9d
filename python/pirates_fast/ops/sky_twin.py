"""The sky kernel in pure torch. The sky's parts use the same functions, through autograd."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from ..common.profiles import cauchy_loss
from .sky_tables import DustTables, Measurements, SkyTables, StarTables

FAINT = 0.2  # of a typical cell's light; fainter dust is no less free to be polarised
CROSS_POLARISATION = 0.1  # Uφ / I for a unit of the network's third field
MAX_POLARISATION = 0.999  # leaves room for rounding
DARKENINGS = -1.0, 1.5  # the range of the linear coefficient


def darkened_radius(radius: Tensor, darkening: Tensor) -> Tensor:
    """The limb of a linearly darkened disc whose first lobe is that of a uniform one."""
    return radius * ((1 - darkening / 3) / (1 - 7 * darkening / 15)).sqrt()


def star_spectrum(star: StarTables, frequencies: Tensor, shape: Tensor, modes: Tensor) -> Tensor:
    """(..., 3, 2, points), real part first, of its `shape` (..., 5) and `modes` (..., 3, modes)."""
    size, darkening, softness, plus, cross = shape[..., None].unbind(-2)
    darkening, (u, v) = darkening.clamp(*DARKENINGS), frequencies.T
    radius = darkened_radius(size.exp() / 2, darkening)
    east = radius * ((1 + plus) * u + cross * v) + 1e-9
    north = radius * (cross * u + (1 - plus) * v) + 1e-9
    phase = (-2 * math.pi * torch.hypot(east, north))[..., None] * star.along
    radial = torch.stack([phase.cos(), phase.sin()], -3) @ star.projections
    angle = torch.atan2(north, east)[..., None] * star.turns.abs() - math.pi / 2 * (star.turns < 0)
    shapes = radial.index_select(-1, star.orders) * angle.cos().unsqueeze(-3)
    spectrum = torch.einsum("...sm,...cpm->...scp", star.strengths * modes, shapes)
    disc = torch.lerp(radial[..., 0, :, 0], radial[..., 0, :, -1], darkening) / (1 - darkening / 3)
    taper = (-0.5 * (math.pi * softness * size.exp()) ** 2 * (u**2 + v**2)).exp()
    disc = functional.pad(disc[..., None, None, :], (0, 0, 0, 1, 0, 2))
    return taper[..., None, None, :] * (spectrum + disc)


def point_spectrum(frequencies: Tensor, ratio: Tensor, place_mas: Tensor) -> Tensor:
    """(..., 2, points), of a flux (...) at a place (..., 2)."""
    phase = -2 * math.pi * place_mas @ frequencies.T
    return ratio[..., None, None] * torch.stack([phase.cos(), phase.sin()], -2)


def density(brightness: Tensor) -> Tensor:
    """The dust's light for the network's first field, over that of a typical cell."""
    return functional.softplus((2 * brightness - 1).clamp(min=-25))


def polarised_light(
    dust: Tensor, azimuthal: Tensor, cross: Tensor, pattern: Tensor
) -> tuple[Tensor, Tensor]:
    """Q and U, within the dust's I. `pattern` (2, n, n) holds those of a unit Qφ."""
    light = MAX_POLARISATION * dust * (1 + azimuthal**2 + cross**2).rsqrt()
    azimuthal, cross = light * azimuthal, light * cross
    return azimuthal * pattern[0] - cross * pattern[1], azimuthal * pattern[1] + cross * pattern[0]


def dust_drift(dust: DustTables, weights: Tensor, biases: Tensor) -> Tensor:
    """Pixels (..., 3, n, n) from weights (..., 3, features) and biases (..., 3, waves, waves)."""
    fields = dust.cosines @ (dust.spectrum * biases) @ dust.cosines.T
    fields = fields + (weights @ dust.basis.flatten(1)).view_as(fields)
    return dust.spline @ fields @ dust.spline.T


def paint_dust(maps: Tensor, drift: Tensor, scalars: Tensor) -> Tensor:
    """I, Q and U (..., 3, n, n), with I ≥ √(Q² + U²).

    The drift is in units of the first image's light. If brighter dust made it cheaper, the best
    fit would inflate the dust to save on the prior.
    """
    brightness, azimuthal, cross, first, haze, sideways, flux = maps[:7]
    unpolarised, log_polarised, twist = scalars[..., None, None].unbind(-3)
    brighter, more_azimuthal, more_cross = drift.unbind(-3)
    dust = density(brightness + haze * brighter)
    share = sideways * (first + FAINT) / (dust + FAINT)
    cos, sin = log_polarised.exp() * (2 * twist).cos(), log_polarised.exp() * (2 * twist).sin()
    q, u = polarised_light(
        flux * dust,
        cos * azimuthal - sin * cross + share * more_azimuthal,
        sin * azimuthal + cos * cross + share * CROSS_POLARISATION * more_cross,
        maps[7:],
    )
    # How much light goes with the polarisation is the prior's least certain guess.
    least = (q**2 + u**2 + 1e-30).sqrt() / MAX_POLARISATION
    return torch.stack([(flux * (dust + unpolarised * first)).maximum(least), q, u], -3)


def student_loss(residuals: Tensor, tail: float) -> Tensor:
    """−2 log of Student's t with `tail` degrees of freedom."""
    return (tail + 1) * cauchy_loss(residuals, math.sqrt(tail))


def chords(differences: Tensor, is_phase: Tensor) -> Tensor:
    """A phase's difference becomes its chord, which has no jump at ±π."""
    return torch.where(is_phase, 2 * (differences / 2).sin(), differences)


def occam_term(leverages: Tensor, powers: Tensor, least_power: float, flux: Tensor) -> Tensor:
    """The part of the Occam factor that depends on V² (..., points) and on the flux (...)."""
    return -((powers + least_power) * flux[..., None] ** 2).log() @ leverages


def twin_light(sky: SkyTables, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The image (batch, 3, n, n), the analytic spectrum (batch, 3, 2, points) and the gains."""
    unknown = functional.pad(x, (1, 0)).index_select(1, sky.source + 1)
    values = sky.prior[0] + sky.prior[1] * torch.where(sky.source < 0, sky.held, unknown)
    shape, modes, companions, scalars, weights, biases, gains = values.split(sky.sections, 1)
    analytic = star_spectrum(sky.star, sky.frequencies, shape, modes.unflatten(1, (3, -1)))
    if len(sky.places):
        own = companions.unflatten(1, (-1, 3))
        points = point_spectrum(sky.frequencies, own[..., 0].exp(), sky.places + own[..., 1:])
        analytic = analytic + functional.pad(points.sum(1, keepdim=True), (0, 0, 0, 0, 0, 2))
    if sky.dust:
        biases = biases.unflatten(1, (3, *sky.dust.spectrum.shape))
        drift = dust_drift(sky.dust, weights.unflatten(1, (3, -1)), biases)
        image = paint_dust(sky.dust.maps, drift, scalars)
        image = image if sky.polarised else functional.pad(image[:, :1], (0, 0, 0, 0, 0, 2))
    else:
        image = x.new_zeros(len(x), 3, sky.size, sky.size)
    return image, analytic, functional.pad(gains, (1, 0)).exp()


def twin_misfit(sky: SkyTables, data: Measurements) -> Callable[[Tensor], Tensor]:
    """−2 log posterior (batch,), as a function of the unknowns."""
    observables, count = data.outputs.twin(data.values), len(data.values)
    is_phase = torch.from_numpy(data.outputs.fringes.is_phase[:count]).to(data.values.device)

    def misfit(x: Tensor) -> Tensor:
        image, analytic, gains = twin_light(sky, x)
        predicted, powers = observables(image, analytic).tensor_split([count], 1)
        differences = chords(gains.index_select(1, data.group) * predicted - data.values, is_phase)
        residuals = data.precision * differences + (0 if data.noise is None else data.noise)
        flux = image[:, 0].sum((1, 2)) + analytic[:, 0, 0, 0]
        occam = occam_term(data.leverages, powers, data.least_power, flux)
        away = x if data.centres is None else x - data.centres
        return student_loss(residuals, data.tail) @ data.counts + occam + away.square().sum(1)

    return misfit
