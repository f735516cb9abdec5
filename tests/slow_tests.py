"""A plugin of pytest that leaves out the tests marked ``slow``, unless the command line chooses what to run."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parent
LEFT_OUT = pytest.StashKey[int]()


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the slow tests as well as the quick ones")


def _failed_last_time(config):
    return config.cache.get("cache/lastfailed", {}) if config.getoption("lf", False) else {}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.option.slow or config.option.markexpr or config.option.keyword:
        return
    paths = [(config.invocation_params.dir / argument.partition("::")[0]).resolve() for argument in config.args]
    parts = [path for path in paths if FOLDER in path.parents]
    if len(parts) == len(paths):
        return
    failed = _failed_last_time(config)
    kept, left_out = [], []
    for item in items:
        is_named = item.nodeid in failed or any(item.path.resolve().is_relative_to(part) for part in parts)
        (left_out if item.get_closest_marker("slow") and not is_named else kept).append(item)
    items[:] = kept
    config.stash[LEFT_OUT] = len(left_out)
    config.hook.pytest_deselected(items=left_out)


def pytest_terminal_summary(terminalreporter, config):
    if count := config.stash.get(LEFT_OUT, 0):
        terminalreporter.write_line(
            f"Slow tests left out: {count:,}. `pytest --slow` runs every test, and `pytest -m slow` only those."
        )
