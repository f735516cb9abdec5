"""Draws the manual's pictures of the lattices: python examples/lattice_pictures.py docs/images"""

import runpy
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import operant
from operant.lattice import Fcc12, Hex2D, Line1D, ProductSpace, Ring1D, Square4, Square8, draw


def neighbourhood(space, cell, width):
    """A cell as a disc, and its neighbours in colour."""
    near = np.isin(np.arange(space.cell_count), space.ranks(space.neighbours(cell)))
    return draw(space, [near], agents=[space.rank(cell)], width=width)


def first_frame(task):
    envs = operant.make_multi(task, seed=3, render_mode="rgb_array")
    envs.reset()
    return envs.render()[0]


def colony_frames(steps):
    """The colony of forage.py after each of these numbers of steps."""
    forage = runpy.run_path(str(Path(__file__).with_name("forage.py")))
    envs, rng = operant.make_multi(forage["colony"], seed=3, render_mode="rgb_array"), np.random.default_rng(0)
    observations, frames = envs.reset()[0], {}
    for step in range(max(steps) + 1):
        if step in steps:
            frames[f"Step {step}"] = envs.render()[0]
        observations = envs.step({name: forage["forager"](seen, rng) for name, seen in observations.items()})[0]
    return frames


def sheet(rows, path):
    """Each row is a dict of pictures by title."""
    page, top, right = Image.new("RGB", (2000, 2000), "white"), 0, 0
    for row in rows:
        left = 0
        for title, picture in row.items():
            ImageDraw.Draw(page).text((left + 8, top + 8), title, fill="black", font_size=15)
            page.paste(Image.fromarray(picture), (left, top + 28))
            left += picture.shape[1] + 20
        top, right = top + 36 + max(len(picture) for picture in row.values()), max(right, left - 20)
    page.crop((0, 0, right, top)).save(path, optimize=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    spaces = [
        {"Line1D(9)": (Line1D(9), 4, 390), "Ring1D(9)": (Ring1D(9), 0, 390)},
        {
            "Square4(4, 5)": (Square4(4, 5), (1, 2), 220),
            'Square8(4, 5, "Wrap")': (Square8(4, 5, "Wrap"), (1, 0), 220),
            "Hex2D(4, 6)": (Hex2D(4, 6), (2, 1), 320),
        },
        {"Fcc12(5, 5, 4), with z from left to right": (Fcc12(5, 5, 4), (2, 1, 1), 800)},
        {"ProductSpace([Hex2D(3, 4), Line1D(3)])": (ProductSpace([Hex2D(3, 4), Line1D(3)]), (1, 1, 1), 800)},
    ]
    sheet(
        [{title: neighbourhood(*case) for title, case in row.items()} for row in spaces], folder / "lattice-spaces.png"
    )
    tasks = [["HeatSeeker-v0", "HexPursuit-v0"], ["CrystalNav-v0", "LayeredHex-v0"]]
    sheet([{task: first_frame(task) for task in row} for row in tasks], folder / "lattice-tasks.png")
    sheet([colony_frames([0, 40])], folder / "lattice-colony.png")
