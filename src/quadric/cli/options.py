"""The options that several commands share."""

import csv
import glob
import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from quadric.families import FAMILIES

MODELS = (*FAMILIES, "detector")

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Command], Command]

FILE = click.Path(readable=False)
"""Lets the shell complete a file's name. What is wrong with the file is for its reader to say."""


def items(text: str) -> list[str]:
    """A list separated by commas. An item that holds a comma is quoted, as in CSV."""
    rows = csv.reader(text.splitlines(keepends=True), skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]


def _names(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    names = [name for text in given for name in items(text)]
    if given and not names:
        raise click.BadParameter("it names no column.")
    return names


def _matches(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    """File names with * and ? expanded, which Windows leaves to the program.

    Click's own expansion takes every argument, and would spoil `--missing "*"`.
    """
    names = []
    for name in given:
        is_pattern = ("*" in name or "?" in name) and not os.path.exists(name)
        names += (is_pattern and sorted(glob.glob(name.replace("[", "[[]")))) or [name]
    return names


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def output(what: str, required: bool = False) -> Decorator:
    """The option `-o`, with that help."""
    return click.option("-o", "--output", metavar="FILE", type=FILE, required=required, help=what)


def columns(flag: str, what: str) -> Decorator:
    """An option that names columns, with that help."""
    return click.option(flag, metavar="A,B", multiple=True, callback=_names, help=what)


def files(name: str, metavar: str) -> Decorator:
    """An argument of one or more files."""
    return click.argument(
        name, metavar=metavar, nargs=-1, required=True, type=FILE, callback=_matches
    )


model_file = click.argument("path", metavar="MODEL", type=FILE)
data = files("data", "DATA...")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
weight = click.option(
    "--weight", metavar="COL", help="The column that says how often a row counts."
)
known_target = click.option(
    "-t", "--target", metavar="COL", help="The column of classes.  [default: the model's]"
)

reading = _together(
    columns("--features", "Use these columns.  [default: all that can be features]"),
    columns("--ignore", "Leave these columns out."),
    click.option(
        "--missing",
        metavar="TEXT",
        multiple=True,
        help="A further spelling of a missing value, such as -999. Can be repeated.",
    ),
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether the first row holds names. If not, they are column1, column2 and so on.",
    ),
    click.option("--encoding", metavar="NAME", help="The text's encoding.  [default: utf-8]"),
    click.option(
        "--separator",
        metavar="CHAR",
        help=r"What separates cells; \t is a tab.",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--sheet", metavar="NAME", help="The sheet of a spreadsheet."),
)
"""`open_table`'s keyword arguments."""

categories = _together(
    columns("--categorical", "Take these columns as categories, even if they hold numbers."),
    click.option(
        "--numbers-only", is_flag=True, help="Leave out columns of text, and of true and false."
    ),
)
"""More of `open_table`'s arguments. A command without them takes numbers, or a model's columns."""

group = click.option(
    "--group",
    metavar="COL|none",
    help="Hold out rows with the same value together.  [default: a column that names specimens]",
)
"""Another, for the commands that hold rows out."""

deciding = _together(
    click.option(
        "--priors",
        metavar="A=P,B=P",
        help='The classes\' prior probabilities, or "equal" or "frequencies".',
    ),
    click.option(
        "--costs",
        metavar="TRUE:PREDICTED=COST,...",
        help='Decide by least cost. Errors that are not listed cost 1. "none" clears the costs.',
    ),
    click.option(
        "--reject",
        metavar="P",
        type=click.FloatRange(0, 1),
        help='Predict "undecided" where the best probability is below this.',
    ),
)
"""What can change on a fitted classifier without its rows."""

alpha = click.option(
    "--alpha",
    metavar="P",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="detector: the share of ordinary rows that are flagged; 0.01 unless it was set.",
)
