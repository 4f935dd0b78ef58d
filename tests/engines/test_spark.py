"""A fit on a real local Spark is one machine's fit."""

import datetime
import decimal

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import quadric as q

F = pytest.importorskip("pyspark.sql.functions", reason="PySpark is not installed")

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out")
FEATURES = ["a", "b", "c"]


def assert_same(model, expected, X):
    assert model.classes_.tolist() == expected.classes_.tolist()
    assert_allclose(model.class_count_, expected.class_count_, rtol=1e-12)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), rtol=0, atol=1e-9)


@pytest.fixture
def spread(spark):
    """A table as a frame of consecutive rows, with null for NaN."""

    def spread(table, partitions=2):
        cells = pa.Table.from_pandas(table, preserve_index=False)
        return spark.createDataFrame(cells).coalesce(partitions)

    return spread


def test_gaps_weights_and_null_labels_give_one_machines_model(classifier, holed, spread):
    with pytest.warns(q.QuadricWarning, match="no label: 101"):
        model = q.spark.fit(classifier(), spread(holed), target="kind", weight="w")
    assert_same(model, classifier().fit(holed[FEATURES], holed.kind, holed.w), holed)
    assert model.feature_names_in_.tolist() == FEATURES


def test_the_driver_gets_one_result_of_many_partitions_added_in_order(table, spread, monkeypatch):
    from quadric.engines import spark_source

    table = table.sample(frac=1, random_state=0, ignore_index=True)
    frame = spread(table.assign(time=table.index).sort_values("kind"))
    frame.sparkSession.conf.set("spark.sql.adaptive.enabled", "false")
    frame.sparkSession.conf.set("spark.sql.shuffle.partitions", "7")
    collect, received = type(frame).collect, []
    monkeypatch.setattr(spark_source, "_BRANCHES", 2)
    monkeypatch.setattr(
        type(frame), "collect", lambda self: received.extend(collect(self)) or received
    )
    try:
        model = q.spark.fit(
            q.AutoDiscriminant(forgetting=0.99), frame, "kind", weight="w", order_by="time"
        )
    finally:
        frame.sparkSession.conf.unset("spark.sql.adaptive.enabled")
        frame.sparkSession.conf.set("spark.sql.shuffle.partitions", "3")
    assert [row["last"] for row in received] == [6]
    expected = q.AutoDiscriminant(forgetting=0.99).fit(table[FEATURES], table.kind, table.w)
    assert_same(model, expected, table)


def test_moments_are_numpys_with_empty_partitions(table, spread):
    frame = spread(table).repartition(5, "kind")
    moments = q.spark.moments(frame, features=FEATURES, weight="w")
    assert_allclose(moments.mean, np.average(table[FEATURES], axis=0, weights=table.w))
    assert_allclose(moments.covariance(), np.cov(table[FEATURES].T, aweights=table.w, ddof=0))


def test_a_partition_of_many_batches_counts_each_row_once(spark):
    rows, multiples = 30_000, np.arange(1, 81)
    columns = [f"id * {each} AS `x.{each}`" for each in multiples]
    moments = q.spark.moments(spark.range(0, rows, numPartitions=1).selectExpr(*columns))
    assert moments.count == rows
    assert_allclose(moments.covariance(), np.outer(multiples, multiples) * (rows**2 - 1) / 12)


def test_a_column_may_be_both_a_feature_and_the_weight(table, spread):
    names = ["b", "w", "a"]
    moments = q.spark.moments(spread(table), features=names, weight="w")
    assert_allclose(moments.mean, np.average(table[names], axis=0, weights=table.w))


