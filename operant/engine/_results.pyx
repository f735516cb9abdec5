"""Steps and resets an engine into arrays for the caller, shaped as Gymnasium returns them."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject

from operant.engine._core cimport actions_by_agent
from operant.engine._plan cimport Plan
from operant.engine._pool cimport substitutes
from operant.engine._tiles cimport HOLD, NEXT_STEP, SAME_STEP

import numpy as np

from operant.engine._plan import Gather
from operant.engine.errors import ClosedError, ResetNeededError

cnp.import_array()


cdef inline void* data(array) noexcept:
    return cnp.PyArray_DATA(<cnp.ndarray>array)


cdef inline void merge_flags(unsigned char* into, const unsigned char* flags, Py_ssize_t count) noexcept:
    cdef Py_ssize_t i
    for i in range(count):
        into[i] |= flags[i]


@cython.final
cdef class Results:
    """``plans`` has each agent's observation plan. The kernel's info fields follow them as further ports."""

    def __init__(self, Core core not None, plans, bint copy, bint batched, bint by_agent):
        layout = core.layout
        n = layout.num_worlds
        rows = (n,) if batched else ()
        self.core, self.agents, self.by_agent = core, layout.agents, by_agent
        self.infos = tuple(layout.of_kind("info"))
        self.plans = (*plans, *(Gather([(field, None)], bool if field.is_flag else field.dtype, field.shape)
                                for field in self.infos))
        self.pools = tuple(ArrayPool((*rows, *plan.shape), plan.dtype, not copy) for plan in self.plans)
        self.final_pools = tuple(ArrayPool((*rows, *plan.shape), plan.dtype, not copy) for plan in self.plans)
        self.rewards = ArrayPool((len(self.agents), n) if by_agent else (n,), np.float32, not copy)
        self.terminated, self.truncated, self.restarted = (ArrayPool((n,), bool, not copy) for _ in range(3))
        self.port_memory = np.zeros(len(self.plans) * sizeof(Port), np.uint8)
        self.ports = <Port*>data(self.port_memory)
        for k, plan in enumerate(self.plans):
            self.ports[<Py_ssize_t>k].plan = <PyObject*><Plan?>plan
        # Two sets of results are alive at once: the caller's, and the one being written.
        layout.check_memory(2 * (2 * sum(plan.row_bytes for plan in self.plans) + 4 * len(self.agents) + 3))

    cdef int enter(self, bint needs_reset) except -1:
        if self.closed:
            raise ClosedError("this environment has been closed; make a new one")
        if needs_reset and not self.core.started:
            raise ResetNeededError("call reset(), for all worlds, before anything else")
        return self.core.acquire()

    def close(self):
        if not self.closed:
            with self.core:
                self.closed = True
                self.pools = self.final_pools = ()
                self.rewards = self.terminated = self.truncated = self.restarted = None

    def check_open(self, bint needs_reset=False):
        self.enter(needs_reset)
        self.core.busy = False

    def halt(self, chosen):
        self.enter(True)
        try:
            self.core.layout.private["ended"].view[chosen] = True
            self.core.tiles.any_held = True
        finally:
            self.core.busy = False

    cdef list aim(self, bint final, out=None):
        """Take an array for each port. The observations' come from ``out``, if it is given."""
        cdef tuple pools = self.final_pools if final else self.pools
        cdef list arrays = [] if out is None else substitutes(pools, out, self.agents if self.by_agent else None)
        cdef Py_ssize_t k
        for k in range(len(arrays), len(pools)):
            arrays.append((<ArrayPool>pools[k]).take())
        for k in range(len(arrays)):
            if final:
                self.ports[k].final = <char*>data(arrays[k])
            else:
                self.ports[k].out = <char*>data(arrays[k])
        self.core.job.ports, self.core.job.num_ports = self.ports, len(arrays)
        return arrays

    cdef object aim_departures(self):
        gone = np.zeros((len(self.agents), self.core.tiles.num_worlds), bool)
        self.core.job.gone = <unsigned char*>data(gone)
        return gone

    cdef object own_actions(self, actions, bint batched):
        """A kernel with one unnamed agent takes its actions bare, even where callers give them by agent."""
        if self.by_agent and not self.core.multi_agent:
            return actions_by_agent(actions, self.agents, batched)[0]
        return actions

    cdef object observations(self, list arrays):
        return dict(zip(self.agents, arrays)) if self.by_agent else arrays[0]

    cdef dict info(self, list arrays, shown, restarted):
        """Each info value with its mask, which is false outside ``shown`` and where a reset reports none."""
        cdef dict info = {}
        if not self.infos:
            return info
        for field, array in zip(self.infos, arrays[len(self.agents):]):
            mask = np.ones(self.core.tiles.num_worlds, bool) if shown is None else shown.copy()
            if restarted is not None and not field.at_reset:
                mask &= ~restarted
            if mask.any():
                info[field.name], info["_" + field.name] = array, mask
        return info

    cdef tuple step(self, actions, Mode mode, out, tuple others=None):
        """``others`` is the caller's own memory for the rewards, for either flag, and for ``truncated``."""
        cdef list arrays, finals
        cdef dict info
        cdef tuple result
        self.enter(True)
        try:
            arrays = self.aim(False, out)
            if others is None:
                reward, terminated, truncated = self.rewards.take(), self.terminated.take(), self.truncated.take()
            else:
                reward, terminated, truncated = others
                reward = self.rewards.substitute(reward, "rewards")
                terminated = self.terminated.substitute(terminated, "terminated")
                truncated = self.truncated.substitute(truncated, "truncated")
            self.core.job.reward = <float*>data(reward)
            self.core.job.terminated = <unsigned char*>data(terminated)
            self.core.job.truncated = <unsigned char*>data(truncated)
            restarted = None
            if mode == SAME_STEP or mode == NEXT_STEP:
                restarted = self.restarted.take()
                self.core.job.restarted = <unsigned char*>data(restarted)
            finals = self.aim(True) if mode == SAME_STEP else None
            gone = self.aim_departures() if self.by_agent else None

            self.core.advance(self.own_actions(actions, True), mode, True)

            if others is not None:
                merge_flags(self.core.job.terminated, self.core.job.truncated, self.core.tiles.num_worlds)
            info = self.info(arrays, None, restarted)
            if mode == SAME_STEP:
                info["final_obs"], info["_final_obs"] = self.observations(finals), restarted
                if self.core.job.any_restarted:
                    info["final_info"], info["_final_info"] = self.info(finals, restarted, None), restarted
            if self.by_agent:
                result = (self.observations(arrays), dict(zip(self.agents, reward)),
                          dict(zip(self.agents, gone | terminated)),
                          {agent: truncated.copy() for agent in self.agents}, info)
            else:
                result = (arrays[0], reward, terminated, truncated, info)
            self.core.raise_failures(result)
            return result
        finally:
            self.core.busy = False

    cpdef tuple step_single(self, action):
        """Step a batch of one, without the batch axis and with Python scalars."""
        cdef unsigned char terminated, truncated
        cdef list arrays
        cdef tuple result
        self.enter(True)
        try:
            arrays, rewards = self.aim(False), self.rewards.take()
            self.core.job.reward = <float*>data(rewards)
            self.core.job.terminated, self.core.job.truncated = &terminated, &truncated
            gone = self.aim_departures() if self.by_agent else None
            self.core.advance(self.own_actions(action, False), HOLD, False)
            info = self.single_info(arrays, False) if self.infos else {}
            if self.by_agent:
                result = (self.observations(arrays), dict(zip(self.agents, rewards[:, 0].tolist())),
                          dict(zip(self.agents, [left or <bint>terminated for left in gone[:, 0].tolist()])),
                          dict.fromkeys(self.agents, <bint>truncated), info)
            else:
                result = (arrays[0], (<float*>data(rewards))[0], <bint>terminated, <bint>truncated, info)
            self.core.raise_failures(result)
            return result
        finally:
            self.core.busy = False

    def single_info(self, list arrays, bint at_reset):
        return {field.name: array if field.shape else array.item()
                for field, array in zip(self.infos, arrays[len(self.agents):]) if field.at_reset or not at_reset}

    def reset(self, chosen, seeds, reseed, options, bint batched):
        """Reset as ``Core.reset`` does, with ``options``: pairs of a field and its checked values."""
        self.enter(chosen is not None)
        cdef Py_ssize_t sharing = self.core.kernel._parameter_sharing
        try:
            arrays = self.aim(False)
            for field, values in options:
                field.view[...] = values
                self.core.kernel._parameter_sharing = 0
            self.core.restart(chosen, seeds, reseed)
            self.core.started = True
            if not batched:
                info = self.single_info(arrays, True) if self.infos else {}
            else:
                info = self.info(arrays, chosen, np.True_)
            result = self.observations(arrays), info
            self.core.raise_failures(result)
            return result
        finally:
            for field, _ in options:
                field.view[...] = field.default
            self.core.kernel._parameter_sharing = sharing
            self.core.busy = False
