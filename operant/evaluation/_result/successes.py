"""Success by agent, which a game's final infos may report in place of one for the episode."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from operant.evaluation._result.infos import InfoColumns
from operant.evaluation._result.plain import Plain, plain
from operant.evaluation._workflow import RULES

_KEYS = RULES["2026.06"].success_keys


def _in_info(info: Plain) -> int:
    value = next((info[key] for key in _KEYS if key in info), None) if isinstance(info, dict) else None
    return int(value != 0) if isinstance(value, int | float) and value == value else -1


def successes_by_agent(infos: InfoColumns, agents: Sequence[object], rows: slice) -> NDArray[np.int8] | None:
    """1, 0 or -1 for unknown, with shape (episodes, agents), or ``None`` if no agent reports its own."""
    for column in (infos[key].take(rows) for key in _KEYS if key in infos):  # a kernel's, with a row for each agent
        if agents and column.values.shape[1:] == (len(agents),):
            known = column.present[:, None] & ~np.isnan(column.values)
            return np.where(known, column.values != 0, -1).astype(np.int8)
    names = [str(plain(agent)) for agent in agents]  # PettingZoo has an info for each agent
    reported = {name: infos[name].values[rows] for name in names if name in infos}
    if not reported:
        return None
    found = np.full((len(next(iter(reported.values()))), len(names)), -1, np.int8)
    for k, name in enumerate(names):
        if name in reported:
            found[:, k] = [_in_info(info) for info in reported[name]]
    return found if (found >= 0).any() else None
