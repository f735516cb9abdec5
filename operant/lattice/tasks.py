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

    Actions: 0 stays, and 1 to 4 move up, down, left and right. A move off the grid leaves the agent where it is.
    Observations: 512 values. The first 256 are the field ``heat``, from 0 to 10, row by row. The rest are the field
    ``agent_pos``, which is 1 on the agent's cell.
    Reward: 0.1 times the heat on the agent's cell, minus 1, in each step. Reaching the source at (14, 14) pays 100
    more.
    Start: the agent is on a random cell, and the heat has already spread for 50 ticks.
    Ending: terminated on the source, and truncated after 200 steps.
    Parameters: none. To vary the task, use ``dataclasses.replace`` on the result of
    ``operant.lattice.tasks.heat_seeker``.
    Source: the ``heat_seeker`` example of murk.
    Versions: v0 follows murk 0.2.0.
    """
    space, goal = Square4(16, 16), (14, 14)
    lattice = _scented(space, _scent(space, "heat", 0.1, 0.005, goal))
    return LatticeTask(lattice, [_seeker(goal, 1, {"heat": 0.1})], warmup=50, max_episode_steps=200)


def crystal_nav() -> LatticeTask:
    """Reach a beacon in a crystal of 256 cells, and keep away from a source of radiation.

    Actions: 0 stays, and 1 to 12 move to the neighbours in the order of ``Fcc12(8, 8, 8).offsets``. A move out of the
    crystal leaves the agent where it is.
    Observations: 768 values, which are three fields with a value for each cell. ``beacon_scent`` and ``radiation`` are
    from 0 to 10, and ``agent_pos`` is 1 on the agent's cell.
    Reward: 0.1 × (scent − radiation) on the agent's cell, minus 0.5, in each step. Reaching the beacon at (6, 6, 6)
    pays 100 more. Waiting beside the beacon earns up to 0.1 a step, so judge a policy by how often it arrives.
    Start: the agent is on any cell but the beacon's, and both fields have already spread for 80 ticks. The radiation
    comes from (2, 2, 2).
    Ending: terminated on the beacon, and truncated after 300 steps.
    Parameters: none. To vary the task, use ``dataclasses.replace`` on the result of
    ``operant.lattice.tasks.crystal_nav``.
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

    Actions: 0 stays, and 1 to 6 move to the neighbours in the order that ``Hex2D`` gives. 7 goes down a floor and 8
    goes up. A move out of the building leaves the agent where it is.
    Observations: 216 values, which are two fields with a value for each cell. ``beacon_scent`` is from 0 to 10, and
    ``agent_pos`` is 1 on the agent's cell.
    Reward: 0.1 times the scent on the agent's cell, minus 0.5, in each step. Reaching the beacon at (5, 5, 2) pays 100
    more.
    Start: the agent is on a random cell of floor 0, and the scent has already spread for 60 ticks.
    Ending: terminated on the beacon, and truncated after 200 steps.
    Parameters: none. To vary the task, use ``dataclasses.replace`` on the result of
    ``operant.lattice.tasks.layered_hex``.
    Source: the ``layered_hex`` example of murk.
    Versions: v0 follows murk 0.2.0.
    """
    space, goal = ProductSpace([Hex2D(6, 6), Line1D(3)]), (5, 5, 2)
    lattice = _scented(space, _scent(space, "beacon_scent", 0.06, 0.01, goal, linear=True))
    agent = _seeker(goal, 0.5, {"beacon_scent": 0.1}, space.cells[space.cells[:, 2] == 0])
    return LatticeTask(lattice, [agent], warmup=60, max_episode_steps=200)


def hex_pursuit() -> LatticeTask:
    """A predator chases its prey over 12×12 hexagons.

    Actions: the agents ``predator`` and ``prey`` move at once, so use ``make_multi`` or ``parallel_env``. Actions 0 to
    5 change the coordinates (q, r) by (1, 0), (-1, 0), (0, 1), (0, -1), (1, -1) and (-1, 1), and 6 stays. A diagonal
    move slides along the border.
    Observations: 98 values, which are the 7×7 windows around the agent of the fields ``predator`` and ``prey``, with r
    varying fastest. Each field is 1 on that agent's cell. ``info["obs_mask"]`` is 0 for slots that are off the board or
    more than 3 cells away.
    Reward: the predator gets minus the distance between them after the moves, and 50 for a catch. The prey gets the
    opposite.
    Start: the predator is on a random cell, and the prey on a random one at least 4 away.
    Ending: terminated when they share a cell, and truncated after 100 steps. Swapping cells is not a catch.
    Parameters: none. To vary the task, use ``dataclasses.replace`` on the result of
    ``operant.lattice.tasks.hex_pursuit``.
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
