"""Which model plays which agent."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from operant._utils.agents import for_agents
from operant.evaluation._inference.bound import planner_of
from operant.evaluation._inference.memory import keeps_memory, keeps_memory_by_episode, misses_its_reset, separate_copy
from operant.evaluation._inference.model import BaseModel, best_method, predict_methods
from operant.evaluation._rollout.sources import Cleanup


class AgentModels:
    """The ``model`` argument of a run.

    Attributes
    ----------
    by_agent : bool
        Whether it is a dict.
    models : list
        Each distinct model, with the copies that ``assign`` has made.
    one_at_a_time : bool
        Whether one of them keeps memory that two episodes would share.
    planners : list of str
        The class of each model that is a planner.
    """

    def __init__(self, given: Any, cleanups: list[Cleanup]) -> None:
        self._given, self._cleanups, self.by_agent = given, cleanups, isinstance(given, Mapping)
        distinct = {id(each): each for each in (given.values() if self.by_agent else [given])}
        self._by_id = {key: self._as_model(each) for key, each in distinct.items()}
        self.models = list(self._by_id.values())
        self.one_at_a_time = any(map(keeps_memory, self.models))
        self.planners = [type(planner).__name__ for planner in map(planner_of, self.models) if planner is not None]

    def _as_model(self, given: object) -> BaseModel:
        made = given() if isinstance(given, type) else given
        model = made if isinstance(made, BaseModel) else BaseModel(made)
        if made is not given:
            self._cleanups.append(model.close)
        predict_methods(model)
        return model

    def given_for(self, agents: Sequence[str]) -> dict[Any, Any]:
        """What the caller gave for each agent, or for ``None`` if the environment has no agents."""
        if not self.by_agent:
            return dict.fromkeys(agents, self._given) if agents else {None: self._given}
        if not (given := for_agents(self._given, agents)):
            needed = f"a dict with the agents {list(agents)}" if agents else "one model"
            raise ValueError(f"model must be {needed}, but is a dict with the keys {list(self._given)!r:.200}")
        return given

    def assign(self, given: Mapping[Any, Any], warn: Callable[[str], None]) -> list[BaseModel]:
        """A model for each agent. One that keeps memory plays its first agent, and a copy of it each other."""
        playing: list[BaseModel] = []
        taken = set()  # the ids of the policies with memory that have an agent
        for each in given.values():
            model = self._by_id[id(each)]
            if misses_its_reset(model):
                warn(
                    f"the model is one method of a {type(_innermost(model)).__name__}, which is therefore never "
                    "reset, so all episodes share its memory. Pass the object itself."
                )
            if keeps_memory(model) or keeps_memory_by_episode(model):
                if id(_innermost(model)) in taken:
                    model = self._another(each, model, warn)
                taken.add(id(_innermost(model)))
            playing.append(model)
        self.models = list({id(model): model for model in playing}.values())
        return playing

    def _another(self, given: object, model: BaseModel, warn: Callable[[str], None]) -> BaseModel:
        if isinstance(given, type):
            return self._as_model(given)
        try:
            return separate_copy(model)
        except TypeError as error:
            name = type(_innermost(model)).__name__
            problem = f"{name} keeps an episode's memory and plays several agents, but {error}"
            if not (self.by_agent and best_method(model, chunked=False).takes_context):
                raise TypeError(f"{problem}. Pass a dict with a separate one for each agent.") from error
        warn(f"{problem}. They share it, so it must keep them apart by context.agent.")
        return model


def _innermost(model: BaseModel) -> object:
    """The object whose method predicts, which two models may both wrap."""
    function = best_method(model, chunked=False).function
    return getattr(function, "__self__", function)
