"""The manual's Python examples run."""

import re
from pathlib import Path

import pytest

EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in sorted((Path(__file__).parents[1] / "docs").glob("*.md"))
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(EXAMPLES[name], {})
    assert {path.name for path in tmp_path.iterdir()} == set(
        re.findall(r'(?:write|plot)_\w+\(\w+, "(.*?)"', EXAMPLES[name])
    )
