"""Train an agent on each of five tasks, and save the README's animation of them all playing."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps, ImageSequence

OUTPUT = Path(__file__).resolve().parent.parent / "docs/images/trained.gif"
FRAMES, MILLISECONDS, SIDE, GAP, CAPTION = 150, 60, 160, 8, 24

# Each task's caption, and the frames for which one of its steps is shown.
TASKS = {
    "Pendulum-v1": ("Pendulum", 1),
    "MiniGrid-DoorKey-8x8-v0": ("MiniGrid DoorKey", 2),
    "MPE-SimpleSpread-v4": ("Simple spread", 2),
    "ConnectFour-v3": ("Connect Four", 4),
    "operant/Taxi-v4": ("Taxi", 3),
}


def command(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "operant", *arguments], check=True)


def trained_play(task: str, steps: int) -> list[Image.Image]:
    with tempfile.TemporaryDirectory() as folder:
        run, animation = Path(folder, "run"), Path(folder, "play.gif")
        command("train", task, "-o", run)
        command("show", task, "--policy", run, "--steps", str(steps), "-o", animation)
        with Image.open(animation) as played:
            frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(played)]
    return [ImageOps.pad(frame, (SIDE, SIDE), Image.Resampling.LANCZOS, color="white") for frame in frames]


def main() -> None:
    size = len(TASKS) * (SIDE + GAP) - GAP, SIDE + CAPTION
    frames = [Image.new("RGB", size, "white") for _ in range(FRAMES)]
    font = ImageFont.load_default(14)
    for place, (task, (caption, hold)) in enumerate(TASKS.items()):
        left, pictures = place * (SIDE + GAP), trained_play(task, FRAMES // hold)
        for index, frame in enumerate(frames):
            frame.paste(pictures[index // hold], (left, 0))
            ImageDraw.Draw(frame).text((left + SIDE / 2, SIDE + CAPTION / 2), caption, "black", font, anchor="mm")
    palette = frames[FRAMES // 3].quantize(255)
    first, *others = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(OUTPUT, save_all=True, append_images=others, duration=MILLISECONDS, loop=0)


if __name__ == "__main__":
    main()
