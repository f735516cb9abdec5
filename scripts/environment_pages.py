"""Write the manual's page and picture for each environment, from its docstring. A test keeps the pages current."""

from __future__ import annotations

import inspect
import re
from pathlib import Path

import operant
from operant.cli._options import make_any
from operant.engine.internal import look_up

DOCS = Path(__file__).resolve().parent.parent / "docs"
NOTICE = "<!-- Written by scripts/environment_pages.py. Edit the environment's docstring. -->"


def names() -> list[str]:
    return [name.removeprefix("operant/") for name in operant.list_envs()]


def described(name: str) -> tuple[str, str]:
    """The docstring's first paragraph, and the rest with each `Topic: text` as an item of a list."""
    summary, _, rest = (inspect.getdoc(look_up(name).source) or "").replace("``", "`").partition("\n\n")
    return summary.replace("\n", " "), re.sub(r"(?m)^([A-Z][a-z]+): ", r"- **\1:** ", rest)


def page(name: str) -> str:
    summary, details = described(name)
    envs = make_any(name)
    maker = "make_multi" if isinstance(envs, operant.MultiAgentVectorEnv) else "make"
    return (
        f"{NOTICE}\n# {name}\n\n{summary}\n\n![{name}](../images/{name}.png)\n\n{details}\n\n"
        f'```python\nimport operant\n\nenvs = operant.{maker}("{name}", num_envs=1024)\n```\n'
    )


def pages() -> dict[Path, str]:
    rows = "".join(f"| [{name}](environments/{name}.md) | {described(name)[0]} |\n" for name in names())
    index = (
        f"{NOTICE}\n# Environments\n\nIn `gym.make`, put `operant/` before an id.\n\n| Id | Task |\n|---|---|\n{rows}"
    )
    return {DOCS / "environments.md": index} | {DOCS / f"environments/{name}.md": page(name) for name in names()}


def save_picture(name: str) -> None:
    from PIL import Image

    envs = make_any(name, seed=3, render_mode="rgb_array")
    envs.action_space.seed(0)
    envs.reset()
    for _ in range(12):
        envs.step(envs.action_space.sample())
    Image.fromarray(envs.render_world(0)).quantize(128).save(DOCS / f"images/{name}.png", optimize=True)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
    for name in names():
        save_picture(name)
