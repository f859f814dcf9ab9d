"""A file of either VAMPIRES pipeline."""

from pathlib import Path

from ..data.masks import Mask
from .vampires_dpp import in_true_metres, read_dpp
from .vampires_file import VampiresFile
from .vampires_idl import IDL_SUFFIXES, is_idl, read_idl

VAMPIRES_SUFFIXES = *IDL_SUFFIXES, ".npz"


def read_vampires(path: Path, mask: Mask | None = None) -> VampiresFile:
    """A file of either pipeline. `mask` is the one that it was taken with, if that is known."""
    return read_idl(path) if is_idl(path) else in_true_metres(read_dpp(path), mask)
