"""`save` and `load` with open files and streams."""

import gzip
import io
import os
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import fsspec
import pytest

import quadric as q


@pytest.fixture
def model():
    return q.NaiveBayes().fit([[0], [2], [7], [11]], ["a", "a", "b", "b"])


def is_the_model(loaded):
    return (loaded.classes_.tolist(), loaded.means_.tolist()) == (["a", "b"], [[1], [9]])


def content(model):
    q.save(model, buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("opened", [open, partial(open, buffering=0), gzip.open, fsspec.open])
def test_a_model_goes_through_an_open_file_and_leaves_it_open(model, tmp_path, opened):
    with opened(str(tmp_path / "m"), "wb") as file:
        q.save(model, file)
        assert not file.closed
    with opened(str(tmp_path / "m"), "rb") as file:
        assert is_the_model(q.load(file))
        assert not file.closed


def test_streams_and_paths_hold_the_same_format(model, tmp_path):
    (tmp_path / "from_stream").write_bytes(content(model))
    q.save(model, tmp_path / "from_path")
    assert is_the_model(q.load(tmp_path / "from_stream"))
    assert is_the_model(q.load(io.BytesIO((tmp_path / "from_path").read_bytes())))


@pytest.mark.parametrize("opened", [io.BytesIO, tempfile.NamedTemporaryFile])
def test_a_stream_is_used_from_its_position(model, opened):
    with opened() as file:
        file.write(b"preamble")
        q.save(model, file)
        with pytest.raises(q.InputError, match=r"seek\(0\)"):
            q.load(file)
        file.seek(0)
        assert file.read(8) == b"preamble"
        assert is_the_model(q.load(file))


def test_a_model_goes_through_a_pipe(model):
    reader, writer = os.pipe()
    with open(reader, "rb") as source, ThreadPoolExecutor() as pool:
        loaded = pool.submit(q.load, source)
        with open(writer, "wb") as sink:
            q.save(model, sink)
        assert is_the_model(loaded.result())


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_model_goes_through_a_named_pipe(model, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        pool.submit(q.save, model, pipe)
        assert is_the_model(q.load(pipe))


def test_a_model_goes_through_a_member_of_an_archive(model, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as bundle, bundle.open("m", "w") as member:
        q.save(model, member)
    with zipfile.ZipFile(tmp_path / "all.zip") as bundle, bundle.open("m") as member:
        assert is_the_model(q.load(member))


def test_a_stream_needs_only_read_or_write_and_may_take_a_part_at_a_time(model):
    held = io.BytesIO()
    q.save(model, SimpleNamespace(write=lambda data: held.write(data[:100])))
    assert is_the_model(q.load(SimpleNamespace(read=held.getvalue)))


def test_what_cannot_be_saved_writes_nothing():
    with pytest.raises(q.InputError, match="no model"):
        q.save("text", buffer := io.BytesIO())
    assert buffer.getvalue() == b""


@pytest.mark.parametrize("opened", [io.StringIO, partial(tempfile.NamedTemporaryFile, "w+")])
def test_text_mode_is_refused_with_the_mode_to_use(model, opened):
    with opened() as file:
        with pytest.raises(q.InputError, match='mode "wb"'):
            q.save(model, file)
        with pytest.raises(q.InputError, match='mode "rb"'):
            q.load(file)


def test_what_is_no_stream_or_a_damaged_one_is_named(model):
    with pytest.raises(q.InputError, match=r"bytes object is neither a path .* io\.BytesIO"):
        q.load(content(model))
    with pytest.raises(q.InputError, match="The stream is damaged or cut short"):
        q.load(io.BytesIO(content(model)[:-50]))
