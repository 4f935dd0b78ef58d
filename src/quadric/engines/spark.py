"""The Spark engine, through Arrow batches and without RDDs, so that it suits Spark Connect."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, types
from pyspark.sql.pandas.types import from_arrow_schema

from quadric.analysis.estimates import remote_moments
from quadric.data.rows import Rows
from quadric.engines.fitting import Estimator, fitted, is_classifier, snapshot
from quadric.engines.partitions import within
from quadric.engines.spark_columns import Features, check_numbers, fields, holding
from quadric.engines.spark_source import Roles, SparkSource, partition_number
from quadric.engines.spark_transport import column, mapped
from quadric.errors import InputError, listed
from quadric.moments import Moments

if TYPE_CHECKING:
    from quadric.estimators.base import GaussianEstimator

Columns = str | Sequence[str] | None


def fit(
    estimator: Estimator,
    frame: DataFrame,
    target: str | None = None,
    *,
    features: Columns = None,
    weight: str | None = None,
    group: str | None = None,
    order_by: str | None = None,
) -> Estimator:
    """Fit `estimator` in place and return it: one pass, and one more per step of EM.

    Args:
        frame: n rows. Null and NaN are gaps.
        target: The column of labels. The detector needs none, and ignores it.
        features: Numeric, array and ML vector columns, and text and boolean ones, which are
            categories; by default, all that have no other role.
        weight: A column of frequencies.
        group: A column that names each row's group. Groups are held out whole.
        order_by: A column that rises from the oldest row to the newest. Forgetting needs it.
    """
    labelled = is_classifier(estimator)
    if labelled and target is None:
        raise InputError("A classifier needs labels: name their column in target.")
    chosen = _features(frame, features, target, weight, group, order_by)
    if estimator.blank.fading < 1:
        if order_by is None:
            raise InputError(
                "Forgetting depends on the order of the rows, which Spark does not keep. "
                "Name a column that gives it in order_by."
            )
        frame = frame.orderBy(column(order_by))
    roles = Roles(target if labelled else None, weight, group)
    chosen, notes = chosen.discovered(frame, estimator.categorical)
    return fitted(estimator, _source(frame, chosen, roles), roles.target, group, notes)


def moments(frame: DataFrame, *, features: Columns = None, weight: str | None = None) -> Moments:
    """The features' moments; with gaps, those expected under the likeliest Gaussian."""
    chosen = _features(frame, features, weight, text=False)
    return remote_moments(_source(frame, chosen, Roles(weight=weight)))


def predict(
    estimator: GaussianEstimator, frame: DataFrame, *, features: Columns = None
) -> DataFrame:
    """The frame, lazily, with `prediction` and each `p_<class>`, or the detector's `typicality`.

    Args:
        features: The columns that hold the model's features, in the model's order. By default
            they are found by name, or are all columns if the model has no names.
    """
    estimator = snapshot(estimator)
    names = estimator.model_.schema.names
    if features is None and names:
        features = holding(names, _checked(frame))
    categories = frozenset(estimator.model_.schema.categories)
    chosen = replace(_features(frame, features), categories=categories)
    # Answering for no rows checks the number of features now, and gives the columns' types.
    added = pa.table(_answers(estimator, np.empty((0, len(chosen.names))))).schema
    folded = {name.casefold() for name in frame.columns}
    if taken := [name for name in added.names if name.casefold() in folded]:
        raise InputError(f"The frame already has {listed(taken)}. Rename or drop what it has.")
    schema = types.StructType([*frame.schema, *from_arrow_schema(added)])
    return mapped(frame, partial(_extended, estimator, chosen), schema)


def _checked(frame: DataFrame) -> DataFrame:
    if not hasattr(frame, "mapInArrow"):
        raise InputError(
            f"Expected a Spark SQL data frame, not {type(frame).__module__.partition('.')[0]}'s "
            f"{type(frame).__name__}. For rows in memory, use the estimator's own methods."
        )
    return frame


def _features(
    frame: DataFrame, features: Columns, *roles: str | None, text: bool = True
) -> Features:
    others = [name for name in roles if name is not None]
    fields(_checked(frame), others)
    if features is None:
        features = [name for name in frame.columns if name not in others]
    return Features.of(frame, features, text)


def _source(frame: DataFrame, chosen: Features, roles: Roles) -> SparkSource:
    for role, name in ("target", roles.target), ("group", roles.group):
        if name is None:
            continue
        if name in chosen.lengths:
            raise InputError(f'The {role} "{name}" cannot also be a feature.')
        if not isinstance(kind := frame.schema[name].dataType, types.AtomicType):
            raise InputError(f'Column "{name}" holds {kind.simpleString()}, not labels.')
    if roles.weight is not None:
        check_numbers(frame.schema[roles.weight], "Cast it, or choose another weight.")
    chosen, frame = chosen.packing(frame, [name for name in roles if name is not None])
    return SparkSource(frame, chosen, roles)


def _extended(
    estimator: GaussianEstimator, features: Features, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for first_row, piece in features.pieces(batches):
        with within(partition_number()):
            added = _answers(estimator, features.rows(piece, first_row))
        yield pa.record_batch([*piece.columns, *added.values()], [*piece.schema.names, *added])


def _answers(estimator: Any, rows: Rows | np.ndarray) -> dict[str, pa.Array]:
    if not is_classifier(estimator):
        flags, typicality = estimator.predict(rows), estimator.typicality(rows)
        return {"prediction": pa.array(flags), "typicality": pa.array(typicality)}
    model = estimator.model_
    probabilities = model.rule.probabilities(model.schema.rows(rows)).T
    # A column has one type, so beside "undecided" the labels are text.
    outcomes = model.outcomes.astype(str) if model.decisions.reject else model.outcomes
    return {"prediction": pa.array(outcomes.tolist()).take(model.rule.decide(probabilities))} | {
        f"p_{label}": pa.array(shares)
        for label, shares in zip(model.labels.tolist(), probabilities, strict=True)
    }
