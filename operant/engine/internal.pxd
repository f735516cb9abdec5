# What the compiled code of Operant's other packages may use of the engine. It is not public.

from operant.engine._observe.plan cimport MAX_TILE, Plan
from operant.engine._runtime.actions cimport actions_by_agent
from operant.engine._runtime.outputs cimport HOLD, NEXT_STEP, SAME_STEP, Mode, Output, Outputs
from operant.engine._runtime.scheduler cimport Scheduler
from operant.engine._runtime.sources cimport ActionSource
from operant.engine._runtime.streams cimport draw_action_bits
from operant.engine._runtime.system cimport now, stay_scalar
from operant.engine._runtime.threads cimport run_on_team, start_team
from operant.engine._runtime.tuner cimport ThreadTuner
from operant.engine._runtime.wrappers cimport BatchWrapper, TileWrapper
