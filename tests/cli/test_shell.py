"""What a shell expects of the command: completion, and patterns where it expands none itself."""

import errno
import shutil
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pre", ["plain,predict"]),
        ("fit --tar", ["plain,--target"]),
        ("fit --model qu", ["plain,quadratic"]),
        ("fit blo", ["file,blo"]),
        ("predict mod", ["file,mod"]),
        ("merge a b", ["file,b"]),
        ("fit t.csv -o mod", ["file,mod"]),
        ("fit t.csv --held-out he", ["file,he"]),
    ],
)
def test_the_shell_is_offered_commands_options_choices_and_files(
    quadric, monkeypatch, capsys, typed, offered
):
    monkeypatch.setenv("_QUADRIC_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"quadric {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    with pytest.raises(SystemExit, match="0"):
        quadric("")
    assert capsys.readouterr().out.split() == offered


def test_patterns_stand_for_data_files_and_models(quadric, blobs):
    Path("[old]").mkdir()
    for name in ("[old]/1.csv", "[old]/2.csv"):
        shutil.copy("blobs.csv", name)
    assert quadric.json("fit [old]/*.csv -t y -m naive -o a.npz")["rows"] == 400
    assert quadric.json("fit [old]/?.csv blobs.csv -t y -m naive -o b.npz")["rows"] == 600
    assert quadric.json("merge *.npz -o m")["rows"] == 1000


def test_a_pattern_that_matches_nothing_is_named(quadric):
    assert "*.csv" in quadric.refusal("fit *.csv -t y")


def test_a_star_in_an_option_stays_text(quadric, blobs):
    Path("t.csv").write_text(Path("blobs.csv").read_text() + "*,1,2,a\n")
    assert quadric.json("fit t.csv -t y -m naive --missing *")["rows"] == 201


@pytest.mark.parametrize(("platform", "status"), [("win32", 141), ("linux", 1)])
def test_on_windows_an_invalid_write_is_a_closed_pipe(
    quadric, blobs, monkeypatch, platform, status
):
    def refused(text):
        monkeypatch.setattr("sys.platform", platform)
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("sys.stdout.write", refused)
    assert quadric.attempt("fit blobs.csv -t y -m naive").status == status
