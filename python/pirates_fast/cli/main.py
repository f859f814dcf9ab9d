"""The entry point: runs a command, and turns what goes wrong into one line and an exit code."""

import sys
from collections.abc import Sequence

from ..common.errors import InputError
from .parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 0, or 1 for bad input, 3 for a fit that failed, and 130 after Ctrl-C."""
    options = build_parser().parse_args(arguments)
    try:
        from . import commands

        return getattr(commands, options.command)(options)
    except (InputError, OSError) as error:
        print(f"pirates: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("pirates: interrupted", file=sys.stderr)
        return 130
