"""Deep copies, compiled because every step of an emulated environment takes some."""

from operant._utils cimport ndarray as cnp

import copy
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import ItemsView, KeysView, Mapping

import numpy as np

cnp.import_array()

cdef type generic = np.generic, flexible = np.flexible


cdef tuple DICT_VIEWS = (type({}.keys()), type({}.values()), type({}.items()))

cdef enum:
    MAX_DEPTH = 1000  # Python's own limit can be raised beyond what the stack holds

cdef extern from "Python.h":
    int Py_EnterRecursiveCall(const char* where) except *
    void Py_LeaveRecursiveCall()


cpdef object deep_copy(value, other=None):
    """A copy of every array, list, tuple and dict in ``value``.

    Numbers and strings are shared. So is anything else, unless ``other`` is a function to pass it through.
    """
    if isinstance(value, (int, float, str)):
        return value
    if cnp.PyArray_Check(value):
        return value.copy()
    # Compiled calls do not count towards Python's limit, so a container that holds itself would overflow the stack.
    Py_EnterRecursiveCall(" while copying a container")
    try:
        if type(value) is dict:
            return {key: deep_copy(item, other) for key, item in (<dict>value).items()}
        if type(value) is list or type(value) is tuple:
            return type(value)([deep_copy(item, other) for item in value])
        return value if other is None else other(value)
    finally:
        Py_LeaveRecursiveCall()


def isolated_copy(value):
    """A copy of any value, which no later change to ``value`` reaches.

    It may hold itself. What cannot be copied, such as a lock or a file, is shared, and what surrounds it is still
    copied. A mapping that is not the standard library's becomes a dict.
    """
    if type(value) is dict and all_immutable(<dict>value):
        return (<dict>value).copy()
    return isolate(value, {}, 0)


cdef inline bint is_immutable(value) noexcept:
    if isinstance(value, (int, float, str, bytes)) or value is None:
        return True
    return isinstance(value, generic) and not isinstance(value, flexible)  # a record is a view of its array


cdef bint all_immutable(dict values) except -1:
    for value in values.values():
        if not is_immutable(value):
            return False
    return True


cdef object isolate(value, dict memo, int depth):
    """``memo`` is as in ``copy.deepcopy``: the copies so far, by the id of their originals."""
    if is_immutable(value):
        return value
    if cnp.PyArray_Check(value) and not value.dtype.hasobject:
        return value.copy()
    key = <size_t><void*>value
    if key in memo:
        return memo[key]
    if depth >= MAX_DEPTH:
        raise RecursionError(f"it is nested more than {MAX_DEPTH} deep")
    if depth:
        memo[key + 1] = value  # no object has this id. It keeps a temporary alive, so that its id stays its own.
    Py_EnterRecursiveCall(" while copying a container")
    try:
        return isolate_parts(value, key, memo, depth + 1)
    finally:
        Py_LeaveRecursiveCall()


cdef object isolate_parts(value, key, dict memo, int depth):
    kind = type(value)
    if kind is dict:
        clone = memo[key] = {}
        for name, item in (<dict>value).items():
            clone[name] = isolate(item, memo, depth)
    elif kind is tuple:
        clone = memo.setdefault(key, tuple([isolate(item, memo, depth) for item in value]))
    elif kind is list or kind is deque:
        clone = memo[key] = [] if kind is list else deque(maxlen=value.maxlen)
        for item in value:
            clone.append(isolate(item, memo, depth))
    elif kind is set:
        clone = memo[key] = {isolate(item, memo, depth) for item in value}
    elif isinstance(value, Mapping):
        clone = memo[key] = value.copy() if kind in (OrderedDict, defaultdict, Counter) else {}
        for name, item in value.items():
            clone[name] = isolate(item, memo, depth)
    elif isinstance(value, DICT_VIEWS):
        clone = memo[key] = view_like(value, [isolate(item, memo, depth) for item in value])
    elif kind is memoryview:
        clone = memo[key] = memoryview(np.array(value))
    elif cnp.PyArray_CheckExact(value) and value.dtype == object:
        clone = memo[key] = value.copy()
        cells = clone.reshape(-1)
        for k in range(len(cells)):
            cells[k] = isolate(cells[k], memo, depth)
    else:
        clone = memo[key] = isolate_object(value, key, memo, depth)
    return clone


cdef object view_like(view, list items):
    """The same kind of view, of a new dict. ``deepcopy`` refuses a dict's keys, values and items."""
    if isinstance(view, KeysView):
        return dict.fromkeys(items).keys()
    return dict(items).items() if isinstance(view, ItemsView) else dict(enumerate(items)).values()


cdef object isolate_object(value, key, dict memo, int depth):
    if type(value) is object:  # a sentinel, which has only its identity
        return value
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        return value.detach().clone().requires_grad_(value.requires_grad)  # deepcopy refuses one that has a history
    known = len(memo)
    try:
        return copy.deepcopy(value, memo)
    except RecursionError:
        raise
    except Exception:
        while len(memo) > known:  # its unfinished copies
            memo.popitem()
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make([isolate(item, memo, depth) for item in value])
    if hasattr(type(value), "__del__"):  # a second owner would release what the first still uses
        return value
    try:
        clone = memo[key] = copy.copy(value)
        attributes = vars(clone)
    except Exception:
        return value
    if clone is not value:
        attributes.update({name: isolate(item, memo, depth) for name, item in attributes.items()})
    return clone
