"""Paths, output to open descriptors, and updates of one file from several processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import bnlang
from bnlang import BnError
from bnlang.system import files

COUNTS = "prior laplace 0\nvar a in {x, y}\nP(a) = counts [1, 0]\n"


def cases_in(path):
    return round(1 / bnlang.load(path).table("a")[0])


@pytest.mark.parametrize("path", ["a\0.csv", "a\ud800.csv", "a\0.bn"])
def test_a_path_that_no_file_can_have(path):
    model = bnlang.loads(COUNTS)
    for call in (bnlang.load, bnlang.discover, model.learn, lambda path: model.save(path + ".bn")):
        with pytest.raises(BnError, match="is not a path"):
            call(path)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="descriptors have no paths here")
@pytest.mark.parametrize("mode", ["wb", "ab"])
@pytest.mark.parametrize("is_linked", [False, True])
def test_an_open_descriptor_is_written_in_place(tmp_path, mode, is_linked):
    with open(tmp_path / "log", mode, buffering=0) as log:
        path = f"/dev/fd/{log.fileno()}"
        (tmp_path / "link").symlink_to(path)
        log.write(b"before ")
        with files.writing(tmp_path / "link" if is_linked else path) as file:
            file.write(b"rows")
        log.write(b" after")
    assert (tmp_path / "log").read_text() == "before rows after"


def test_commands_that_update_one_file_take_turns(saved):
    model, data = saved(COUNTS, "m.bn"), saved("a\n" + "y\n" * 1000)
    command = [sys.executable, "-m", "bnlang", "learn", model, data, "--update", "-o", model]
    runs = [subprocess.Popen(command) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert cases_in(model) == 3001


def test_updates_under_the_lock_take_turns(saved):
    path = saved(COUNTS, "m.bn")

    def update(_):
        with bnlang.locked(path):
            bnlang.load(path).learn({"a": ["y"]}, update=True).save(path)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(update, range(8)))
    assert cases_in(path) == 9


def test_an_update_does_not_undo_another(saved):
    path = saved(COUNTS, "m.bn")
    first, second = (bnlang.load(path).learn({"a": ["y"]}, update=True) for _ in range(2))
    first.save(path)
    first.learn({"a": ["y"]}, update=True).save(path)
    with pytest.raises(BnError, match="changed since it was loaded"):
        second.save(path)
    assert cases_in(path) == 3
    second.save(path, overwrite=True)
    assert cases_in(path) == 2


def test_a_pattern_protects_the_files_that_it_matches(saved, tmp_path):
    with pytest.raises(BnError, match="would replace the input"):
        files.protect_inputs(saved("a\n1\n"), [tmp_path / "*.csv"])
