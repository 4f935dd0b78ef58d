"""Classifiers, moments and posteriors as a model file's header and arrays, and back."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from quadric.atomic import AnyPath
from quadric.data.labels import encode
from quadric.decide.typicality import Calibration
from quadric.errors import InputError
from quadric.families.auto.blend import MOST_BIASED_CLASSES, TAILS, Blend
from quadric.families.auto.blend import PastLoss as Lessons
from quadric.families.auto.members import MEMBERS
from quadric.families.settings import Settings
from quadric.limits import check_size, scatter_shape
from quadric.model import Classifier
from quadric.moments import ClassMoments, Moments
from quadric.moments.classwise import PER_CLASS
from quadric.storage import archive

Arrays = dict[str, np.ndarray]

_PRIORS = ("NormalMean", "GammaPrecision", "WishartPrecision", "NormalGamma", "NormalWishart")


def save(value: Any, path: AnyPath) -> None:
    """Save a `Classifier`, `Moments`, a conjugate prior or posterior, or a dict of them."""
    arrays: Arrays = {}
    archive.write(path, {"content": _packed(_savable(value), arrays)}, arrays)


def load(path: AnyPath) -> Any:
    """What `save` saved, checked for consistency."""
    return archive.read(path, lambda top, arrays: _savable(_unpacked(top["content"], arrays)))


def _savable(value: Any) -> Any:
    for each in value.values() if isinstance(value, dict) and value else [value]:
        if not isinstance(each, Classifier | Moments) and type(each).__name__ not in _PRIORS:
            raise InputError(f"A {type(each).__name__} is no model, moments or posterior.")
    return value


def _packed(value: Any, arrays: Arrays) -> Any:
    """JSON for a value. Arrays go into `arrays`, and all but plain values carry their type."""

    def record(kind: str, items: Mapping[str, Any]) -> dict[str, Any]:
        return {"type": kind} | {name: _packed(item, arrays) for name, item in items.items()}

    def items_of(each: Any) -> dict[str, Any]:
        return {field.name: getattr(each, field.name) for field in fields(each)}

    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):  # which JSON cannot hold
        return {"type": "float", "text": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Classifier):
        return record(
            "Classifier", {k: v for k, v in items_of(value.without_rows()).items() if k != "sample"}
        )
    if isinstance(value, Moments):
        return record(
            "Moments",
            {"moments": value.classwise, "names": value.names, "forgetting": value.forgetting},
        )
    if isinstance(value, Settings | ClassMoments | Lessons) or type(value).__name__ in _PRIORS:
        return record(type(value).__name__.replace("PastLoss", "Lessons"), items_of(value))
    if isinstance(value, Blend | Calibration):
        return record(type(value).__name__, value._asdict())
    if isinstance(value, list | tuple):
        items = [_packed(item, arrays) for item in value]
        return items if isinstance(value, list) else {"type": "tuple", "items": items}
    if hasattr(value, "columns") and hasattr(value, "stack"):  # costs in a data frame
        value = value.stack()
    if hasattr(value, "items"):
        return record("dict", {"items": [[key, item] for key, item in value.items()]})
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        return record("objects", {"items": value.tolist()})
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"type": "array", "name": name}
    raise InputError(
        f"Cannot save a {type(value).__name__}. Files hold models, moments and posteriors, with "
        "labels that are text, numbers or NumPy dates."
    )


def _unpacked(content: Any, arrays: Arrays) -> Any:
    if isinstance(content, list):
        return [_unpacked(item, arrays) for item in content]
    if not isinstance(content, dict):
        return content
    items = {name: _unpacked(item, arrays) for name, item in content.items()}
    match kind := items.pop("type"):
        case "array":
            return arrays[items["name"]]
        case "float":
            return float(items["text"])
        case "tuple":
            return tuple(items["items"])
        case "dict":
            return dict(items["items"])
        case "objects":
            return np.fromiter(items["items"], object, len(items["items"]))
        case "ClassMoments":
            return _consistent_moments(ClassMoments(**items))
        case "Moments":
            moments = items["moments"]
            _require(
                moments is None or moments.scatter.shape == (1, moments.width, moments.width),
                "scatter",
            )
            _require(moments is None or len(moments.labels) == 1, "labels")
            _check_names(items["names"], moments and moments.width)
            return Moments.from_classwise(**items)
        case "Classifier":
            return _consistent_classifier(Classifier(sample=None, **items))
        case "Settings" | "Lessons" | "Blend" | "Calibration":
            return {
                "Settings": Settings,
                "Lessons": Lessons,
                "Blend": Blend,
                "Calibration": Calibration,
            }[kind](**items)
    _require(kind in _PRIORS, "type")
    from quadric import inference

    return getattr(inference, kind)(**items)


def _require(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f'its "{part}" does not fit the rest')


def _check_array(owner: Any, name: str, shape: tuple[int, ...], least: float = -np.inf) -> None:
    array = np.asarray(getattr(owner, name))
    _require(array.dtype.kind in "fi" and array.shape == shape, name)
    _require(name == "marks" or (np.isfinite(array).all() and (array >= least).all()), name)


def _check_names(names: Any, width: int | None) -> None:
    if names is not None:
        _require(isinstance(names, tuple) and all(isinstance(name, str) for name in names), "names")
        _require(len(set(names)) == len(names) == (width or len(names)), "names")


def _consistent_moments(moments: ClassMoments) -> ClassMoments:
    classes, width = moments.mean.shape
    check_size(moments.form, classes, width)
    _require(width and np.array_equal(encode(moments.labels)[1], np.arange(classes)), "labels")
    for name in (*PER_CLASS, "scatter"):
        _require(getattr(moments, name).dtype == np.float64, name)
    for name in ("count", "rows", "incomplete"):
        _check_array(moments, name, (classes,), least=0)
    for name, least in (("mean", -np.inf), ("residue", -np.inf), ("noise", 0)):
        _check_array(moments, name, (classes, width), least)
    _check_array(moments, "marks", (classes, 2, width))
    _check_array(moments, "scatter", scatter_shape(moments.form, classes, width))
    _require((moments.diagonal >= 0).all(), "scatter")
    for matrix in moments.scatter if moments.form != "diagonal" else ():
        bound = np.outer(root := np.sqrt(matrix.diagonal()), root)
        symmetric = np.abs(matrix - matrix.T) <= 1e-5 * bound + 1e-150
        _require((symmetric & (np.abs(matrix) <= 1.001 * bound + 1e-150)).all(), "scatter")
    return moments


def _consistent_classifier(model: Classifier) -> Classifier:
    settings, moments, members = model.settings, model.moments, len(MEMBERS)
    settings.check()
    forms = {settings.form(len(moments.labels), moments.width), settings.form(1 << 40, 1)}
    _require(moments.form in forms and moments.count.any(), "moments")
    _require(settings.kind != "detector" or len(moments.labels) == 1, "labels")
    _require(all(isinstance(remark, str) for remark in model.remarks), "remarks")
    _require(isinstance(model.target, str | None), "target")
    _check_names(model.names, moments.width)
    if model.blend is not None:
        _check_array(model.blend, "weights", (members,), least=0)
        _check_array(model.blend, "bias", (len(moments.labels),))
        _require(
            model.blend.tail in TAILS and not model.blend.weights[~model.members.usable].any(),
            "blend",
        )
    if (lessons := model.lessons) is not None:
        size, tails = members + len(lessons.labels), len(TAILS)
        _require(lessons.labels.ndim == 1 and len(lessons.labels) <= MOST_BIASED_CLASSES, "lessons")
        _check_array(lessons, "margins", (members,), least=1e-300)
        _check_array(lessons, "fits", (members,))
        for name, shape in (
            ("level", (tails,)),
            ("slope", (tails, size)),
            ("curvature", (tails, size, size)),
        ):
            _check_array(lessons, name, shape)
        for name in ("support", "rows"):
            _check_array(lessons, name, (), least=0)
    if model.calibration is not None:
        rows, distances, surprises = model.calibration
        _check_array(model.calibration, "rows", (), least=0)
        for name in ("distances", "surprises"):
            _check_array(model.calibration, name, (len(distances),), least=0)
        _require(
            rows and min(np.diff(distances).min(), np.diff(surprises).min()) >= 0, "calibration"
        )
    return model
