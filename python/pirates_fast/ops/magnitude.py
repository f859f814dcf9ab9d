"""The oversampled Fourier magnitude loss as a differentiable torch function, and its projection."""

from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.autograd.function import once_differentiable

from ..common.errors import InputError, require_range
from .backends import TWIN, choose_backend
from .magnitude_native import Mix, NativeMagnitude, lanes_on
from .magnitude_plan import plan_axes
from .magnitude_twin import MagnitudeTwin
from .registry import define, enrol, owner_of

LEAST_BACKGROUND = 1e-9  # of the mean intensity: keeps the Poisson likelihood finite
GRADIENT: Mix = (0.0, 2.0, 0.0, 0.0)


class MagnitudeLoss:
    """Σ weights (|Y| − amplitudes)², where Y is the unitary FFT of the zero-padded object.

    `amplitudes` and `weights` are 2D or 3D, in FFT order, and are copied: they get no gradient. A
    pixel of weight 0 is free, whatever its amplitude. Objects are complex, no larger than the
    pattern, and may have leading batch axes, which the loss keeps.

    With `poisson`, each pixel gives m − n + n log(n / m) instead: the negative log-likelihood of
    n = amplitudes² counts under the model m = |Y|² + background, less its least value.
    """

    def __init__(
        self,
        amplitudes: Tensor | ArrayLike,
        weights: Tensor | ArrayLike | None = None,
        *,
        poisson: bool = False,
        background: float = 0.0,
        backend: str | None = None,
    ) -> None:
        self._amplitudes, self._weights = _checked_data(amplitudes, weights)
        self.shape = tuple(self._amplitudes.shape)
        require_range("the background", background, 0)
        if background and not poisson:
            raise InputError("a background needs poisson=True")
        mean = float(self._amplitudes.square().mean())
        self._background = max(background, LEAST_BACKGROUND * (mean or 1)) if poisson else None
        self._requested = backend
        choose_backend(torch.device("cpu"), backend)
        self._register()

    def _register(self) -> None:
        self._natives: dict[tuple[Any, ...], NativeMagnitude | None] = {}
        self._twins: dict[tuple[torch.dtype, torch.device], MagnitudeTwin] = {}
        self._id = enrol(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_natives": {}, "_twins": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._register()

    def __call__(self, x: Tensor) -> Tensor:
        if not isinstance(x, Tensor):
            raise InputError(f"expected a torch tensor, not {type(x).__name__}")
        if torch.compiler.is_compiling():
            return _Compiled.apply(x, self._id, len(self.shape))
        native = self._native(x)
        if native is None:
            return self._twin(x)(x) if x.numel() else x.real.sum(self._twin(x).axes)
        if (x.requires_grad and torch.is_grad_enabled()) or unpack_dual(x).tangent is not None:
            return _Eager.apply(x, self)
        return native.run(_plain(x), None, GRADIENT, None, 1)

    def loss_and_gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each object's loss, and the gradient that `backward` would give, without autograd."""
        x = _plain(x)
        gradient = torch.empty_like(x)
        return self._run(x, gradient, GRADIENT), gradient

    def project(self, x: Tensor) -> Tensor:
        """x less half the gradient.

        Under the amplitude loss, with weights of 0 and 1, that gives the transform the measured
        amplitudes and keeps its phases; the result is cropped to the shape of x.
        """
        x = _plain(x)
        projected = torch.empty_like(x)
        self._run(x, projected, (1.0, -1.0, 0.0, 0.0))
        return projected

    def iterate(
        self,
        x: Tensor,
        support: Tensor | ArrayLike,
        keep: float = 0.0,
        gain: float = 0.0,
        steps: int = 1,
    ) -> Tensor:
        """Run a projection algorithm in place, and return the loss of x before the last step.

        Each step gives p = project(x) where the support is 1, and keep x + gain p where it is 0.
        Error reduction has (keep, gain) = (0, 0), HIO (1, −β), and RAAR (β, 1 − 2β).
        """
        require_range("the number of steps", steps, 1, 2**31 - 1)
        if x.requires_grad or _plain(x).data_ptr() != x.data_ptr():
            raise InputError("iterate works in place, on a contiguous tensor without gradients")
        support = torch.as_tensor(support, dtype=x.dtype.to_real(), device=x.device)
        if not all(
            n in (1, m) for n, m in zip_longest(support.shape[::-1], x.shape[::-1], fillvalue=1)
        ):
            raise InputError(
                f"the support has shape {tuple(support.shape)}, but x {tuple(x.shape)}"
            )
        support = _plain(support.expand_as(x))
        torch.autograd.graph.increment_version(x)
        return self._run(x, x, (1.0, -1.0, keep + gain, -gain), support, steps)

    def backend(self, x: Tensor) -> str:
        """The name of the code that serves this object."""
        return choose_backend(x.device, self._requested) if self._native(x) else TWIN

    def _run(
        self, x: Tensor, out: Tensor, mix: Mix, support: Tensor | None = None, repeats: int = 1
    ) -> Tensor:
        native = self._native(x)
        if native:
            return native.run(x, out, mix, support, repeats)
        if not x.numel():
            return self(x)
        inside = 1.0 if support is None else support
        of_x, of_r = (mix[k + 2] + (mix[k] - mix[k + 2]) * inside for k in range(2))
        for _ in range(repeats):
            loss, r = self._twin(x).residual(x)
            torch.add(of_x * x, of_r * r, out=out)
        return loss

    def _native(self, x: Tensor) -> NativeMagnitude | None:
        """The kernel for objects like x, or None if the twin serves them."""
        key = x.shape[-len(self.shape) :], x.dtype, x.device, x.layout
        if key not in self._natives:
            self._check(x)
            backend, axes = choose_backend(x.device, self._requested), plan_axes(key[0], self.shape)
            lanes = [0] if backend == TWIN else lanes_on(backend, axes, x.dtype, x.device)
            self._natives[key] = (
                NativeMagnitude(backend, self._new_twin(x), axes, lanes) if all(lanes) else None
            )
        return self._natives[key]

    def _twin(self, x: Tensor) -> MagnitudeTwin:
        if (x.dtype, x.device) not in self._twins:
            self._twins[x.dtype, x.device] = self._new_twin(x)
        return self._twins[x.dtype, x.device]

    def _new_twin(self, x: Tensor) -> MagnitudeTwin:
        real = x.dtype.to_real()
        with torch.inference_mode(False):
            weights = None if self._weights is None else self._weights.to(real).to(x.device)
            return MagnitudeTwin(self._amplitudes.to(real).to(x.device), weights, self._background)

    def _check(self, x: Tensor) -> None:
        if x.dtype not in (torch.complex64, torch.complex128) or x.layout != torch.strided:
            raise InputError(f"expected a dense complex64 or complex128 object, not {x.type()}")
        sizes = x.shape[-len(self.shape) :]
        if len(sizes) < len(self.shape) or not all(
            0 < size <= most for size, most in zip(sizes, self.shape, strict=True)
        ):
            raise InputError(
                f"an object of shape {tuple(x.shape)} does not fit a pattern of shape {self.shape}"
            )


def _plain(x: Tensor) -> Tensor:
    """Contiguous, and without torch's lazy conjugation or negation."""
    return x.detach().resolve_conj().resolve_neg().contiguous()


def _checked_data(
    amplitudes: Tensor | ArrayLike, weights: Tensor | ArrayLike | None
) -> tuple[Tensor, Tensor | None]:
    """Copies in floating point, with the amplitudes of free pixels set to zero."""

    def copy(name: str, values: Tensor | ArrayLike) -> Tensor:
        if not isinstance(values, Tensor):
            values = np.asarray(values)
            values = torch.from_numpy(values.astype(np.result_type(values, np.float64), order="C"))
        if values.is_complex():
            raise InputError(f"the {name} must be real")
        with torch.inference_mode(False):
            return values.detach().to(torch.promote_types(values.dtype, torch.float32), copy=True)

    def require_usable(name: str, values: Tensor) -> None:
        least, most = values.aminmax()
        if not (least >= 0 and most < torch.inf):
            raise InputError(f"the {name} must be finite and not negative")

    amplitudes = copy("amplitudes", amplitudes)
    if amplitudes.ndim not in (2, 3) or not amplitudes.numel():
        raise InputError(f"the amplitudes must be 2D or 3D, not of shape {tuple(amplitudes.shape)}")
    if weights is not None:
        weights = copy("weights", weights)
        if weights.shape != amplitudes.shape:
            shapes = f"{tuple(weights.shape)}, but the amplitudes {tuple(amplitudes.shape)}"
            raise InputError(f"the weights have shape {shapes}")
        require_usable("weights", weights)
        amplitudes.masked_fill_((weights == 0).to(amplitudes.device), 0)
    require_usable("amplitudes", amplitudes)
    return amplitudes, weights


def _scaled(gradient: Tensor, cotangent: Tensor) -> Tensor:
    return gradient * cotangent.view(cotangent.shape + (1,) * (gradient.ndim - cotangent.ndim))


class _Eager(torch.autograd.Function):
    """The gradient comes with the loss, while the transform is still in the cache."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, owner: MagnitudeLoss) -> Tensor:
        loss, ctx.gradient = owner.loss_and_gradient(x)
        return loss

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor, None]:
        if torch.is_grad_enabled():
            raise RuntimeError('second derivatives need backend="torch"')
        return _scaled(ctx.gradient, cotangent), None


class _Compiled(torch.autograd.Function):
    """Calls the kernel through a registered op, which torch.compile can trace."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, owner: int, rank: int) -> Tensor:
        loss, gradient = torch.ops.pirates_fast.magnitude(x, owner, rank)
        ctx.save_for_backward(gradient)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor, None, None]:
        return _scaled(ctx.saved_tensors[0], cotangent), None, None


def _forward(x: Tensor, owner: int, rank: int) -> tuple[Tensor, Tensor]:
    return owner_of(owner).loss_and_gradient(x)


def _fake_forward(x: Tensor, owner: int, rank: int) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape[:-rank], dtype=x.dtype.to_real()), x.new_empty(x.shape)


define("magnitude(Tensor x, int owner, int rank) -> (Tensor, Tensor)", _forward, _fake_forward)
