"""A baseline without a network, from public parts: pixels under total variation."""

import torch

import pirates_fast as pf

SIZE, PIXEL_MAS = 128, 2.0
LEVEL = 3e-5  # a dusty pixel's share of the flux


class Pixels(torch.nn.Module):
    """It is helped as the network is: its polarisation starts azimuthal, and cannot exceed I."""

    def __init__(self):
        super().__init__()
        self.values = torch.nn.Parameter(torch.zeros(3, SIZE, SIZE))

    def forward(self, grid):
        place = grid.north + 1j * grid.east
        dust = LEVEL * torch.nn.functional.softplus(self.values[0] - (place.abs() / 70) ** 2)
        degree = torch.complex(self.values[1] + 0.3, 0.1 * self.values[2])
        light = -dust * degree * (1 + degree.real**2 + degree.imag**2).rsqrt() * place.sgn() ** 2
        return torch.stack([dust, light.real, light.imag])


def settings():
    """The keywords of `reconstruct`."""
    variation = pf.TotalVariation(0.01 * LEVEL)
    return {
        "model": pf.Sky(pf.Star(), Pixels()),
        "regularisers": [
            (0.1 / LEVEL, lambda stokes: variation(stokes[:1])),
            (0.3 / LEVEL, lambda stokes: variation(stokes[1:])),
        ],
        "schedule": pf.Schedule(0.03, 1500, 500, 500, (0.015, 1e-3), 0.005),
    }
