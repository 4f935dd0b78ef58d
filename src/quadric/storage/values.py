"""Plain values as JSON and a set of named arrays, and back."""

from typing import Any

import numpy as np

from quadric.data.device import is_foreign, to_host
from quadric.errors import InputError

Arrays = dict[str, np.ndarray]

_TAGS = ("array", "float", "tuple", "dict", "objects")


def packed(value: Any, arrays: Arrays) -> Any:
    """JSON for a value. Arrays go into `arrays`, and what JSON lacks is tagged with its "type"."""
    if is_foreign(value):  # priors or costs in a tensor
        value = to_host(value)
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"type": "float", "text": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        items = [packed(item, arrays) for item in value]
        return items if isinstance(value, list) else {"type": "tuple", "items": items}
    if hasattr(value, "columns") and hasattr(value, "stack"):  # costs in a data frame
        value = value.stack()
    if hasattr(value, "items"):
        value = dict(value.items())
        if all(isinstance(key, str) for key in value) and not _is_tagged(value):
            return {key: packed(item, arrays) for key, item in value.items()}
        return {"type": "dict", "items": packed([[*pair] for pair in value.items()], arrays)}
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        return {"type": "objects", "items": packed(value.tolist(), arrays)}
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"type": "array", "name": name}
    raise InputError(
        f"Cannot save a {type(value).__name__}. Files hold models, moments and posteriors, with "
        "labels that are text, numbers or NumPy dates."
    )


def unpacked(content: Any, arrays: Arrays) -> Any:
    """The inverse of `packed`."""
    if isinstance(content, list):
        return [unpacked(item, arrays) for item in content]
    if not isinstance(content, dict):
        return content
    fields = {name: unpacked(item, arrays) for name, item in content.items()}
    match fields["type"] if _is_tagged(fields) else None:
        case "array":
            return arrays[fields["name"]]
        case "float":
            return float(fields["text"])
        case "tuple":
            return tuple(fields["items"])
        case "dict":
            return dict(fields["items"])
        case "objects":
            return np.fromiter(fields["items"], object, len(fields["items"]))
    return fields


def _is_tagged(fields: dict[str, Any]) -> bool:
    return isinstance(fields.get("type"), str) and fields["type"] in _TAGS
