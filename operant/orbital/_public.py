"""The names that ``operant.orbital`` gives."""

from operant._utils.modules import publish
from operant.orbital._api.adapters import GymnasiumAdapter, PettingZooAdapter
from operant.orbital._api.belief import KFBelief, KFBeliefUpdater, KFFromTruthInitializer, KFUniformDefaultInitializer
from operant.orbital._api.builders import (
    make_game,
    make_get_off_my_lawn,
    make_lady_bandit_guard,
    make_observation_blocking,
    make_pursuit_evasion,
    make_sun_blocking,
)
from operant.orbital._api.config import ScenarioConfig
from operant.orbital._api.env import OrbitalGymEnv, SingleAgentView
from operant.orbital._api.metrics import EpisodeMetrics, lbg_episode_metrics, pe_episode_metrics
from operant.orbital._api.terminations import (
    AnyOfTermination,
    LbgEventTermination,
    MaxDistanceTermination,
    MaxStepsOnly,
)
from operant.orbital._kernels.sensors import (
    CompositeObservation,
    FullObservation,
    OnboardGPSObservation,
    RangeLimitedObservation,
)
from operant.orbital._render.scene import RolloutScene, render_frame, save_animation
from operant.orbital._scenario.channels import flatten_observations, flatten_observations_per_agent
from operant.orbital._scenario.frames import (
    DynamicsKey,
    Frame,
    ReferenceOrbitState,
    StateComponentKey,
    VehicleParamsSpec,
    hcw_transition,
)
from operant.orbital._scenario.games import (
    GetOffMyLawn,
    LadyBanditGuard,
    NoGame,
    ObservationBlocking,
    PursuitEvasion,
    SunBlocking,
)
from operant.orbital._scenario.outcomes import Outcome
from operant.orbital._scenario.records import (
    Actions,
    BySide,
    EnvState,
    Observation,
    Side,
    SideOutput,
    StepOutput,
    Trajectory,
)
from operant.orbital._scenario.sampling import (
    ConstantMass,
    ICSpec,
    MaxRange,
    MinSeparation,
    RelativeEllipse,
    RelativeKeplerian,
    UniformMass,
)
from operant.orbital._scenario.tree import tree_map

__all__ = [
    "Actions",
    "AnyOfTermination",
    "BySide",
    "CompositeObservation",
    "ConstantMass",
    "DynamicsKey",
    "EnvState",
    "EpisodeMetrics",
    "Frame",
    "FullObservation",
    "GetOffMyLawn",
    "GymnasiumAdapter",
    "ICSpec",
    "KFBelief",
    "KFBeliefUpdater",
    "KFFromTruthInitializer",
    "KFUniformDefaultInitializer",
    "LadyBanditGuard",
    "LbgEventTermination",
    "MaxDistanceTermination",
    "MaxRange",
    "MaxStepsOnly",
    "MinSeparation",
    "NoGame",
    "Observation",
    "ObservationBlocking",
    "OnboardGPSObservation",
    "OrbitalGymEnv",
    "Outcome",
    "PettingZooAdapter",
    "PursuitEvasion",
    "RangeLimitedObservation",
    "ReferenceOrbitState",
    "RelativeEllipse",
    "RelativeKeplerian",
    "RolloutScene",
    "ScenarioConfig",
    "Side",
    "SideOutput",
    "SingleAgentView",
    "StateComponentKey",
    "StepOutput",
    "SunBlocking",
    "Trajectory",
    "UniformMass",
    "VehicleParamsSpec",
    "flatten_observations",
    "flatten_observations_per_agent",
    "hcw_transition",
    "lbg_episode_metrics",
    "make_game",
    "make_get_off_my_lawn",
    "make_lady_bandit_guard",
    "make_observation_blocking",
    "make_pursuit_evasion",
    "make_sun_blocking",
    "pe_episode_metrics",
    "render_frame",
    "save_animation",
    "tree_map",
]

publish("operant.orbital", globals(), __all__)
