"""The algorithm: PPO's update, its statistics, the exploration bonus and self-play."""
