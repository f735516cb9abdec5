"""Everything that a user can store, made through the public API. Archives refer to samples by name: only add."""

import contextlib
import dataclasses
import datetime
import io
import pickle
from collections.abc import Callable
from functools import partial

import cloudpickle
import gymnasium as gym
import numpy as np

import operant
from operant import BatchedEngine, ObsEntry, ObsSpec, WorldConfig, lattice, orbital
from operant.classic.cartpole import CartPole
from operant.engine.geometry import Geometry
from operant.evaluation import spec
from operant.lattice import tasks
from operant.orbital import BySide, policies
from operant.orbital.rollout import belief_rollout, rollout, rollout_single_agent

from released import uses
from released.programs import classic as my_classic
from released.programs import lattice as my_lattice
from released.programs import orbital as my_orbital
from support import MODES, TASKS

CLASSIC, ORBITAL, LATTICE = 520, 130, 70  # each more than a tile
GAMES = ["PursuitEvasion-v0", "LadyBanditGuard-v0", "GetOffMyLawn-v0", "SunBlocking-v0", "ObservationBlocking-v0"]
SHORT = {"seed": 1, "max_episode_steps": 9}  # so that episodes have ended, and more end soon


@dataclasses.dataclass(frozen=True)
class Sample:
    make: Callable  # gives the object
    use: Callable = uses.value  # gives what is pinned
    play: Callable | None = None  # takes a new environment to the middle of an episode
    snapshot: bool = False  # whether its engine's snapshot is stored as well
    repeats: bool = True  # false if it holds timings or messages, or sums from a matrix library
    by_value: bool = False  # pickled by cloudpickle with its bytecode, which only that version of Python opens

    def build(self):
        thing = self.make()
        if self.play:
            self.play(thing)
        return thing

    def dumps(self, thing):
        return (cloudpickle if self.by_value else pickle).dumps(thing, protocol=4)


SAMPLES: dict[str, Sample] = {}


def add(name, make, use=uses.value, **settings):
    assert name not in SAMPLES
    SAMPLES[name] = Sample(make, use, **settings)


def engine_of(thing):
    return thing if isinstance(thing, BatchedEngine) else thing.unwrapped.engine


# Environments in the middle of an episode, with totals that nobody has read.


def start_vector(envs):
    envs.reset(seed=1)
    uses.step_vector(envs, 5)
    envs.unwrapped.reset_envs(np.arange(envs.num_envs) % 4 == 1)
    uses.step_vector(envs, 9)


def add_vector(name, make, *arguments, **keywords):
    make = partial(make, *arguments, **keywords)
    add(name, make, uses.vector, play=start_vector, snapshot=True)


def lazily(make, env):
    """For an environment that must be compiled or built first."""
    return lambda *arguments, **keywords: make(env(), *arguments, **keywords)


for env_id in TASKS:
    add_vector(f"make/{env_id}", operant.make, env_id, CLASSIC, **SHORT)
for env_id in GAMES:
    add_vector(f"make/{env_id}", operant.make, env_id, ORBITAL, **SHORT)
    add_vector(f"make_multi/{env_id}", operant.make_multi, env_id, ORBITAL, **SHORT)
for env_id in "HeatSeeker-v0", "CrystalNav-v0", "LayeredHex-v0":
    add_vector(f"make/{env_id}", operant.make, env_id, LATTICE, **SHORT)
add_vector("make_multi/HexPursuit-v0", operant.make_multi, "HexPursuit-v0", LATTICE, **SHORT)
add_vector("make_multi/CartPole-v1", operant.make_multi, "CartPole-v1", CLASSIC, **SHORT)
add_vector("make_multi/NextStep", operant.make_multi, GAMES[1], ORBITAL, autoreset_mode="NextStep", **SHORT)

for env_id, size in ("CartPole-v1", CLASSIC), (GAMES[0], ORBITAL), ("HeatSeeker-v0", LATTICE):
    for mode in MODES[1:]:
        add_vector(f"make/{env_id}/{mode}", operant.make, env_id, size, autoreset_mode=mode, **SHORT)
    add_vector(f"make_vec/{env_id}", gym.make_vec, f"operant/{env_id}", size, max_episode_steps=9)
    add(f"never reset/{env_id}", partial(operant.make, env_id, size, **SHORT), uses.unstarted)

