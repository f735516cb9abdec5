"""Tiles that run ahead of each other give the same bits as calls to ``step``."""

import os
import signal
import threading

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

import operant
from operant.classic.cartpole import CartPole
from operant.cli._options import make_any
from operant.engine.internal import Mode, Outputs, RandomActions, field_plan, scheduler_of

from support import ONE_OF_EACH, assert_same, packed, reference_stream

MODES = {"SameStep": Mode.SAME_STEP, "NextStep": Mode.NEXT_STEP, "Disabled": Mode.HOLD}


def run_ahead(envs, steps, mode=Mode.SAME_STEP):
    """Every output by time, the final observations, and the worlds that failed."""
    scheduler = scheduler_of(envs.engine)
    layout = scheduler.layout
    plans = {f"observation/{agent}": seen.plan(layout.fields) for agent, seen in layout.observations.items()}
    plans |= {f"action/{agent}": field_plan(field) for agent, field in layout.actions.items()}
    plans |= {f"info/{field.name}": field_plan(field) for field in layout.of_kind("info")}
    names = [*plans, "reward", "terminated", "truncated", *(["departed"] if "departed" in layout.internals else [])]
    outputs = Outputs(layout, plans, by_agent=True, steps=steps, recorded=names)
    with scheduler:
        scheduler.run_ahead(RandomActions(layout), outputs, mode)
        record = {name: outputs[name].array for name in names}
        record |= {f"final/{name}": outputs[name].final_array for name in plans}
        try:
            scheduler.raise_failures(None)
        except operant.StepError as error:
            return record | {"failed": set(error.worlds)}
    return record | {"failed": set()}


def assert_steps_agree(twin, record, mode):
    """Give ``twin`` the recorded actions one step at a time."""
    agents = [name.removeprefix("action/") for name in record if name.startswith("action/")]
    by_agent = isinstance(twin, operant.MultiAgentVectorEnv)
    step = twin.step_no_reset if mode == Mode.HOLD else twin.step
    failed = set()
    for t in range(len(record["reward"])):
        actions = {agent: record[f"action/{agent}"][t] for agent in agents}
        try:
            *results, info = step(actions if by_agent else actions[agents[0]])
        except operant.StepError as error:
            *results, info = error.result
            failed |= set(error.worlds)
        results.append(info.get("final_obs"))
        for k, agent in enumerate(agents):
            seen, reward, terminated, truncated, final = (
                part[agent] if by_agent and part else part for part in results
            )
            departed = record["departed"][t, k] if "departed" in record else False
            space = twin.single_observation_space[agent] if by_agent else twin.single_observation_space
            assert_same([packed(seen, space), reward], [record[f"observation/{agent}"][t], record["reward"][t, k]])
            assert_same([terminated, truncated], [record["terminated"][t] | departed, record["truncated"][t]])
            if mode == Mode.SAME_STEP:
                assert_same(packed(final, space), record[f"final/observation/{agent}"][t])
        for name in info:
            if f"info/{name}" in record:
                assert_same(info[name], record[f"info/{name}"][t])
    assert failed == record["failed"]


