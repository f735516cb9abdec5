"""What a user goes on to do with a stored object. Each function gives results that a release's archive pins.

Archives hold these results, so what a function does never changes. Add another instead.
"""

import dataclasses
import enum
import hashlib
import inspect
from collections.abc import Mapping, Sequence

import numpy as np

import operant
from operant import lattice, orbital
from operant.orbital import policies
from operant.orbital.rollout import rollout

STEPS = 24


def fractions(shape, seed):
    """Numbers in [0, 1) from integer arithmetic, so that no version of NumPy changes them."""
    bits = (np.arange(int(np.prod(shape)), dtype=np.uint64) + np.uint64(seed * 1_000_003 + 1)) % np.uint64(2**31)
    for _ in range(2):
        bits = (bits * bits + np.uint64(48_271) * bits + np.uint64(12_345)) % np.uint64(2**31 - 1)
    return (bits % np.uint64(4096)).reshape(shape) / 4096


def action(space, seed):
    if isinstance(space, Mapping):
        return {agent: action(space[agent], seed + 100 * k) for k, agent in enumerate(sorted(space))}
    draws = fractions(space.shape, seed)
    if space.dtype.kind == "f":
        return (2 * draws - 1).astype(space.dtype)
    return (draws * (space.nvec if hasattr(space, "nvec") else space.n)).astype(np.int64)


def digest(value):
    """Of the exact bits of arrays and numbers, through dicts and sequences."""
    if isinstance(value, Mapping):
        value = [[key, value[key]] for key in sorted(value)]
    if isinstance(value, list | tuple):
        data = " ".join(map(digest, value)).encode()
    elif value is None:
        data = b""
    elif np.asarray(value).dtype == object:
        return digest(value.tolist())
    else:
        array = np.asarray(value)
        data = f"{array.dtype.str} {array.shape}".encode() + array.tobytes()
    return hashlib.sha256(data).hexdigest()[:16]


# A clock reading, and the keys that orbital games have gained since 0.2.0.
LEFT_OUT = "t", "outcome", "_outcome", "is_success", "_is_success"


def valid(info, rows=...):
    """An info without the keys in ``LEFT_OUT``, and without the rows that Gymnasium's ``_key`` masks call empty."""
    if not isinstance(info, dict):
        return info if rows is ... else info[rows]
    return {key: valid(value, info.get(f"_{key}", rows)) for key, value in info.items() if key not in LEFT_OUT}


def summary(steps):
    names = "observations", "rewards", "terminated", "truncated", "infos"
    return {name: digest(column) for name, column in zip(names, zip(*steps, strict=True), strict=True)}


def step_vector(envs, steps=STEPS):
    by_hand = envs.unwrapped.autoreset_mode.value == "Disabled"
    results = []
    for step in range(steps):
        *arrays, info = (envs.step_no_reset if by_hand else envs.step)(action(envs.action_space, step))
        results.append([digest(each) for each in (*arrays, valid(info))])
        if by_hand and step % 3 == 0:
            results[-1][0] += digest(envs.reset_envs(arrays[2] | arrays[3])[0])
    return summary(results)


def vector(envs):
    return step_vector(envs) | {"episodes": tuple(envs.unwrapped.episode_stats()), "reset": digest(envs.reset()[0])}


def unstarted(envs):
    try:
        envs.step(action(envs.action_space, 0))
    except operant.ResetNeededError:
        return {"first": digest(envs.reset()[0])} | vector(envs)
    raise AssertionError("it stepped before its first reset")


def restarted(envs):
    return {"first": digest(envs.reset(seed=2)[0])} | vector(envs)


def step_single(env, steps=STEPS):
    results = []
    for step in range(steps):
        *values, info = env.step(action(env.action_space, step))
        results.append([*values, valid(info)])
        if values[2] or values[3]:
            results[-1][0] = [values[0], env.reset()[0]]
    return summary(results)


def step_parallel(env, steps=STEPS):
    results = []
    for step in range(steps):
        *values, infos = env.step(action({agent: env.action_space(agent) for agent in env.agents}, step))
        results.append([*values, {agent: valid(info) for agent, info in infos.items()}])
        if not env.agents:
            results[-1][0] = [results[-1][0], env.reset()[0]]
    return summary(results)


def step_engine(engine, commands, steps=STEPS, centres=None):
    shape = (engine.num_worlds,) if centres is None else centres.shape[:2]
    output, mask = np.empty((*shape, engine.obs_output_len), "f4"), np.empty((*shape, engine.obs_mask_len), "u1")
    results = []
    for step in range(steps):
        result = engine.step_and_observe(commands(engine.num_worlds, step), output, mask, centres=centres)
        results.append([digest([output, mask]), result.rewards, result.terminated, result.truncated, result.tick_ids])
        if step % 7 == 6:
            for world in range(step % 3, engine.num_worlds, 3):
                engine.reset_world(world, 1000 * step + world)
    return summary(results)


