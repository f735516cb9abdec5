from setuptools import setup

import operant

setup(ext_modules=[operant.extension("slider.kernel", "slider/kernel.pyx")])
