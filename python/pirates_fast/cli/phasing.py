"""The commands for diffraction patterns."""

import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import pirates_fast as api

from ..common.errors import InputError, require_range
from ..common.files import check_output
from .jobs import Reader, cluster, fit_many, fit_one, outputs_in
from .patterns import pattern_options
from .progress import progress_bar
from .shared import CXI, FIT_FAILED, check_new, check_result, figure_beside, given, resolved

_MOST_CRYSTALS = 100_000
_WRITERS = {".cxi": "write_cxi", ".npz": "write_npz", ".vti": "write_vti"}


def phase(options: Namespace) -> int:
    if len(options.pattern) > 1 and not options.each:
        raise InputError("give one pattern, with frames as their folder; or several, with --each")
    extras = given(options, "mask", "good", "dark", "flat", "support").values()
    inputs = resolved(*(str(source).partition("::")[0] for source in (*options.pattern, *extras)))

    def check(output: Path) -> None:
        check_result(output, options.overwrite, CXI, inputs)
        for path in _all_outputs(output, options):
            check_new(path, options.overwrite, inputs)

    settings = given(options, "method", "split", "positive", "rounds", "seed", "device")
    if options.support:
        settings["support"] = api.read_support(options.support)
        options.crop = options.crop or "none"  # or the support's pixels would not be the object's
    read = partial(api.read_pattern, **pattern_options(options))
    if options.each:
        outputs = outputs_in(options.output, options.pattern, ".cxi")
        readers: dict[Path, Reader] = {
            output: partial(read, path)
            for output, path in zip(outputs, options.pattern, strict=True)
        }
    else:
        check(options.output)
        pattern = read(options.pattern[0])
    fit, write = partial(api.retrieve, **settings), partial(_write, options)
    with cluster(options.scheduler) as executor:
        if options.each:
            return fit_many(readers, check, fit, write, executor)
        return fit_one(pattern, options.output, fit, write, executor)


def _all_outputs(output: Path, options: Namespace) -> list[Path]:
    others = (figure_beside(output, CXI).with_suffix(f".{kind}") for kind in options.also)
    return list(dict.fromkeys([output, *others]))


def _write(options: Namespace, result: Any, output: Path) -> int:
    outputs, figure = _all_outputs(output, options), figure_beside(output, CXI)
    for path in outputs:
        writer = getattr(api, _WRITERS.get(path.suffix.lower(), "write_cxi"))
        writer(result, path, options.overwrite)
    api.plot_retrieval(result, figure, options.overwrite)
    print(*result.report, f"wrote {', '.join(map(str, outputs))} and {figure}", sep="\n")
    if result.failure:
        print(f"pirates: no trustworthy solution: {result.failure}", file=sys.stderr)
        return FIT_FAILED
    return 0


def crystals(options: Namespace) -> int:
    settings = api.CrystalSettings(
        **given(
            options, "dimensions", "size", "dislocations", "photons", "beamstop", "uneven", "seed"
        )
    )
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
