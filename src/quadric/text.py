"""Users' text, made comparable and safe to show."""

import re
import unicodedata

# Control characters, line separators, overrides of text direction and lone surrogates. Joiners
# and unusual spaces are left alone, because ordinary words and emoji contain them.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` on one line, with anything that a terminal would act on spelled out.

    >>> print(printable("\x1b[31mréd\n"))
    \x1b[31mréd\n
    """
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def quoted(text: str, most: int = 60) -> str:
    """A cell or a name for a message: printable, in quotes, and cut short when it is long."""
    return f'"{printable(text[:most])}{"…" if len(text) > most else ""}"'


def tidy(text: str) -> str:
    """A name or a label without the differences that cannot be seen."""
    return unicodedata.normalize("NFC", text.strip())


def likeness(text: str) -> str:
    """Text without what is easily overlooked: case, letter width, spaces, a final "." or ".0"."""
    return re.sub(r"[\s\x00]|\.0*$", "", unicodedata.normalize("NFKC", text).casefold())
