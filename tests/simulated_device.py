"""A torch device that computes on the CPU, obeys CUDA's placement rules and counts transfers.

    @isolated
    def test_a_sum_waits_once():
        with counting() as counts:
            torch.ones(3).to(DEVICE).sum().item()
        assert counts == {"uploads": 1, "syncs": 1}

A back end cannot be unregistered, so only `isolated` tests see it. A script calls `install()`.
The kernels' torch twins serve the device. It has no generators and no sparse tensors.
"""

import runpy
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from functools import cache, partial, wraps
from multiprocessing import get_context

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

DEVICE = "simulated:0"
aten = torch.ops.aten
_INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_
_FACTORIES = (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.tril_indices.default,
    aten.triu_indices.default,
)
_WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_counts = Counter()


class DeviceTensor(torch.Tensor):
    """A tensor on the device, whose values are in the CPU tensor `host`."""

    def __new__(cls, host):
        layout = host.shape, host.stride(), host.storage_offset()
        with torch.inference_mode(host.is_inference()):
            tensor = cls._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device=DEVICE)
        torch._C._set_conj(tensor, host.is_conj())
        torch._C._set_neg(tensor, host.is_neg())
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, *args, **kwargs or {})

    def __setattr__(self, name, value):
        super().__setattr__(name, value)
        if name == "data":
            self.host = value.host

    def __deepcopy__(self, memo):  # torch's own would read a slice's storage, which is empty
        copy = DeviceTensor(deepcopy(self.host, memo)).requires_grad_(self.requires_grad)
        vars(copy).update(deepcopy(vars(self), memo))
        return copy

    def tolist(self):
        return self.cpu().tolist()

    def __format__(self, spec):
        return format(self.detach().cpu(), spec)


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _check_and_count(op, args, kwargs):
    operands = _tensors((args, kwargs))
    waits = op is aten._linalg_check_errors.default or _WAITING.intersection(op.tags)
    if op.overloadpacket in _INDEXING and not args[0].is_cpu:
        indices, operands = _tensors(args[1]), _tensors(args[2:])
        _counts["uploads"] += sum(index.is_cpu for index in indices)
        waits = any(index.dtype == torch.bool and not index.is_cpu for index in indices)
    # A CPU scalar may be read, but not written.
    written = args[0] if op.overloadpacket.__name__.endswith("_") else None
    if any(t.is_cpu and (t.ndim or t is written) for t in operands):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {op}")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"A CPU generator cannot draw on the device, in {op}")
    _counts["syncs"] += bool(waits)


def _run(op, *args, **kwargs):
    leaves = kwargs.get("device") == torch.device("cpu")
    if op is aten.copy_.default:
        _counts["uploads"] += args[1].is_cpu
        _counts["downloads"] += args[0].is_cpu
    elif op is aten._to_copy.default:
        _counts["uploads"] += args[0].is_cpu
        _counts["downloads"] += leaves
    elif "device" not in kwargs:
        _check_and_count(op, args, kwargs)
    given = {id(getattr(t, "host", t)): t for t in _tensors((args, kwargs))}
    args, kwargs = tree_map_only(DeviceTensor, lambda t: t.host, (args, kwargs))
    result = op(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))

    def place(host):
        if id(host) not in given:
            return DeviceTensor(host)
        tensor = given[id(host)]
        if (tensor.shape, tensor.stride()) != (host.shape, host.stride()):  # reshaped in place
            tensor.data = DeviceTensor(host)
        return tensor

    return result if leaves else tree_map_only(torch.Tensor, place, result)


@cache
def install():
    """Register the device for the rest of this process. The cache keeps its library alive."""
    _setup_privateuseone_for_python_backend(DEVICE.partition(":")[0])
    torch.get_device_module(DEVICE).get_amp_supported_dtype = lambda: [torch.bfloat16]
    torch.__future__.set_swap_module_params_on_conversion(True)
    torch.autograd.set_multithreading_enabled(False)
    # Factories and `torch.as_tensor` have no DeviceTensor to dispatch on, and end in these ops.
    library = torch.library.Library("aten", "IMPL", "PrivateUse1")
    for op in _FACTORIES:
        library.impl(op, partial(_run, op))
    library.impl("_copy_from", lambda source, to, *_: _run(aten.copy_.default, to, source))
    return library


@contextmanager
def counting():
    """Gives a Counter which, after the block, holds its "uploads", "downloads" and "syncs"."""
    before, counts = _counts.copy(), Counter()
    yield counts
    counts.update(_counts - before)


@cache
def _process():
    return ProcessPoolExecutor(1, get_context("spawn"), install)


def _call(path, name, fixtures):
    runpy.run_path(path)[name].__wrapped__(**fixtures)


def isolated(test):
    """Run a test in a second process, which has the device. Its fixtures must pickle."""

    @wraps(test)
    def run(**fixtures):
        _process().submit(_call, test.__code__.co_filename, test.__name__, fixtures).result()

    return run
