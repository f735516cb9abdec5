"""docs/performance.md shows the recorded results of benchmarks/results.md, to two significant digits."""

import importlib
import re
import shutil
import sys

import pytest
from PIL import Image

from support import ROOT

# Numbers that were chosen and not measured: batch sizes, sample counts, and the name AVX-512.
SETTINGS = {"256", "512", "1,024", "4,096", "65,536", "1,048,576"}


@pytest.fixture
def page(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    yield importlib.import_module("page")
    del sys.modules["page"], sys.modules["report"]


@pytest.fixture
def copied(page, monkeypatch, tmp_path):
    """The module, working on copies of its two files."""
    (tmp_path / "images").mkdir()
    for name in "PAGE", "RESULTS":
        original = getattr(page, name)
        monkeypatch.setattr(page, name, shutil.copy(original, tmp_path / original.name))
    return page


def read(path):
    return path.read_text(encoding="utf-8")


def test_the_tables_and_plots_are_current(page):
    text, plots = page.filled_in(read(page.PAGE), read(page.RESULTS))
    assert text == read(page.PAGE), "run python benchmarks/page.py"
    assert len(plots) == text.count("![")
    for plot in plots:
        with Image.open(plot.path) as picture:
            assert picture.info["Description"] == plot.description, "run python benchmarks/page.py"


def test_no_figure_has_more_than_two_significant_digits(page):
    numbers = set(re.findall(r"\d+(?:[,.]\d+)*", read(page.PAGE))) - SETTINGS

    def digits(number):
        significant = re.sub(r"\D", "", number).lstrip("0")
        return len(significant if "." in number else significant.rstrip("0"))

    assert numbers and [number for number in numbers if digits(number) > 2] == []


def test_the_page_has_no_targets(page):
    assert not re.findall(r"(?i)\b(?:targets?|aims?|missed)\b", read(page.PAGE))


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("12,399×", "12,000"),
        ("3.59 k (mpe2)", "3,600"),
        ("997 k", "1.0 million"),
        ("9.96 M", "10 million"),
        ("2.79 G", "2.8 billion"),
        ("0.0821 s", "0.082"),
        ("-10.85, from -11.70 to -10.14", "−11"),
        ("0", "0.0"),
    ],
)
def test_a_recorded_figure_is_rounded(page, cell, shown):
    assert page.count(cell) == shown


@pytest.mark.parametrize(
    "replacement", ["", "| `MPE-SimpleSpread-v4`, one core | 1 M | (mpe2) |  | **not measured** |\n"]
)
def test_a_row_that_is_missing_or_unmeasured_is_named_and_changes_nothing(copied, replacement):
    before = read(copied.PAGE)
    copied.RESULTS.write_text(re.sub(r".*\(mpe2\) \| [\d,]+×.*\n", replacement, read(copied.RESULTS)), "utf-8")
    with pytest.raises(SystemExit, match=r"needs a measured row with \['\(mpe2\)'\].*run.py standard --write"):
        copied.main()
    assert read(copied.PAGE) == before and not any(copied.PAGE.with_name("images").iterdir())


def test_recording_a_table_changes_only_that_table(copied):
    before = read(copied.RESULTS)
    table = copied.block(before, "kit", copied.RESULTS)[0].strip()
    changed = re.sub(r"(A cached `load` \| )\S+", r"\g<1>7.77", table)
    copied.record("kit", changed)
    assert read(copied.RESULTS) == before.replace(table, changed)
    assert "from the cache | 7.8 s |" in copied.filled_in(read(copied.PAGE), read(copied.RESULTS))[0]
    with pytest.raises(copied.PageError, match="must have a line <!-- kits -->"):
        copied.record("kits", table)
