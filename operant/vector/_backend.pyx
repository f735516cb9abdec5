"""Steps and resets an engine into results that are shaped as Gymnasium's are."""

cimport cython
from libc.string cimport memset

from operant._utils cimport ndarray as cnp
from operant.engine.internal cimport HOLD, NEXT_STEP, SAME_STEP, actions_by_agent
from operant.vector._nested cimport ArrayNode, DictNode

from collections.abc import Mapping

import numpy as np

from operant._utils.spaces import idle_action
from operant.engine.arguments import real_array, world_seeds
from operant.engine.errors import ArgumentError, ClosedError, ConfigError, ResetNeededError
from operant.engine.internal import field_plan, scheduler_of
from operant.vector._nested import node_of
from operant.vector._options import checked_options

cnp.import_array()


cdef inline void* data(Output output) noexcept:
    return output.buffer.data


# NumPy's own functions for these take longer than a small batch's step.

cdef inline object all_true(cnp.npy_intp count):
    cdef cnp.ndarray flags = cnp.PyArray_EMPTY(1, &count, cnp.NPY_BOOL, False)
    memset(cnp.PyArray_DATA(flags), True, count)
    return flags


cdef inline object copy_of(cnp.ndarray flags):
    return cnp.PyArray_NewCopy(flags, cnp.NPY_CORDER)


cdef inline bint clear_flags(cnp.ndarray flags, others) except -1:
    """Clear the ``flags`` that are set in ``others``, or all if that is true, and return whether any is left."""
    if others is True:
        return False
    cdef unsigned char* kept = <unsigned char*>cnp.PyArray_DATA(flags)
    cdef const unsigned char* cleared = <unsigned char*>cnp.PyArray_DATA(<cnp.ndarray?>others)
    cdef unsigned char left = 0
    cdef Py_ssize_t i, count = cnp.PyArray_SIZE(flags)
    for i in range(count):
        kept[i] &= cleared[i] == 0
        left |= kept[i]
    return left != 0


