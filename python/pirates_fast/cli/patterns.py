"""The options for reading and preparing a diffraction pattern, and for its geometry."""

import argparse
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import Any

import pirates_fast as api

from ..common.errors import InputError
from . import values
from .shared import given


def add_geometry(parser: argparse.ArgumentParser, wavelength: bool = True) -> None:
    """Without `wavelength`, the parser has that option already."""
    add = parser.add_argument_group(
        "for a pattern's geometry, if its file does not give it"
    ).add_argument
    add("--scan", metavar="FILE::N", help="a SPEC, FIO, BLISS or NeXus scan with the motors")
    add("--beamline", help="id01, 34idc or p10")
    add("--energy", type=values.electronvolts, help="such as 9keV")
    if wavelength:
        add("--wavelength", type=values.several(values.metres), help="such as 1.38A")
    add("--distance", type=values.metres, help="from the sample to the detector, such as 0.5m")
    add("--detector-pixel", type=values.metres, help="such as 55um")
    add(
        "--direct-beam",
        type=_pixel_or_peak,
        metavar="ROW,COLUMN",
        help="the file's pixel at which the detector's angles point, or `peak`",
    )
    add("--angles", type=_by_motor(values.degrees), help="at the first frame: eta=15deg,phi=0deg")
    add("--rocking-motor", help="the circle that turns from frame to frame")
    add("--rocking-step", type=values.degrees, help="between frames, signed, such as 0.01deg")
    add = parser.add_argument_group(
        "for another diffractometer", "axes are in xrayutilities' notation, outermost first"
    ).add_argument
    add("--sample-axes", type=_by_motor(str), help="such as eta=x-,phi=y-")
    add("--detector-axes", type=_by_motor(str), help="such as nu=y-,delta=x-")
    add("--pixel-axes", type=values.several(str), help="of a frame's rows and columns: y-,x+")
    add("--beam-axis", help="such as z+")


def add_preparation(parser: argparse.ArgumentParser, wavelength: bool = True) -> Any:
    """Returns the `add_argument` of its last group."""
    add_geometry(parser, wavelength)
    add = parser.add_argument_group("for the voxel size alone, without axes").add_argument
    add("--two-theta", type=values.degrees, help="the scattering angle of the Bragg peak")
    add("--scattering-plane", choices=("vertical", "horizontal"), help="as a frame is displayed")
    add = parser.add_argument_group(
        "for reading a pattern", "FILE::NAME names an array in a file"
    ).add_argument
    add("--dataset", help="the array's name or path, or a scan's number, if the file holds several")
    add("--frame", type=int, help="take this one alone, counting from 0")
    add("--rocking-axis", type=int, help="along which the frames lie (default: 0)")
    add("--amplitudes", action="store_true", default=None, help="the values are not intensities")
    add("--good", metavar="FILE", help="a mask that is zero at bad pixels")
    add("--dark", metavar="FILE", help="a dark field to subtract, or a stack of them")
    add("--flat", metavar="FILE", help="a flat field to divide by")
    add(
        "--origin",
        type=values.whole_numbers,
        metavar="ROW,COLUMN",
        help="of the data within a larger mask, dark or flat field",
    )
    add("--monitor", metavar="FILE", help="the flux of each frame: a file, a counter, or none")
    add("--saturation", type=float, help="mask values from this one up")
    add(
        "--no-auto-mask",
        dest="auto_mask",
        action="store_false",
        default=None,
        help="look for no gaps, nor hot, saturated or dead pixels",
    )
    add(
        "--centre",
        "--center",
        type=values.whole_numbers,
        help="the peak's pixel: 99,126,127 (default: found)",
    )
    add("--crop", type=values.crop, help="auto, none, N or N,N,N, before binning (default: auto)")
    add("--bin", type=values.whole_numbers, help="N or N,N,N (default: 1)")
    return add


def geometry_options(options: Namespace) -> dict[str, Any]:
    """The keywords of `Geometry`."""
    found = given(options, "distance", energy_ev="energy", pixel_size="detector_pixel")
    found |= given(options, "beamline", "direct_beam", "rocking_motor", angles_deg="angles")
    found |= given(options, "sample_axes", "detector_axes", "pixel_axes", "beam_axis")
    found |= given(options, rocking_step_deg="rocking_step")
    if options.wavelength:
        from ..diffraction.geometry import HC_EV_M

        if len(options.wavelength) > 1 or options.energy or options.wavelength[0] <= 0:
            raise InputError("a pattern takes one positive --wavelength, or else --energy")
        found["energy_ev"] = HC_EV_M / options.wavelength[0]
    return found


def pattern_options(options: Namespace) -> dict[str, Any]:
    """The keywords of `read_pattern`."""
    geometry = geometry_options(options)
    geometry |= given(options, "scattering_plane", two_theta_deg="two_theta")
    settings = given(options, "amplitudes", "saturation", "centre", "crop", "bin", "rocking_axis")
    settings |= given(options, "auto_mask", "origin", "frame")
    found = given(options, "dataset", "mask", "good", "dark", "flat", "scan", "monitor")
    if geometry or settings:
        found["settings"] = api.Preparation(**settings, geometry=api.Geometry(**geometry))
    return found


def _by_motor(parse: Callable[[str], Any]) -> Callable[[str], dict[str, Any]]:
    def pairs(text: str) -> dict[str, Any]:
        items = [item.partition("=") for item in text.split(",")]
        if not all(name.strip() and value for name, _, value in items):
            raise ArgumentTypeError(f"{text!r} must be a list of MOTOR=VALUE")
        return {name.strip(): parse(value.strip()) for name, _, value in items}

    return pairs


def _pixel_or_peak(text: str) -> str | list[float]:
    try:
        return text if text == "peak" else [float(item) for item in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} must be ROW,COLUMN or peak") from None
