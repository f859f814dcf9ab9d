"""The other files that an HDF5 file's data lie in."""

import glob
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import h5py


def linked_files(paths: Iterable[Path]) -> set[Path]:
    """All that these files reach, in any number of steps, by external links, virtual datasets and
    external storage. A file that is not HDF5, or cannot be read, reaches none."""
    found: set[Path] = set()
    waiting = list(paths)
    while waiting:
        path = waiting.pop()
        for name in _names_in(path):
            waiting += (new := set(_places(name, path)) - found)
            found |= new
    return found


def _names_in(path: Path) -> set[str]:
    names: set[str] = set()

    def add(name: str, link: object) -> None:
        if isinstance(link, h5py.ExternalLink):
            names.add(link.filename)
        elif isinstance(link, h5py.HardLink) and isinstance(item := file[name], h5py.Dataset):
            names.update(part[0] for part in item.external or ())
            if item.is_virtual:
                layout = item.id.get_create_plist()
                names.update(map(layout.get_virtual_filename, range(layout.get_virtual_count())))

    with suppress(OSError, KeyError, RuntimeError, ValueError), h5py.File(path) as file:
        file.visititems_links(add)
    return names


def _places(name: str, source: Path) -> Iterator[Path]:
    """HDF5 looks for a name as it stands, then beside the file that holds it, and drops the
    folders of one that has moved. In a virtual dataset's name, %b stands for a number."""
    folders = {source.parent, source.resolve().parent}
    beside = (folder / part for folder in folders for part in (name, Path(name).name))
    for place in Path(name), *beside:
        pattern = glob.escape(str(place)).replace("%b", "[0-9]*").replace("%%", "%")
        matches = (Path(match).resolve() for match in glob.glob(pattern))  # noqa: PTH207
        yield from filter(Path.is_file, matches)
