"""Images that are painted, pixel by pixel, from smooth Gaussian fields."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .gaussian import Gaussians
from .grid import Grid
from .part import Figure, Part, Tangents
from .points import Points

_CHUNK = 256  # points whose waves are held at once


class FieldImage(Part):
    """Each field is a sum of cosines over a square of `field_mas`, whose amplitudes fall as
    1 / (1 + (k × length)²), and of any `patterns`. A subclass says how fields become light."""

    strengths: Tensor
    kept: Tensor
    amplitudes: Gaussians
    weights: Gaussians

    def make_fields(
        self,
        grid: Grid,
        modes: int,
        length_mas: float,
        priors: Sequence[dict[str, float]],
    ) -> None:
        """With so many cosines along an axis, and a `Gaussian`'s keywords for each field."""
        self.grid, self.modes, self.field_mas = grid, modes, grid.size * grid.pixel_mas
        number = torch.arange(float(modes))
        number = torch.hypot(number[:, None], number).flatten()
        self.register_buffer("kept", (number < modes).nonzero()[:, 0])
        strengths = 1 / (1 + (math.pi * length_mas / self.field_mas * number[self.kept]) ** 2)
        self.register_buffer("strengths", strengths / strengths.norm())
        self.amplitudes = Gaussians(len(self.kept), priors)
        self.weights = Gaussians()

    def paint(self, fields: Tensor, grid: Grid) -> Tensor:
        """The image (1 or 3, n, n). Each pixel may depend only on its own `fields`."""
        raise NotImplementedError

    def patterns(self, grid: Grid) -> Tensor:
        """Maps (patterns, n, n), of which each field takes its `weights`."""
        raise NotImplementedError

    def fit_grid(self, points: Points) -> Grid:
        return self.grid

    def waves(self, grid: Grid) -> Tensor:
        """The cosines (size, modes), each of unit mean square."""
        number = torch.arange(self.modes)
        waves = (math.pi * (grid.north / self.field_mas + 0.5) * number).cos()
        return waves * (1 + (number > 0)).sqrt()

    def fields(self, grid: Grid) -> Tensor:
        amplitudes, waves = torch.stack([x() for x in self.amplitudes]), self.waves(grid)
        square = amplitudes.new_zeros(len(amplitudes), self.modes**2)
        square = square.index_copy(1, self.kept, self.strengths * amplitudes)
        fields = waves @ square.view(-1, self.modes, self.modes) @ waves.T
        if not self.weights:
            return fields
        weights = torch.stack([x() for x in self.weights])
        return fields + torch.tensordot(weights, self.patterns(grid), 1)

    def forward(self, grid: Grid) -> Tensor | tuple[Tensor, Tensor]:
        return self.paint(self.fields(grid), grid)

    def figures(self) -> dict[str, Figure]:
        return {}

    def tangents(self, points: Points) -> list[Tangents]:
        """Those of the cosines leave out bandwidth smearing, which only a gradient needs."""
        grid, colours = self.grid, self.colours(points).float()
        with torch.enable_grad():
            fields = self.fields(grid).detach().requires_grad_()
            slopes = [
                torch.autograd.grad(plane.sum(), fields, retain_graph=True)[0].float()
                for plane in self.paint(fields, grid)[: points.planes]
            ]
        of_fields, found = torch.stack(slopes, 1), []  # (fields, planes, n, n)
        spectra = self._of_cosines(of_fields, points) * colours
        for gaussian, own in zip(self.amplitudes, spectra, strict=True):
            scale = gaussian.spread * self.strengths[:, None, None]
            found.append(Tangents([gaussian.whitened], own * scale))
        for gaussian, own in zip(self.weights, of_fields, strict=False):
            changes = points.transform(self.patterns(grid)[:, None] * own, grid, torch.float32)
            found.append(Tangents([gaussian.whitened], changes * (gaussian.spread * colours)))
        done = {id(x.parameters[0]) for x in found}
        rest = [x for x in self.parameters() if x.requires_grad and id(x) not in done]
        return found + self.differences(rest, points)

    def _of_cosines(self, maps: Tensor, points: Points) -> Tensor:
        """The transforms (fields, modes, planes, points) of maps (fields, planes, n, n) times each
        pair of cosines. Both the cosines and the Fourier waves separate into rows and columns."""
        grid, size, waves, found = self.grid, self.grid.size, self.waves(self.grid).T, []
        by_row = maps.permute(2, 0, 1, 3).reshape(size, -1)
        for east, north in points.frequencies.T.float().split(_CHUNK, 1):
            down, across = -2 * math.pi * north[:, None] * grid.north.T, east[:, None] * grid.east
            down = torch.stack([down.cos(), down.sin()])[:, :, None] * waves
            half = torch.complex(*(down @ by_row)).view(len(east), -1, size)
            whole = half @ ((-2j * math.pi * across).exp()[:, :, None] * waves.T)
            whole = whole.view(len(east), self.modes, *maps.shape[:2], self.modes)
            found.append(
                whole.permute(2, 1, 4, 3, 0)[:, self.kept // self.modes, self.kept % self.modes]
            )
        return torch.cat(found, -1)
