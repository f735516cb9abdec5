"""An environment's docstring is its page in the manual, and all of them cover the same ground."""

import ast
import inspect
import re

import pytest

import operant
from operant.engine.internal import family_of, look_up

import api

FAMILIES = ["classic", "toy_text", "minigrid", "mpe", "board", "orbital", "lattice"]
TOPICS = ["Actions", "Observations", "Reward", "Start", "Ending", "Parameters", "Source", "Versions"]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_task_covers_every_topic_in_order(family):
    names = [name for name in operant.list_envs() if family_of(name) == family]
    assert names
    for name in names:
        topics = re.findall(r"(?m)^([A-Z][a-z]+): ", inspect.getdoc(look_up(name).source))
        is_variant = family == "orbital" and name.endswith("-v1")  # its source is the v0 game
        wanted = [topic for topic in TOPICS if topic != "Source" or not is_variant]
        assert [topic for topic in topics if topic in wanted] == wanted, name


SOURCES = [look_up(name).source for name in operant.list_envs() if family_of(name) in FAMILIES]
CLASSES = {source.__name__: source for source in SOURCES if inspect.isclass(source)}


@pytest.mark.parametrize("task", CLASSES.values(), ids=CLASSES)
def test_each_argument_is_named_with_its_true_default(task):
    docstring = inspect.getdoc(task)
    for argument in api.split((api.call_of(task) or api.written_constructor(task))[1:-1])[1:]:
        name, _, default = argument.partition("=")
        if name.startswith("*"):
            continue
        assert f"``{name}``" in docstring, name
        if stated := re.search(rf"``{name}``\s+\((True|False|-?[\d.]+)(?! degrees)[\s,)]", docstring):
            assert ast.literal_eval(stated[1]) == ast.literal_eval(default), name
