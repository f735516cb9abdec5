"""A user's program, written for release 0.1: orbital games with callbacks, planning and rollouts."""

import zlib
from dataclasses import replace

import numpy as np

import operant
from operant import orbital
from operant.orbital import Actions, BySide, Side
from operant.orbital.policies import LeadInterceptPursuer, OrthogonalEvader, ZeroControl
from operant.orbital.rollout import belief_rollout, episode_mask, rollout, rollout_single_agent


@operant.batched
class Pulse:
    """Burns towards the lady on every third step."""

    def __init__(self, command_cls):
        self.command_cls = command_cls

    def init_state(self):
        return {"steps": 0}

    def __call__(self, policy_state, view, seed, t):
        dv = -1e-4 * view[:, None, :3] * (policy_state["steps"] % 3 == 0)[:, None, None]
        return self.command_cls(dv=dv + 1e-3 * (seed % 5)[:, None, None]), {"steps": policy_state["steps"] + 1}


class Diarist:
    """A plain policy whose state is not made of numbers."""

    def __init__(self, command_cls):
        self.command_cls = command_cls

    def init_state(self):
        return ""

    def __call__(self, policy_state, view, seed, t):
        return self.command_cls(dv=np.array([[0, len(policy_state) / 64, t / 4096]])), policy_state + "."


@operant.batched
def thrifty(prev_state, actions, next_state, side, config, t):
    return -abs(actions.sides.get(side).dv[..., 0]) + next_state.fleet(side).relative[..., 1] / 1024


def along_track(prev_state, actions, next_state, side, config, t):
    return next_state.fleet(side).relative[0, 1] - prev_state.fleet(side).relative[0, 1] + t


@operant.batched
def strayed(prev_state, state, config, t):
    return abs(state.guards.relative[:, 0, 3]) > 1.5


@operant.batched
def positions(state, actions, side, config, seed, t):
    seen = np.concatenate([state.fleet(side).relative, state.fleet(side.opposite()).relative], axis=1)
    obs = np.repeat(seen[:, None, :, :3], state.fleet(side).relative.shape[1], axis=1)
    return (orbital.Observation(obs, np.ones(obs.shape[:-1], bool)),)


def command_class():
    return orbital.OrbitalGymEnv(orbital.make_pursuit_evasion()).bandit_command_cls


def with_callbacks(**arguments):
    return orbital.make_pursuit_evasion(
        bandit_policy=Pulse(command_class()),
        reward_fn=thrifty,
        termination_fn=strayed,
        guard_observation_fn=positions,
        **arguments,
    )


def crc(*arrays):
    return zlib.crc32(b"".join(np.asarray(array).tobytes() for array in arrays))


def main():
    config = with_callbacks(n_guards=2, max_horizon_s=150)
    envs = operant.make(config, 200, seed=1, applied_dv=True)
    obs, info = envs.reset()
    for _ in range(25):
        obs, reward, terminated, truncated, info = envs.step(obs[:, :6] / 2048)
    print(crc(obs, reward, terminated, truncated, info["applied_dv"]), envs.episode_stats())

    game = operant.parallel_env(replace(config, reward_fn=along_track))
    game.reset(seed=2)
    print({agent: float(value) for agent, value in game.step(dict.fromkeys(game.agents, np.ones(3) / 8))[1].items()})

    env = orbital.OrbitalGymEnv(config)
    state, _ = env.reset(3)
    candidates = env.guard_command_cls(dv=np.arange(150 * 6).reshape(150, 2, 3) / 1024)
    futures = env.step(range(150), state, Actions(BySide(candidates, env.bandit_command_cls.zeros(1))))
    print(crc(futures.state.guards.rtn, futures.outputs.get(Side.GUARD).reward, futures.episode_done))

    env = orbital.OrbitalGymEnv(orbital.make_pursuit_evasion(bandit_policy=LeadInterceptPursuer()))
    traj = rollout(env, BySide(OrthogonalEvader(), Diarist(command_class())), None, seed=range(3), n_steps=20)
    print(crc(traj.env_state.bandits.rtn, traj.sides.guard.reward, traj.applied_dv.bandit, episode_mask(traj)))
    print(orbital.pe_episode_metrics(traj, env.config).outcome.tolist())
    traj = rollout_single_agent(orbital.SingleAgentView(env), Pulse(command_class()), None, seed=4, n_steps=20)
    print(crc(traj.final_state.guards.rtn, traj.final_state.bandits.rtn))

    stm = orbital.hcw_transition(env.mean_motion, env.config.dt)
    sensor = orbital.OnboardGPSObservation()
    env = orbital.OrbitalGymEnv(replace(env.config, guard_observation_fn=sensor, bandit_observation_fn=sensor))
    update = orbital.KFBeliefUpdater(stm, stm[:, 3:], np.eye(6) / 1024)
    start = orbital.KFFromTruthInitializer(env.layout, np.ones(6))
    players = BySide(ZeroControl(), LeadInterceptPursuer())
    _, beliefs = belief_rollout(env, players, None, BySide(start, start), BySide(update, update), seed=5, n_steps=10)
    print(beliefs.bandit.mean[-1, 0, :, :3].round(3).tolist())  # the prediction uses a matrix library
