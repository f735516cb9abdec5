"""Episodes recorded from orbitalgym, replayed through every interface."""

import json
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from orbital.scenarios import SIDES, commands, row

import operant
from operant import orbital
from operant.orbital import OrbitalGymEnv, ReferenceOrbitState, policies, tree_map
from operant.orbital._physics.blocking import blocked_point
from operant.orbital.rollout import episode_mask, rollout

FOLDER = Path(__file__).with_name("recordings")
NAMES = sorted(path.stem for path in FOLDER.glob("*.npz"))


def constructed(text):
    def hook(fields):
        return reduce(getattr, fields.pop("type").split("."), orbital)(**fields) if "type" in fields else fields

    return json.loads(str(text), object_hook=hook)


class Recording:
    def __init__(self, name):
        self.name, self.data = name, dict(np.load(FOLDER / f"{name}.npz"))
        spec = constructed(self.data["config"])
        self.arguments = spec["kwargs"]
        self.config = getattr(orbital, spec["builder"])(**self.arguments)
        if name == "sun_1v1_rtn_default_orbit_fault":  # orbitalgym scores an equatorial orbit half a turn away
            self.config = replace(self.config, reference_orbit=ReferenceOrbitState((-7e6, 0, 0), (0, -7500, 0)))
        self.env, self.steps = OrbitalGymEnv(self.config), len(self.data["episode_done"])
        self.relative_atol = 1e-7 if "guard_eci" in self.data else 1e-9  # differences of 7,000 km vectors
        self.reward_atol = {"sun": 1e-8, "obs": 2e-5}.get(name[:3], self.relative_atol)

    def start(self):
        state, data = self.env.reset(0)[0], self.data

        def fleet(side):  # under inertial dynamics, rtn is left for the reset to work out
            names = [name for name in vars(state.fleet(side)) if name != "rtn" or "guard_eci" not in data]
            return state.fleet(side).replace(**{name: data[f"{side}_{name}"][0] for name in names})

        orbit = ReferenceOrbitState(*np.split(data["reference_eci"][0], 2))
        return state.replace(guards=fleet("guard"), bandits=fleet("bandit"), reference_orbit=orbit)

    def close(self, values, key, rows, atol=1e-9):
        values, expected = np.asarray(values), np.asarray(self.data[key][rows])
        assert (values.shape, values.dtype) == (expected.shape, expected.dtype), key
        assert_allclose(values, expected, rtol=1e-9, atol=atol, err_msg=key)

    def check_states(self, states, rows):
        for name in "step", "dwell_catch", "dwell_breach":
            assert_array_equal(getattr(states, name), self.data[name][rows])
        self.close(states.t, "t", rows)
        self.close(np.concatenate(list(vars(states.reference_orbit).values()), axis=-1), "reference_eci", rows)
        for side, _ in SIDES.items():
            arrays = vars(states.fleet(side))
            assert set(arrays) == {n for n in ("rt", "rtn", "eci", "propellant_mass") if f"{side}_{n}" in self.data}
            for name, values in arrays.items():
                self.close(values, f"{side}_{name}", rows, self.relative_atol if name == "rtn" else 1e-9)

    def policy(self, side):
        spec = json.loads(str(self.data["policies"]))[side]
        return spec and getattr(policies, spec.pop("type")).build(**spec, command_cls=self.env.guard_command_cls)

    def open_loop(self, side):
        def play(state, view, seed, t):
            return self.config.command_cls(
                self.data[f"{side}_action"][min(round(t / self.config.dt), self.steps - 1)]
            ), None

        return play


@pytest.fixture(scope="module", params=NAMES)
def recording(request):
    return Recording(request.param)


def test_all_are_here():
    assert len(NAMES) == 14


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3, range(19)], ids=["alone", "batch"])
def test_steps(recording, seed):
    env, data = recording.env, recording.data
    assert env.mean_motion == pytest.approx(data["mean_motion"], rel=1e-13)
    assert env.config.max_steps == data["max_steps"]
    state, outputs = env.reset_from_state(recording.start(), seed)
    results, states, seen = [], [state], [outputs]
    for t in range(recording.steps):
        results.append(env.step(seed, states[-1], commands(env, data["guard_action"][t], data["bandit_action"][t])))
        states.append(results[-1].state)
        seen.append(results[-1].outputs)
    histories = [tree_map(lambda *arrays: np.stack(arrays), *each) for each in (results, states, seen)]
    for world in [np.s_[:]] if seed == 3 else [np.s_[:, 0], np.s_[:, 18]]:
        results, states, seen = row(histories, world)
        recording.check_states(states, np.s_[:])
        assert_array_equal(results.episode_done, data["episode_done"])
        for side, output in results.outputs.items():
            flat = orbital.flatten_observations(seen.get(side).obs)
            recording.close(flat, f"{side}_obs", np.s_[:], recording.relative_atol)
            recording.close(output.reward, f"{side}_reward", np.s_[:], recording.reward_atol)
            recording.close(results.info["applied_dv"].get(side), f"{side}_applied_dv", np.s_[:])
            assert_array_equal(output.done, data["episode_done"])


