"""The exit status tells whether a model was saved, and what is saved is whole."""

import os
import subprocess
from pathlib import Path

import pytest

import quadric as q

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's devices")

SAVERS = [
    "fit blobs.csv -t y -m linear -o m",
    "update m blobs.csv",
    "merge m m -o m",
    "show m --priors equal -o m",
    "estimate blobs.csv --by y -o m",
]


@pytest.fixture
def old(quadric, blobs):
    quadric("fit blobs.csv -t y -m naive -o m")
    return Path("m").read_bytes()


@pytest.mark.parametrize("line", SAVERS)
def test_a_command_that_has_saved_succeeds_though_it_cannot_print(quadric, old, line, monkeypatch):
    with open("/dev/full", "wb", buffering=0) as full, monkeypatch.context() as patch:
        patch.setattr("sys.stdout.write", lambda text: full.write(text.encode()))
        result = quadric(line)
    assert result.err == "Note: m is saved, but could not be described. No space left on device.\n"
    assert Path("m").read_bytes() != old


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
@pytest.mark.parametrize("target", ["full", "closed pipe"])
def test_an_update_exits_with_0_wherever_its_output_goes(quadric, spawn, old, stream, target):
    Path("new.csv").write_text("x0,x1,x2,y\n1,2,3,c\n")  # a new class brings a note
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full, open(writer, "w") as pipe:
        process = spawn("update m new.csv", **{stream: full if target == "full" else pipe})
    assert (process.wait(60), quadric.json("show m")["rows"]) == (0, 201)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_just_after_the_save_is_too_late_to_fail_it(quadric, spawn, old, name):
    first = f"""import os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
replace = os.replace
os.replace = lambda *paths: (replace(*paths), signal.raise_signal(signal.{name}))"""
    assert spawn("update m blobs.csv", first).wait(60) == 0
    assert quadric.json("show m")["rows"] == 400


@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_a_model_written_to_a_descriptor_is_whole(quadric, blobs, mode):
    with open("m", mode) as file:
        quadric(f"fit blobs.csv -t y -m naive -o /dev/fd/{file.fileno()}")
    assert q.load("m").class_count_.tolist() == [100, 100]


def test_a_model_written_to_a_pipe_is_whole(quadric, blobs):
    with (
        open("m", "wb") as file,
        subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=file) as cat,
    ):
        quadric(f"fit blobs.csv -t y -m naive -o /dev/fd/{cat.stdin.fileno()}")
    assert q.load("m").class_count_.tolist() == [100, 100]


def test_a_stream_that_carries_other_bytes_too_is_refused(quadric, old):
    with open("m", "ab") as file:
        assert "mixed" in quadric.refusal(f"update m blobs.csv -o /dev/fd/{file.fileno()}")
    assert Path("m").read_bytes() == old
    assert "mixed" in quadric.refusal("update m blobs.csv -o /dev/stdout")
    quadric("update m blobs.csv -o /dev/null")
