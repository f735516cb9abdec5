"""What came of an episode, or of each in a batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from operant.engine import ArgumentError
from operant.engine.errors import refuse_too_large
from operant.orbital._api.config import ScenarioConfig
from operant.orbital._kernels.functional import score_step
from operant.orbital._physics.orbits import swept_distances
from operant.orbital._scenario.checks import Array, require
from operant.orbital._scenario.games import Game, LadyBanditGuard, PursuitEvasion
from operant.orbital._scenario.outcomes import Outcome
from operant.orbital._scenario.records import BySide, EnvState, Side, Trajectory, episode_mask
from operant.orbital._scenario.tree import Record, leaves, row_of, tree_map


@dataclass(frozen=True, eq=False)
class EpisodeMetrics(Record):
    """The summary of an episode. For a batch, each field is an array with a value for each episode.

    Attributes
    ----------
    outcome : Outcome
        How the episode ended. For a batch it is an array of integers.
    steps : int
        The number of its steps.
    ic_valid : bool
        Whether its start passed the validators.
    min_d_gb, min_d_bl : float
        The least distance (m) between a guard and a bandit, and between a bandit and the lady.
    dv_guard, dv_bandit : float
        The sizes (m/s) of the burns that the side really made, summed over steps and vehicles.
    dwell_catch_steps, dwell_breach_steps : int
        The longest stay of a bandit in a guard's zone, and in the lady's.
    """

    outcome: Any
    steps: Any
    ic_valid: Any
    min_d_gb: Any
    min_d_bl: Any
    dv_guard: Any
    dv_bandit: Any
    dwell_catch_steps: Any
    dwell_breach_steps: Any


class _Episodes:
    """A trajectory with a batch axis, whether it came with one or not."""

    def __init__(self, traj: Trajectory, cfg: ScenarioConfig, game: type[Game]) -> None:
        require(cfg, (ScenarioConfig,), "cfg", ArgumentError)
        require(cfg.game, (game,), "for these metrics, cfg.game", ArgumentError)
        mask = episode_mask(traj)
        if mask.ndim not in (1, 2) or not mask.size:
            raise ArgumentError(f"traj must have axes (time,) or (batch, time), but episode_done has {mask.shape}")
        self.cfg, self.single, self.mask = cfg, mask.ndim == 1, np.atleast_2d(mask)
        parts = traj.env_state, traj.final_state, traj.applied_dv
        self.states, self.final, self.applied = tree_map(lambda a: np.asarray(a)[None] if self.single else a, parts)
        self.steps = self.mask.sum(axis=1)
        rows, more = np.arange(len(self.steps)), self.steps < self.mask.shape[1]

        def after_last(states: Array, final: Array) -> Array:
            last = np.array(final)
            last[more] = states[rows[more], self.steps[more]]
            return last

        self.last: EnvState = tree_map(after_last, self.states, self.final)
        self.score = score_step(cfg, row_of(self.states, (rows, self.steps - 1)), self.last)

    def after_steps(self, before: Array, final: Array) -> Array:
        return np.concatenate([before[:, 1:], final[:, None]], axis=1)

    def positions(self, side: Side) -> tuple[Array, Array]:
        """Before and after each step, (batch, time, vehicle, 3)."""
        half = self.cfg.layout.dynamics_state_dim // 2
        before, final = (state.fleet(side).relative[..., :half] for state in (self.states, self.final))
        path = np.zeros((len(before), before.shape[1] + 1, before.shape[2], 3))
        path[:, :-1, :, :half], path[:, -1, :, :half] = before, final
        return path[:, :-1], path[:, 1:]

    def least(self, distances: Array) -> Array:
        return np.where(self.mask, distances.reshape(*self.mask.shape, -1).min(axis=2), np.inf).min(axis=1)

    def least_swept(self, before: Array, after: Array) -> Array:
        return self.least(swept_distances(before.reshape(-1, 3).copy(), after.reshape(-1, 3).copy(), self.cfg.dt))

    def _spent(self, dv: Array) -> Array:
        sizes = np.sqrt(sum(np.square(dv[..., k]) for k in range(3)))
        # In order, so that a row of a batch has the bits of the episode alone.
        return np.where(self.mask[..., None], sizes, 0).reshape(len(dv), -1).cumsum(axis=1)[:, -1]

    def _longest(self, name: str) -> Array:
        counters = self.after_steps(getattr(self.states, name), getattr(self.final, name))
        return (counters.max(axis=2) * self.mask).max(axis=1)

    def _is_finite(self) -> Array:
        finite = np.ones(len(self.mask), bool)
        for history, last in zip(leaves(self.states).values(), leaves(self.last).values(), strict=True):
            finite &= (np.isfinite(history).all(axis=tuple(range(2, history.ndim))) | ~self.mask).all(axis=1)
            finite &= np.isfinite(last).reshape(len(finite), -1).all(axis=1)
        return finite

    def metrics(self, events: dict[Outcome, Array], min_d_gb: Array, min_d_bl: Array) -> EpisodeMetrics:
        valid = np.array(self.states.ic_valid[:, 0], bool)
        causes = {Outcome.INVALID_IC: ~valid, Outcome.INVALID_TRAJECTORY: ~self._is_finite(), **events}
        causes[Outcome.TIMEOUT] = self.last.step >= self.cfg.max_steps
        outcome = np.select(list(causes.values()), list(map(int, causes)), int(Outcome.UNRESOLVED))
        spent: BySide[Array] = self.applied.map(self._spent)
        stays = map(self._longest, ("dwell_catch", "dwell_breach"))
        result = EpisodeMetrics(outcome, self.steps, valid, min_d_gb, min_d_bl, spent.guard, spent.bandit, *stays)
        return row_of(result, 0).replace(outcome=Outcome(outcome[0])) if self.single else result


@refuse_too_large("the metrics of this trajectory")
@np.errstate(invalid="ignore", over="ignore")
def lbg_episode_metrics(traj: Trajectory, cfg: ScenarioConfig) -> EpisodeMetrics:
    """Summarize episodes of lady-bandit-guard.

    The least distances are measured along the straight line of each step, so they include a pass between two steps.

    Parameters
    ----------
    traj : Trajectory
        One episode, or a batch.
    cfg : ScenarioConfig
        The config that it was played with.

    Returns
    -------
    EpisodeMetrics
        The summary of each episode.
    """
    episodes = _Episodes(traj, cfg, LadyBanditGuard)
    guards, bandits = episodes.positions(Side.GUARD), episodes.positions(Side.BANDIT)
    gaps = (
        episodes.least_swept(*(guard[:, :, g, None] - bandit for guard, bandit in zip(guards, bandits, strict=True)))
        for g in range(cfg.n_guards)
    )
    assert episodes.score.events is not None
    caught, breached, repelled = episodes.score.events.T
    events = {
        Outcome.BOTH: caught & breached,
        Outcome.CATCH: caught,
        Outcome.BREACH: breached,
        Outcome.REPELLED: repelled,
    }
    return episodes.metrics(events, np.min(list(gaps), axis=0), episodes.least_swept(*bandits))


@refuse_too_large("the metrics of this trajectory")
@np.errstate(invalid="ignore", over="ignore")
def pe_episode_metrics(traj: Trajectory, cfg: ScenarioConfig) -> EpisodeMetrics:
    """Summarize episodes of pursuit-evasion between one guard and one bandit.

    It takes and returns what ``operant.orbital.lbg_episode_metrics`` does, but ``min_d_gb`` is measured only after each
    step, and ``min_d_bl`` is NaN.
    """
    episodes = _Episodes(traj, cfg, PursuitEvasion)
    if (cfg.n_guards, cfg.n_bandits) != (1, 1):
        raise ArgumentError(
            f"these metrics need n_guards and n_bandits of 1, but they are {cfg.n_guards} and {cfg.n_bandits}"
        )
    gap = episodes.positions(Side.GUARD)[1] - episodes.positions(Side.BANDIT)[1]
    nearest = episodes.least(np.sqrt(sum(np.square(gap[..., k]) for k in range(3))))
    return episodes.metrics({Outcome.PE_CAPTURE: episodes.score.ended}, nearest, np.full(len(nearest), np.nan))
