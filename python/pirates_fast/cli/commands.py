"""Each command, as a short call of the public API."""

import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pirates_fast as api

from ..common.errors import InputError
from ..common.files import check_output
from .progress import progress_bar

_FIT_FAILED = 3


def reconstruct(options: Namespace) -> int:
    _check_result_paths(options, options.data, options.errors, options.prior)
    vector_options = _given(options, "mask", "wavelength", "errors", angle_deg="angle")
    if options.data.suffix.lower() == ".npy":
        if missing := [
            f"--{name}" for name in ("mask", "wavelength") if name not in vector_options
        ]:
            raise InputError(f"a PIRATES vector needs {' and '.join(missing)}")
        if options.target:
            raise InputError("--target is for OIFITS files")
        observation = api.read_vector(options.data, **vector_options)
    elif vector_options:
        raise InputError("--mask, --wavelength, --errors and --angle are for .npy vectors only")
    else:
        observation = api.read_oifits(options.data, options.target)
    settings = _given(
        options, "size", "prior", "steps", pixel_mas="pixel", star_diameter_mas="star_diameter"
    )
    return _fit_and_write(observation, options, settings)


def demo(options: Namespace) -> int:
    from ..scattering.demo import PIXEL_MAS

    _check_result_paths(options)
    image = api.StokesImage(api.demo_stokes(), PIXEL_MAS, api.Target("demo ring and clump"))
    coverage = api.mask_coverage("g18", 750e-9)
    observation = api.observe(image, coverage, api.PaperNoise(), **_given(options, "seed"))
    return _fit_and_write(observation, options, {})


def observe(options: Namespace) -> int:
    _check_output(options.output, options.overwrite, options.image)
    coverage = api.mask_coverage(options.mask, options.wavelength, options.angle or 0.0)
    image = api.read_image(options.image, options.pixel)
    observation = api.observe(image, coverage, _noise(options.noise), **_given(options, "seed"))
    api.write_oifits(observation, options.output, options.overwrite)
    print(f"wrote {len(observation)} measurements to {options.output}")
    return 0


def probes(options: Namespace) -> int:
    settings = api.ProbeSettings(**_given(options, "count", "seed", "noise"))
    with progress_bar("probes") as progress:
        api.make_probes(
            options.output, settings, progress=progress, **_given(options, "threads", "overwrite")
        )
    print(f"wrote {settings.count} probes to {options.output}")
    return 0


def train(options: Namespace) -> int:
    _check_output(options.output, options.overwrite, options.probes)
    settings = api.TrainSettings(
        network=api.NetworkSettings(**_given(options, "widths")),
        **_given(options, "rounds", "examples_per_round", "batch", "rate", "seed"),
    )
    with progress_bar("training") as progress:
        prior = api.train(
            options.probes,
            options.output,
            settings,
            progress=progress,
            **_given(options, "device", "overwrite"),
        )
    print(
        f"wrote {options.output}; validation loss {prior.recipe['history'][-1]['validation']:.4f}"
    )
    return 0


def _given(options: Namespace, *names: str, **renamed: str) -> dict[str, Any]:
    """The options that the user set, as keyword arguments."""
    keywords = {name: name for name in names} | renamed
    found = {keyword: getattr(options, name) for keyword, name in keywords.items()}
    return {keyword: value for keyword, value in found.items() if value is not None}


def _noise(levels: dict[str, float] | None) -> Any:
    if levels is None:
        return None
    if set(levels) == {"paper"}:
        return api.PaperNoise(levels["paper"])
    if set(levels) - {"differential"} == {"visibility"}:
        return api.VisibilityNoise(levels["visibility"], levels.get("differential"))
    if set(levels) & {"paper", "visibility", "differential"}:
        raise InputError("--noise takes one model: paper, per block, or visibility[,differential]")
    shared = {kind: levels.pop(kind) for kind in ("ratio", "phase") if kind in levels}
    both = {f"{plane}_{kind}": level for kind, level in shared.items() for plane in "qu"}
    return api.BlockNoise(both | levels)


def _check_output(path: Path, overwrite: bool, *inputs: Path | str | None) -> None:
    if any(given and Path(given).resolve() == path.resolve() for given in inputs):
        raise InputError(f"{path} is also an input; choose another output")
    check_output(path, overwrite)


def _figure_path(output: Path) -> Path:
    return output.with_name(re.sub(r"(?i)(\.fits?|\.fts)?(\.gz)?$", "", output.name) + ".png")


def _check_result_paths(options: Namespace, *inputs: Path | str | None) -> None:
    _check_output(options.output, options.overwrite, *inputs)
    if options.output.suffix.lower() in (".png", ".zip"):
        raise InputError(
            "the output is a FITS file, such as out.fits; the PNG is written beside it"
        )
    check_output(_figure_path(options.output), options.overwrite)


def _fit_and_write(observation: Any, options: Namespace, settings: dict[str, Any]) -> int:
    with progress_bar("fitting") as progress:
        result = api.reconstruct(
            observation, progress=progress, **settings, **_given(options, "seed", "device")
        )
    figure = _figure_path(options.output)
    api.write_result(result, options.output, options.overwrite)
    api.plot_result(result, figure, options.overwrite)
    size, blocks = result.stokes.shape[-1], result.block_chi2.items()
    prior = result.settings["prior"]
    print(f"{size} x {size} pixels of {result.image.pixel_mas:g} mas; prior: {prior}")
    if result.star_diameter_mas is not None:
        print(f"star diameter {result.star_diameter_mas:.3g} mas")
    print(f"chi2/N {result.chi2:.3g} ({', '.join(f'{name} {x:.3g}' for name, x in blocks)})")
    for note in result.notes:
        print(note)
    print(f"wrote {options.output} and {figure}")
    if result.failure:
        print(f"pirates: the fit failed: {result.failure}", file=sys.stderr)
        return _FIT_FAILED
    return 0
