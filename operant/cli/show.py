"""Save an animation of an environment under random actions."""

from __future__ import annotations

import argparse
import io
from pathlib import Path

from operant.cli._options import ENV_HELP, check_folder, count, make_any


def _gif_path(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() != ".gif":
        raise argparse.ArgumentTypeError(f"must end in .gif, but is {text!r}")
    check_folder(path)
    return path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ENV", help=ENV_HELP)
    parser.add_argument("-o", "--output", type=_gif_path, required=True, metavar="FILE.gif")
    parser.add_argument("--steps", type=count(2000), default=150, help="default: 150")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")


def run(arguments: argparse.Namespace) -> None:
    from PIL import Image

    # Next-step autoreset, so that each episode's last state gets a frame.
    envs = make_any(arguments.id, seed=arguments.seed, render_mode="rgb_array", autoreset_mode="NextStep")
    envs.action_space.seed(arguments.seed % 2**64)
    envs.reset()
    frames = []
    for step in range(arguments.steps + 1):
        if step:
            envs.step(envs.action_space.sample())
        (frame,) = envs.render() or ()
        frames.append(Image.fromarray(frame).quantize(64, Image.Quantize.FASTOCTREE))
    encoded = io.BytesIO()  # whole, before an existing file is touched
    duration = max(20, round(1000 / envs.metadata["render_fps"]))
    frames[0].save(encoded, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0)
    arguments.output.write_bytes(encoded.getvalue())
    print(f"Wrote {arguments.steps} steps of {arguments.id} to {arguments.output}")
