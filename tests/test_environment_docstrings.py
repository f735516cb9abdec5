"""An environment's docstring is its page in the manual, and all of them cover the same ground."""

import inspect
import re

import pytest

import operant
from operant.engine.internal import family_of, look_up

TOPICS = ["Actions", "Observations", "Reward", "Start", "Ending", "Parameters", "Source", "Versions"]


@pytest.mark.parametrize("family", ["classic", "toy_text", "minigrid", "mpe", "board", "lattice"])
def test_each_task_covers_every_topic_in_order(family):
    names = [name for name in operant.list_envs() if family_of(name) == family]
    assert names
    for name in names:
        topics = re.findall(r"(?m)^([A-Z][a-z]+): ", inspect.getdoc(look_up(name).source))
        assert [topic for topic in topics if topic in TOPICS] == TOPICS, name
