"""The commands for diffraction patterns."""

from argparse import Namespace
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import pirates_fast as api

from ..common.errors import InputError, require_range
from ..common.files import check_output
from ..diffraction.pattern import SHORTEST_AXIS
from .jobs import Reader, cluster, fit_many, fit_one, outputs_in
from .outputs import Outputs
from .patterns import pattern_options
from .progress import progress_bar
from .shared import CXI, given, resolved

_MOST_CRYSTALS = 100_000
_WRITERS = {".cxi": "write_cxi", ".npz": "write_npz", ".vti": "write_vti"}


@dataclass(frozen=True)
class ObjectOutputs(Outputs):
    also: tuple[str, ...] = ()  # further formats

    kind = CXI
    failed = "no trustworthy solution"

    def companions(self, output: Path) -> list[str]:
        def is_wanted(path: Path) -> bool:
            if path.suffix[1:] in self.also:
                return True
            return self.is_result(path) and not self.inputs.role_of(path, is_result=True)

        others = (self.beside(output, suffix) for suffix in _WRITERS)
        return [*(path.suffix for path in others if path != output and is_wanted(path)), ".png"]

    def is_result(self, path: Path) -> bool:
        from ..diffraction.formats.result_files import is_retrieval

        return is_retrieval(path)

    def read(self, path: Path) -> Any:
        return api.read_retrieval(path)

    def write(self, result: Any, path: Path, suffix: str, overwrite: bool) -> None:
        name = (_WRITERS | {".png": "plot_retrieval"}).get(suffix, "write_cxi")
        getattr(api, name)(result, path, overwrite)

    def report(self, result: Any) -> list[str]:
        return result.report


def phase(options: Namespace) -> int:
    if 1 < len(options.pattern) < SHORTEST_AXIS and not options.each:
        raise InputError("too few files for one scan's frames; for several patterns, add --each")
    extras = given(options, "mask", "good", "dark", "flat", "support", "scan", "monitor")
    inputs = resolved(*options.pattern, *extras.values())
    outputs = ObjectOutputs(options.overwrite, inputs, tuple(options.also))
    settings = given(options, "method", "split", "positive", "seed", "device")
    settings |= given(options, "blur", "rounds", "time_limit")
    if options.support:
        settings["support"] = api.read_support(options.support)
        options.crop = options.crop or "none"  # or the support's pixels would not be the object's
    read = partial(api.read_pattern, **pattern_options(options))
    if options.each:
        names = outputs_in(options.output, options.pattern, ".cxi")
        readers: dict[Path, Reader] = {
            output: partial(read, path) for output, path in zip(names, options.pattern, strict=True)
        }
    else:
        outputs.check(options.output)
        pattern = read(options.pattern)
    fit = partial(api.retrieve, **settings)
    with cluster(options.scheduler) as executor:
        if options.each:
            return fit_many(readers, fit, outputs, executor)
        return fit_one(pattern, options.output, fit, outputs, executor)


def crystals(options: Namespace) -> int:
    settings = api.CrystalSettings(**given(options, *(f.name for f in fields(api.CrystalSettings))))
    require_range("the number of crystals", options.count, 1, _MOST_CRYSTALS)
    if options.output.is_file():
        raise InputError(f"{options.output} is a file; give a folder")
    options.output.mkdir(parents=True, exist_ok=True)
    paths = [options.output / f"crystal_{number:05}.npz" for number in range(options.count)]
    for path in paths:
        check_output(path, options.overwrite)
    with progress_bar("crystals") as progress:
        for number, path in enumerate(paths):
            api.write_crystal(api.make_crystal(settings, number), path, options.overwrite)
            progress(number + 1, len(paths), "")
    print(f"wrote {len(paths)} crystals to {options.output}")
    return 0
