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
from operant.orbital._api.dynamics import (
    KeplerianEciDynamics,
    hcw_rt_step,
    hcw_rtn_step,
    hcw_rtn_stm,
    j2_eci_step,
    mean_motion,
)
from operant.orbital._api.env import OrbitalGymEnv, SingleAgentView
from operant.orbital._api.metrics import EpisodeMetrics, lbg_episode_metrics, pe_episode_metrics
from operant.orbital._api.pomdp import POMDPAdapter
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
    Game,
    GameKey,
    GetOffMyLawn,
    LadyBanditGuard,
    NoGame,
    ObservationBlocking,
    PursuitEvasion,
    RewardScope,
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
    SideTrajectory,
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
    SeparationScope,
    SideSelector,
    UniformMass,
)
from operant.orbital._scenario.tree import tree_map
from operant.orbital.policies import (
    GlideslopeIntercept,
    GlideslopeToLady,
    JitteredPolicy,
    LeadInterceptPursuer,
    LQRFeedback,
    OrthogonalEvader,
    PDFeedback,
    PhasedBandit,
    PhasedState,
    SunTrackerBlocker,
    ZeroControl,
)
from operant.orbital.rollout import belief_rollout, episode_mask, rollout, rollout_single_agent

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
    "Game",
    "GameKey",
    "GetOffMyLawn",
    "GlideslopeIntercept",
    "GlideslopeToLady",
    "GymnasiumAdapter",
    "ICSpec",
    "JitteredPolicy",
    "KFBelief",
    "KFBeliefUpdater",
    "KFFromTruthInitializer",
    "KFUniformDefaultInitializer",
    "KeplerianEciDynamics",
    "LQRFeedback",
    "LadyBanditGuard",
    "LbgEventTermination",
    "LeadInterceptPursuer",
    "MaxDistanceTermination",
    "MaxRange",
    "MaxStepsOnly",
    "MinSeparation",
    "NoGame",
    "Observation",
    "ObservationBlocking",
    "OnboardGPSObservation",
    "OrbitalGymEnv",
    "OrthogonalEvader",
    "Outcome",
    "PDFeedback",
    "POMDPAdapter",
    "PettingZooAdapter",
    "PhasedBandit",
    "PhasedState",
    "PursuitEvasion",
    "RangeLimitedObservation",
    "ReferenceOrbitState",
    "RelativeEllipse",
    "RelativeKeplerian",
    "RewardScope",
    "RolloutScene",
    "ScenarioConfig",
    "SeparationScope",
    "Side",
    "SideOutput",
    "SideSelector",
    "SideTrajectory",
    "SingleAgentView",
    "StateComponentKey",
    "StepOutput",
    "SunBlocking",
    "SunTrackerBlocker",
    "Trajectory",
    "UniformMass",
    "VehicleParamsSpec",
    "ZeroControl",
    "belief_rollout",
    "episode_mask",
    "flatten_observations",
    "flatten_observations_per_agent",
    "hcw_rt_step",
    "hcw_rtn_step",
    "hcw_rtn_stm",
    "hcw_transition",
    "j2_eci_step",
    "lbg_episode_metrics",
    "make_game",
    "make_get_off_my_lawn",
    "make_lady_bandit_guard",
    "make_observation_blocking",
    "make_pursuit_evasion",
    "make_sun_blocking",
    "mean_motion",
    "pe_episode_metrics",
    "render_frame",
    "rollout",
    "rollout_single_agent",
    "save_animation",
    "tree_map",
]

publish("operant.orbital", globals(), __all__)
