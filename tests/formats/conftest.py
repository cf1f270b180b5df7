import pytest

from bnlang.formats import read_network


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a file of this name."""

    def read(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_network(path)

    return read
