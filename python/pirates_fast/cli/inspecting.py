"""The commands that show what a file holds."""

import sys
import textwrap
from argparse import Namespace
from pathlib import Path
from typing import Any

import pirates_fast as api

from ..common.errors import InputError
from ..inspection import is_diffraction
from .imaging import read_data, reading_options
from .patterns import pattern_options
from .shared import check_new, resolved


def info(options: Namespace) -> int:
    if len(options.data) > 1 and set(reading := reading_options(options)) - {"mask"}:
        print(api.describe(options.data, **reading))
        return 0
    status = 0
    for path in options.data:
        try:
            text = api.describe(path, **_options_for(path, options))
        except InputError as error:
            print(f"pirates: error: {error}", file=sys.stderr)
            status = 1
        else:
            print(f"{path}\n{textwrap.indent(text, '  ')}")
    return status


def plot(options: Namespace) -> int:
    first = options.data[0]
    output = options.output or Path(Path(first.name.removesuffix(".gz")).stem + ".png")
    check_new(output, options.overwrite, resolved(*options.data))
    if output.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError("the output is a .png, .pdf or .svg file")
    reading = _options_for(first, options)
    if is_diffraction(first):
        from ..diffraction.formats.descriptions import holds_retrieval

        if len(options.data) > 1:
            raise InputError("patterns are drawn one at a time; give frames as their folder")
        if holds_retrieval(first):
            api.plot_retrieval(api.read_retrieval(first), output, options.overwrite)
        else:
            api.plot_pattern(api.read_pattern(first, **reading), output, options.overwrite)
    else:
        from ..interferometry.formats.descriptions import holds_image

        if len(options.data) == 1 and holds_image(first):
            api.plot_result(api.read_result(first), output, options.overwrite)
        else:
            api.plot_observation(read_data(options), output, options.overwrite)
    print(f"wrote {output}")
    return 0


def _options_for(path: Path, options: Namespace) -> dict[str, Any]:
    own, other = reading_options(options), pattern_options(options)
    if is_pattern := is_diffraction(path):
        own, other = other, own
    if set(other) - {"mask"}:
        kinds = ("a diffraction pattern", "an observation")[:: 1 if is_pattern else -1]
        raise InputError("{} is {}, but some of the options are for {}".format(path, *kinds))
    return own
