"""The magic, and the display of models and results, in a real kernel."""

import pytest
from jupyter_client.manager import start_new_kernel


@pytest.fixture(scope="module")
def execute(tmp_path_factory):
    """A function from a cell to its status and its outputs."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # not the user's own kernels and history
            patch.setenv(name, str(tmp_path_factory.mktemp("jupyter")))
        manager, client = start_new_kernel()

    def run(cell):
        messages = []
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=60)
        contents = (message["content"] for message in messages)
        return reply["content"]["status"], [
            one.get("data") or one["text"] for one in contents if {"data", "text"} & {*one}
        ]

    run("%load_ext bnlang")
    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_cells_build_on_each_other(execute):
    _, (picture,) = execute("%%bn\nvar rain in {no, yes}")
    assert ">rain</text>" in picture["image/svg+xml"]
    _, (table, number) = execute("%%bn\nP(rain) = [0.75, rest]\nP(rain)\nP(rain=yes)")
    assert "<table" in table["text/html"] and number["text/plain"] == "P(rain=yes) = 0.2500"
    _, (value,) = execute("yes = 'a Python variable'\nanswer = %bn P(rain in {yes})\nfloat(answer)")
    assert value["text/plain"] == "0.25"


def test_a_mistake_stops_the_cell_and_keeps_the_model(execute):
    execute("%%bn coin\nvar side in {heads, tails}\nP(side) = [0.5, rest]")
    status, (message,) = execute("%%bn coin\nP(side) = [0.1, rest]\nP(side=edge)")
    assert status == "error" and "side has no state edge" in message and "Traceback" not in message
    assert execute("coin.table('side').tolist()")[1][0]["text/plain"] == "[0.5, 0.5]"
    assert execute("%%bn coin\nassert P(side=heads) > 0.9")[0] == "error"
    assert execute("%%bn coin --new\nP(side)")[0] == "error"


def test_other_variables_are_left_alone(execute):
    execute("rows = [1]")
    assert execute("%%bn rows\nvar a in {x}")[0] == "error"
    assert execute("rows")[1][0]["text/plain"] == "[1]"
