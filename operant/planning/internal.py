"""What evaluation and the command line need of this package, beyond its public API."""

from operant.planning._episodes import EpisodePlayer, planner_settings, setting_names

__all__ = ["EpisodePlayer", "planner_settings", "setting_names"]