add_vector("make/long episodes", operant.make, "CartPole-v1", CLASSIC, max_episode_steps=-1)
add_vector(
    "make/arguments",
    operant.make,
    CartPole,
    CLASSIC,
    copy=False,
    threads=2,
    render_mode="rgb_array",
    obs_spec=ObsSpec(["theta", ObsEntry("x", normalize=(-1, 1))]),
    gravity=np.arange(CLASSIC) / 32,
    **SHORT,
)
add_vector("make/callbacks", operant.make, my_classic.Centred, CLASSIC, **SHORT)
add_vector("make/description", operant.make, my_classic.Planet(1.625), CLASSIC, **SHORT)
add_vector("make/loaded", lazily(operant.make, lambda: my_classic.kernels().Rover), 70, mass=3, **SHORT)
add_vector("make_multi/loaded", lazily(operant.make_multi, lambda: my_classic.kernels().Convoy), 40, **SHORT)
add_vector("make/orbital callbacks", lazily(operant.make, my_orbital.with_callbacks), ORBITAL, **SHORT)
add_vector("make_multi/orbital callbacks", lazily(operant.make_multi, my_orbital.with_callbacks), ORBITAL, **SHORT)
add_vector("make/lattice callbacks", lazily(operant.make, my_lattice.patrol), 40, seed=1)
add_vector("make/plain reward", operant.make, GAMES[0], 3, reward_fn=my_orbital.along_track, **SHORT)
add(  # release 0.1 stored nothing of this opponent's state, so only new episodes are pinned
    "make/opponent with objects",
    lambda: operant.make(GAMES[0], 3, bandit_policy=my_orbital.Diarist(my_orbital.command_class()), **SHORT),
    uses.restarted,
    play=start_vector,
    snapshot=True,
)
add_vector(
    "make/orbital arguments",
    operant.make,
    GAMES[0],
    ORBITAL,
    applied_dv=True,
    action_bound=0.5,
    controlled_side=orbital.Side.BANDIT,
    guard_policy=policies.JitteredPolicy(policies.OrthogonalEvader()),
    capture_distance_m=np.arange(ORBITAL) + 1.0,
    **SHORT,
)


def changed_parameters():
    envs = operant.make("Pendulum-v1", CLASSIC, **SHORT)
    start_vector(envs)
    envs.set_params(mask=[0, 515], g=1.625)
    return envs


add("make/set_params", changed_parameters, uses.vector)


def add_single(name, make, step):
    def start(env):
        env.reset(seed=1)
        step(env, 13)

    add(name, make, step, play=start)


def wrapped(env_id):
    """Without Gymnasium's checker, whose own pickles do not open in other versions of Gymnasium."""
    env = gym.make(f"operant/{env_id}", max_episode_steps=9, disable_env_checker=True)
    return gym.wrappers.RecordEpisodeStatistics(env)


def adapted(adapter):
    return adapter(orbital.OrbitalGymEnv(my_orbital.with_callbacks(max_horizon_s=90)), seed=2)


for env_id in "CartPole-v1", "Pendulum-v1", GAMES[1], "HeatSeeker-v0":
    add_single(f"gym.make/{env_id}", partial(wrapped, env_id), uses.step_single)
    add(f"spec/{env_id}", partial(gym.spec, f"operant/{env_id}"), lambda found: from_spec(found))
for env_id in "CartPole-v1", GAMES[1], "HexPursuit-v0":
    add_single(f"parallel_env/{env_id}", partial(operant.parallel_env, env_id, max_episode_steps=9), uses.step_parallel)
add_single("GymnasiumAdapter", partial(adapted, orbital.GymnasiumAdapter), uses.step_single)
add_single("PettingZooAdapter", partial(adapted, orbital.PettingZooAdapter), uses.step_parallel)
add("spec/json", lambda: gym.spec("operant/Acrobot-v1").to_json(), lambda text: from_spec(from_json(text)))
add("spec/of an environment", lambda: gym.make("operant/Pendulum-v1", g=2.0).spec, lambda found: from_spec(found))
from_json = gym.envs.registration.EnvSpec.from_json


def from_spec(found):
    env, envs = gym.make(found), gym.make_vec(found.id, 3)
    return [env.reset(seed=3)[0], uses.step_single(env), envs.reset(seed=3)[0], uses.step_vector(envs)]


# Engines.


def add_engine(name, make, commands, centres=None):
    play = partial(uses.step_engine, commands=commands, steps=12, centres=centres)
    add(f"engine/{name}", make, partial(uses.engine, commands=commands, centres=centres), play=play, snapshot=True)


