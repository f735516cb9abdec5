"""Steps some Python environments, one after another, into their rows of the shared buffers."""

from libc.string cimport memcpy, memset

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine.internal cimport NEXT_STEP, SAME_STEP

from collections.abc import Mapping

import numpy as np

from operant._utils.copying import isolated_copy
from operant._utils.trees import subscripts
from operant.adapters._emulation.buffers import EnvSignature
from operant.adapters._emulation.failures import describe, info_entries, put_entry
from operant.engine.errors import ConfigError

cnp.import_array()


cdef class LeafWriter:
    cdef object leaf, name, dtype
    cdef tuple shape
    cdef bint nested
    cdef int type_number
    cdef Py_ssize_t start, nbytes

    def __init__(self, leaf, name):
        self.leaf, self.name, self.dtype, self.shape = leaf, name, leaf.dtype, leaf.shape
        self.nested, self.start, self.nbytes = bool(leaf.path), leaf.start, leaf.size * leaf.dtype.itemsize
        self.type_number = leaf.dtype.num

    cdef bint fits(self, value) except -1:
        if not cnp.PyArray_CheckExact(value):
            return False
        cdef cnp.ndarray array = <cnp.ndarray>value
        cdef int k
        if (cnp.PyArray_TYPE(array) != self.type_number or not cnp.PyArray_ISCARRAY_RO(array)
                or array.ndim != len(self.shape)):
            return False
        for k in range(array.ndim):
            if cnp.PyArray_DIM(array, k) != <Py_ssize_t>self.shape[k]:
                return False
        return True

    cdef object converted(self, value):
        if self.leaf.is_text:
            if not isinstance(value, str) or len(value) > self.leaf.size:
                raise self.refusal(f"must be a string of at most {self.leaf.size} characters, but is {value!r:.80}")
            return np.array([value], f"U{self.leaf.size}").view(np.int32)
        given = np.asarray(value)
        if given.shape != self.shape and given.squeeze().shape != tuple([n for n in self.shape if n != 1]):
            raise self.refusal(f"has shape {given.shape}, but its space is {self.leaf.space}")
        if given.dtype == self.dtype or (given.dtype.kind in "biuf" and self.dtype.kind == "f"):
            return given.astype(self.dtype, order="C")
        if given.dtype.kind in "biuf":
            with np.errstate(invalid="ignore"):
                array = given.astype(self.dtype, order="C")
            if (array == given).all():
                return array
        raise self.refusal(f"is {value!r:.80}, which {self.dtype} cannot hold")

    cdef object refusal(self, fault):
        return ValueError(f"{self.name}{self.leaf.subscripts} {fault}")

    cdef int write(self, value, char* row) except -1:
        if self.nested:
            value = self.leaf.find(value, self.name)
        if not self.fits(value):
            value = self.converted(value)
        memcpy(row + self.start, cnp.PyArray_DATA(<cnp.ndarray>value), self.nbytes)
        return 0


cdef class RowWriter:
    """One agent's observations."""

    cdef list leaves
    cdef char* rows
    cdef char* finals
    cdef Py_ssize_t size
    cdef bytearray draft  # where several leaves are gathered, so that a bad one leaves the row as it was

    def __init__(self, packing, rows, finals, name):
        self.leaves = [LeafWriter(leaf, name) for leaf in packing.leaves]
        self.rows, self.finals = <char*>address(rows), <char*>address(finals)
        self.size = packing.record.itemsize
        self.draft = bytearray(self.size) if len(self.leaves) > 1 else None

    cdef int write(self, value, Py_ssize_t i) except -1:
        if self.draft is None:
            return (<LeafWriter>self.leaves[0]).write(value, self.rows + i * self.size)
        for leaf in self.leaves:
            (<LeafWriter>leaf).write(value, <char*>self.draft)
        memcpy(self.rows + i * self.size, <char*>self.draft, self.size)
        return 0

    cdef void pad(self, Py_ssize_t i) noexcept:
        memset(self.rows + i * self.size, 0, self.size)

    cdef void keep_final(self, Py_ssize_t i) noexcept:
        memcpy(self.finals + i * self.size, self.rows + i * self.size, self.size)


