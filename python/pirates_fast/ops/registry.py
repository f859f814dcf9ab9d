"""Registers kernels as torch ops, which torch.compile can trace.

A compiled graph cannot hold a Python object, so an op names the owner of its tables by a number.
"""

import weakref
from collections.abc import Callable
from typing import Any

import torch

_LIBRARY = torch.library.Library("pirates_fast", "DEF")
_OWNERS: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def enrol(owner: object) -> int:
    """The number by which `owner_of` finds this object for as long as it lives."""
    _OWNERS[id(owner)] = owner
    return id(owner)


def owner_of(number: int) -> Any:
    return _OWNERS[number]


def define(schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> None:
    """Add an op to `torch.ops.pirates_fast`. `fake` gives empty outputs of the right shapes."""
    name = _LIBRARY.define(schema)
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"pirates_fast::{name}", fake, lib=_LIBRARY)
