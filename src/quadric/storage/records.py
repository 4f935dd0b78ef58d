"""Saving and loading: from objects to records to a file, and back from a file of any version."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from quadric.errors import InputError
from quadric.saved import VERSION, Record, Saved, require
from quadric.storage import archive
from quadric.storage.migrations import MIGRATIONS
from quadric.storage.places import Place
from quadric.storage.values import Arrays, packed, unpacked

_TYPES = {
    "Classifier": "quadric.model:Model",
    "Detector": "quadric.detector:Detector",
    "Moments": "quadric.moments:Moments",
    "NormalMean": "quadric.inference:NormalMean",
    "GammaPrecision": "quadric.inference:GammaPrecision",
    "WishartPrecision": "quadric.inference:WishartPrecision",
    "NormalGamma": "quadric.inference:NormalGamma",
    "NormalWishart": "quadric.inference:NormalWishart",
}
"""Each record's type, and where its class is today."""


def save(value: Saved | Mapping[Any, Saved], place: Place) -> None:
    """Save a model, `Moments`, a conjugate prior or posterior, or a dict of them."""
    if isinstance(value, dict) and value:
        record = {"type": "Groups", "groups": [[key, _record(each)] for key, each in value.items()]}
    else:
        record = _record(value)
    arrays: Arrays = {}
    archive.write(place, {"content": packed(record, arrays)}, arrays)


def load(place: Place) -> Any:
    """What `save` saved, checked for consistency."""
    return archive.read(
        place, lambda top, arrays: restored(unpacked(top["content"], arrays), top["version"])
    )


def restored(record: Record, version: int = VERSION) -> Any:
    """The object of a record that was written in that version of the format."""
    if version > VERSION:
        raise InputError(f"This model has format version {version}, from a newer quadric.")
    for older in range(version, VERSION):
        record = MIGRATIONS[older](record)
    if record["type"] == "Groups":
        return {key: restored(each) for key, each in record["groups"]}
    require(record["type"] in _TYPES, "type")
    return resolve_name(_TYPES[record["type"]]).restored(record)


def _record(value: object) -> Record:
    if not isinstance(value, Saved):
        raise InputError(f"A {type(value).__name__} is no model, moments or posterior.")
    return value.saved()
