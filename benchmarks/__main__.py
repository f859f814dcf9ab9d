"""`python benchmarks NAME [ARGUMENT ...]` runs one benchmark. Without a name, it lists them."""

import ast
import os
import sys
from pathlib import Path


def benchmarks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("[!_]*.py"))}


def description(path: Path) -> str:
    """Its docstring, which is read without importing torch."""
    return ast.get_docstring(ast.parse(path.read_text("utf-8"))) or ""


def main(name: str = "--help", *arguments: str) -> int:
    known = benchmarks()
    if name not in known:
        print("usage: python benchmarks NAME [--help | ARGUMENT ...]\n")
        for other, path in known.items():
            print(f"{other:20}", " ".join(description(path).partition("\n\n")[0].split()))
        return 0 if name in ("-h", "--help") else 2
    if {"-h", "--help"} & set(arguments):
        print(description(known[name]))
        if "argparse" not in known[name].read_text("utf-8"):
            return 0
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, known[name], *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