def from_configs(env, size, obs_spec=None, **settings):
    def make():
        configs = [env(k) for k in range(size)]
        configs = [each if isinstance(each, WorldConfig) else WorldConfig(each, k) for k, each in enumerate(configs)]
        return BatchedEngine(configs, obs_spec, max_episode_steps=9, **settings)

    return make


def pushes(*shape):
    return lambda worlds, step: uses.fractions((worlds, *shape), step) - 0.5


def room(k=0):
    """Its tiles hold few worlds."""
    fields = [lattice.Field("heat", initial=k % 2), lattice.Field("marks", "Sparse", 2)]
    diffusion = lattice.ScalarDiffusion("heat", "heat", (1 + k % 3) / 32)
    return lattice.Lattice(lattice.Square4(6, 6), fields, [diffusion], dt=1.0, queue_capacity=4)


WHOLE = ObsSpec([0, 1])
WINDOW = ObsEntry("heat", lattice.AgentDisk(2), pool=lattice.Pool("Max", 2, 2), normalize=(0, 2))

add_engine(
    "parameters",
    from_configs(lambda k: WorldConfig("CartPole-v1", k, half_length=0.5 + k / 1024), CLASSIC, ObsSpec(["x", "theta"])),
    lambda worlds, step: (uses.fractions(worlds, step) < 0.5).astype(int),
)
add_engine("merged descriptions", from_configs(lambda k: my_classic.Planet(k % 9 + 1.0), CLASSIC), pushes(1))
add_engine("profiled", partial(BatchedEngine.from_env, "Pendulum-v1", CLASSIC, profile=True, **SHORT), pushes(1))
add_engine(
    "merged scenarios",
    from_configs(lambda k: orbital.make_pursuit_evasion(capture_distance_m=1.0 + k % 3), ORBITAL),
    pushes(3),
)
add_engine("lattice", partial(BatchedEngine.from_env, room(), LATTICE, obs_spec=WHOLE, **SHORT), uses.sparks)
add_engine("merged lattices", from_configs(room, LATTICE, ObsSpec([WINDOW])), uses.sparks, np.full((LATTICE, 2, 2), 2))
add_engine(
    "compiled propagator", lambda: BatchedEngine.from_env(my_lattice.forest(), 40, obs_spec=WHOLE, **SHORT), uses.sparks
)
add_engine(
    "merged tasks",
    from_configs(lambda k: lattice.LatticeTask(room(k), [lattice.Agent(goals=[(1, 1)])], warmup=3), LATTICE),
    lambda worlds, step: (5 * uses.fractions(worlds, step)).astype(int),
)

# Orbital configs, and what they give.

ELLIPSE = orbital.RelativeEllipse([200, 400], 50, sigma_radial_ellipse_m=5, mass_sampler=orbital.UniformMass(5, 10))
ELEMENTS = orbital.RelativeKeplerian(sigma_delta_sma_m=50, mass_sampler=orbital.ConstantMass(3))
GLIDE = {"max_dv_mps": 0.25, "dt": 10, "n_opponents": 1, "mean_motion": 0.001, "state_dim": 6}
POLICIES = [
    policies.ZeroControl(),
    policies.LeadInterceptPursuer(0.125),
    policies.OrthogonalEvader(0.125),
    policies.SunTrackerBlocker((0, 1, 0)),
    policies.PDFeedback(max_dv_mps=0.25, dt=10, n_opponents=1),
    policies.GlideslopeIntercept(**GLIDE),
    policies.GlideslopeToLady(**GLIDE, avoidance_gain_mps=0.125),
    policies.PhasedBandit(**GLIDE, t_coast_s=20, standoff_m=300, t_hold_s=30),
    policies.JitteredPolicy(policies.LeadInterceptPursuer(), 0.125),
]
SENSORS = [
    orbital.FullObservation(),
    orbital.OnboardGPSObservation(sigma_gps=0.5),
    orbital.RangeLimitedObservation(sensor_range_m=3000),
    orbital.CompositeObservation([orbital.OnboardGPSObservation(), orbital.RangeLimitedObservation(sensor_range_m=9)]),
]
ENDINGS = [
    orbital.MaxStepsOnly(),
    orbital.MaxDistanceTermination(900),
    orbital.LbgEventTermination(700, 30),
    orbital.AnyOfTermination([orbital.MaxDistanceTermination(1100), orbital.MaxStepsOnly()]),
]
# Its perigee is inside the Earth, which is allowed only of an orbit out of the first release's pickles.
LOW_ORBIT = orbital.ReferenceOrbitState((6e6, 3e6, 2e6), (-3500.0, 5500.0, 3000.0))
if hasattr(LOW_ORBIT, "__setstate__"):
    LOW_ORBIT.__setstate__(dict(vars(LOW_ORBIT)))
