import pytest

from pirates_fast import InputError
from pirates_fast.common.files import atomic_path


def write(path, overwrite, fail=False):
    with atomic_path(path, overwrite) as temporary:
        temporary.write_text("new")
        if fail:
            raise OSError("the disk is full")


def test_replaces_only_when_asked_and_only_whole(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(InputError, match="exists"):
        write(path, overwrite=False)
    with pytest.raises(OSError, match="full"):
        write(path, overwrite=True, fail=True)
    assert path.read_text() == "old"
    write(path, overwrite=True)
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]
