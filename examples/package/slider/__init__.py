"""Importing this registers slider/Slider-v0, so ``gym.make("slider:slider/Slider-v0")`` needs no import."""

import operant
from slider.kernel import Slider

__all__ = ["Slider"]

operant.register("slider/Slider-v0", Slider)