ENUMS = [orbital.Side, orbital.Frame, orbital.DynamicsKey, orbital.StateComponentKey, orbital.Outcome]
INERTIAL = {"guard_components": ("eci", "mass"), "bandit_components": ("eci",), "action_frame": "rtn"}
SCENARIOS = {
    **{type(policy).__name__: {"bandit_policy": policy} for policy in POLICIES},
    **{type(sensor).__name__: {"guard_observation_fn": sensor} for sensor in SENSORS},
    **{type(ending).__name__: {"termination_fn": ending} for ending in ENDINGS},
    "samplers": {
        "n_guards": 2,
        "ic_sampler": orbital.ICSpec(ELLIPSE, ELEMENTS, [orbital.MinSeparation(100), orbital.MaxRange(5000)]),
        "guard_params": orbital.VehicleParamsSpec(80, 200, 4),
    },
    "hcw_rt": {"truth_dynamics": "hcw_rt", "guard_components": ("rt", "mass"), "bandit_components": ("rt",)},
    "keplerian_eci": {"truth_dynamics": "keplerian_eci", **INERTIAL},
    "j2_eci": {
        "truth_dynamics": "j2_eci",
        "reference_orbit": LOW_ORBIT,
        **INERTIAL,
    },
}
for name, settings in SCENARIOS.items():
    add(f"scenario/{name}", partial(orbital.make_lady_bandit_guard, **settings), uses.scenario)
for key in "pursuit_evasion", "lady_bandit_guard", "get_off_my_lawn", "sun_blocking", "observation_blocking":
    add(f"scenario/{key}", getattr(orbital, f"make_{key}"), uses.scenario)
add("scenario/callbacks", my_orbital.with_callbacks, uses.scenario)
add(
    "scenario/no game",
    lambda: dataclasses.replace(orbital.make_pursuit_evasion(), game=orbital.NoGame()),
    uses.scenario,
)
add("scenario/all_agents", lambda: orbital.make_sun_blocking().all_agents(), uses.whole_game)
add(
    "scenario/to vary",
    orbital.make_lady_bandit_guard,
    lambda config: uses.scenario(dataclasses.replace(config, n_bandits=2, game=orbital.GetOffMyLawn())),
)
add(
    "scenario/borrowed functions",
    lambda: (orbital.make_lady_bandit_guard().reward_fn, orbital.make_lady_bandit_guard().termination_fn),
    lambda pair: uses.description(orbital.make_lady_bandit_guard(reward_fn=pair[0], termination_fn=pair[1])),
)
add("policies", lambda: [*POLICIES, policies.LQRFeedback(max_dv_mps=0.25, dt=10, n_opponents=1, mean_motion=0.001)])
add("orbital enums", lambda: [[*each] for each in ENUMS])


def game(name="ZeroControl", used=True):
    env = orbital.OrbitalGymEnv(orbital.make_lady_bandit_guard(**SCENARIOS[name]))
    if used:
        env.reset(0)
    return env


def trajectory(name="ZeroControl", seed=range(ORBITAL), bandit=POLICIES[1]):
    return rollout(game(name), BySide(POLICIES[0], bandit), None, seed=seed, n_steps=3)


def step_from(state, name):
    env = game(name)
    commands = BySide(env.guard_command_cls.zeros(env.config.n_guards), env.bandit_command_cls.zeros(1))
    return env.step(2, state, orbital.Actions(commands))


def filters():
    stm = np.eye(6) + 10 * np.eye(6, k=3)
    layout = game().layout
    return (
        orbital.KFFromTruthInitializer(layout, np.ones(6)),
        orbital.KFUniformDefaultInitializer(layout, np.zeros(6), np.full(6, 4.0)),
        orbital.KFBeliefUpdater(stm, stm[:, 3:], np.eye(6) / 8),
    )


