"""The forward model: Stokes images to interferometric observables."""

import numpy as np
import torch
from torch import Tensor, nn

from ...common.errors import InputError, require_range
from ...common.units import in_unit
from ...ops.fringes import Fringes, Group
from ...ops.observables import ObservablesOp
from ..data.masks import Mask, mask_coverage
from ..data.observation import INTENSITY_BLOCKS, Coverage
from .smearing import Blur, bands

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


class _Smeared:
    """An op for each fractional bandwidth, behind its blur."""

    def __init__(
        self,
        plain: ObservablesOp,
        coverage: Coverage,
        pixel_mas: float,
        found: list,
        backend: str | None,
    ) -> None:
        (planes, rows, columns), self._check, self._parts = plain.image_shape, plain.check, []
        for members, width in found:
            part, size = coverage.select(members), (rows, columns)
            blur = Blur(size, width, pixel_mas * part.frequency.max()) if width else None
            fringes = coverage_fringes(part, pixel_mas)
            self._parts.append(
                (blur, ObservablesOp(fringes, planes, blur.size if blur else size, backend))
            )
        self._order = torch.tensor(np.argsort(np.hstack([np.flatnonzero(m) for m, _ in found])))

    def __call__(self, stokes: Tensor) -> Tensor:
        self._check(stokes)
        values = torch.cat([op(blur(stokes) if blur else stokes) for blur, op in self._parts], -1)
        return values.index_select(-1, self._order.to(stokes.device))


def _with_smearing(
    op: ObservablesOp, coverage: Coverage, pixel_mas: float, backend: str | None
) -> ObservablesOp | _Smeared:
    found = bands(coverage, pixel_mas * max(op.image_shape[1:]) / 2)
    return _Smeared(op, coverage, pixel_mas, found, backend) if found[0][1] else op


class StokesObservables(nn.Module):
    """Differentiable observables of Stokes images, in float32 or float64 on any device.

    With V = Σ I exp(-2πi (u east + v north) / λ) / Σ I, the vector holds V² and closure phases of
    I; then, for the beams H = I + Q and V = I - Q, V²(V) / V²(H) and the difference V - H of their
    closure phases; then the same for U. `slices` says where each block lies.

    Images are (..., 3, rows, columns), with rows running north, columns running west, and the
    phase centre on pixel n // 2. Stokes I alone, (..., 1, rows, columns), gives its two blocks.
    Measurements with a bandwidth are smeared, if that matters in this field.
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
        pixel_mas = in_unit(pixel_mas, "mas", "the pixel size")
        rows, columns = np.broadcast_to(size, 2).tolist()
        require_range("the pixel size in mas", pixel_mas, 1e-9)
        for side in rows, columns:
            require_range("the image size", side, 1, MAX_SIZE)
            if not isinstance(side, int):
                raise InputError(f"the image size must be a whole number, not {side}")
        self.coverage, self.pixel_mas, self.size = coverage, pixel_mas, (rows, columns)
        self.slices = coverage.slices

        planes = 3 if coverage.polarised else 1
        self.op = ObservablesOp(coverage_fringes(coverage, pixel_mas), planes, self.size, backend)
        self._whole = self._intensity = _with_smearing(self.op, coverage, pixel_mas, backend)
        self.smeared = self._whole is not self.op
        if coverage.polarised and (intensity := coverage.within(INTENSITY_BLOCKS)).any():
            part = coverage.select(intensity)
            op = ObservablesOp(coverage_fringes(part, pixel_mas), 1, self.size, backend)
            self._intensity = _with_smearing(op, part, pixel_mas, backend)

    @classmethod
    def from_mask(
        cls,
        mask: Mask,
        wavelength: float,
        pixel_mas: float,
        size: int | tuple[int, int],
        *,
        angle_deg: float = 0.0,
        polarised: bool = True,
        backend: str | None = None,
    ) -> "StokesObservables":
        """For a bundled mask's name, a file of holes, or holes (n, 2). Lengths are in metres."""
        return cls(mask_coverage(mask, wavelength, angle_deg, polarised), pixel_mas, size, backend)

    def forward(self, stokes: Tensor) -> Tensor:
        if not isinstance(stokes, Tensor):
            raise InputError(f"expected a torch tensor, not {type(stokes).__name__}")
        planes = stokes.shape[-3] if stokes.ndim >= 3 else 0
        if planes == 1:
            return self._intensity(stokes)
        if planes == 3 and self.op.image_shape[0] == 1:
            return self._whole(stokes[..., :1, :, :])
        return self._whole(stokes)

    def backend(self, device: torch.device | str = "cpu") -> str:
        """The code that serves a device: an instruction set, "cuda", or "torch"."""
        return self.op.backend(torch.device(device))
