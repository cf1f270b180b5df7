"""Models that are not UTF-8, and models on standard input."""

import io
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import bnlang
from bnlang import cli
from bnlang.errors import BnError
from tests.formats.samples import GARDEN, assert_garden, sample

# In Shift JIS, the second byte of 表 is a backslash. In GBK, the two bytes of 女 are valid UTF-8 for another letter.
WORDS = {"gbk": "晴", "shift_jis": "表", "cp1251": "да", "cp1252": "5€", "utf-16": "é"}
BN = 'var a in {"lo", hi}\nvar b in {x, y}\nP(a) = [0.25, 0.75]\nP(b | a) {\n  "lo": [0.9, 0.1]\n  hi: [0.2, 0.8]\n}\n'
NET = """node a { states = ("lo" "hi"); } node b { states = ("x" "y"); }
potential (a) { data = (0.25 0.75); } potential (b | a) { data = ((0.9 0.1) (0.2 0.8)); }"""
MODELS = {"m.bn": BN, "m.net": NET, **{name: sample(name) for name in ("bnlearn.bif", "flat.dne")}}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert cli.run([*command.split(), "--json"]) == status, capsys.readouterr().err
        printed = capsys.readouterr()
        return printed.err if status else [json.loads(line) for line in printed.out.splitlines()]

    return run


@pytest.fixture
def pipe(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.mark.parametrize("encoding", WORDS)
@pytest.mark.parametrize("name", MODELS)
def test_a_code_page_is_read_if_it_is_named_and_else_refused(read, name, encoding):
    content = re.sub(r"\blo\b", WORDS[encoding], MODELS[name]).encode(encoding)
    assert read(name, content, encoding).variables["a"].states == (WORDS[encoding], "hi")
    with pytest.raises(BnError, match="--encoding"):
        read(name, content)


def test_a_named_encoding_holds_even_if_the_bytes_are_valid_utf_8(read):
    assert read("m.net", NET.replace("lo", "女").encode("gbk"), "gbk").variables["a"].states == ("女", "hi")


@pytest.mark.parametrize(
    ("encoding", "words"), [("ascii", "not ascii text"), ("zip", "no encoding"), (8, "no encoding")]
)
def test_a_wrong_encoding(read, encoding, words):
    with pytest.raises(BnError, match=words):
        read("m.net", NET.replace("lo", "é"), encoding)


@pytest.mark.parametrize(
    ("name", "old"), [("flat.dne", "A note"), ("agrum.bif", "a comment"), ("hugin.net", "its name")]
)
def test_stray_bytes_outside_names_do_no_harm(read, name, old):
    assert old in sample(name)
    assert_garden(read(name, sample(name).replace(old, "café").encode("latin-1")))


@pytest.mark.parametrize(
    ("declared", "real", "given"),
    [
        *[(encoding, encoding, None) for encoding in ("UTF-8", "UTF-16", "GBK", "Big5", "Shift_JIS", "EUC-KR")],
        ("UTF-16", "utf-16-be", None),
        ("UTF-16", "utf-8", None),
        ("ISO-8859-1", "utf-8-sig", None),
        ("ISO-8859-1", "gbk", "gbk"),
    ],
)
@pytest.mark.parametrize("name", ["m.xml", "m.bif", "m"])
def test_xml_is_read_in_the_encoding_that_it_declares(read, name, declared, real, given):
    text = sample("weka.xml").replace("US-ASCII", declared).replace(">lo<", ">&apos;(-inf-5]&apos; 天<")
    assert read(name, text.encode(real), given).variables["a"].states == ("'(-inf-5]' 天", "hi")


def test_xml_that_declares_nothing_is_utf_8(read):
    with pytest.raises(BnError, match=r"(?s)m\.xml:2: this is not UTF-8.*--encoding"):
        read("m.xml", "<BIF>\né</BIF>".encode("latin-1"))


@pytest.mark.parametrize(
    "command",
    [
        "query m.net P(a=晴)",
        "check m.net m.bn",
        "show m.net",
        "sample m.net -n 2",
        "draw m.net -o m.dot",
        "plot m.net --target a -o m.svg",
        "convert m.net new.bn",
        "diff m.bn m.net",
        "repl m.net",
    ],
)
def test_every_command_takes_the_encoding_of_its_model(run, pipe, command):
    Path("m.net").write_text(NET.replace("lo", "晴"), "gbk")
    Path("m.bn").write_text(BN.replace("lo", "晴"), "utf-8")
    pipe(b"")
    assert "--encoding" in run(command, status=2)
    run(f"{command} --encoding gbk")


@pytest.mark.parametrize("of_input", ["utf-8", "gbk"])
def test_one_encoding_serves_a_model_and_entries_piped_to_the_repl(run, pipe, of_input):
    Path("m.net").write_text(NET.replace("lo", "晴"), "gbk")
    pipe("P(a=晴)\n".encode(of_input))
    assert run("repl m.net --encoding gbk")[0]["value"] == 0.25


@pytest.mark.parametrize("of_model", ["utf-8", "gbk"])
def test_one_encoding_serves_a_model_and_its_data(run, of_model):
    Path("m.net").write_text(NET.replace("lo", "晴"), of_model)
    Path("d.csv").write_text("a,b\n" + "晴,x\nhi,y\n" * 4, "gbk")
    assert run("predict m.net d.csv --target b --encoding gbk")[0]["P(b=x)"] == pytest.approx(0.9)
    assert run("evaluate m.net d.csv --target b --encoding gbk")[0]["accuracy"] == 1
    for command in ("learn m.net d.csv", "discover d.csv --start m.net"):
        run(f"{command} -o new.bn --encoding gbk")
        assert bnlang.load("new.bn").network.variables["a"].states == ("晴", "hi")


@pytest.mark.parametrize("name", [name for name in GARDEN if name != "untidy.bif"])  # which opens with free text
def test_standard_input_may_hold_any_format(pipe, name):
    pipe(sample(name).encode())
    assert_garden(bnlang.load("-").network)


@pytest.mark.parametrize("start", ["network n\n", "network n # {\n", 'network "{"\n', "# net {\n", "net -> BAYES\n"])
def test_bn_on_standard_input_is_not_taken_for_another_format(pipe, start):
    pipe(f"{start}{BN}".encode())
    assert bnlang.load("-").table("a").tolist() == [0.25, 0.75]


@pytest.mark.skipif(os.name == "nt", reason="there, a socket cannot be standard input")
def test_standard_input_may_be_a_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(BN.encode())
        ours.shutdown(socket.SHUT_WR)
        printed = subprocess.check_output([sys.executable, "-m", "bnlang", "query", "-", "P(a=hi)"], stdin=theirs)
    assert b"0.7500" in printed


def test_standard_input_that_is_closed_or_named_twice(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    assert "closed" in run("show -", status=2)
    assert "only once" in run("learn - -", status=2)
    assert "only once" in run("diff - -", status=2)
