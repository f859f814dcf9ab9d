"""The command line's grammar. It imports nothing heavy, so that help is instant."""

import argparse
import re
from pathlib import Path
from typing import Any, NoReturn

import pirates_fast as api

from .imaging_options import (
    add_data,
    add_device,
    add_evaluate,
    add_observe,
    add_probes,
    add_reconstruct,
    add_scatter,
    add_selection,
    add_train,
)
from .patterns import add_preparation
from .phasing_options import add_crystals, add_phase
from .strain import add_strain


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # -20deg is a value

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *unused: Any) -> None:
        print(f"pirates_fast {api.__version__}", api.describe_backends(), sep="\n")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Options that are left out are None, and take the Python API's defaults."""
    parser = _Parser(
        prog="pirates", description="Images from Fourier data that have lost their phase."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="and the back ends in use")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def plain(name: str, summary: str) -> Any:
        return commands.add_parser(name, help=summary, description=summary)

    def command(name: str, summary: str, output: str, default: Path | None = None) -> Any:
        sub = plain(name, summary)
        sub.add_argument(
            "-o", "--output", type=Path, required=not default, default=default, help=output
        )
        sub.add_argument("--overwrite", action="store_true", help="replace existing outputs")
        sub.add_argument("--seed", type=int, help="of all random numbers (default: 0)")
        return sub

    result = "FITS file; a PNG is written beside it"
    add_reconstruct(command("reconstruct", "make Stokes images from an observation", result))
    _add_files(plain("info", "say what files hold, with their resolution and field"), "of any kind")
    _add_plot(plain("plot", "draw an observation, a pattern or a result"))
    add_observe(command("observe", "simulate an observation of an image", "OIFITS file"))
    add_scatter(command("scatter", "render a star in a shape or a cube of dust", "FITS file"))
    add_evaluate(plain("evaluate", "compare an image with the truth"))
    add_probes(
        command("probes", "make images to train on, of random clouds or your models", "HDF5 file")
    )
    add_train(command("train", "train a prior on probes", "safetensors file"))
    summary = "recover a complex object from a diffraction pattern"
    add_phase(command("phase", summary, "CXI, .npz or .vti file; a PNG is written beside it"))
    add_strain(plain("strain", "map a phased crystal's displacement and strain, in nm"))
    summary = "simulate crystals with dislocations, and their diffraction patterns"
    add_crystals(command("crystals", summary, "folder for the .npz files; it is made if need be"))
    summary = "observe a simulated dusty star, and reconstruct it"
    add_device(command("demo", summary, f"{result} (default: demo.fits)", Path("demo.fits")))
    return parser


def _add_files(parser: argparse.ArgumentParser, what: str) -> None:
    add_data(parser, what, ". For a pattern, a file that is not zero at bad pixels")
    add_preparation(parser, wavelength=False)


def _add_plot(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, help="PNG, PDF or SVG (default: the first file's name, here)")
    add("--overwrite", action="store_true", help="replace an existing output")
    _add_files(parser, "the files of an observation; or a pattern, or a result")
    add_selection(parser)
