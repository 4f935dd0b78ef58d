"""The `quadric` command.

Each command imports NumPy and the rest inside its function, so that `--help` answers at once.
"""

import errno
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

import click

from quadric import __version__
from quadric.cli import (
    estimate,
    evaluate,
    export,
    fit,
    merge,
    predict,
    report,
    show,
    summary,
    threads,
    update,
)
from quadric.cli.output import note, saved
from quadric.errors import InputError
from quadric.text import printable

_COMMANDS = [
    fit.fit,
    predict.predict,
    evaluate.evaluate,
    estimate.estimate,
    update.update,
    merge.merge,
    show.show,
    summary.summary,
    report.report,
    export.export,
]


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> int:
        """Run a command to its exit status. Click would give 1 for Ctrl-C and a closed pipe."""
        return _status_of(partial(self._completed, ctx))

    def _completed(self, context: click.Context) -> int:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(str(message))
            super().invoke(context)
        sys.stdout.flush()
        return 0


@click.group(
    cls=_Commands, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__, prog_name="quadric")
def quadric() -> None:
    """Gaussian classifiers from one pass over the rows of CSV, Parquet or Excel files.

    \b
      quadric fit penguins.csv --target species -o penguins.npz
      quadric predict penguins.npz new.csv
    """


def main() -> NoReturn:
    """Run the command as a process of its own."""
    # Unwinding removes temporary files, which the default action would leave behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(0 if saved else 128 + number))
    # Windows would write to files and pipes in a code page, which lacks most letters.
    encoding = "utf-8" if sys.platform == "win32" else None
    for text in sys.stdout, sys.stderr:
        if isinstance(text, io.TextIOWrapper):
            text.reconfigure(encoding=encoding, errors="backslashreplace")
    threads.start_with_one()
    status = run(sys.argv[1:])
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)  # the work is done, and the status must say so
    if status or saved:
        # Python would fail at exit over output that a closed pipe or full disk refused.
        for stream in 1, 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    gc.freeze()  # spares the exit a last collection
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status. A failure is one or two lines on stderr.

    A command that has saved its model has succeeded, since trying again could count rows twice.
    """
    saved.clear()
    line = list(arguments) or ["--help"]
    return _status_of(partial(quadric.main, line, "quadric", standalone_mode=False))


def _status_of(step: Callable[[], int]) -> int:
    """The status that a step returns, or that of its failure, which is reported."""
    try:
        return step()
    except click.exceptions.Exit as done:
        return done.exit_code
    except SystemExit:
        if not saved:
            raise
    except (KeyboardInterrupt, click.Abort):
        return _failed("Interrupted.", 130)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "quadric"
        return _failed(f"{' '.join(error.format_message().split())}\nSee {command} --help.", 2)
    except InputError as error:
        return _failed(str(error))
    except MemoryError:
        return _failed("There is not enough memory.\nUse fewer features, or --model linear.")
    except OSError as error:
        if _is_closed_pipe(error):
            return 0 if saved else 141
        place = "" if error.filename is None else f"{printable(str(error.filename))}: "
        return _failed(f"{place}{error.strerror or error}.")
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        return _failed(
            f"{printable(repr(error))}\n"
            "This is a fault in quadric. Set PYTHONDEVMODE=1 for a traceback to report.",
            70,
        )
    return 0


def _is_closed_pipe(error: OSError) -> bool:
    """Windows reports one as an invalid argument."""
    invalid = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (invalid and sys.platform == "win32")


def _failed(message: str, status: int = 1) -> int:
    lines = message.split("\n", 1)
    with suppress(OSError):
        if saved:
            note(f"{saved[0]} is saved, but could not be described. {lines[0]}")
        else:
            print("Error:", "\n".join(map(printable, lines)), file=sys.stderr)
    return 0 if saved else status
