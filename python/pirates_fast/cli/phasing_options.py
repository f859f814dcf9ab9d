"""The options of the commands for diffraction patterns."""

import argparse
from pathlib import Path

from . import values
from .imaging_options import add_device, add_scheduler
from .patterns import add_preparation


def add_phase(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "pattern",
        type=Path,
        nargs="+",
        help="2D or 3D: CXI, HDF5, NumPy, MATLAB, TIFF, EDF or a folder of frames",
    )
    add("--each", action="store_true", help="phase several patterns; OUTPUT is then a folder")
    add("--also", type=values.formats, default=[], help="write these formats too: npz,vti")
    add("--support", metavar="FILE", help="not zero where the object may be, in its own pixels")
    add("--positive", action="store_true", help="the object is real and not negative")
    add("--method", help="auto, double-dip, dip, hes, raar or hio (default: auto)")
    add(
        "--split",
        help="for auto and double-dip: magnitude-phase, or real-imaginary for objects such as "
        "cells (default: auto chooses, and double-dip takes the first)",
    )
    add("--rounds", type=int, help="the most rounds of restarts (default: 5 to 12, by method)")
    add_device(parser)
    add_scheduler(parser)
    add_preparation(parser)("--mask", metavar="FILE", help="a mask that is not zero at bad pixels")
    parser.epilog = "If no trustworthy object is found, the best is written and the exit code is 3."


def add_crystals(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--count", type=int, default=50, help="number of crystals (default: 50)")
    add("--dimensions", type=int, help="2 or 3 (default: 2)")
    add(
        "--size",
        type=int,
        help="of the object's array; the pattern is twice it (default: 128, or 32 in 3D)",
    )
    add("--dislocations", type=int, help="in each crystal (default: 1 to 14 in turn)")
    add("--photons", type=float, help="in each pattern, with Poisson noise (default: exact data)")
    add("--beamstop", type=float, help="its radius in pixels (default: none)")
    add("--uneven", action="store_true", help="vary the magnitude, and add a void")
