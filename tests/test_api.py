"""docs/api.md lists every public name, with its present arguments and attributes."""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import pirates_fast as pf
from pirates_fast.cli.parser import build_parser

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
MODULES = [import_module(f"pirates_fast{name}") for name in ("", ".scattering", ".phasing")]
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}
ROWS = [row.split(" | ", 1) for row in re.findall(r"(?m)^\| (`.*) \|$", PAGE)]
LISTED = {
    name: (arguments, meaning)
    for names, meaning in ROWS
    for name, arguments in re.findall(r"`(\w+)(\(.*?\))?`", names)
}


def written(thing):
    """Its arguments, with each default that is a short literal."""

    def argument(each):
        default = f"{each.default:g}" if isinstance(each.default, float) else repr(each.default)
        is_plain = re.fullmatch(r"[-+\w.']{1,12}|\([\d., ]*\)", default)
        default = default.replace("'", '"') if is_plain else "…"
        bare = str(each.replace(annotation=each.empty, default=each.empty))
        return bare if each.default is each.empty else f"{bare}={default}"

    every = list(inspect.signature(thing).parameters.values())
    parts = [argument(each) for each in every]
    if named := [n for n, each in enumerate(every) if each.kind == each.KEYWORD_ONLY]:
        parts.insert(named[0], "*")
    return f"({', '.join(parts)})"


def test_every_name_is_listed():
    assert set(LISTED) == set(PUBLIC)


@pytest.mark.parametrize("name", sorted(set(LISTED) & set(PUBLIC)))
def test_arguments_and_attributes(name):
    (arguments, meaning), thing = LISTED[name], PUBLIC[name]
    if arguments or inspect.isfunction(thing):
        assert name + arguments == name + written(thing)
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    assert set(re.findall(r"`\.(\w+)", meaning)) <= {*dir(thing), *(field.name for field in fields)}


@pytest.mark.parametrize(
    ("command", "defaults"),
    [
        ("probes", pf.ProbeSettings()),
        ("scatter", pf.SceneSettings()),
        ("train", pf.PaperSettings()),
    ],
)
def test_the_help_gives_the_librarys_defaults(command, defaults, capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args([command, "--help"])
    text = " ".join(capsys.readouterr().out.partition("options:")[2].split())
    stated = dict(re.findall(r"--(\w+) [A-Z]+ [^-]*?\(default: ([\d.]+)\)", text))
    names = set(stated) & set(vars(defaults))
    assert len(names) > 1
    assert {n: float(stated[n]) for n in names} == {n: getattr(defaults, n) for n in names}
