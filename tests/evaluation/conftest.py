import threading
from pathlib import Path

import pytest

import operant


@pytest.fixture(scope="session")
def coin():
    return operant.load(Path(__file__).with_name("coin.pyx")).Coin


@pytest.fixture(autouse=True)
def no_thread_is_left(request, monkeypatch):
    monkeypatch.delenv("OPERANT_WORKFLOW_EDITION", raising=False)
    before = set(threading.enumerate())
    yield
    if "cluster" not in request.fixturenames:  # Ray's own come and go
        assert set(threading.enumerate()) <= before
