"""A baseline without a network: pixels under total variation, with the package's own loss."""

import torch

import pirates_fast as pf
from pirates_fast.interferometry.fitting.misfit import Misfit
from pirates_fast.interferometry.models.dirty_maps import cell_mas, first_look

SIZE, PIXEL_MAS, STEPS = 128, 2.0, 1500


def variation(images, floor):
    slopes = images.diff(dim=-2)[..., 1:] ** 2 + images.diff(dim=-1)[..., 1:, :] ** 2
    return (slopes.sum(0) + floor**2).sqrt().sum()


def reconstruct(observation, of_dust=0.1, of_polarisation=0.3, rate=0.03):
    """It is helped as the network is: it has an unpolarised disc of the size that V² gives, and
    dust whose polarisation starts azimuthal and cannot exceed its intensity."""
    model = pf.StokesObservables(observation.coverage, PIXEL_MAS, SIZE)
    misfit = Misfit.of(observation, observation.errors, model, torch.device("cpu"))
    data = (torch.tensor(x[None]) for x in (observation.values, observation.errors))
    look, cell = (
        first_look(observation.coverage, *data, torch.tensor([torch.nan])),
        cell_mas(observation.coverage),
    )
    level = look.dust_level * (PIXEL_MAS / cell) ** 2
    axis = (torch.arange(SIZE) - SIZE // 2) * PIXEL_MAS
    place = torch.complex(*torch.meshgrid(axis, axis, indexing="xy"))
    radius, azimuthal = place.abs(), place.sgn() ** 2
    pixels, size = (
        torch.zeros(3, SIZE, SIZE, requires_grad=True),
        torch.zeros(1, requires_grad=True),
    )
    optimiser = torch.optim.Adam([pixels, size], betas=(0.9, 0.99))
    for step in range(STEPS):
        dust = torch.nn.functional.softplus(pixels[0] - (radius / 70) ** 2)
        degree = torch.complex(pixels[1] + 0.3, 0.1 * pixels[2])
        polarised = dust * degree * (1 + degree.real**2 + degree.imag**2).rsqrt()
        limb = cell * look.star_radius * (0.03 * size).exp()
        star = torch.erfc(((radius - limb) / PIXEL_MAS).clamp(-6, 6))
        q, u = torch.view_as_real(level * polarised * azimuthal).unbind(-1)
        stokes = torch.stack([star / star.sum() + level * dust, q, u])
        if step % 10 == 0:
            misfit.soften(stokes, 0.015 * 15 ** -min(1, 3 * step / STEPS))
        penalty = of_dust * variation(dust[None], 0.01) + of_polarisation * variation(
            torch.view_as_real(polarised).movedim(-1, 0), 0.01
        )
        optimiser.zero_grad()
        (misfit(stokes) + penalty / len(misfit)).log().backward()
        optimiser.param_groups[0]["lr"] = rate * min(1, 2 - 2 * step / STEPS)
        optimiser.step()
    return pf.StokesImage(stokes.detach().numpy(), PIXEL_MAS)
