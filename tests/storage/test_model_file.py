import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris

import quadric as q

FIXTURES = Path(__file__).parent / "models"
ROWS = [[6.0, 2.8, 4.9, 1.6], [5.9, np.nan, 4.0, 1.7]]


def answer(loaded):
    """Some numbers that depend on all that a file holds."""
    if isinstance(loaded, q.Moments):
        return [loaded.count, *loaded.mean, *loaded.scatter.ravel()]
    if isinstance(loaded, dict):
        return [number for each in loaded.values() for number in answer(each)]
    if hasattr(loaded, "predictive"):
        law = loaded.predictive()
        return law.logpdf(np.array(ROWS)[:, : len(law.mean)]).tolist()
    numbers = loaded.typicality(rows_for(loaded)).ravel().tolist()
    if hasattr(loaded, "predict_proba"):
        numbers += loaded.predict_proba(rows_for(loaded)).ravel().tolist()
    return numbers


def rows_for(model):
    return np.tile(ROWS, model.n_features_in_ // 4)


@pytest.mark.parametrize(
    "path",
    sorted([*FIXTURES.glob("*/*.npz"), *FIXTURES.glob("*/*.pickle")]),
    ids=lambda p: f"{p.parent.name}/{p.name}",
)
def test_files_of_every_released_format_still_open_and_go_on_learning(path):
    loaded = q.load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())
    recorded = json.loads((path.parent / "answers.json").read_text())
    assert answer(loaded) == pytest.approx(recorded[path.stem], rel=1e-8, abs=1e-12)
    if hasattr(loaded, "classes_"):
        before = loaded.class_count_[0]
        loaded.partial_fit(rows_for(loaded)[:1], loaded.classes_[:1]).predict(rows_for(loaded))
        assert loaded.class_count_[0] > before


def test_a_loaded_model_is_the_same_model(make, iris, tmp_path):
    table, y = pd.DataFrame(iris[0], columns=[*"abcd"]), np.array([*"xyz"])[iris[1]]
    model = make(priors={"x": 1, "y": 2, "z": 3}, costs={("y", "z"): 4}, reject=0.6).fit(table, y)
    q.save(model, tmp_path / "model")
    loaded = q.load(tmp_path / "model")
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    assert loaded.feature_names_in_.tolist() == [*"abcd"]
    assert answer(loaded) == answer(model)
    assert loaded.predict(table).tolist() == model.predict(table).tolist()


def test_what_cannot_be_saved_leaves_the_old_file(tmp_path):
    (path := tmp_path / "model").write_text("old")
    for value, cause in [
        (q.NaiveBayes(), "not fitted"),
        (np.ones(3), "ndarray"),
        (object(), "object"),
    ]:
        with pytest.raises(ValueError, match=cause):
            q.save(value, path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    q.save(q.AutoDiscriminant().fit(*load_iris(return_X_y=True)), path)
    return path


def rewritten(path, change, save=np.savez):
    """A well-formed copy of a model file, after `change(header, arrays)`."""
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(arrays.pop("header").tobytes())
    change(header, arrays)
    with open(copy := path.with_name("copy"), "wb") as file:
        save(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return copy


@settings(max_examples=200)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 8))
def test_a_cut_or_a_flipped_bit_is_an_error_or_harmless(saved, place, bit):
    data = bytearray(saved.read_bytes())
    at = int(place * len(data))
    data[at] ^= (1 << bit) & 255
    (copy := saved.with_name("copy")).write_bytes(data if bit < 8 else data[:at])
    try:
        loaded = q.load(copy)
    except q.InputError:
        return
    assert answer(loaded) == answer(q.load(saved))


@settings(max_examples=300)
@given(st.data())
def test_an_edited_header_is_an_error_or_a_working_model(saved, data):
    def edit(header, arrays):
        node, key = header, "content"
        while isinstance(node[key], dict) and data.draw(st.integers(0, 7)):
            node, key = node[key], data.draw(st.sampled_from(sorted(node[key])))
        node[key] = data.draw(
            st.sampled_from(
                [None, -1, 2, 1e308, "x", [], {}, "array1", "array7", "full", "Moments"]
            )
        )

    try:
        loaded = q.load(rewritten(saved, edit))
        probabilities = loaded.predict_proba(ROWS)
    except q.InputError:
        return
    assert probabilities.sum(axis=1) == pytest.approx([1, 1])


def entry(header, arrays, name):
    return arrays[header["content"]["moments"][name]["name"]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, arrays: header.update(version=99), "newer quadric"),
        (lambda header, arrays: header.update(format="other"), "not a quadric model"),
        (lambda header, arrays: arrays.pop("array1"), "lacks"),
        (lambda *file: entry(*file, "count").fill(-1), '"count"'),
        (lambda *file: entry(*file, "mean").fill(np.nan), '"mean"'),
        (lambda *file: entry(*file, "labels").fill(0), '"labels"'),
        (lambda *file: entry(*file, "scatter")[:, 0, 1].fill(1e9), '"scatter"'),
    ],
)
def test_an_inconsistent_file_is_refused_with_the_cause(saved, change, cause):
    with pytest.raises(q.InputError, match=cause):
        q.load(rewritten(saved, change))


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_no_code(saved, tmp_path):
    payload = Touches(tmp_path / "ran")
    (tmp_path / "pickle").write_bytes(pickle.dumps(payload))
    for path in (
        tmp_path / "pickle",
        rewritten(saved, lambda _, arrays: arrays.update(array1=np.array([payload]))),
    ):
        with pytest.raises(q.InputError):
            q.load(path)
    assert not payload.path.exists()


def test_a_file_cannot_claim_more_memory_than_its_size(saved):
    bomb = rewritten(
        saved, lambda _, arrays: arrays.update(big=np.zeros(10**6)), np.savez_compressed
    )
    with pytest.raises(q.InputError, match="larger than the file"):
        q.load(bomb)
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    with zipfile.ZipFile(copy := rewritten(saved, lambda *_: None), "a") as archive:
        archive.writestr("big.npy", claim.getvalue())
    with pytest.raises(q.InputError, match="size that it claims"):
        q.load(copy)
