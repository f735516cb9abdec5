"""The registered lattice tasks. They use nothing that a researcher's own task cannot."""

from __future__ import annotations

from collections.abc import Callable

from operant.engine import ObsEntry
from operant.lattice._descriptions.lattice import Lattice
from operant.lattice._descriptions.task import LatticeTask
from operant.lattice._propagators.pointwise import IdentityCopy
from operant.lattice._propagators.spatial import ScalarDiffusion
from operant.lattice.agents import Agent, Reward
from operant.lattice.fields import Field
from operant.lattice.regions import AgentDisk
from operant.lattice.spaces import Fcc12, Hex2D, Line1D, ProductSpace, Space, Square4

_SOURCE = 10.0


def _scent(
    space: Space, name: str, coefficient: float, decay: float, source: tuple[int, ...], linear: bool = False
) -> ScalarDiffusion:
    sources = [(space.rank(source), _SOURCE)]
    return ScalarDiffusion(name, name, coefficient, decay, sources, clamp_min=0, linear_decay=linear)


def _scented(space: Space, *scents: ScalarDiffusion) -> Lattice:
    return Lattice(space, [*(Field(scent.output_field) for scent in scents), Field("agent_pos")], scents, dt=1)


def _seeker(goal: tuple[int, ...], cost: float, weights: dict[str, float], starts: object = None) -> Agent:
    reward = Reward(step=-cost, fields=weights, goal=100)
    return Agent("agent_pos", reward=reward, goals=[goal], starts=starts, bounds=(0, _SOURCE))


def heat_seeker() -> LatticeTask:
    """Follow the warmth to its source on a 16×16 grid.

    Actions: 0 stays; 1 to 4 move to row -1, row +1, column -1 and column +1. A move into the wall stays.
    Observations: 512 values, the fields ``heat`` (0 to 10) and ``agent_pos`` (1 on the agent's cell), row by row.
    Reward: 0.1 times the heat on the agent's cell, less 1; and 100 more on reaching the source at (14, 14).
    Start: any cell, after the heat has spread for 50 ticks.
    Ending: terminated on the source; truncated after 200 steps.
    Source: the ``heat_seeker`` example of murk.
    Versions: v0 follows murk 0.2.0.
    """
    space, goal = Square4(16, 16), (14, 14)
    lattice = _scented(space, _scent(space, "heat", 0.1, 0.005, goal))
    return LatticeTask(lattice, [_seeker(goal, 1, {"heat": 0.1})], warmup=50, max_episode_steps=200)


def crystal_nav() -> LatticeTask:
    """Reach a beacon in a crystal of 256 cells, and keep away from a source of radiation.

    Actions: 0 stays; 1 to 12 move to the neighbours of ``Fcc12(8, 8, 8)``, in order. A move out of the box stays.
    Observations: 768 values, the fields ``beacon_scent``, ``radiation`` (0 to 10) and ``agent_pos``, each by rank.
    Reward: 0.1 times scent less radiation on the agent's cell, less 0.5; and 100 more on reaching the beacon
    at (6, 6, 6). Waiting beside it earns up to 0.1 a step, so judge a policy by its arrivals.
    Start: any cell but the beacon's, after both fields have spread for 80 ticks. Radiation comes from (2, 2, 2).
    Ending: terminated on the beacon; truncated after 300 steps.
    Source: the ``crystal_nav`` example of murk.
    Versions: v0 follows murk 0.2.0.
    """
    space, goal = Fcc12(8, 8, 8), (6, 6, 6)
    lattice = _scented(
        space, _scent(space, "beacon_scent", 0.06, 0.01, goal), _scent(space, "radiation", 0.04, 0.03, (2, 2, 2))
    )
    agent = _seeker(goal, 0.5, {"beacon_scent": 0.1, "radiation": -0.1}, space.cells[(space.cells != goal).any(axis=1)])
    return LatticeTask(lattice, [agent], warmup=80, max_episode_steps=300)


def layered_hex() -> LatticeTask:
    """Climb to a beacon on the top of three floors, each of 6×6 hexagons.

    Actions: 0 stays; 1 to 6 move to the neighbours of ``Hex2D``, in order; 7 goes down a floor and 8 up.
    A move out of the building stays.
    Observations: 216 values, the fields ``beacon_scent`` (0 to 10) and ``agent_pos``, each by rank.
    Reward: 0.1 times the scent on the agent's cell, less 0.5; and 100 more on reaching the beacon at (5, 5, 2).
    Start: any cell of floor 0, after the scent has spread for 60 ticks.
    Ending: terminated on the beacon; truncated after 200 steps.
    Source: the ``layered_hex`` example of murk.
    Versions: v0 follows murk 0.2.0.
    """
    space, goal = ProductSpace([Hex2D(6, 6), Line1D(3)]), (5, 5, 2)
    lattice = _scented(space, _scent(space, "beacon_scent", 0.06, 0.01, goal, linear=True))
    agent = _seeker(goal, 0.5, {"beacon_scent": 0.1}, space.cells[space.cells[:, 2] == 0])
    return LatticeTask(lattice, [agent], warmup=60, max_episode_steps=200)


def hex_pursuit() -> LatticeTask:
    """A ``predator`` chases its ``prey`` over 12×12 hexagons. Use ``make_multi`` or ``parallel_env``.

    Actions: 0 to 5 move (q, r) by (1, 0), (-1, 0), (0, 1), (0, -1), (1, -1) and (-1, 1); 6 stays. Both agents
    move at once, and a diagonal move slides along a wall.
    Observations: 98 values, the 7×7 windows of the fields ``predator`` and ``prey`` around the agent, q slowest.
    Each is 1 on that agent's cell. ``info["obs_mask"]`` is 0 off the board and more than 3 cells away.
    Reward: the predator gets minus the distance after the moves, and 50 for a catch. The prey gets the opposite.
    Start: the predator on any cell, and the prey on any that is at least 4 away.
    Ending: terminated when they share a cell, which swapping cells is not; truncated after 100 steps.
    Source: the ``hex_pursuit`` example of murk.
    Versions: v0 follows murk 0.2.0, with working markers and a reward for the prey.
    """
    names = "predator", "prey"
    lattice = Lattice(Hex2D(12, 12), [Field(name) for name in names], [IdentityCopy(name) for name in names], dt=1)
    agents = [
        Agent(
            name,
            name=name,
            reward=Reward(distance=-sign, meeting=50 * sign),
            min_distance=4,
            moves=[(1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1), (0, 0)],
            slide=True,
            observes=[ObsEntry(seen, AgentDisk(3)) for seen in names],
            bounds=(0, 1),
        )
        for name, sign in zip(names, (1, -1), strict=True)
    ]
    return LatticeTask(lattice, agents, max_episode_steps=100, meeting_ends=True, report_mask=True)


def _documented(make: Callable[[], LatticeTask]) -> LatticeTask:
    task = make()
    vars(task)["__doc__"] = make.__doc__  # the manual's page on it
    return task


# What the ids stand for.
_HEAT_SEEKER, _CRYSTAL_NAV = _documented(heat_seeker), _documented(crystal_nav)
_LAYERED_HEX, _HEX_PURSUIT = _documented(layered_hex), _documented(hex_pursuit)
