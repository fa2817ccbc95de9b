"""The `plait` command. Each subcommand is a module here, with add_arguments and run."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn

import plait
from plait._cli import convert, doctor, embed, info, kernel_map, knn, permute, run
from plait._outputs import handling_termination

_COMMANDS = {
    "map": kernel_map,
    "run": run,
    "knn": knn,
    "embed": embed,
    "convert": convert,
    "info": info,
    "permute": permute,
    "doctor": doctor,
}
_BROKEN_PIPE = 128 + signal.SIGPIPE


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError) and not str(error):
        return "out of memory"
    return str(error)


def _terminate(number: int, frame: FrameType | None) -> NoReturn:
    """Ends the command by an exception, so that its unfinished files are removed."""
    signal.signal(number, signal.SIG_IGN)  # a closed terminal signals twice
    sys.exit(128 + number)


def _run(argv: Sequence[str] | None) -> int:
    parser = _Parser(prog="plait", description=plait.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"plait {plait.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for word, command in _COMMANDS.items():
        subparser = commands.add_parser(
            word, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(argv)
    name = f"plait {arguments.command}:"
    status = 0
    try:
        with handling_termination(_terminate), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default", UserWarning)
            warnings.simplefilter("ignore", DeprecationWarning)  # some are UserWarnings too
            arguments.run(arguments)
    except BrokenPipeError:  # a command prints after it has written its files
        status = _BROKEN_PIPE
    except (ValueError, TypeError, MemoryError, OSError, ImportError, RuntimeError) as error:
        print(
            name,
            *_explain(error).removeprefix(f"{arguments.command}: ").splitlines(),
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        print(name, "interrupted", file=sys.stderr)
        return 130
    for warning in caught:
        print(name, "warning:", warning.message, file=sys.stderr)
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one subcommand, and prints its failure as one line.

    Args:
        argv: The words after `plait`; by default, those of the command line.

    Returns:
        The exit status: 0, 1 after an error, 130 after Ctrl-C, or 141 if the reader of a pipe left.
    """
    try:
        try:
            return _run(argv)
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except OSError as error:
        is_pipe = isinstance(error, BrokenPipeError)
        if not is_pipe:
            print("plait: cannot print:", error.strerror, file=sys.stderr)
        for stream in (1, 2):  # which Python flushes again when it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        return _BROKEN_PIPE if is_pipe else 1