def believe(parts):
    config = orbital.make_lady_bandit_guard(guard_observation_fn=SENSORS[1], bandit_observation_fn=SENSORS[3])
    players, updaters = BySide(POLICIES[0], POLICIES[0]), BySide(parts[2], parts[2])
    return belief_rollout(orbital.OrbitalGymEnv(config), players, None, BySide(*parts[:2]), updaters, 1, 4)[1]


def call_policy(policy):
    return policy(None, 100 * uses.fractions(12, 0), 1, 0.0)


add("OrbitalGymEnv", game, uses.functional)
add("OrbitalGymEnv/unused", partial(game, used=False), uses.functional)
add("SingleAgentView", lambda: orbital.SingleAgentView(game("JitteredPolicy")), uses.single_agent_view)
add("trajectory/batch", trajectory)
add("trajectory/phased", partial(trajectory, seed=1, bandit=POLICIES[7]))
add("trajectory/one side", lambda: rollout_single_agent(orbital.SingleAgentView(game()), POLICIES[2], None, 1, 3))
for name in "samplers", "hcw_rt", "j2_eci", "CompositeObservation":
    add(f"trajectory/{name}", partial(trajectory, name, 1))
    add(f"state/{name}", lambda name=name: game(name).reset(1)[0], partial(step_from, name=name))
    add(f"step/{name}", lambda name=name: step_from(game(name).reset(1)[0], name))
add("actions", lambda: orbital.Actions(trajectory("hcw_rt", 1).sides.map(lambda side: side.action)))
add("commands/in the plane", lambda: orbital.make_pursuit_evasion(action_frame="rt").command_cls.zeros(2))
add("metrics", lambda: orbital.lbg_episode_metrics(trajectory(), game().config), repeats=False)
add("scene", lambda: orbital.RolloutScene(trajectory(seed=1), game().config, mode="3d"))
add("filters", filters, lambda parts: believe(parts).map(lambda belief: belief.mean.round(3) + 0.0))
add("beliefs", lambda: believe(filters()), repeats=False)
add("bound policy", lambda: policies.OrthogonalEvader(n_vehicles=1, command_cls=game().guard_command_cls), call_policy)

# Lattices.

SPACES = [
    lattice.Line1D(9, "Clamp"),
    lattice.Ring1D(9),
    lattice.Square4(4, 5, "Wrap"),
    lattice.Square8(4, 5),
    lattice.Hex2D(4, 5),
    lattice.Fcc12(4, 4, 4, "Wrap"),
    lattice.ProductSpace([lattice.Hex2D(3, 3), lattice.Line1D(2)]),
]
PROPAGATORS = [
    lattice.ScalarDiffusion("u", "u", 0.125, 0.25, {3: 1.0}, 0, 2, "slope"),
    lattice.WavePropagation("u", "v", 0.5, 0.125),
    lattice.GradientCompute("u", "slope"),
    lattice.FlowField("u", "slope"),
    lattice.MorphologicalOp("u", "v", radius=2),
    lattice.AgentEmission("u", "v", 0.5),
    lattice.ResourceField("v", "u", logistic=True),
    lattice.IdentityCopy("u"),
    lattice.NoiseInjection("u", "uniform", 0.5, 3),
    lattice.PythonPropagator("grow", my_lattice.grow, reads_previous=["u"], writes=[("u", "Full")]),
]
REGIONS = [
    lattice.All(),
    lattice.AgentRect((1, 2)),
    lattice.AgentDisk(1),
    lattice.Rect((0, 1), (2, 3)),
    lattice.Disk((2, 2), 1),
    lattice.Neighbours((2, 2), 2),
    lattice.Coords([(0, 0), (3, 1)]),
]


def lattice_of(space, propagator):
    fields = [
        lattice.Field("u", "Sparse", initial=uses.fractions(space.cell_count, 0)),
        lattice.Field("v", initial=0.5),
        lattice.Field("slope", components=2),
        lattice.Field("kind", "Static", categories=3),
    ]
    return lattice.Lattice(space, fields, [propagator], dt=0.25)


def logged(world):
    engine, file = BatchedEngine.from_env(world, 2, seed=1), io.BytesIO()
    log = lattice.ReplayWriter(file, engine, world=1)
    for tick in range(4):
        commands = [[lattice.SetField(0, world.space.cells[tick], 0.75)]] * 2
        engine.step_all(commands)
        log.record(commands)
    return np.frombuffer(file.getvalue(), np.uint8)


