"""The command as a process: signals, pipes, limits, rivals and what it loads."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("resource")

WRITERS = [
    "fit blobs.csv -t y -m linear -o m",
    "update m blobs.csv",
    "merge m m -o m",
    "predict kept blobs.csv -o m",
]


@pytest.fixture
def old(quadric, blobs):
    """The bytes of the model files m and kept."""
    quadric("fit blobs.csv -t y -m naive -o m")
    Path("kept").write_bytes(Path("m").read_bytes())
    return Path("m").read_bytes()


def finished(process):
    out, err = process.communicate(timeout=60)
    return process.returncode, out, err


def litter():
    return [*Path().glob(".*.tmp"), *Path("temporary").iterdir()]


@pytest.mark.parametrize("line", WRITERS)
@pytest.mark.parametrize(
    ("name", "status", "message"),
    [("SIGKILL", -9, ""), ("SIGINT", 130, "Error: Interrupted.\n")],
)
def test_a_signal_while_writing_leaves_the_old_file(spawn, old, line, name, status, message):
    at_the_last_moment = f"""import os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
os.fsync = lambda _: signal.raise_signal(signal.{name})"""
    assert finished(spawn(line, at_the_last_moment)) == (status, "", message)
    assert Path("m").read_bytes() == old
    assert name == "SIGKILL" or not litter()


def test_termination_while_reading_leaves_nothing_behind(spawn, old):
    process = spawn("update m -", stdin=subprocess.PIPE)
    while process.poll() is None and not list(Path("temporary").glob("*/*/piped")):
        time.sleep(0.01)
    process.terminate()
    assert finished(process) == (128 + signal.SIGTERM, "", "")
    assert (Path("m").read_bytes(), litter()) == (old, [])


@pytest.mark.parametrize("line", WRITERS)
def test_a_full_disk_leaves_the_old_file(spawn, old, blobs, write, line):
    write("blobs.parquet", *blobs)
    no_room = """import resource, sys
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"""
    process = spawn(line.replace(".csv", ".parquet"), no_room)
    assert finished(process) == (1, "", "Error: m: File too large.\n")
    assert (Path("m").read_bytes(), litter()) == (old, [])


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_standard_output_is_one_line(spawn, old):
    with open("/dev/full", "w") as full:
        status, _, err = finished(spawn("show m", stdout=full))
    assert (status, err) == (1, "Error: No space left on device.\n")


def test_simultaneous_updates_lose_no_rows(quadric, spawn, old):
    slow_disk = "import os, time; os.fsync = lambda _: time.sleep(0.3)"
    rivals = [spawn("update m blobs.csv", slow_disk) for _ in range(3)]
    assert [finished(rival)[0] for rival in rivals] == [0, 0, 0]
    assert quadric.json("show m")["rows"] == 800


def test_a_reader_that_stops_early_ends_it_quietly(spawn, old, blobs, write):
    write("long.parquet", np.tile(blobs[0], (2000, 1)))
    process = spawn("predict m long.parquet")
    assert process.stdout.readline() == "prediction,p_a,p_b\n"
    process.stdout.close()
    assert (process.stderr.read(), process.wait(60), litter()) == ("", 141, [])


CAPPED = """import atexit, pathlib, resource
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
atexit.register(lambda: pathlib.Path("status").write_text(open("/proc/self/status").read()))"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize(
    ("shape", "label", "model", "cause"),
    [
        ((150_000, 2), lambda i: f"{i / 7}", "auto", "continuous"),
        ((3000, 200), lambda i: f"id{i}", "quadratic", "all distinct"),
        ((4, 17_000), lambda i: i % 2, "linear", None),
        ((400, 3000), lambda i: i % 100, "quadratic", None),
    ],
)
def test_what_would_take_huge_matrices_is_refused_or_fitted_without_them(
    spawn, shape, label, model, cause
):
    lines = [",".join(f"x{j}" for j in range(shape[1])) + ",y"]
    lines += [f"{i % 7}.5," * shape[1] + str(label(i)) for i in range(shape[0])]
    Path("t.csv").write_text("\n".join(lines))
    status, _, err = finished(spawn(f"fit t.csv -t y -m {model}", CAPPED))
    assert status == bool(cause)
    assert not cause or (cause in err and len(err.splitlines()) <= 2)
    assert int(Path("status").read_text().partition("VmHWM:")[2].split()[0]) < 400_000


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("line", ["fit t.csv -t y -o m", "predict m t.csv -o /dev/null"])
def test_memory_does_not_grow_with_the_rows(spawn, old, line):
    header, *rows = Path("blobs.csv").read_text().splitlines(keepends=True)
    peaks, page = [], "".join(rows)
    for megabytes in (60, 240):
        Path("t.csv").write_text(header + page * (megabytes * 10**6 // len(page)))
        assert finished(spawn(line, CAPPED))[0] == 0
        peaks.append(int(Path("status").read_text().partition("VmHWM:")[2].split()[0]))
    Path("t.csv").unlink()
    assert peaks[1] - peaks[0] < 60_000


def loaded(*lines):
    code = f"""import sys
from quadric.cli import run
assert not any(run(line.split()) for line in {lines})
print(*sys.modules, file=sys.stderr)"""
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    return set(result.stderr.split())


def test_help_loads_no_numpy():
    assert not {"numpy", "rich", "pyarrow"} & loaded("", "--help", "fit --help", "--version")


def test_the_everyday_commands_load_no_slow_library(penguins, write):
    rows = np.random.default_rng(0).normal(size=(100_000, 8))
    write("large.parquet", rows, np.where(rows[:, 0] > 0, "a", "b"))
    modules = loaded(
        "fit penguins.csv -t species -o m",
        "predict m penguins.csv -o out.csv",
        "update m penguins.csv",
        "merge m m -o m",
        "show m",
        "fit large.parquet -t y -m quadratic -o m",
        "predict m large.parquet -o out.csv",
    )
    slow = {"sklearn", "pandas", "scipy", "numba", "duckdb", "rich", "quadric.estimators"}
    assert not slow & modules


@pytest.mark.parametrize(("patience", "shown"), [(0, True), (600, False)])
def test_a_terminal_gets_a_bar_for_long_work_only(spawn, blobs, monkeypatch, patience, shown):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = os.openpty()
    first = f"import quadric.cli.progress as bar; bar._PATIENCE = {patience}"
    status, out, _ = finished(spawn("fit blobs.csv -t y -m naive", first, stderr=terminal))
    os.write(terminal, b"end")
    seen = b""
    while not seen.endswith(b"end"):
        seen += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert (status, b"Reading" in seen, "\x1b" in out) == (0, shown, False)


def test_the_package_runs_as_a_module():
    assert b"predict" in subprocess.check_output([sys.executable, "-m", "quadric", "--help"])
