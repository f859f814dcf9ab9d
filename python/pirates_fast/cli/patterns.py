"""The options for reading and preparing a diffraction pattern."""

import argparse
from argparse import Namespace
from typing import Any

import pirates_fast as api

from . import values
from .shared import given


def add_preparation(parser: argparse.ArgumentParser) -> Any:
    """Returns the `add_argument` of its group."""
    add = parser.add_argument_group(
        "for a pattern's geometry, if its file does not give it"
    ).add_argument
    add("--energy", type=values.electronvolts, help="such as 9keV")
    add("--distance", type=values.metres, help="from the sample to the detector, such as 0.5m")
    add("--detector-pixel", type=values.metres, help="such as 55um")
    add("--rocking-step", type=values.degrees, help="between frames, such as 0.01deg")
    add("--two-theta", type=values.degrees, help="the scattering angle of the Bragg peak")
    add("--rocking-axis", type=int, help="along which the frames lie (default: 0)")
    add = parser.add_argument_group(
        "for reading a pattern", "FILE::NAME names an array in a file"
    ).add_argument
    add("--dataset", help="the array's name or path, if the file holds several")
    add("--amplitudes", action="store_true", default=None, help="the values are not intensities")
    add("--good", metavar="FILE", help="a mask that is zero at bad pixels")
    add("--dark", metavar="FILE", help="a dark field to subtract")
    add("--flat", metavar="FILE", help="a flat field to divide by")
    add("--saturation", type=float, help="mask values from this one up")
    add("--centre", type=values.whole_numbers, help="the peak's pixel: 99,126,127 (default: found)")
    add("--crop", type=values.crop, help="auto, none, N or N,N,N, before binning (default: auto)")
    add("--bin", type=values.whole_numbers, help="N or N,N,N (default: 1)")
    return add


def pattern_options(options: Namespace) -> dict[str, Any]:
    """The keywords of `read_pattern`."""
    geometry = given(options, "distance", energy_ev="energy", pixel_size="detector_pixel")
    geometry |= given(options, rocking_step_deg="rocking_step", two_theta_deg="two_theta")
    settings = given(options, "amplitudes", "saturation", "centre", "crop", "bin", "rocking_axis")
    found = given(options, "dataset", "mask", "good", "dark", "flat")
    if geometry or settings:
        found["settings"] = api.Preparation(**settings, geometry=api.Geometry(**geometry))
    return found