def engine(engine, commands, centres=None):
    return step_engine(engine, commands, centres=centres) | {"episodes": tuple(engine.episode_stats())}


def sparks(worlds, step):
    """Commands for a lattice with two coordinates, of which some miss."""
    return lattice.SetFields(0, (7 * fractions((worlds, 2), step)).astype(int), fractions(worlds, step + 1))


def description(env):
    envs = operant.make(env, 3, seed=5, max_episode_steps=10)
    return {"first": digest(envs.reset()[0])} | vector(envs)


def whole_game(env):
    envs = operant.make_multi(env, 3, seed=5, max_episode_steps=10)
    return {"first": digest(envs.reset()[0])} | vector(envs)


def scenario(config):
    return {"side": description(config), "game": whole_game(config), "value": config}


def world(room):
    batch = operant.BatchedEngine.from_env(room, 2, seed=5)
    for step in range(6):
        batch.step_all([[lattice.SetField(0, room.space.cells[step], 1.5)], []])
    return {"hashes": [batch.snapshot_hash(0), batch.snapshot_hash(1)], "value": room}


def functional(env):
    players = orbital.BySide(policies.OrthogonalEvader(), policies.LeadInterceptPursuer())
    return [env.reset(range(130)), rollout(env, players, None, seed=6, n_steps=8)]


def single_agent_view(view):
    state, _, memory = view.reset(7)
    return view.step(7, state, view.env.guard_command_cls(dv=np.full((1, 3), 0.125)), memory)


def value(thing):
    return thing


# Classes outside every ``__all__`` whose instances users are handed, and read.
VISIBLE = {"Command", "InPlaneCommand", "PlanarCommand", "FleetState", "SideTrajectory", "StateLayout", "Finding"}


def outline(thing, public):
    """Something's public content as JSON. ``public`` gives the public name of each class and function that has one."""
    if isinstance(thing, enum.Enum):
        return {"type": public[type(thing)], "attributes": {"name": thing.name}}
    if inspect.isclass(thing) or inspect.isroutine(thing):
        return {"is": public[thing]} if thing in public else {}
    if thing is None or isinstance(thing, str | int | float | np.generic | np.ndarray):
        return plain(thing)
    if isinstance(thing, Mapping):
        return {"items": {str(key): outline(item, public) for key, item in thing.items()}}
    if isinstance(thing, Sequence) and type(thing) not in public:
        return [outline(item, public) for item in thing]
    if type(thing) not in public and type(thing).__name__ not in VISIBLE:
        return {}
    attributes = {name: outline(getattr(thing, name), public) for name in content(thing) if name[0] != "_"}
    return {"attributes": attributes} | ({"type": public[type(thing)]} if type(thing) in public else {})


def content(thing):
    """The names of the attributes that make up an object's value."""
    if isinstance(thing, lattice.Propagator):
        return ["name", "settings", "random", "can_fail"]
    if dataclasses.is_dataclass(thing):
        return [field.name for field in dataclasses.fields(thing)]
    compiled = [name for name, member in vars(type(thing)).items() if inspect.isgetsetdescriptor(member)]
    return [*getattr(thing, "__dict__", ()), *getattr(thing, "_fields", ()), *compiled]


def plain(thing):
    if isinstance(thing, np.ndarray):
        return f"{thing.dtype} {thing.shape} {digest(thing)}"
    thing = thing.item() if isinstance(thing, np.generic) else thing
    return repr(thing) if isinstance(thing, float) else thing


def differences(thing, stored, find, where="it"):
    """Where something departs from a stored outline. It may have gained attributes. ``find`` looks up a public name."""
    if isinstance(stored, list):
        if len(thing) != len(stored):
            yield f"{where} has {len(thing)} items, not {len(stored)}"
        for k, (item, expected) in enumerate(zip(thing, stored, strict=False)):
            yield from differences(item, expected, find, f"{where}[{k}]")
    elif not isinstance(stored, dict):
        if plain(thing) != stored:
            yield f"{where} is {plain(thing)!r}, not {stored!r}"
    elif "is" in stored:
        if thing is not find(stored["is"]):
            yield f"{where} is {thing!r}, not {stored['is']}"
    elif "items" in stored:
        items = {str(key): item for key, item in thing.items()}
        if items.keys() != stored["items"].keys():
            yield f"{where} has the keys {list(items)}, not {list(stored['items'])}"
        for key in sorted(items.keys() & stored["items"].keys()):
            yield from differences(items[key], stored["items"][key], find, f"{where}[{key!r}]")
    else:
        if "type" in stored and type(thing) is not find(stored["type"]):
            yield f"{where} is a {type(thing)}, not a {stored['type']}"
        for name, expected in stored.get("attributes", {}).items():
            yield from differences(getattr(thing, name), expected, find, f"{where}.{name}")