def add_lattice(name, make):
    add(f"lattice/{name}", make, uses.world)
    add(f"replay/{name}", lambda: logged(make()), lambda log: lattice.verify_replay(io.BytesIO(log), make()).ticks)


def watching(obs_spec):
    return uses.description(lattice.LatticeTask(room(1), [lattice.Agent("heat", observes=obs_spec.entries)]))


def commanded(commands):
    engine = BatchedEngine.from_env(room(), 2, seed=1)
    return [commands, engine.step_all(commands).receipts[:], engine.field("heat"), engine.field("marks")]


for space in SPACES:
    add_lattice(type(space).__name__, partial(lattice_of, space, lattice.ScalarDiffusion("u", "u", 0.125)))
for propagator in PROPAGATORS[:-1]:
    add_lattice(type(propagator).__name__, partial(lattice_of, SPACES[2], propagator))
add("lattice/PythonPropagator", partial(lattice_of, SPACES[2], PROPAGATORS[-1]), uses.world)
add("lattice/compiled propagator", my_lattice.forest, uses.world)
add("regions", lambda: ObsSpec([WINDOW, *(ObsEntry("heat", each) for each in REGIONS)]), lambda x: [x, watching(x)])
for name in "heat_seeker", "crystal_nav", "layered_hex", "hex_pursuit":
    add(f"task/{name}", getattr(tasks, name), lambda task: [task, uses.whole_game(task)])
add("task/callbacks", my_lattice.patrol, lambda task: [task, uses.description(task)])
add(
    "commands/SetField",
    lambda: [[lattice.SetField("marks", (1, 2), 0.5, 1, priority_class=2, source_id=3, source_seq=4)], []],
    commanded,
)
add("commands/SetFields", lambda: lattice.SetFields("heat", np.eye(2, dtype=int), 0.5, expires_after_tick=5), commanded)
add("propagator's reads", lambda: PROPAGATORS[0].reads_previous, len)
add(
    "geometry",
    lambda: (Geometry(SPACES[2], ("u",)), REGIONS[2].compile(SPACES[2])),
    lambda pair: [pair[0].space, pair[0].fields, pair[1].cells, pair[1].offsets, pair[1].origins],
)
add("ReplayReport", lambda: lattice.verify_replay(io.BytesIO(logged(room()))), repeats=False)
add(
    "replay differences",
    lambda: lattice.verify_replay(io.BytesIO(logged(room()))).differences(
        {"heat": np.ones(36), "marks": np.ones(72)}, 2
    ),
)

# Results, options and errors.


def observed():
    engine = BatchedEngine.from_env(room(), 3, seed=1, obs_spec=WHOLE, profile=True)
    result = engine.step_all(uses.sparks(3, 0))
    output = np.empty((3, engine.obs_output_len), np.float32)
    return result, engine.observe_all(output, np.empty(output.shape, np.uint8)), engine.episode_stats()


def scored(**options):
    return operant.run(my_classic.balance, "CartPole-v1", operant.RunOptions(episodes=4, **options), num_envs=2)


def scores(result):
    return {name: result.columns[name] for name in ("index", "seed", "steps", "reward", "end_reason")}


def with_model(model):
    return scores(operant.run(model, "CartPole-v1", operant.RunOptions(episodes=3, max_episode_steps=30)))


def whole_result(result):
    return [result, result.episodes[:], result.mean_reward, result.to_json(), result.to_csv()]


def handed_to_a_model():
    contexts = []

    def policy(observations, context):
        contexts.append(context)
        return my_classic.balance(observations)

    with_model(policy)
    return contexts[1], contexts[1][0]


def caught(call):
    try:
        call()
    except Exception as error:
        return error
    raise AssertionError("nothing was raised")


def failed_step():
    engine = BatchedEngine.from_env(my_lattice.forest(), 3, seed=1)
    engine.step_all(lattice.SetFields("fire", [(0, 0)], -2.0, worlds=[1]))


def cancelled_run():
    token = operant.CancelToken()
    token.cancel()
    scored(cancel=token)


def with_text(error):
    return [type(error), error.args[:1]]


