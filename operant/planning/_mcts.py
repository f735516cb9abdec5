"""Monte Carlo tree search."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from operant._utils.hashing import splitmix
from operant._utils.machine import usable_memory
from operant._utils.trees import tree_map
from operant._utils.validation import Integer, OrNone, Real, check_elements, real_array
from operant.engine import ArgumentError, BatchedEngine, ConfigError, StepError, TooLargeError
from operant.engine.arguments import Seed
from operant.engine.internal import Field, Layout, Mode, Observer, Outputs, scheduler_of
from operant.planning._planner import FIX_OTHER_AGENTS, MAX_VALUE, Critic, Keys, Planner, Value, Worlds, step_error
from operant.planning._search import MAX_INDEX, Search, tree_bytes

MAX_HORIZON = 10**6
# Games reward a narrow, deep tree. But where each step pays, a line that is searched more deeply earns more than its
# random playout would, and a narrow search of CartPole then prefers the edge of a fall, where most lines end early.
_GAME_EXPLORATION, _SOLO_EXPLORATION = 0.75, 4.0
_MAX_LANES = 128  # simulations of one tree that run side by side
# Enough copies to hide the cost of a call, and no more, so that their trees stay in cache. Python calls cost more.
_COPIES_PER_THREAD, _COPIES_FOR_PYTHON = 256, 2048
_STEPS_PER_CALL = 8  # of playouts, after which it looks whether any is still going


def _state_fields(layout: Layout, runs_python: bool) -> list[Field]:
    """The fields by which two states of one episode differ. Random streams and noise keys are no part of a state."""
    kinds = ["state", "info"]
    if runs_python:  # a callback may set them
        kinds.append("parameter")
    if layout.objects:  # these cannot be read, but what is observed may show them
        kinds.append("output")
    departed = [layout.internals["departed"]] if "departed" in layout.internals else []
    return [field for field in layout.of_kind(*kinds) if not field.is_noise_key] + departed


def _masks(layout: Layout) -> list[Field | None]:
    return [layout.mask_field(k, int(space.n)) for k, space in enumerate(layout.action_spaces.values())]


class _Workspace:
    """A batch of copies, and the trees that grow on it."""

    def __init__(self, copies: BatchedEngine, plays_out: bool, settings: dict[str, Any]) -> None:
        self.copies, self.scheduler = copies, scheduler_of(copies)
        self.layout = layout = self.scheduler.layout
        fields, shares_nodes = _state_fields(layout, self.scheduler.runs_python), not layout.objects
        self.search = Search(layout, fields, _masks(layout), shares_nodes=shares_nodes, plays_out=plays_out, **settings)
        self.observer = None if plays_out else Observer(self.scheduler)
        at_once = self.search.in_tiles and plays_out and not self.scheduler.runs_python
        self._outputs = Outputs(layout, {}, copy=False, steps=_STEPS_PER_CALL if at_once else 1)

    def play_round(self) -> None:
        scheduler, search, outputs = self.scheduler, self.search, self._outputs
        with scheduler:
            outputs.reward.write_to(search.rewards)
            search.begin_round()
            while search.is_running:
                search.begin_call()
                scheduler.run_ahead(search, outputs, Mode.HOLD)
                scheduler.raise_failures(None)
                search.end_call(outputs.steps)


class MCTS(Planner):
    """Monte Carlo tree search, a planner for one agent with ``Discrete`` actions or for players who take turns.

    Each call to ``plan`` grows a new tree for each world. A simulation descends the tree, adds one node, and then plays
    random allowed actions, which is called a playout. Each player maximises its own return, so a game may have any
    number of players and need not be zero-sum. ``operant.planning.Planner`` describes the methods ``plan`` and
    ``reset``, and says more about the arguments that all planners share.

    Parameters
    ----------
    env : str, Kernel class, description or environment
        The environment to plan for.
    simulations : int
        The number of simulations for each world in each call. A world with only one allowed action needs none.
    horizon : int
        The most steps in a simulation, including its playout, up to 1,000,000.
    max_depth : int, optional
        The most actions on a path through the tree. By default there is no limit. With 1 it is flat Monte Carlo.
    exploration : float, optional
        The weight of the confidence bound. It is relative to the range of the returns that the search has seen, so
        rewards need no scaling. The default is 0.75 in a game, and 4 for one agent.
    max_root_actions : int, optional
        Consider at most this many first moves, drawn at random from those that are allowed. The default is all.
    max_memory : int
        The bytes that the trees may take together. Worlds are searched in groups that fit, which changes no action.
    value : Policy or function, optional
        Scores each new node in place of a playout, and must be finite. In a game it is given the observations of the
        player to move. It returns a column for each player, starting with that one and going on in the order of the
        agents. For two players it may return the mover's value alone, as a ``Policy`` does, and the other player gets
        its negative.
    gamma : float
        The discount of every player's rewards.
    seed : int, optional
        The seed of the playouts, and of chance in the simulations.
    threads : int, optional
        The threads that search. Each tree is worked on by one thread at a time.
    **params
        Arguments of the environment.

    Raises
    ------
    ConfigError
        If the actions are not ``Discrete``, several agents act at once, the environment is emulated, or a setting is
        out of range.
    TooLargeError
        If one tree could take more than ``max_memory``.

    Notes
    -----
    With the defaults it draws tic-tac-toe against a perfect player. With 1,000 simulations it loses about one game in
    forty, and with 500 one in ten.

    Random playouts say little where a reward needs a long exact sequence, as in Taxi, or where random play is heavily
    punished, as in CliffWalking. Such tasks need a ``value``. If any simulation fails, or its return is not finite,
    ``plan`` raises ``StepError``.

    The search works as follows:

    - **The first move** is chosen by sequential halving. The candidates share the simulations equally, and from time
      to time the worse half is left out.
    - **Later moves** have the highest upper confidence bound (UCB1). About √``simulations`` simulations run side by
      side, up to 128.
    - **Chance.** Every simulation starts from the present state with new random numbers. Each state that an action
      leads to has its own node, and counts as often as it came up.
    - **Continuous noise.** Where outcomes never repeat, an action that was tried n times keeps about 1 + √(n / 32) of
      them, and a new outcome joins the nearest. So the tree still grows deep, but it takes thousands of simulations to
      respond to such noise.
    - **Transpositions.** Paths that reach the same state at the same depth share a node, unless the kernel keeps Python
      ``objects``.

    Examples
    --------
    >>> import operant
    >>> from operant.planning import MCTS
    >>> search = MCTS("ConnectFour-v3", simulations=512, seed=0)
    >>> players = {"player_0": operant.RandomModel(), "player_1": search}
    >>> operant.run(players, "ConnectFour-v3", operant.RunOptions(episodes=5)).mean_reward
    {'player_0': -1.0, 'player_1': 1.0}
    """

    def __init__(
        self,
        env: object,
        *,
        simulations: int = 4096,
        horizon: int = 200,
        max_depth: int | None = None,
        exploration: float | None = None,
        max_root_actions: int | None = None,
        max_memory: int = 2**30,
        gamma: float = 1.0,
        value: Value | None = None,
        seed: Seed = None,
        threads: int | None = None,
        **params: Any,
    ) -> None:
        self._simulations = Integer(1).check(simulations, "simulations", ConfigError)
        self._horizon = Integer(1, MAX_HORIZON).check(horizon, "horizon", ConfigError)
        self._max_depth = OrNone(Integer(1)).check(max_depth, "max_depth", ConfigError)
        exploration = OrNone(Real(0)).check(exploration, "exploration", ConfigError)
        self._max_root_actions = OrNone(Integer(1)).check(max_root_actions, "max_root_actions", ConfigError)
        self._max_memory = Integer(1).check(max_memory, "max_memory", ConfigError)
        # The lanes decide which simulations see each other's results, so they must not depend on threads or worlds.
        self._lanes = min(1 << (math.isqrt(self._simulations).bit_length() - 1), _MAX_LANES)
        self._depth = min(self._horizon, self._simulations, self._max_depth or MAX_HORIZON)
        super().__init__(env, gamma=gamma, value=value, seed=seed, threads=threads, **params)
        default = _GAME_EXPLORATION if len(self._target.layout.agents) > 1 else _SOLO_EXPLORATION
        self._exploration = default if exploration is None else exploration
        self._workspace: _Workspace | None = None
        self._bind(self._target.layout)

    @property
    def simulations(self) -> int:
        """The number of simulations for each world in each call."""
        return self._simulations

    @property
    def tree_bytes(self) -> int:
        """The most bytes that one world's tree can take.

        It grows with the product of the simulations, the actions and the players, and is about 3 MB for Connect Four
        with the defaults.
        """
        return self._tree_bytes

    def _bind(self, layout: Layout) -> None:
        if len(layout.agents) > 1 and layout.turns is None:
            raise ConfigError(
                f"MCTS needs one agent, or players who take turns, but {list(layout.agents)} act at once in "
                f"{layout.name}. {FIX_OTHER_AGENTS}"
            )
        for space in layout.action_spaces.values():
            if not isinstance(space, Discrete):
                raise ConfigError(f"MCTS needs Discrete actions, but {layout.name} takes {space}. Use MPPI or CEM.")
        _masks(layout)
        actions = max(int(space.n) for space in layout.action_spaces.values())
        fields = _state_fields(layout, True)
        needed = tree_bytes(self._simulations, self._lanes, self._depth, len(layout.agents), actions, fields)
        tree = f"a tree of {self._simulations:,} simulations of {layout.name}"
        if needed > self._max_memory:
            raise TooLargeError(
                f"{tree} may take {needed:,} bytes of memory, but max_memory is {self._max_memory:,}. "
                "Use fewer simulations, or raise max_memory."
            )
        if needed > (usable := usable_memory()):
            raise TooLargeError(f"{tree} may take {needed:,} bytes of memory, but this process may use {usable:,}")
        if self._simulations > (most := MAX_INDEX // max(actions, 16) - 1):
            raise TooLargeError(f"{tree} is too large: with {actions:,} actions, simulations can be up to {most:,}")
        self._tree_bytes, self._max_trees = needed, min(self._max_memory, usable) // needed
        self._workspace = None

    def _plan(self, engine: BatchedEngine, worlds: Worlds, keys: Keys) -> NDArray[Any]:
        actions = np.empty(len(worlds), np.int64)
        if not len(worlds):
            return actions
        threads = self._max_threads
        rounded_up = 1 << (len(worlds) - 1).bit_length()  # so that few sizes of batch are ever built
        calls_python = self._value is not None or scheduler_of(engine).runs_python
        copies = max(threads * _COPIES_PER_THREAD, _COPIES_FOR_PYTHON if calls_python else 0)
        room = min(rounded_up, engine.num_worlds, copies // self._lanes, self._max_trees)
        workspace = self._workspace_for(room, threads)
        for start in range(0, len(worlds), room):
            group = slice(start, start + room)
            actions[group] = self._search(workspace, engine, worlds[group], keys[group])
        return actions

    def _workspace_for(self, trees: int, threads: int) -> _Workspace:
        copies = self._copies(trees * self._lanes)
        if self._workspace is None or self._workspace.copies is not copies:
            self._workspace = None  # so that the old trees and the new are never held together
            scheduler = scheduler_of(copies)
            scheduler.shrink_tiles(min(-(-trees // threads), scheduler.layout.tile_size // self._lanes) * self._lanes)
            settings = {
                "simulations": self._simulations,
                "lanes": self._lanes,
                "max_depth": self._depth,
                "horizon": self._horizon,
                "max_root_actions": min(self._max_root_actions or MAX_INDEX, MAX_INDEX),
                "exploration": self._exploration,
                "gamma": self._gamma,
            }
            self._workspace = _Workspace(copies, self._value is None, settings)
        return self._workspace

    def _search(self, workspace: _Workspace, engine: BatchedEngine, worlds: Worlds, keys: Keys) -> NDArray[np.int64]:
        copies, search, lanes = workspace.copies, workspace.search, self._lanes
        count = len(worlds) * lanes
        src = int(worlds[0]) if len(worlds) == 1 else np.repeat(worlds, lanes)
        dst = None if count == copies.num_worlds else np.arange(count)
        for first in range(0, self._simulations, lanes):
            copies.copy_worlds(engine, src, dst, splitmix(keys[:, None], np.arange(first, first + lanes)).ravel())
            if first == 0 and not search.begin(splitmix(keys, self._simulations + lanes)):
                break
            try:
                workspace.play_round()
            except StepError as failure:
                world = int(worlds[failure.worlds[0] // lanes])
                raise _cannot_plan(world, f"in the planner's copies, {failure}") from failure
            if self._value is not None:
                search.back_up(*self._leaf_values(workspace))
        if (tree := search.first_not_finite(len(worlds))) is not None:
            raise _cannot_plan(int(worlds[tree]), "a simulation's return is not finite")
        return search.best_actions(len(worlds))

    def _leaf_values(self, workspace: _Workspace) -> tuple[Worlds, NDArray[np.float64]]:
        """The copies that wait for a value, and their values, [leaf, player]."""
        layout, leaves = workspace.layout, workspace.search.leaves()
        values = np.zeros((len(leaves), len(layout.agents)))
        if not len(leaves):
            return leaves, values
        assert workspace.observer is not None
        with workspace.scheduler:
            observations = workspace.observer.observe()
        movers = np.zeros(len(leaves), int) if layout.turns is None else layout.turns.view[leaves]
        for mover, agent in enumerate(layout.agents):
            if len(rows := leaves[movers == mover]):
                own = tree_map(lambda batch, rows=rows: batch[rows], observations[agent])
                values[movers == mover] = np.roll(self._values_by_player(own, len(rows), agent, layout), mover, axis=1)
        if "departed" in layout.internals:
            values[layout.internals["departed"].view[leaves] != 0] = 0
        return leaves, values

    def _values_by_player(self, observations: Any, count: int, agent: str, layout: Layout) -> NDArray[Any]:
        """The first column is that of ``agent``, whose move it is."""
        players, value = len(layout.agents), self._value
        assert value is not None
        if not isinstance(value, Critic):
            given = value(observations)
        elif getattr(value, "agents", None):
            given = value.value(observations, agent=agent)  # type: ignore[call-arg]
        else:
            given = value.value(observations)
        values = real_array(given, "the result of value", ArgumentError).astype(np.float64)
        check_elements(np.isfinite(values), values, "value(observations)", "finite", ArgumentError)
        values = np.clip(values, -MAX_VALUE, MAX_VALUE)
        if values.shape in ((count,), (count, 1)) and players <= 2:
            return values.reshape(count, 1) * [1, -1][:players]
        if values.shape != (count, players):
            wanted = "a number" if players == 1 else f"a row of {players} numbers, one for each player,"
            raise ArgumentError(f"value must give {wanted} for each of {count} observations, but gave {values.shape}")
        return values

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_workspace": None}


def _cannot_plan(world: int, reason: str) -> StepError:
    return step_error(f"MCTS cannot plan for world {world}: {reason}", world)
