import logging

import pytest


@pytest.fixture
def said(caplog):
    """What learning has reported so far."""
    caplog.set_level(logging.INFO, "bnlang")
    return lambda: [record.getMessage() for record in caplog.records if record.name == "bnlang"]
