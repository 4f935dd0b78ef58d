"""A large job succeeds whatever is wrong with Numba."""

import os
import subprocess
import sys

import numpy as np
import pytest

import quadric as q
from quadric.passes import compiled
from quadric.passes.kernels import summing
from quadric.passes.kernels.jit import takes

JOB = """
import numpy as np, quadric as q
from quadric.passes import compiled
compiled.patience = 0
print(q.Moments.of(np.arange(1_000_001.0)).mean[0], len(compiled._loaded))
"""

SMALL_KERNEL = """
import numpy as np
from quadric.passes.kernels.elementary import exp
foreseen = exp.is_cached(np.dtype(float))
kernel, values = exp.build(np.dtype(float)), np.array([-1.0])
kernel(values)
assert foreseen == bool(kernel.stats.cache_hits)
print(values.round(6)[0], "loaded" if foreseen else "compiled")
"""


def run(code, **environment):
    command, environment = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


@pytest.mark.parametrize(
    ("before", "environment", "cause"),
    [
        ("import sys; sys.modules['numba'] = None", {}, "numba"),
        ("import sys; sys.modules['llvmlite'] = None", {}, "llvmlite"),
        ("", {"NUMBA_DISABLE_JIT": "1"}, "NUMBA_DISABLE_JIT"),
    ],
)
def test_numpy_stands_in_for_a_numba_that_is_absent_or_off(before, environment, cause):
    done = run(before + JOB, **environment)
    assert done.stdout.split() == ["500000.0", "0"]
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_a_kernel_that_does_not_compile_is_tried_once(monkeypatch, caplog, rng):
    monkeypatch.setattr(summing, "class_sums", takes(seconds=1)(lambda: object()))
    monkeypatch.setattr(compiled, "_loaded", {})
    monkeypatch.setattr(compiled, "patience", 0)
    rows = rng.normal(size=(100_000, 10))
    for _ in range(2):
        assert q.Moments.of(rows).covariance(1) == pytest.approx(np.cov(rows.T))
    assert len(caplog.records) == 1


def test_a_damaged_cache_heals(tmp_path):
    def outcome():
        return run(SMALL_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)).stdout.split()

    assert outcome() == ["0.367879", "compiled"]
    for ending, spoil in {
        "nbi": lambda content: b"",
        "nbc": lambda content: content[:500] + bytes(2000) + content[2500:],
    }.items():
        (file,) = tmp_path.rglob(f"*.{ending}")
        file.write_bytes(spoil(file.read_bytes()))
        assert outcome() == ["0.367879", "compiled"]
    assert outcome() == ["0.367879", "loaded"]
