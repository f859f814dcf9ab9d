"""Counts what would keep a GPU waiting, on any device: kernels, and reads back to the host."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
_TO_THE_HOST = {Tensor.tolist, Tensor.numpy, Tensor.__array__}


class Dispatches(TorchDispatchMode):
    """Within `with Dispatches() as seen`, notes this thread's torch ops, backward passes included.

    Every op but a view counts as a kernel. The extension's own launches are not seen.
    """

    def __init__(self) -> None:
        super().__init__()
        self.ops: Counter[str] = Counter()
        self.scalars = 0  # item(), float(), bool() and the like
        self.arrays = 0  # tolist(), numpy(), and ops whose output's shape depends on the values
        self.uploads = 0  # tensors that were made from Python's or NumPy's numbers
        self._exits = ExitStack()

    @property
    def kernels(self) -> int:
        return self.ops.total()

    @property
    def read_backs(self) -> int:
        return self.scalars + self.arrays

    def __enter__(self) -> "Dispatches":
        self._exits.enter_context(_HostReads(self))
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        self._exits.close()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.note(op, args, kwargs or {})
        return op(*args, **(kwargs or {}))

    def note(self, op: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self.uploads += op.overloadpacket is aten.lift_fresh
        self.scalars += torch.Tag.data_dependent_output in op.tags
        self.arrays += _shape_depends_on_values(op, args)
        if not op.is_view:
            self.ops[op.overloadpacket.__name__] += 1


def _shape_depends_on_values(op: Any, args: Any) -> bool:
    if op.overloadpacket is aten.index:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return torch.Tag.dynamic_output_shape in op.tags


class _HostReads(TorchFunctionMode):
    """On the CPU these never reach the dispatcher."""

    def __init__(self, seen: Dispatches) -> None:
        super().__init__()
        self._seen = seen

    def __torch_function__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._seen.arrays += call in _TO_THE_HOST
        return call(*args, **(kwargs or {}))


class _Trace(Dispatches):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, ...]] = []

    def note(self, op: Any, args: Any, kwargs: dict[str, Any]) -> None:
        super().note(op, args, kwargs)
        leaves = [] if op.namespace == "profiler" else tree_leaves((args, kwargs))
        self.calls.append((op, *(x.shape if isinstance(x, Tensor) else x for x in leaves)))


def why_not_replayable(step: Callable[[], object]) -> str:
    """What a CUDA graph of this step would get wrong, from three calls; empty if nothing shows."""
    step()
    with _Trace() as first:
        step()
    with _Trace() as second:
        step()
    if first.read_backs or first.uploads:
        return f"it has {first.read_backs} read-backs and {first.uploads} uploads"
    for one, other in zip([*first.calls, None], [*second.calls, None], strict=False):
        if one != other:
            return f"it calls {one} and, the next time, {other}"
    return ""
