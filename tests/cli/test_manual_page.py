"""The manual's page on the command line has every subcommand, with the options that its parser takes."""

import pkgutil
import re
import runpy

import pytest

import operant.cli

from support import ROOT

COMMANDS = [found.name for found in pkgutil.iter_modules(operant.cli.__path__) if not found.name.startswith("_")]
PAGE = (ROOT / "docs/reference/command-line.md").read_text()
SECTIONS = dict(re.findall(r"(?ms)^## `operant (\w+)`\n(.*?)(?=^## )", PAGE))
HOOK = runpy.run_path(str(ROOT / "scripts/manual/commands.py"))


def test_every_subcommand_has_a_section():
    assert sorted(SECTIONS) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_a_section_has_an_example_and_every_option_of_the_help(command, capsys):
    assert re.search(rf"(?m)^operant {command}\b", SECTIONS[command])
    assert f"\n::: operant {command}\n" in SECTIONS[command]
    with pytest.raises(SystemExit):
        operant.cli.main([command, "--help"])
    usage = capsys.readouterr().out.partition("\n\n")[0]
    flags = set(re.findall(r"(?<![\w-])--?[a-zA-Z][a-z-]*", usage)) - {"-h"}
    rows = HOOK["on_page_markdown"](f"::: operant {command}")
    assert flags <= set(re.findall(r"`(-[a-z-]+)[^`]*`\{\.flag\}", rows, re.I))


def test_a_row_has_each_form_and_the_help_as_markdown():
    rows = HOOK["on_page_markdown"]("::: operant list\n::: operant show\n::: operant train")
    assert "`operant show ENV --output FILE.gif [options]`" in rows
    assert "| `-o`{.flag}, `--output FILE.gif`{.flag} | The file to write (required). |" in rows
    assert r"\* and ? are wildcards" in rows
    assert "with `--resume`, a registered id" in rows