@cython.final
cdef class EngineBackend:
    """What every environment on an engine runs on.

    Parameters
    ----------
    engine : BatchedEngine
    seed : int, one for each world, or None
        For the first reset.
    copy : bool
        If false, every call returns the same arrays.
    batched : bool
        If false, the engine has one world, and actions and results have no batch axis.
    by_agent : bool
        Whether actions and results are dicts by agent.
    packed : bool
        Whether each agent's observation is one array of packed rows, whatever its space.
    """

    def __init__(self, engine, seed, *, bint copy, bint batched, bint by_agent, bint packed=False):
        self.engine, self.scheduler = engine, scheduler_of(engine)
        layout = self.scheduler.layout
        if not layout.action_spaces or set(layout.observations) != set(layout.agents):
            lacks = "observation for some agent" if layout.action_spaces else "actions"
            raise ConfigError(f"{layout.name} has no {lacks}, so only BatchedEngine can step it")
        if layout.multi_agent and not by_agent:
            raise ConfigError(f"{layout.name} has the agents {list(layout.agents)}, but this interface is for one. "
                              "Use operant.make_multi or operant.parallel_env, or aec_env to take turns.")
        self.agents, self.copy, self.batched, self.by_agent = layout.agents, copy, batched, by_agent
        if seed is not None:
            seeds, given = world_seeds(seed, layout.num_worlds)
            self.first_seeds = seeds if given.all() else np.where(given, seeds.astype(object), None).tolist()

        self.takes_turns, infos, plans, names = layout.turns is not None, layout.reported(), {}, {}
        for agent in self.agents:
            tree = layout.observations[agent]
            own = [tree.plan(layout.fields)] if packed else tree.plans(layout.fields)
            names[agent] = [f"observation/{agent}/{k}" for k in range(len(own))]
            plans.update(zip(names[agent], own))
        plans |= {f"info/{field.name}": field_plan(field) for field in infos}
        self.outputs = Outputs(layout, plans, copy=copy, batched=batched, by_agent=by_agent)
        nodes = {}
        for agent in self.agents:
            own, label = [self.outputs[name] for name in names[agent]], f"out[{agent!r}]" if by_agent else "out"
            if packed:
                nodes[agent] = ArrayNode(label, own[0])
            else:
                nodes[agent] = node_of(layout.observations[agent], own, label, batched=batched, by_agent=by_agent)
        self.observations = DictNode("out", nodes) if by_agent else nodes[self.agents[0]]
        if type(self.observations) is ArrayNode:
            self.sole = (<ArrayNode>self.observations).output
        self.infos = tuple([(each, each.name, f"_{each.name}", self.outputs[f"info/{each.name}"]) for each in infos])
        ndim = layout.shared_action_ndim(leading_axes=int(batched))
        self.action_ndim = -1 if ndim is None else ndim
        # Two sets of results are alive at once: the caller's, and the one being written.
        layout.check_memory(2 * (2 * sum([plan.row_bytes for plan in plans.values()]) + 4 * len(self.agents) + 3))

    @property
    def layout(self):
        return self.scheduler.layout

    @property
    def name(self):
        return self.scheduler.layout.name

    def spaces(self, agent):
        """One agent's observation and action spaces."""
        layout = self.scheduler.layout
        return layout.observations[agent].space(layout.fields), layout.action_spaces[agent]

    def packed(self):
        """A backend for stepping the same worlds, whose tiles write each agent's observation as packed rows."""
        self.check_open()
        if all([tree.is_box for tree in self.layout.observations.values()]):
            return self
        if self.packed_backend is None:
            self.packed_backend = EngineBackend(self.engine, None, copy=self.copy, batched=self.batched,
                                                by_agent=self.by_agent, packed=True)
        return self.packed_backend

    def state_space(self):
        """The space of one world's global state."""
        return global_state_of(self.layout).space(self.layout.fields)

    def state(self):
        """The global state, in new arrays."""
        if self.states is None:
            tree = global_state_of(self.layout)
            plans = {str(k): plan for k, plan in enumerate(tree.plans(self.layout.fields))}
            self.state_outputs = Outputs(self.layout, plans, batched=self.batched)
            own = [self.state_outputs[name] for name in plans]
            self.states = node_of(tree, own, "state", batched=self.batched, by_agent=self.by_agent)
        with self.scheduler:
            self.scheduler.observe(self.state_outputs)
            return self.states.value(False)

    cpdef int check_open(self, bint needs_reset=False) except -1:
        if self.closed:
            raise ClosedError("this environment has been closed; make a new one")
        if needs_reset and not self.scheduler.started:
            raise ResetNeededError("call reset(), for all worlds, before anything else")
        return self.scheduler.check_idle()

    cdef inline int begin(self, bint needs_reset) except -1:
        """Take the scheduler's lock, which the caller releases."""
        if self.closed or not self.scheduler.started:
            self.check_open(needs_reset)
        self.scheduler.acquire()
        self.scheduler.use(self.outputs)
        return 0

    def close(self):
        if not self.closed:
            self.scheduler.check_idle()
            self.closed, self.infos = True, ()
            self.outputs = self.observations = self.sole = self.state_outputs = self.states = None
            if self.packed_backend is not None:
                self.packed_backend.close()

    def halt(self, chosen):
        self.check_open(True)
        with self.scheduler:
            self.scheduler.halt(chosen)

    def render(self, worlds):
        """A frame for each of these worlds."""
        self.check_open(True)
        with self.scheduler:
            return tuple(map(self.scheduler.kernel.render, worlds))

    def pending_seeds(self):
        """The seeds that the first reset will give the worlds, or None if they go on with their streams.

        Entropy is drawn only now, so that the copies of an environment that has no seed differ.
        """
        if self.scheduler.started or (self.first_seeds is None and self.scheduler.seeded):
            return None
        self.first_seeds, _ = world_seeds(self.first_seeds, self.scheduler.kernel.num_worlds)
        return self.first_seeds

    def known_seeds(self):
        pending = self.pending_seeds()
        return self.seeds if pending is None else pending

    def reset(self, chosen, seed, options):
        """Reset the ``chosen`` worlds, or all. A world without a seed continues its random stream."""
        cdef Scheduler scheduler = self.scheduler
        cdef Py_ssize_t count = scheduler.kernel.num_worlds
        seeds = reseed = None
        if seed is not None:
            seeds, reseed = world_seeds(seed, count)
        given = () if options is None else checked_options(scheduler.layout, options, chosen, self.batched)
        if not scheduler.started and (first_seeds := self.pending_seeds()) is not None:
            # The engine has already played one reset from the constructor's seeds, so start them again.
            seeds = first_seeds if seeds is None else np.where(reseed, seeds, first_seeds)
            reseed = np.ones(count, bool)
        self.begin(chosen is not None)
        try:
            scheduler.reset(chosen, seeds, reseed, self.outputs, given)
            scheduler.started = True
            if seeds is not None and self.seeds is not None:
                np.copyto(self.seeds, seeds, where=reseed if chosen is None else reseed & chosen)
            elif seeds is not None and chosen is None and reseed.all():
                self.seeds = seeds.copy()
            info = self.batch_info(False, chosen, True) if self.batched else self.single_info(True)
            result = self.observed(False), info
            scheduler.raise_failures(result)
        finally:
            scheduler.release()
        self.first_seeds = None
        return result

    cdef tuple step(self, actions, Mode mode, out):
        cdef tuple result
        self.begin(True)
        try:
            if out is not None:
                self.observations.write_to(out)
            self.scheduler.step(self.own_actions(actions), self.outputs, mode, True)
            result = self.batch_result(mode)
            self.scheduler.raise_failures(result)
            return result
        finally:
            self.scheduler.release()

    def step_auto_reset(self, actions, out):
        return self.step(actions, SAME_STEP, out)

    def step_into(self, actions, observations, rewards, ended, truncated):
        """Step with same-step restarts into the caller's memory, and return the info. ``ended`` gets either flag."""
        cdef Outputs outputs = self.outputs
        cdef tuple result
        self.begin(True)
        try:
            self.observations.write_to(observations)
            outputs.reward.write_to(outputs.reward.pool.substitute(rewards, "rewards"))
            outputs.terminated.write_to(outputs.terminated.pool.substitute(ended, "terminated"))
            outputs.truncated.write_to(outputs.truncated.pool.substitute(truncated, "truncated"))
            self.scheduler.step(self.own_actions(actions), outputs, SAME_STEP, True)
            merge_flags(<unsigned char*>data(outputs.terminated), <unsigned char*>data(outputs.truncated),
                        self.scheduler.kernel.num_worlds)
            result = self.batch_result(SAME_STEP)
            self.scheduler.raise_failures(result)
            return result[4]
        finally:
            self.scheduler.release()

    cpdef tuple step_single(self, action):
        """Step a batch of one, without the batch axis and with Python scalars."""
        cdef Outputs outputs = self.outputs
        cdef bint terminated, truncated
        cdef tuple result
        cdef Py_ssize_t k
        self.begin(True)
        try:
            self.scheduler.step(self.own_actions(action), outputs, HOLD, False)
            terminated = (<unsigned char*>data(outputs.terminated))[0]
            truncated = (<unsigned char*>data(outputs.truncated))[0]
            if self.by_agent:
                rewards, ends = {}, dict.fromkeys(self.agents, terminated)
                for k, agent in enumerate(self.agents):
                    rewards[agent] = (<float*>data(outputs.reward))[k]
                    if outputs.departed is not None and (<unsigned char*>data(outputs.departed))[k]:
                        ends[agent] = True
                result = (self.observed(False), rewards, ends, dict.fromkeys(self.agents, truncated),
                          self.single_info(False))
            else:
                result = (self.observed(False), (<float*>data(outputs.reward))[0], terminated, truncated,
                          self.single_info(False) if self.infos else {})
            self.scheduler.raise_failures(result)
            return result
        finally:
            self.scheduler.release()

    def observe_single(self):
        """A batch of one's observation and info, as it stands."""
        self.begin(True)
        try:
            self.scheduler.observe(self.outputs)
            return self.observed(False), self.single_info(False)
        finally:
            self.scheduler.release()

    cdef inline object own_actions(self, actions):
        """A kernel with one unnamed agent takes its actions bare, even where callers give them by agent."""
        if self.by_agent and not self.scheduler.multi_agent:
            return actions_by_agent(actions, self.agents, self.batched)[0]
        return self.movers_actions(actions) if self.takes_turns else actions

    cdef object movers_actions(self, actions):
        """Where agents take turns, one array may hold each mover's action, and a dict may omit who does not move."""
        if cnp.PyArray_CheckExact(actions) or not isinstance(actions, Mapping):
            if not cnp.PyArray_CheckExact(actions):
                actions = real_array(actions, "actions")
            return {agent: actions for agent in self.agents} if actions.ndim == self.action_ndim else actions
        layout = self.scheduler.layout
        spaces = layout.action_spaces
        filled = dict(actions)
        for number, agent in enumerate(self.agents):
            if filled.get(agent) is not None:
                continue
            moving = np.flatnonzero(layout.turns.view == number)
            if moving.size:
                where = f" in world {moving[0]}" if self.batched else ""
                raise ArgumentError(f"it is the turn of {agent!r}{where}, but actions has nothing for that agent")
            idle = idle_action(spaces[agent])
            filled[agent] = np.broadcast_to(idle, (layout.num_worlds, *idle.shape)) if self.batched else idle
        return filled

    cdef inline object observed(self, bint final):
        return self.observations.value(final) if self.sole is None else self.sole.value(final)

    cdef tuple batch_result(self, Mode mode):
        cdef Outputs outputs = self.outputs
        reward = outputs.reward.value(False)
        terminated, truncated = outputs.terminated.value(False), outputs.truncated.value(False)
        restarted = outputs.restarted.value(False) if mode == SAME_STEP or mode == NEXT_STEP else None
        cdef dict info = self.batch_info(False, None, restarted) if self.infos else {}
        if mode == SAME_STEP:
            info["final_obs"], info["_final_obs"] = self.observed(True), restarted
            if self.scheduler.any_restarted():
                info["final_info"] = self.batch_info(True, restarted, None) if self.infos else {}
                info["_final_info"] = restarted
        if not self.by_agent:
            return self.observed(False), reward, terminated, truncated, info
        if outputs.departed is None:
            ends = {agent: copy_of(terminated) for agent in self.agents}
        else:
            ends = dict(zip(self.agents, outputs.departed.value(False) | terminated))
        return (self.observed(False), {agent: reward[k] for k, agent in enumerate(self.agents)}, ends,
                {agent: copy_of(truncated) for agent in self.agents}, info)

    cdef dict batch_info(self, bint final, shown, restarted):
        """Each info value with its mask, which is true for the worlds in ``shown``, or for all.

        A value that only steps report is masked for the worlds that have ``restarted``, and left out if all have.
        """
        cdef dict info = {}
        for field, key, mask_key, output in self.infos:
            mask = all_true(self.scheduler.kernel.num_worlds) if shown is None else copy_of(shown)
            if restarted is not None and not field.at_reset:
                if not clear_flags(mask, restarted):
                    continue
            info[key], info[mask_key] = (<Output>output).value(final), mask
        return info

    cdef dict single_info(self, bint at_reset):
        cdef dict info = {}
        for field, key, _, output in self.infos:
            if field.at_reset or not at_reset:
                array = (<Output>output).value(False)
                info[key] = array if field.shape else array.item()
        return info


cdef object global_state_of(layout):
    if layout.global_state is None:
        raise ConfigError(f"{layout.name} has no state fields, so it must call global_state() to have a state")
    return layout.global_state


cdef inline void merge_flags(unsigned char* into, const unsigned char* flags, Py_ssize_t count) noexcept:
    for i in range(count):
        into[i] |= flags[i]
