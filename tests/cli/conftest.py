import json
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from bnlang import cli

EXAMPLES = Path(__file__).parents[2] / "examples"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with a copy of the examples."""
    shutil.copytree(EXAMPLES, tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def bnlang(capsys):
    """Run a command in this process."""
    return lambda *arguments: Outcome(cli.run(arguments), *capsys.readouterr())
