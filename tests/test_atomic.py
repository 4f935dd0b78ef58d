import errno
import os
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from quadric.atomic import locked, refuse_overwriting, replacing
from quadric.errors import InputError

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links, pipes or locks")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    return path


def test_the_old_file_stays_until_the_block_ends(old):
    with replacing(old) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert old.read_bytes() == b"new"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("mishap", [ValueError, KeyboardInterrupt])
def test_an_exception_leaves_the_old_file_and_nothing_else(old, mishap):
    with pytest.raises(mishap), replacing(old):
        raise mishap
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_full_disk_leaves_the_old_file_and_names_it(old, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.npz'$"), replacing(old) as file:
        file.write(b"new")
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@posix
def test_a_new_file_has_the_usual_permissions_and_an_old_one_keeps_its_own(old):
    usual, new = old.stat().st_mode, old.with_name("new")
    old.chmod(0o640)
    with replacing(old), replacing(new):
        pass
    assert stat.S_IMODE(old.stat().st_mode) == 0o640
    assert new.stat().st_mode == usual


@posix
def test_a_link_is_followed(old):
    link = old.with_name("latest")
    link.symlink_to(old)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


@posix
def test_a_named_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        with replacing(pipe) as file:
            file.write(b"new")
    assert received.result() == b"new"
    assert pipe.is_fifo()


@posix
def test_standard_output_redirected_to_a_file_is_appended_to(old):
    code = "from quadric.atomic import *\nwith replacing('/dev/stdout') as f: f.write(b'new')"
    with old.open("ab") as file:
        subprocess.run([sys.executable, "-c", code], stdout=file, check=True)
    assert old.read_bytes() == b"oldnew"


def test_simultaneous_updates_lose_nothing(old):
    def append(_):
        with locked(old):
            before = old.read_bytes()
            time.sleep(0.02)
            with replacing(old) as file:
                file.write(before + b"+")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(4)))
    assert old.read_bytes() == b"old++++"


@pytest.mark.parametrize("link", [os.link, pytest.param(os.symlink, marks=posix)])
def test_a_data_file_under_another_name_is_refused_as_output(old, link):
    link(old, alias := old.with_name("alias"))
    old.with_name("other").write_bytes(b"old")
    refuse_overwriting(old.with_name("other"), [old, "absent.csv"])
    with pytest.raises(InputError, match="alias: the output would overwrite the data"):
        refuse_overwriting(alias, ["absent.csv", old])


@posix
def test_a_killed_writers_draft_is_removed_and_a_live_ones_is_not(old):
    killed = (
        "import os, sys; from quadric.atomic import *\nwith replacing(sys.argv[1]): os._exit(9)"
    )
    (others := old.with_name(".notes.tmp")).touch()
    with replacing(old) as live:
        live.write(b"new")
        for name in ("model.npz", "model.npz", "another.npz"):
            subprocess.run([sys.executable, "-c", killed, old.with_name(name)])
        assert len(list(old.parent.glob(".*.quadric.tmp"))) == 2
    with replacing(old) as file:
        file.write(old.read_bytes() + b"er")
    assert old.read_bytes() == b"newer"
    assert set(old.parent.iterdir()) == {old, others}


@posix
def test_writers_that_tidy_up_at_once_never_fail_each_other(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)

    def write(number):
        with replacing(tmp_path / str(number % 3)) as file:
            file.write(b"whole")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(600)))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"] * 3
