"""Outputs, nested as the caller gets them."""

cimport cython

from collections.abc import Mapping

import numpy as np

from operant._utils.trees import subscripts
from operant.engine.errors import ArgumentError, ObserveError

cdef object INT64 = np.int64


cdef class Node:
    cdef object value(self, bint final):
        raise NotImplementedError

    cdef int write_to(self, out) except -1:
        raise NotImplementedError


cdef class ArrayNode(Node):
    def __init__(self, str name, Output output not None):
        self.name, self.output = name, output

    cdef object value(self, bint final):
        return self.output.value(final)

    cdef int write_to(self, out) except -1:
        return self.output.write_to(self.output.pool.substitute(out, self.name))


@cython.final
cdef class IntegerNode(ArrayNode):
    """One world's Discrete value: a ``plain`` int as in Gymnasium, or an int64, whose dtype PettingZoo asks for."""

    def __init__(self, str name, Output output not None, bint plain):
        self.name, self.output, self.plain = name, output, plain

    cdef object value(self, bint final):
        number = (<long long*>self.output.buffer.data)[0]
        return number if self.plain else INT64(number)


@cython.final
cdef class TextNode(ArrayNode):
    """The string that one world's Discrete value stands for."""

    def __init__(self, str name, Output output not None, tuple text not None):
        self.name, self.output, self.text = name, output, text

    cdef object value(self, bint final):
        number = (<long long*>self.output.buffer.data)[0]
        if not 0 <= number < len(self.text):
            raise ObserveError(f"a text observation must be an index into its {len(self.text)} strings, "
                               f"but is {number}")
        return self.text[number]


cdef class BranchNode(Node):
    cdef int check_separate(self) except -1:
        cdef ArrayNode a, b
        cdef Py_ssize_t j, k
        for k in range(len(self.separate)):
            for j in range(k):
                a, b = <ArrayNode>self.separate[j], <ArrayNode>self.separate[k]
                if (a.output.buffer.data < b.output.buffer.data + b.output.pool.nbytes
                        and b.output.buffer.data < a.output.buffer.data + a.output.pool.nbytes):
                    raise ArgumentError(f"{a.name} and {b.name} must be separate memory, but they overlap")
        return 0


@cython.final
cdef class DictNode(BranchNode):
    def __init__(self, str name, dict children, tuple separate=()):
        self.name, self.keys, self.children, self.separate = name, tuple(children), tuple(children.values()), separate

    cdef object value(self, bint final):
        cdef dict values = {}
        for k in range(len(self.keys)):
            values[self.keys[k]] = (<Node>self.children[k]).value(final)
        return values

    cdef int write_to(self, out) except -1:
        if type(out) is not dict and not isinstance(out, Mapping):
            raise ArgumentError(f"{self.name} must be a dict with the keys {list(self.keys)}, "
                                f"but is a {type(out).__name__}")
        cdef bint matches = len(out) == len(self.keys)
        for key in self.keys:
            matches &= key in out
        if not matches:
            raise ArgumentError(f"{self.name} must be a dict with the keys {list(self.keys)}, but has {list(out)}")
        for k in range(len(self.keys)):
            (<Node>self.children[k]).write_to(out[self.keys[k]])
        return self.check_separate()


@cython.final
cdef class TupleNode(BranchNode):
    def __init__(self, str name, tuple children, tuple separate=()):
        self.name, self.children, self.separate = name, children, separate

    cdef object value(self, bint final):
        return tuple([(<Node>child).value(final) for child in self.children])

    cdef int write_to(self, out) except -1:
        if not isinstance(out, (tuple, list)) or len(out) != len(self.children):
            found = f"has {len(out)}" if isinstance(out, (tuple, list)) else f"is a {type(out).__name__}"
            raise ArgumentError(f"{self.name} must be a tuple of {len(self.children)} parts, but {found}")
        for k in range(len(self.children)):
            (<Node>self.children[k]).write_to(out[k])
        return self.check_separate()


cdef Node join(tree, str name, tuple separate):
    if isinstance(tree, dict):
        return DictNode(name, {key: join(tree[key], f"{name}[{key!r}]", ()) for key in tree}, separate)
    if isinstance(tree, tuple):
        return TupleNode(name, tuple([join(part, f"{name}[{k}]", ()) for k, part in enumerate(tree)]), separate)
    return tree


def node_of(tree, outputs, str name, *, bint batched, bint by_agent):
    """The node for an ``ObservationTree``, from the output of each of its leaves."""
    nodes = []
    for (path, leaf), output in zip(tree.leaves(), outputs, strict=True):
        if leaf.text is not None:
            if batched:
                raise ObserveError(f"observation{subscripts(path)} is text, which a batch cannot hold. Use gym.make "
                                   "for one environment, or leave out the argument that asks for text.")
            nodes.append(TextNode(name + subscripts(path), output, leaf.text))
        elif leaf.discrete and leaf.shape == () and not batched:
            nodes.append(IntegerNode(name + subscripts(path), output, not by_agent))
        else:
            nodes.append(ArrayNode(name + subscripts(path), output))
    return join(tree.nest(nodes), name, tuple(nodes))
