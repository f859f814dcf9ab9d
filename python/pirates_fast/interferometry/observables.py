"""The forward model: Stokes images to interferometric observables."""

import numpy as np
import torch
from torch import Tensor, nn

from ..common.errors import InputError, require_range
from ..ops.fringes import Fringes, Group
from ..ops.observables import ObservablesOp
from .masks import mask_coverage
from .observation import INTENSITY_BLOCKS, Coverage

MAX_SIZE = 4096
_ANALYSER_OFFSET = {"q": 0.0, "u": np.pi / 4}


def coverage_fringes(coverage: Coverage, pixel_mas: float) -> Fringes:
    """A coverage's fringes on pixels whose rows run north and whose columns run west."""
    return Fringes.collect(
        [
            Group(
                samples.legs[..., ::-1] * [pixel_mas, -pixel_mas],
                None if name in INTENSITY_BLOCKS else samples.angle + _ANALYSER_OFFSET[name[0]],
            )
            for name, samples in coverage.blocks.items()
        ]
    )


class StokesObservables(nn.Module):
    """Differentiable observables of Stokes images, in float32 or float64 on any device.

    With V = Σ I exp(-2πi (u east + v north) / λ) / Σ I, the vector holds V² and closure phases of
    I; then, for the beams H = I + Q and V = I - Q, V²(V) / V²(H) and the difference V - H of their
    closure phases; then the same for U. `slices` says where each block lies.

    Images are (..., 3, rows, columns), with rows running north, columns running west, and the
    phase centre on pixel n // 2. Stokes I alone, (..., 1, rows, columns), gives its two blocks.
    `backend="torch"` takes the pure-torch twin, which also has second derivatives.
    """

    def __init__(
        self,
        coverage: Coverage,
        pixel_mas: float,
        size: int | tuple[int, int],
        backend: str | None = None,
    ) -> None:
        super().__init__()
        rows, columns = np.broadcast_to(size, 2).tolist()
        require_range("the pixel size in mas", pixel_mas, 1e-9)
        for side in rows, columns:
            require_range("the image size", side, 1, MAX_SIZE)
            if not isinstance(side, int):
                raise InputError(f"the image size must be a whole number, not {side}")
        self.coverage, self.pixel_mas, self.size = coverage, pixel_mas, (rows, columns)
        self.slices = coverage.slices

        def op(part: Coverage, planes: int) -> ObservablesOp:
            return ObservablesOp(coverage_fringes(part, pixel_mas), planes, self.size, backend)

        intensity = coverage.within(INTENSITY_BLOCKS)
        self._intensity = op(coverage.select(intensity), 1) if intensity.any() else None
        self.op = op(coverage, 3) if coverage.polarised or not self._intensity else self._intensity

    @classmethod
    def from_mask(
        cls,
        mask: str | np.ndarray,
        wavelength: float,
        pixel_mas: float,
        size: int | tuple[int, int],
        *,
        angle_deg: float = 0.0,
        polarised: bool = True,
        backend: str | None = None,
    ) -> "StokesObservables":
        """For a bundled mask's name, or holes (n, 2). Holes and wavelength are in metres."""
        return cls(mask_coverage(mask, wavelength, angle_deg, polarised), pixel_mas, size, backend)

    def forward(self, stokes: Tensor) -> Tensor:
        if not isinstance(stokes, Tensor):
            raise InputError(f"expected a torch tensor, not {type(stokes).__name__}")
        planes = stokes.shape[-3] if stokes.ndim >= 3 else 0
        if planes == 1 and self._intensity is not None:
            return self._intensity(stokes)
        if planes == 3 and self.op is self._intensity:
            return self.op(stokes[..., :1, :, :])
        return self.op(stokes)

    def backend(self, device: torch.device | str = "cpu") -> str:
        """The code that serves a device: an instruction set, "cuda", or "torch"."""
        return self.op.backend(torch.device(device))