add("WorldConfig", lambda: [WorldConfig("CartPole-v1", 3, gravity=2.0), WorldConfig(room(), 2**63)])
add("BatchResult", observed, repeats=False)
add("BatchResult/classic", lambda: BatchedEngine.from_env("CartPole-v1", 3, seed=1).step_all([0, 1, 0]), repeats=False)
add("ResetMask", lambda: operant.ResetMask.from_done_flags(np.arange(70) % 3 == 0, np.arange(70) == 68), np.asarray)
add("RunResult", scored, whole_result, repeats=False)
add("RunResult/json", lambda: scored().to_json(), lambda text: scores(operant.RunResult.loads(text)))
add("RunResult/csv", lambda: scored().to_csv(), lambda text: scores(operant.RunResult.loads(text)))
add(
    "RunResult/agents",
    lambda: operant.run(dict.fromkeys(["predator", "prey"], operant.RandomModel()), "HexPursuit-v0"),
    whole_result,
    repeats=False,
)
add(
    "RunOptions",
    lambda: operant.RunOptions(seeds=[3, -4], max_episode=datetime.timedelta(hours=1), hooks=my_classic.Diary()),
    lambda options: [options, scores(operant.run(my_classic.balance, "CartPole-v1", options))],
)
add("RunOptions/view", lambda: operant.RunOptions(view=operant.View("http", 0), hooks=operant.RunHooks()))
add("Model", lambda: operant.Model(my_classic.balance), with_model)
add("Model/subclass", my_classic.Balancer, with_model)
add("Model/random", operant.RandomModel, with_model)
add("Model/no adapter", lambda: operant.Model(my_classic.balance, spec=spec.NO_ADAPTER), with_model)
add("EpisodeResult", lambda: (scored().episodes, scored().episodes[1]), repeats=False)
add("PredictContext", handed_to_a_model, lambda pair: [pair[0].predict_seed, pair[0][1], pair[1]])
add(
    "ModelSpec",
    lambda: [
        spec.ModelSpec({"a": spec.State("x"), "b": spec.Concat("x", "theta"), "c": spec.Text()}, {"push": 1}),
        spec.ModelSpec([spec.Image("view", size=(4, 4)), spec.Custom(my_classic.balance), spec.Custom("math:sin")]),
        my_classic.Centred.tags,
    ],
)
add("CheckReport", lambda: operant.check(my_classic.kernels().Rover, steps=5), lambda r: [r, str(r)], repeats=False)
for name in "Batch", "Config", "TooLarge", "Observe", "Argument", "Busy", "Closed", "ResetNeeded", "Compile", "Worker":
    add(f"error/{name}", partial(getattr(operant, f"{name}Error"), "why"), with_text)
add("error/Replay", partial(lattice.ReplayError, "why"), with_text)
add("error/AdapterResolution", partial(spec.AdapterResolutionError, "why"), with_text)
add("error/Step", partial(caught, failed_step), lambda error: [with_text(error), error], repeats=False)
add("error/RunCancelled", partial(caught, cancelled_run), lambda error: [type(error), error.result], repeats=False)
add(
    "error/Check",
    partial(caught, lambda: operant.check(my_classic.Forgetful, steps=5)),
    lambda error: [type(error), error.report],
    repeats=False,
)
add("error/option", partial(caught, partial(operant.RunOptions, episodes=-1)), lambda e: isinstance(e, ValueError))
add(
    "error/agents",
    partial(caught, partial(operant.run, {"nobody": my_classic.balance}, "HexPursuit-v0")),
    lambda error: isinstance(error, ValueError),
)

# Code.


def closure():
    """As a script's function reaches a worker: by value, with the public names that it mentions."""
    make, builder, evader, entry = operant.make, orbital.make_pursuit_evasion, policies.OrthogonalEvader, ObsEntry
    flatten, play, diffusion = orbital.flatten_observations, rollout, lattice.ScalarDiffusion

    class Heavy(CartPole):
        def after_step(self, live):
            self.view("reward")[:] *= 2

    def environments():
        envs = [
            make(builder(bandit_policy=evader()), 3, seed=1),
            make(Heavy, 3, seed=1, obs_spec=ObsSpec([entry("x")])),
        ]
        return envs, [flatten, play, diffusion]

    return environments


def printed(program):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        program()
    return output.getvalue().splitlines()


add("cloudpickle", closure, lambda call: [[*map(uses.unstarted, call()[0])], call()[1]], by_value=True)
add("methods", lambda: [BatchedEngine.from_env, operant.RunResult.loads, operant.VectorEnv.reset], len)
for program in my_classic, my_orbital, my_lattice:
    add(f"program/{program.__name__.rpartition('.')[2]}", partial(getattr, program, "main"), printed)