@pytest.mark.slow
def test_rollout_and_metrics(recording):
    players = SIDES.map(recording.open_loop)
    traj = rollout(recording.env, players, None, 0, recording.steps + 3, initial_state=recording.start())
    mask = episode_mask(traj)
    assert mask.tolist() == [True] * recording.steps + [False] * 3
    recording.check_states(row(traj.env_state, mask), np.s_[:-1])
    recording.check_states(traj.final_state, -1)
    for side, rows in traj.sides.items():
        recording.close(rows.obs[mask], f"{side}_obs", np.s_[:-1], recording.relative_atol)
        recording.close(rows.reward[mask], f"{side}_reward", np.s_[:], recording.reward_atol)
        recording.close(traj.applied_dv.get(side)[mask], f"{side}_applied_dv", np.s_[:])

    if expected := json.loads(str(recording.data["metrics"])):
        if recording.name == "lbg_1v1_kepler_max_distance":  # orbitalgym calls any end that it does not know TIMEOUT
            expected["outcome"] = "UNRESOLVED"
        metrics = getattr(orbital, f"{recording.name.partition('_')[0]}_episode_metrics")(traj, recording.config)
        assert metrics.outcome.name == expected.pop("outcome")
        for name, value in expected.items():
            assert_allclose(getattr(metrics, name), np.nan if value is None else value, 1e-9, recording.relative_atol)


@pytest.mark.slow
def test_vector_environment(recording):
    data, start = recording.data, recording.env.reset_from_state(recording.start(), 0)[0]
    envs = operant.make_multi(recording.config, 3, seed=0, autoreset_mode="Disabled")
    envs.reset()
    envs.engine.set_field("reference_eci", data["reference_eci"][0])
    for side, _ in SIDES.items():
        for name, values in vars(start.fleet(side)).items():
            envs.engine.set_field(f"{side}_{name}", values)
    for t in range(recording.steps):
        actions = np.concatenate([data["guard_action"][t], data["bandit_action"][t]])
        observations, rewards, terminated, truncated, _ = envs.step(np.tile(actions, (3, 1, 1)))
        for side, count in recording.config.n_vehicles.items():
            agent = f"{side}_{count - 1}"
            assert_allclose(observations[agent][2], data[f"{side}_obs"][t + 1].reshape(count, -1)[-1], 1e-7, 1e-7)
            assert_allclose(rewards[agent][2], data[f"{side}_reward"][t], 1e-7, recording.reward_atol)
        last, timed_out = data["episode_done"][t], data["end_cause"] == "time_limit"
        assert (terminated["guard_0"][2], truncated["guard_0"][2]) == (last and not timed_out, last and timed_out)


def test_policies(recording):
    for side, _ in SIDES.items():
        if policy := recording.policy(side):
            state = policy.init_state() if hasattr(policy, "init_state") else None
            for t, view in enumerate(recording.data[f"{side}_obs"][:-1]):
                command, state = policy(state, view, 0, recording.data["t"][t])
                recording.close(command.dv, f"{side}_action", t)


def has_own_starts(name):
    return "ic_sampler" in str(np.load(FOLDER / f"{name}.npz")["config"])


@pytest.mark.parametrize("name", list(filter(has_own_starts, NAMES)))
def test_fixed_starts(name):
    recording = Recording(name)
    starts = recording.config.ic_sampler
    if name == "pe_1v1_rt_clip_exhaust":  # orbitalgym's drift of 120 m an orbit is really -180 m
        starts = replace(starts, guard_sampler=replace(starts.guard_sampler, along_track_drift_m_per_orbit=-180))
    state, _ = OrbitalGymEnv(replace(recording.config, ic_sampler=starts)).reset(5)
    for side, _ in SIDES.items():
        for key, values in vars(state.fleet(side)).items():
            atol = 1e-5 if isinstance(starts.guard_sampler, orbital.RelativeKeplerian) else recording.relative_atol
            recording.close(values, f"{side}_{key}", 0, atol)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in NAMES if not has_own_starts(name)])
def test_default_starts_differ_from_the_recorded_only_in_radial_size(name):
    recording = Recording(name)
    state, sigma = recording.env.reset(range(2000))[0], 20 if name.startswith("lawn") else 10
    for side, _ in SIDES.items():
        ours, theirs = state.fleet(side).relative[:, 0], recording.start().fleet(side).relative[0]
        _, spreads, directions = np.linalg.svd(ours - ours.mean(axis=0), full_matrices=False)
        offset = theirs - ours.mean(axis=0)
        assert_allclose(offset, (offset @ directions[0]) * directions[0], atol=1e-9)
        assert abs(offset @ directions[0]) < 3 * spreads[0] / np.sqrt(2000)
        radial_size = np.hypot(ours[:, 0], ours[:, len(theirs) // 2] / recording.env.mean_motion)
        assert radial_size.std() == pytest.approx(sigma, rel=0.05)


@pytest.mark.parametrize("name", [name for name in NAMES if name[:3] in ("sun", "obs")])
def test_blocked_points(name):
    recording = Recording(name)
    site = (35.0, -153.0, 120.0) if name.startswith("obs") else None
    recorded = recording.data["target_eci" if site else "sun_eci"]
    ours = [blocked_point(recording.config.epoch_mjd_utc, t, site) for t in recording.data["t"]]
    assert np.linalg.norm(ours - recorded, axis=1).max() < (5 if site else 1e-8 * np.linalg.norm(recorded[0]))
