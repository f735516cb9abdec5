"""A CSV that a spreadsheet has saved again loads equal, or is refused for its true cause."""

import csv
import dataclasses
import io
import re

import numpy as np
import pytest
from evaluation.test_formats import assert_whole, sample, sample_2

from operant import RandomModel, RunOptions, RunResult, run

NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]\d+)?")


def resaved(result, number=str, edit=list, words=(), **dialect):
    rows = list(csv.reader(io.StringIO(result.to_csv())))
    rows = [[number(cell) if NUMBER.fullmatch(cell) else dict(words).get(cell, cell) for cell in row] for row in rows]
    rows, text = edit(rows), io.StringIO()
    width = max(map(len, rows))
    csv.writer(text, **dialect).writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue()


def comma(cell):
    return cell.replace(".", ",")


def table_edit(function):
    """Changes the names' row and the five below it."""
    return lambda rows: rows[:-6] + function(rows[-6:])


FORMS = {
    "semicolons": {"delimiter": ";", "number": comma, "words": {"True": "WAHR", "False": "FALSCH"}},
    "quoted decimal commas": {"number": comma, "words": {"True": "1", "False": "0"}},
    "all quoted": {"delimiter": "\t", "quoting": csv.QUOTE_ALL, "lineterminator": "\r"},
    "bars": {"delimiter": "|", "number": lambda cell: cell.upper().replace("-", "\u2212", cell.startswith("-"))},
    "title": {"edit": lambda rows: [["sep=,"], ["Scores, été"], ["# note: mine"], [], *rows]},
    "margin": {"edit": lambda rows: [["", *row] for row in rows]},
    "totals": {"edit": lambda rows: [*rows, [], ["Mean", "", "", "3", "0.5"], ["5 episodes"]]},
    "all rows sorted": {"edit": sorted},
    "columns moved": {"edit": table_edit(lambda rows: [row[::-1] for row in rows])},
    "capitals": {"words": {"index": "Index", "end_reason": "End Reason", "reward:%3Dred": "REWARD:%3DRED"}},
    "notes": {"edit": table_edit(lambda rows: [[*rows[0], "note"], *([*row, 'a "b",\nc'] for row in rows[1:])])},
}


@pytest.mark.parametrize("make", [sample, sample_2])
@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_loads_whole(make, form):
    assert_whole(RunResult.loads(resaved(make(), **FORMS[form])), make())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_title_may_be_in_any_encoding(tmp_path, encoding):
    (path := tmp_path / "saved.csv").write_text('Été, 5" rods\n' + sample_2().to_csv(), encoding=encoding)
    assert_whole(RunResult.load(path), sample_2())


@pytest.mark.parametrize("style", [".15g", ".5G", ".2f"])
def test_rounded_digits_are_restored(style):
    expected = sample_2()
    found = RunResult.loads(resaved(expected, lambda cell: format(float(cell), style)))
    assert found == expected and found.final_info["loss"].tolist() == expected.final_info["loss"].tolist()


@pytest.mark.parametrize(
    "edit", [lambda rows: [row[:-1] for row in rows], lambda rows: [rows[0], *([*row[:-1], ""] for row in rows[1:])]]
)
def test_without_the_exact_column_the_numbers_are_those_that_are_shown(edit):
    text = resaved(sample_2(), edit=table_edit(edit))
    assert_whole(RunResult.loads(text), sample_2())
    assert RunResult.loads(text.replace(",0.1,", ",0.2,")).columns["reward"][0, 0] == 0.2
    with pytest.warns(UserWarning, match="rounded this result's rewards"):
        RunResult.loads(resaved(sample_2(), lambda c: format(float(c), ".15g") if "." in c else c, table_edit(edit)))


def test_small_whole_numbers_need_no_exact_column():
    result = run(RandomModel(), "CartPole-v1", RunOptions(episodes=3))
    assert "exact" not in result.to_csv()
    assert_whole(RunResult.loads(result.to_csv()), result)


def thousands(result):
    columns = {"steps": np.arange(1, 6) * 1000, "reward": np.array([1234, 1.234, -1234567.5, 0, 1])}
    return dataclasses.replace(result, columns=result.columns | columns)


@pytest.mark.parametrize("make", [sample, sample_2])
@pytest.mark.parametrize("marks", [",.", ".,", "\u202f,", "'."])
def test_separators_of_thousands_are_told_from_decimals(make, marks):
    def grouped(cell):
        whole, point, fraction = cell.removesuffix(".0").partition(".")
        return f"{int(whole):,}{point}{fraction}".translate(str.maketrans(",.", marks))

    expected = thousands(make(()))
    assert_whole(RunResult.loads(resaved(expected, grouped, delimiter=";")), expected)


def test_a_number_with_two_readings_is_refused():
    text = resaved(thousands(sample(())), lambda cell: "1,000" if cell == "1000" else "0" if "." in cell else cell)
    with pytest.raises(ValueError, match="steps in row 0 .* '1,000'.* decimals or thousands"):
        RunResult.loads(text)


def test_version_1_warns_of_rounded_rewards():
    with pytest.warns(UserWarning, match="rounded this result's rewards to about 15 digits"):
        RunResult.loads(resaved(sample(), lambda cell: format(float(cell), ".15g") if "." in cell else cell))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace(",0.1,", ",0.2,"), r"reward:%3Dred in row 0 .* '0.2', but was saved as 0.1"),
        (lambda text: text.replace(",0.1,", ",01-Jan,"), "as a date"),
        (lambda text: text.replace(",0.1,", ",0,1,"), "row 0 .* decimal commas need quotes"),
        (lambda text: text.replace(",trial,", ",steps,"), "needs one column trial"),
        (lambda text: text.replace("[1%2C2]", "[1%2C2.5]"), r"info:mask in row 0 .* int8 with shape \(2,\)"),
        (lambda text: text.replace("[1%2C2]", "[1%2C"), "info:mask in row 0 .* cut short"),
        (lambda text: text[:-4], "exact in row 4 .* cut short"),
        (lambda text: text[: text.rindex("\n", 0, -1)], "should have 5 rows, .* has 4. Some were deleted"),
        (lambda text: text + text, "more than one result"),
        (lambda text: re.sub("(?m)^#.*\n", "", text), "must keep the lines that start with #"),
        (lambda text: re.sub("(?m)^index.*\n", "", text), "row that names the columns"),
    ],
)
def test_what_has_lost_data_is_refused_with_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        RunResult.loads(change(sample_2().to_csv()))


def test_long_parameters_fit_a_spreadsheets_cells():
    result = dataclasses.replace(sample_2(), params={"map": "a, b " * 20_000})
    assert max(map(len, result.to_csv().splitlines())) < 32_767
    assert_whole(RunResult.loads(resaved(result, edit=sorted)), result)
