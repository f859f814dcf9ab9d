"""Probe sets: images of random dust clouds, on which a prior is trained."""

import os
import shutil
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..common.errors import MAX_SEED, require_range
from ..common.executors import completed
from ..common.files import TEMPORARY_PREFIX, atomic_path, check_output
from ..common.probe_file import BLUR_PIXELS, create_probe_file
from ..common.progress import Progress, silent
from ..ops.transfer import MAX_VIEWS
from .clouds import CELL_MAS, random_scene
from .rendering import render_to_noise

SIZE = 128


@dataclass(frozen=True)
class ProbeSettings:
    """How many probes to make, from which seed, and to what relative noise."""

    count: int = 6000
    seed: int = 0
    noise: float = 0.1

    def __post_init__(self) -> None:
        require_range("the number of probes", self.count, 1, 10_000_000)
        require_range("the seed", self.seed, 0, MAX_SEED)
        require_range("the noise", self.noise, 0.005, 1)


def scene_probes(number: int, settings: ProbeSettings) -> dict[str, np.ndarray]:
    """The views of one random scene, which depend on the seed and the scene's number alone."""
    random = np.random.default_rng([settings.seed, number])
    scene = random_scene(random)
    seed = int(random.integers(MAX_SEED))
    rendering = render_to_noise(scene, settings.noise, SIZE, views=MAX_VIEWS, seed=seed, threads=1)
    return {
        "stokes": rendering.stokes(),
        "star_radius_mas": np.full(MAX_VIEWS, scene.star_radius_mas),
    }


def make_probes(
    path: Path | str,
    settings: ProbeSettings,
    *,
    threads: int | None = None,
    executor: Executor | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> None:
    """Write a probe set. After an interruption, the same call carries on where it stopped.

    Finished scenes wait in the folder `PATH.partial`, one file each, so a kill spoils none.
    They are rendered on an `executor`, or else on so many `threads`.
    """
    check_output(path, overwrite)
    threads = (os.cpu_count() or 1) if threads is None else threads
    require_range("the number of threads", threads, 1, 1024)
    folder = Path(f"{path}.partial")
    folder.mkdir(exist_ok=True)
    scenes = range(-(-settings.count // MAX_VIEWS))
    parts = [folder / f"{settings.seed}-{settings.noise}-{number}.npz" for number in scenes]

    missing = [number for number in scenes if not parts[number].exists()]

    with ExitStack() as stack:
        executor = executor or stack.enter_context(ThreadPoolExecutor(threads))
        work = completed(partial(scene_probes, settings=settings), missing, executor)
        for done, (k, probes) in enumerate(stack.enter_context(closing(work)), 1):
            with atomic_path(parts[missing[k]], overwrite=True) as temporary:
                np.savez(temporary, allow_pickle=False, **probes())
            made = (len(parts) - len(missing) + done) * MAX_VIEWS
            progress(min(made, settings.count), settings.count, "")

    attributes = {
        "seed": settings.seed,
        "noise": settings.noise,
        "views": MAX_VIEWS,
        "pixel_mas": CELL_MAS,
        "blur_pixels": BLUR_PIXELS,
    }
    with atomic_path(path, overwrite) as temporary:
        loaded = (dict(np.load(part)) for part in parts)
        create_probe_file(temporary, SIZE, attributes, loaded, settings.count)
    for part in parts:
        part.unlink()
    for killed_write in folder.glob(f"{TEMPORARY_PREFIX}*"):
        shutil.rmtree(killed_write)
    if not any(folder.iterdir()):
        folder.rmdir()
