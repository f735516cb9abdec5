"""Gymnasium's toy text tasks: small, discrete, and suited to tabular methods."""

from operant.toy_text.blackjack import Blackjack
from operant.toy_text.cliff_walking import CliffWalking
from operant.toy_text.frozen_lake import FrozenLake
from operant.toy_text.taxi import Taxi

__all__ = ["Blackjack", "CliffWalking", "FrozenLake", "Taxi"]
