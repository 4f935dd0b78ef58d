"""What every plot shares: matplotlib on first need, the colours, and text that appears as typed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from quadric.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, GREY = "#222222", "#777777"

# Okabe and Ito's colours, with brown for the boundaries' black and no yellow; then Paul Tol's.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#664422"),
    *("#999933", "#882255", "#332288"),
)
_MARKERS = "o^sDvPX<*>h"
_DASHES = ("-", "--", "-.", ":")
_LONGEST = 32


def require(module: str) -> Any:
    """A module of the `plot` extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"Plots and reports need {module.partition('.')[0]}, which is not installed. "
            'In a clone of quadric, run: pip install ".[plot]"'
        ) from error


def axes(ax: Axes | None) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is None:
        _, ax = require("matplotlib.pyplot").subplots(layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colour(k: int) -> str:
    """The k-th class's colour."""
    return COLOURS[k % len(COLOURS)]


def marker(k: int) -> str:
    """The k-th class's marker, so that colour is never the only difference."""
    return _MARKERS[k % len(_MARKERS)]


def line(k: int) -> dict[str, Any]:
    """The k-th curve's colour and dashes."""
    return {"color": colour(k), "linestyle": _DASHES[k % len(_DASHES)]}


def short(label: object) -> str:
    """A label as text that leaves room for the plot."""
    text = str(label)
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 11]}…{text[-10:]}"


def typed(texts: Iterable[str]) -> dict[str, Any]:
    """Text properties under which these strings are not read as formulas, and have glyphs."""
    usual = require("matplotlib").rcParams["font.family"]
    unusual = frozenset(ord(each) for text in texts for each in text if not each.isascii())
    return {"parse_math": False, "usetex": False, "fontfamily": [*usual, *_fonts_for(unusual)]}


def caption(ax: Axes, title: str, x: str, y: str) -> None:
    """Set the title and the axes' labels."""
    style = typed([title, x, y])
    ax.set_title(title, fontsize="medium", **style)
    ax.set_xlabel(x, **style)
    ax.set_ylabel(y, **style)


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], place: str = "best") -> None:
    """A legend at `place`, which may be "below" the axes; or beside them if it is long."""
    where: dict[str, Any] = {"loc": place}
    if len(labels) > 6:
        where = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    elif place == "below":
        offset_copy = require("matplotlib.transforms").offset_copy
        under_label = offset_copy(ax.transAxes, ax.figure, y=-30, units="points")
        where = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under_label}
        columns = max(1, 64 // (8 + max(map(len, labels))))
        where |= {"ncols": columns, "frameon": False, "columnspacing": 1, "handletextpad": 0.2}
    # Older matplotlib drops labels that begin with an underscore.
    box = ax.legend(handles, ["x"] * len(labels), fontsize="small", **where)
    style = typed(labels)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **style)


def add_to_legend(ax: Axes, handle: Any, label: str, place: str = "best") -> None:
    """One more entry, for plots that are drawn over each other."""
    box = ax.get_legend()
    handles, labels = (box.legend_handles, [t.get_text() for t in box.texts]) if box else ([], [])
    legend(ax, [*handles, handle], [*labels, label], place)


@lru_cache(maxsize=64)
def _fonts_for(characters: frozenset[int]) -> tuple[str, ...]:
    """Installed families that have the characters which the default font lacks."""
    fonts = require("matplotlib.font_manager")

    def lacking(path: str, wanted: Iterable[int]) -> set[int]:
        font = fonts.get_font(path)
        return {each for each in wanted if not font.get_char_index(each)}

    missing = lacking(fonts.findfont(fonts.FontProperties()), characters)
    families: list[str] = []
    upright = (font for font in fonts.fontManager.ttflist if font.style == "normal")
    paths = {font.name: font.fname for font in upright if font.weight == 400}
    # The Last Resort font has a placeholder for every character.
    for name in sorted(paths, key=lambda name: ("Last Resort" in name, "Sans" not in name, name)):
        if not missing:
            break
        with suppress(OSError, RuntimeError):  # bitmap and colour fonts cannot be opened
            rest = lacking(paths[name], missing)
            families, missing = families + [name] * (rest != missing), rest
    return tuple(families)