def assert_equals_stepping(env, worlds, mode, calls=(1, 30, 9), **arguments):
    envs, twin = (make_any(env, worlds, seed=3, autoreset_mode=mode, threads=n, **arguments) for n in (2, 1))
    for each in envs, twin:
        each.reset()
        each.halt_envs([1])
    for steps in calls:
        assert_steps_agree(twin, run_ahead(envs, steps, MODES[mode]), MODES[mode])
    ours, theirs = envs.engine.get_state(), twin.engine.get_state()
    assert (ours.pop("engine/action_stream") != theirs.pop("engine/action_stream")).all()
    assert_same(ours, theirs)
    return ours


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_every_environment(name, mode):
    tile = scheduler_of(make_any(name).engine).layout.tile_size
    assert assert_equals_stepping(name, 2 * tile + 5, mode, max_episode_steps=12)["totals/episodes"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kernel", ["Walk", "Party", "Duel", "Tally"])
def test_ticks_failures_infos_departures_and_unlike_agents(probes, kernel, mode):
    assert_equals_stepping(getattr(probes, kernel), 1100, mode)


class Randomized(CartPole):
    def before_step(self, live):
        if self.ticks()[2] == 3:
            self.fail_with(2, KeyError("at the third step"))

    def after_step(self, live):
        self.view("reward")[:] += self.ticks()

    def after_reset(self, restarted):
        self.view("half_length")[restarted] = 0.5 + 4 * self.view("x")[restarted]


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_a_kernel_with_callbacks(mode):
    assert_equals_stepping(Randomized, 600, mode)


def started(env, seeds, **arguments):
    envs = make_any(env, len(seeds), seed=seeds, **arguments)
    envs.reset()
    return envs


def test_the_action_stream_follows_the_seed_across_calls_batches_and_snapshots():
    whole = run_ahead(started("Pendulum-v1", range(1200), threads=2), 40)["action/agent_0"]
    few, restored = started("Pendulum-v1", [1100, 7]), started("Pendulum-v1", [0, 0])
    first = run_ahead(few, 15)["action/agent_0"]
    restored.engine.set_state(few.engine.get_state())
    assert_same(np.concatenate([first, run_ahead(restored, 25)["action/agent_0"]]), whole[:, [1100, 7]])


def test_the_actions_are_those_of_the_reference_generator(probes):
    """The stream's words are the seed's third and fourth SplitMix64 outputs."""
    stream = reference_stream((5 + 2 * 0x9E3779B97F4A7C15) % 2**64)
    expected = [next(stream) * 1000 // 2**64 - 3 for _ in range(50)]
    envs = started(probes.Echo, [5], space=Discrete(1000, start=-3))
    assert run_ahead(envs, 50)["action/agent_0"][:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("space", "low", "high"),
    [
        (MultiDiscrete([2, 5], start=[-1, 3]), [-1, 3], [0, 7]),
        (MultiBinary(2), [0, 0], [1, 1]),
        (Box(np.float32([-2, 0, -np.inf]), np.float32([3, np.inf, np.inf])), [-2, 0, -1], [3, 2, 1]),
    ],
)
def test_random_actions_are_uniform_over_the_space(probes, space, low, high):
    actions = run_ahead(started(probes.Echo, range(500), space=space), 100)["action/agent_0"].reshape(50_000, -1)
    assert (actions >= low).all() and (actions <= high).all()
    np.testing.assert_allclose([actions.min(axis=0), actions.max(axis=0)], [low, high], atol=0.002)
    np.testing.assert_allclose(actions.mean(axis=0), np.add(low, high) / 2, atol=0.03)


def test_random_actions_keep_to_the_mask(probes):
    record = run_ahead(started(probes.Party, range(300)), 30)
    for k, agent in enumerate(["zoe", "max", "ada"]):
        may_leave, left = record["info/action_mask"][:-1, :, k, 1] == 1, record[f"action/{agent}"][1:]
        assert not left[~may_leave].any()
        assert left[may_leave].mean() == pytest.approx(0.5, abs=0.03)


def test_ctrl_c_leaves_every_world_at_the_same_step():
    envs = started("Pendulum-v1", range(5000), threads=2, max_episode_steps=-1)
    scheduler = scheduler_of(envs.engine)
    endless = Outputs(scheduler.layout, {}, steps=10**12)
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt), scheduler:
        timer.start()
        scheduler.run_ahead(RandomActions(scheduler.layout), endless, Mode.SAME_STEP)
    (tick,) = set(envs.engine.kernel.ticks().tolist())
    twin = started("Pendulum-v1", [4999], max_episode_steps=-1)
    if tick:
        run_ahead(twin, tick)
    assert_same(envs.engine.field("theta")[4999:], twin.engine.field("theta"))


def test_what_cannot_run_ahead_is_refused():
    scheduler, other = (scheduler_of(started("CartPole-v1", [0]).engine) for _ in range(2))
    outputs = Outputs(scheduler.layout, {}, steps=5)
    with scheduler:
        with pytest.raises(operant.ArgumentError, match="is another's"):
            scheduler.run_ahead(RandomActions(other.layout), outputs, Mode.HOLD)
        with pytest.raises(operant.ArgumentError, match="restart or wait"):
            scheduler.run_ahead(RandomActions(scheduler.layout), outputs, Mode.FORBID)
    with pytest.raises(operant.ArgumentError, match="unknown output 'rewards'"):
        Outputs(scheduler.layout, {}, steps=5, recorded=["rewards"])
    assert scheduler.tick(0) == 0


@pytest.mark.parametrize("name", ["CartPole-v1", "PursuitEvasion-v0", "HexPursuit-v0"])
def test_smaller_tiles_change_no_trajectory(name):
    whole, split = (make_any(name, 200, seed=3, threads=4, max_episode_steps=7) for _ in range(2))
    for envs in whole, split:
        envs.reset()
        run_ahead(envs, 9)
    scheduler = scheduler_of(split.engine)
    with scheduler:
        scheduler.shrink_tiles(8)
    assert scheduler.layout.num_tiles == 25
    assert_same(
        *({key: value for key, value in run_ahead(envs, 20).items() if key != "failed"} for envs in (whole, split))
    )
    stats = whole.episode_stats(), split.episode_stats()
    assert stats[0].count == stats[1].count >= 800 and stats[0].mean_return == pytest.approx(stats[1].mean_return)