def test_vectors_arrays_and_every_kind_of_number_are_features(spark):
    from pyspark.ml.linalg import Vectors

    rng = np.random.default_rng(0)
    X, y = np.round(rng.normal(size=(90, 8)) * 4) / 4, np.repeat([3, 7], 45)
    X[::2, 1], X[:, 5], X[:, 6], X[11, :3] = 0, X[:, 5] > 0, np.round(X[:, 6]), np.nan
    vectors = [
        Vectors.dense(x[:3]) if at % 2 else Vectors.sparse(3, [0, 2], x[[0, 2]])
        for at, x in enumerate(X)
    ]
    vectors[11], day = None, datetime.datetime(2020, 1, 2, 3, 4)
    rows = [
        (v, x[3:5], bool(x[5]), int(x[6]), decimal.Decimal(x[7]), label, day)
        for v, x, label in zip(vectors, X.tolist(), y.tolist(), strict=True)
    ]
    frame = spark.createDataFrame(rows, ["v", "pair", "is.on", "count", "price", "y", "day"])
    model = q.spark.fit(q.NaiveBayes(), frame.drop("day"), "y")
    expected = q.NaiveBayes(categorical=[5]).fit(X, y)
    assert_same(model, expected, X)
    assert model.feature_names_in_[2:6].tolist() == ["v[2]", "pair[0]", "pair[1]", "is.on"]
    answers = q.spark.predict(model, frame).collect()
    assert [tuple(row[:7]) for row in answers] == rows
    assert [row.prediction for row in answers] == expected.predict(X).tolist()
    inside = [each.select(F.unwrap_udt("v")) for each in (q.spark.predict(model, frame), frame)]
    assert inside[0].collect() == inside[1].collect()


def test_an_assembled_vector_is_the_same_as_its_columns(table, spread):
    from pyspark.ml.feature import VectorAssembler

    frame = VectorAssembler(inputCols=FEATURES, outputCol="v").transform(spread(table))
    model = q.spark.fit(q.LinearDiscriminant(), frame, "kind", features="v")
    X = table[FEATURES].to_numpy()
    assert_same(model, q.LinearDiscriminant().fit(X, table.kind), X)


def test_predict_adds_the_estimators_own_answers(classifier, holed, spread):
    model = classifier().fit(holed[FEATURES], holed.kind)
    answers = q.spark.predict(model, spread(holed[["w", "c", "b", "a"]])).toArrow().to_pandas()
    assert answers.columns.tolist() == [*"wcba", "prediction", "p_ash", "p_elm", "p_oak"]
    assert answers.prediction.tolist() == model.predict(holed).tolist()
    assert_allclose(answers.iloc[:, 5:], model.predict_proba(holed), rtol=0, atol=1e-9)


def test_beside_undecided_the_labels_are_text(table, spread):
    X = table[FEATURES].to_numpy()
    model = q.LinearDiscriminant(reject=0.8).fit(X, table.kind.factorize()[0])
    answers = q.spark.predict(model, spread(table), features=FEATURES).toArrow()
    expected = ["undecided" if label == -1 else str(label) for label in model.predict(X)]
    assert answers["prediction"].to_pylist() == expected
    assert "undecided" in answers["prediction"].to_pylist()


def test_the_detector_needs_no_labels(table, spread):
    X = table[FEATURES]
    detector, expected = q.spark.fit(q.GaussianDetector(0.1), spread(X)), q.GaussianDetector(0.1)
    answers = q.spark.predict(detector, spread(X)).toArrow()
    assert_allclose(answers["typicality"], expected.fit(X).typicality(X), rtol=0, atol=1e-9)
    assert answers["prediction"].to_pylist() == expected.predict(X).tolist()


def spoilt(frame, column, value, otherwise=None):
    cells = F.col(column) if otherwise is None else otherwise
    bad = F.monotonically_increasing_id() == 457
    return frame.withColumn(column, F.when(bad, value).otherwise(cells))