cdef class EnvGroup:
    """The environments from row ``start`` on.

    ``step`` and ``reset`` return ``None`` if they have nothing to add to the buffers. Otherwise they return
    infos, final infos and exceptions: three lists of pairs that begin with the row.

    Once an environment's ``step`` has returned, it has moved. So a bad observation, reward or info is added to the
    exceptions, and the rest of its result, above all the end of its episode, still counts.
    """

    cdef list envs, writers, infos, final_infos, failures
    cdef tuple agents
    cdef object buffers
    cdef bint multi_agent
    cdef Py_ssize_t start
    cdef long long max_steps
    # Views of the shared buffers.
    cdef double[:, :] rewards, totals
    cdef unsigned char[:, :] terminated, truncated, present, final_present
    cdef unsigned char[:] ended, restarted
    # The current episodes.
    cdef double[:, :] returns        # [agent, row]
    cdef unsigned char[:, :] live    # [agent, row]: whether it takes the next action
    cdef long long[:] lengths        # [row]
    cdef unsigned char[:] unstarted  # [row]: whether its latest reset has failed

    def __init__(self, Py_ssize_t start):
        self.start, self.envs = start, []

    def build(self, env_fns):
        """Make the environments, and return each one's signature."""
        signatures, seen = [], set()
        for env_fn in env_fns:
            env = env_fn()
            signatures.append(EnvSignature.of(env))
            if id(env.unwrapped) in seen:
                raise ConfigError("env_fn must make a new environment each time, but returned the same one twice")
            seen.add(id(env.unwrapped))
            self.envs.append(env)
        return signatures

    def attach(self, buffers, max_episode_steps):
        self.buffers = buffers
        self.agents, self.multi_agent = buffers.signature.agents, buffers.signature.multi_agent
        self.max_steps = max_episode_steps or 2**63 - 1
        self.writers = [
            RowWriter(packing, rows, finals, f"observations[{agent!r}]" if self.multi_agent else "observation")
            for agent, packing, rows, finals
            in zip(self.agents, buffers.observation_packings, buffers.observations, buffers.finals)]
        self.rewards, self.totals = buffers.rewards, buffers.totals
        self.terminated, self.truncated = buffers.terminated.view(np.uint8), buffers.truncated.view(np.uint8)
        self.present, self.final_present = buffers.present.view(np.uint8), buffers.final_present.view(np.uint8)
        self.ended, self.restarted = buffers.ended.view(np.uint8), buffers.restarted.view(np.uint8)
        self.returns, self.live = np.zeros(buffers.rewards.shape), np.zeros(buffers.rewards.shape, np.uint8)
        self.lengths, self.unstarted = np.zeros(buffers.num_envs, np.longlong), np.zeros(buffers.num_envs, np.uint8)

    cdef object reply(self):
        if self.infos or self.final_infos or self.failures:
            return self.infos, self.final_infos, self.failures
        return None

    cdef int add_info(self, list infos, Py_ssize_t i, info) except -1:
        if type(info) is not dict and not isinstance(info, Mapping):
            if info is not None and not (isinstance(info, (list, tuple)) and not info):
                self.failures.append((i, TypeError(f"info must be a dict, but is {info!r:.80}")))
            return 0
        if info and self.multi_agent:
            info = {agent: own for agent, own in info.items() if not isinstance(own, dict) or own}
        if info:
            try:
                infos.append((i, isolated_copy(info)))
            except Exception:
                infos.append((i, self.copied_by_entry(i, info)))
        return 0

    cdef dict copied_by_entry(self, Py_ssize_t i, info):
        copied = {}
        for path, value in info_entries(info):
            try:
                put_entry(copied, path, isolated_copy(value))
            except Exception as error:
                message = f"info{subscripts(path)} cannot be copied, so it is left out: {describe(error)}"
                self.failures.append((i, RecursionError(message) if type(error) is RecursionError else error))
        return copied

    cdef void clear_flags(self, Py_ssize_t i) noexcept:
        cdef Py_ssize_t a
        for a in range(self.rewards.shape[0]):
            self.terminated[a, i] = self.truncated[a, i] = False

    cdef int restart(self, env, Py_ssize_t i, dict arguments) except -1:
        cdef Py_ssize_t a
        self.ended[i] = self.unstarted[i] = True  # and so it stays, if the reset fails
        result = env.reset(**arguments)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(f"reset must return an observation and an info, but returned {result!r:.80}")
        observation, info = result
        if self.multi_agent:
            self.observe_agents(i, observation)
            playing = set(env.agents)
            for a in range(len(self.agents)):
                self.live[a, i] = self.agents[a] in playing
        else:
            (<RowWriter>self.writers[0]).write(observation, i)
        self.add_info(self.infos, i, info)
        for a in range(len(self.agents)):
            self.returns[a, i] = 0
        self.lengths[i], self.ended[i], self.unstarted[i] = 0, False, False
        return 0

    cdef int observe_agents(self, Py_ssize_t i, observations) except -1:
        """A bad observation is raised after the other agents have theirs."""
        cdef Py_ssize_t a
        failure = None
        for a in range(len(self.agents)):
            self.present[a, i] = self.agents[a] in observations
            if self.present[a, i]:
                try:
                    (<RowWriter>self.writers[a]).write(observations[self.agents[a]], i)
                except Exception as error:
                    failure = error if failure is None else failure
            else:
                (<RowWriter>self.writers[a]).pad(i)
        if failure is not None:
            raise failure
        return 0

    cdef int add_reward(self, Py_ssize_t a, Py_ssize_t i, reward) except -1:
        cdef double amount
        try:
            amount = reward.item() if cnp.PyArray_Check(reward) else reward
        except Exception as error:
            whose = f" of {self.agents[a]!r}" if self.multi_agent else ""
            error.args = (f"the reward{whose} must be one real number, but is {reward!r:.80}",)
            self.failures.append((i, error))
            return 0
        self.rewards[a, i] = amount
        self.returns[a, i] += amount
        return 0

    cdef object advance(self, env, Py_ssize_t i, action):
        observation, reward, terminated, truncated, info = env.step(action)
        self.lengths[i] += 1
        try:
            (<RowWriter>self.writers[0]).write(observation, i)
        except Exception as error:
            self.failures.append((i, error))
        self.add_reward(0, i, reward)
        self.terminated[0, i] = self.flag(i, terminated, "terminated")
        self.truncated[0, i] = self.flag(i, truncated, "truncated") or self.lengths[i] >= self.max_steps
        self.ended[i] = self.terminated[0, i] | self.truncated[0, i]
        return info

    cdef inline bint flag(self, Py_ssize_t i, value, str name) except -1:
        if value is False or value is True:
            return value is True
        try:
            return bool(value)
        except Exception:
            self.failures.append((i, ValueError(f"{name} must be True or False, but is {value!r:.80}")))
            return False

    cdef object advance_agents(self, env, Py_ssize_t i, list actions):
        """An agent that has left keeps its flags. Once the episode ends, every agent has one."""
        cdef Py_ssize_t a, count = len(self.agents)
        cdef bint any_live = False
        observations, rewards, terminated, truncated, infos = env.step(
            {self.agents[a]: actions[a][i - self.start] for a in range(count) if self.live[a, i]})
        playing = set(env.agents)
        for a in range(count):
            agent = self.agents[a]
            if self.live[a, i] or agent in playing or (agent in observations and not self.is_done(a, i)):
                self.add_reward(a, i, rewards.get(agent, 0))
                self.truncated[a, i] = self.flag(i, truncated.get(agent), "truncated")
                self.terminated[a, i] = (self.flag(i, terminated.get(agent), "terminated")
                                         or not (agent in playing or self.truncated[a, i]))
                self.live[a, i] = not self.is_done(a, i)
                any_live |= self.live[a, i]
            elif agent in observations:  # it left earlier, and is still being reported
                observations = {other: value for other, value in observations.items() if other != agent}
        try:
            self.observe_agents(i, observations)
        except Exception as error:
            self.failures.append((i, error))
        self.lengths[i] += 1
        self.ended[i] = not any_live or self.lengths[i] >= self.max_steps
        if self.ended[i]:
            for a in range(count):
                self.truncated[a, i] |= self.lengths[i] >= self.max_steps
                self.terminated[a, i] |= not self.truncated[a, i]
        return infos

    cdef bint is_done(self, Py_ssize_t a, Py_ssize_t i) noexcept:
        return self.terminated[a, i] or self.truncated[a, i]

    cdef int step_one(self, env, Py_ssize_t i, list actions, int mode) except -1:
        cdef Py_ssize_t a, count = len(self.agents)
        for a in range(count):
            self.rewards[a, i] = 0
        if self.restarted[i]:  # the flags are still those of the episode before
            self.clear_flags(i)
            self.restarted[i] = False
        if not self.ended[i]:
            if self.multi_agent:
                info = self.advance_agents(env, i, actions)
            else:
                info = self.advance(env, i, (<list>actions[0])[i - self.start])
            if self.ended[i]:
                self.totals[i, 0] += 1
                self.totals[i, 1] += self.lengths[i]
                for a in range(count):
                    self.totals[i, 2 + a] += self.returns[a, i]
            self.add_info(self.final_infos if self.ended[i] and mode == SAME_STEP else self.infos, i, info)
        elif mode == NEXT_STEP or (mode == SAME_STEP and self.unstarted[i]):  # its end has been reported
            self.clear_flags(i)
            return self.restart(env, i, {})
        if self.ended[i] and mode == SAME_STEP:
            for a in range(count):
                (<RowWriter>self.writers[a]).keep_final(i)
                self.final_present[a, i] = self.present[a, i]
            self.restarted[i] = True  # even if that fails, so that the end is reported now, and only now
            self.restart(env, i, {})
        return 0

    def step(self, int mode):
        cdef Py_ssize_t i = self.start
        cdef Py_ssize_t stop = self.start + len(self.envs)
        if (discrete := self.buffers.discrete) is not None:
            actions = [discrete.unbatch(self.start, stop)]
        else:
            actions = [packing.unbatch(array[self.start:stop])
                       for packing, array in zip(self.buffers.action_packings, self.buffers.actions)]
        self.infos, self.final_infos, self.failures = [], [], []
        for env in self.envs:
            try:
                self.step_one(env, i, actions, mode)
            except Exception as error:
                self.failures.append((i, error))
            i += 1
        return self.reply()

    def reset(self, dict arguments_by_row):
        self.infos, self.final_infos, self.failures = [], [], []
        for i, env in enumerate(self.envs, self.start):
            if i in arguments_by_row:
                try:
                    self.clear_flags(i)
                    self.restart(env, i, arguments_by_row[i])
                except Exception as error:
                    self.failures.append((i, error))
        return self.reply()

    def apply(self, function, dict arguments_by_row):
        """``function(env, *arguments)`` by row."""
        return {i: function(env, *arguments_by_row[i])
                for i, env in enumerate(self.envs, self.start) if i in arguments_by_row}

    def close(self):
        """Close every environment, even if one of them raises."""
        errors, envs, self.envs = [], self.envs, []
        for env in envs:
            try:
                env.close()
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]
