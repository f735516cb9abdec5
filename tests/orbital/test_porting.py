"""The spellings and habits of programs that were written for orbitalgym."""

import inspect
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from orbital.scenarios import GAMES, coasting, scattered, under

import operant
from operant import orbital
from operant.orbital import BySide, GymnasiumAdapter, OrbitalGymEnv, SingleAgentView, ZeroControl, make_pursuit_evasion

from support import python

GPS = orbital.OnboardGPSObservation()
ENV = OrbitalGymEnv(make_pursuit_evasion(guard_observation_fn=GPS))
VIEW, STATE, IDLE = SingleAgentView(ENV), ENV.reset(0)[0], coasting(ENV)
NOISE = orbital.JitteredPolicy(ZeroControl(), n_vehicles=1, command_cls=ENV.guard_command_cls)
SEEDED = {
    "reset": lambda **seed: ENV.reset(**seed),
    "reset_from_state": lambda **seed: ENV.reset_from_state(STATE, **seed),
    "step": lambda **seed: ENV.step(state=STATE, actions=IDLE, **seed),
    "view.reset": lambda **seed: VIEW.reset(**seed)[0],
    "view.step": lambda **seed: VIEW.step(
        state=STATE, controlled_action=IDLE.sides.guard, opp_policy_state=None, **seed
    )[1].tolist(),
    "rollout": lambda **seed: orbital.rollout(ENV, BySide(NOISE, NOISE), None, n_steps=2, **seed),
    "rollout_single_agent": lambda **seed: orbital.rollout_single_agent(VIEW, NOISE, None, n_steps=2, **seed),
    "policy": lambda **seed: NOISE(None, None, t=0.0, **seed),
    "sensor": lambda **seed: GPS(STATE, IDLE, "guard", ENV.config, t=0.0, **seed),
    "adapter": lambda **seed: GymnasiumAdapter(ENV, **seed).reset()[0].tolist(),
}


class JaxArray(np.ndarray):
    """Stands in for JAX's array, which is known by its module."""

    __module__ = "jaxlib._jax"


KEY = np.array([0, 7], np.uint32).view(JaxArray)


@pytest.mark.parametrize("call", SEEDED.values(), ids=SEEDED)
def test_key_means_seed_but_a_jax_key_is_refused(call):
    assert call(key=7) == call(seed=7) != call(key=8)
    with pytest.raises(TypeError, match="seed or key"):
        call(key=7, seed=7)
    for name in "seed", "key":
        with pytest.raises(ValueError, match=r"must be an integer .* but is a JAX key"):
            call(**{name: KEY})


def test_everything_that_takes_a_seed_takes_a_key():
    """Gymnasium and PettingZoo name the arguments of the adapters' methods."""
    things = {name: getattr(orbital, name) for name in orbital.__all__} | {"rollout": orbital.rollout.rollout}
    functions = {name: thing for name, thing in things.items() if inspect.isfunction(thing)}
    for name, cls in things.items():
        if inspect.isclass(cls) and not issubclass(cls, GymnasiumAdapter | orbital.PettingZooAdapter):
            methods = inspect.getmembers(cls, inspect.isfunction)
            functions |= {f"{name}.{key}": each for key, each in methods if key == "__call__" or key[0] != "_"}
    seeded = {name: each for name, each in functions.items() if "seed" in inspect.signature(each).parameters}
    assert len(seeded) > 25
    for name, function in seeded.items():
        with pytest.raises((TypeError, ValueError)) as refusal:
            function(key=KEY)
        assert "JAX key" in str(refusal.value), name


def test_a_key_is_not_two_seeds_for_a_batch_of_two():
    envs = operant.make(ENV.config, 2)
    for call in lambda: envs.reset(seed=KEY), lambda: ENV.reset(KEY), lambda: operant.make(ENV.config, 2, seed=KEY):
        with pytest.raises(ValueError, match="JAX key"):
            call()
    assert ENV.reset(np.asarray(KEY)) == ENV.reset(KEY.astype(np.int32)) == ENV.reset([0, 7])


@pytest.mark.slow
def test_rollout_is_a_function_and_a_module():
    python("""
        from operant.orbital import rollout as first
        import operant.orbital.rollout as module
        from operant.orbital.rollout import rollout
        assert callable(first) and first is module and module.rollout is rollout
    """)
    assert pickle.loads(pickle.dumps(orbital.rollout)) is orbital.rollout
    assert inspect.signature(orbital.rollout) == inspect.signature(orbital.rollout.rollout)


def test_the_top_has_every_policy_and_rollout():
    assert {*orbital.policies.__all__, *orbital.rollout.__all__} <= set(orbital.__all__)


def test_enums_stand_for_their_strings():
    assert list(orbital.GameKey) == ["no_game", *GAMES]
    assert isinstance(orbital.make_game(orbital.GameKey.SUN_BLOCKING).game, orbital.SunBlocking)
    assert orbital.MinSeparation(5, orbital.SeparationScope.CROSS) == orbital.MinSeparation(5, "cross")
    assert orbital.MaxRange(5, orbital.SideSelector.GUARDS) == orbital.MaxRange(5, "guards")
    assert ENV.reward_fn.scope is orbital.RewardScope.PER_SIDE


@pytest.mark.parametrize(("dynamics", "width"), [("hcw_rtn", 3), ("hcw_rt", 2)])
def test_the_adapter_takes_a_row_for_each_vehicle(dynamics, width):
    env = GymnasiumAdapter(make_pursuit_evasion(**under(dynamics)), n_guards=4)
    burns = np.linspace(-0.2, 0.2, 4 * width).reshape(4, width)
    for action in burns.ravel(), burns, burns.tolist():
        env.reset(seed=0)
        assert_array_equal(env.step(action)[4]["applied_dv"][:, :width], burns)
    for wrong in burns.T, burns[:3]:
        with pytest.raises(ValueError, match="shape"):
            env.step(wrong)


def test_an_agent_of_the_parallel_adapter_takes_a_row():
    env, burn = orbital.PettingZooAdapter(make_pursuit_evasion(n_guards=2)), np.array([0.1, 0.2, -0.1])
    seen = []
    for action in burn, burn[None], [burn.tolist()]:
        env.reset(seed=0)
        seen.append(env.step(dict.fromkeys(env.agents, action))[0]["guard_0"].tolist())
    assert seen[0] == seen[1] == seen[2]
    with pytest.raises(ValueError, match="shape"):
        env.step(dict.fromkeys(env.agents, np.zeros((2, 3))))


def test_a_mass_sampler_may_follow_its_component():
    config = make_pursuit_evasion(bandit_components=("rtn", "mass"))
    for make in OrbitalGymEnv, GymnasiumAdapter, operant.make, operant.make_multi, operant.parallel_env:
        with pytest.raises(ValueError, match="bandit_sampler needs a mass_sampler"):
            make(config)
    state, _ = OrbitalGymEnv(replace(config, ic_sampler=scattered(propellant=4))).reset(0)
    assert state.bandits.propellant_mass.tolist() == [4]