MISTAKES = {
    'no column "knd". Did you mean "kind"': lambda f: (f, {"target": "knd"}),
    'no column "d"': lambda f: (f, {"features": ["a", "d"]}),
    'Column "b" holds date': lambda f: (f.withColumn("b", F.current_date()), {}),
    '^Partition 0: Column "b" .*n/d': lambda f: (
        spoilt(f, "b", "n/d", F.col("b").cast("string")),
        {},
    ),
    'Two columns are named "a"': lambda f: (f.select("a", "a", "kind"), {}),
    "cannot also be a feature": lambda f: (f, {"target": "a", "features": FEATURES}),
    '^Partition 0: Row 457, column "b" is infinite': lambda f: (spoilt(f, "b", np.inf), {}),
    "^Partition 0: Row 457 has weight nan": lambda f: (spoilt(f, "w", None), {"weight": "w"}),
    '^Partition 0: Row 457, column "v" has 1 values': lambda f: (
        spoilt(f, "v", F.array("a"), F.array("a", "b")),
        {},
    ),
    "there are no rows": lambda f: (f.where("a < 0"), {}),
    "needs labels": lambda f: (f, {"target": None}),
    "Expected a Spark SQL data frame": lambda f: (np.ones((3, 3)), {}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_one_clear_error(message, table, spread):
    frame, options = MISTAKES[message](spread(table, 1))
    with pytest.raises(q.InputError, match=message):
        q.spark.fit(q.QuadraticDiscriminant(), frame, **{"target": "kind"} | options)


def test_forgetting_is_refused_without_an_order(table, spread):
    with pytest.raises(q.InputError, match="order_by"):
        q.spark.fit(q.NaiveBayes(forgetting=0.9), spread(table), "kind")


def test_predict_refuses_wrong_columns_before_anything_runs(table, spread):
    model, frame = q.NaiveBayes().fit(table[FEATURES], table.kind), spread(table)
    with pytest.raises(q.InputError, match='no column "b"'):
        q.spark.predict(model, frame.drop("b"))
    with pytest.raises(q.InputError, match="X has 2 features"):
        q.spark.predict(model, frame, features=["a", "b"])
    with pytest.raises(q.InputError, match='already has "prediction"'):
        q.spark.predict(model, q.spark.predict(model, frame))


def test_categories_and_groups_give_one_machines_model(mixed, spread):
    frame = spread(mixed).withColumn("a", F.col("a").cast("string"))
    with pytest.warns(q.QuadricWarning, match='Left out "tag"'):
        model = q.spark.fit(q.AutoDiscriminant(categorical=["zone"]), frame, "kind", group="plot")
    X = mixed.drop(columns=["kind", "tag"])
    expected = q.AutoDiscriminant(categorical=["zone"]).fit(X, mixed.kind, groups="plot")
    assert [*model.levels_] == ["soil", "wet", "zone"]
    assert model.model_.schema == expected.model_.schema
    assert_same(model, expected, X)
    answers = q.spark.predict(model, frame.replace("peat", "chalk")).toPandas().filter(like="p_")
    assert_allclose(answers, expected.predict_proba(X.replace("peat", None)), rtol=0, atol=1e-9)


def test_an_element_of_a_vector_may_be_a_category(mixed, spread):
    frame = spread(mixed).select("kind", F.array("a", "zone").alias("v"))
    model = q.spark.fit(q.LinearDiscriminant(categorical=["v[1]"]), frame, "kind")
    X = mixed[["a", "zone"]].to_numpy()
    assert_same(model, q.LinearDiscriminant(categorical=[1]).fit(X, mixed.kind), X)


def test_moments_refuse_text_and_note_their_gaps(holed, spread):
    with pytest.raises(q.InputError, match='Column "kind" holds string'):
        q.spark.moments(spread(holed))
    moments = q.spark.moments(spread(holed), features=FEATURES)
    assert moments.missing.cells == pytest.approx([3, 0, 2])


def test_a_robust_fit_sets_aside_the_rows_that_one_machine_does(table, spread):
    X = table[FEATURES][:300].copy()
    X.iloc[[20, 280]] += 40
    detector = q.spark.fit(q.GaussianDetector(robust=True), spread(X))
    assert detector.set_aside_.tolist() == [20, 280]
    assert_allclose(detector.typicality(X), q.GaussianDetector().fit(X).typicality(X), atol=1e-9)
