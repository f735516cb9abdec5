"""A queueing task, with Poisson and categorical draws, a Dict observation and an action mask.

    operant train examples/elevator.pyx
"""

from operant.engine.draws cimport categorical, poisson
from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Discrete

from operant import Canvas

cdef enum:
    DOWN = 0
    OPEN = 1
    UP = 2

cdef enum:
    MAX_QUEUE = 20
    MAX_CAPACITY = 20


cdef class Elevator(Kernel):
    """Drive one elevator so that people spend as little time as possible waiting and riding.

    In each step a Poisson number of people joins the queue on each floor. A queue holds 20, and anyone
    else takes the stairs. People choose another floor as they board.

    Actions: go down a floor (0), open the doors (1) or go up a floor (2). Open doors let out the riders for
    this floor, and then let in as many people as fit. A masked action leaves the car as it is.
    Observations: ``floor`` is where the car is, with 0 for the lobby. ``waiting`` counts the people on each
    floor, and ``riders`` those in the car by destination. ``stops`` flags the floors where open doors would
    let someone in or out. ``load`` is the share of the car that is full. ``action_mask`` rules out leaving the
    shaft, and opening the doors for nobody while someone is waiting or riding.
    Reward: -0.1 a step for each person who is waiting or riding.
    Start: the building is empty, and the car is on a random floor.
    Ending: never terminated; truncated after 200 steps.
    Parameters: ``rate``, the mean arrivals a step in the whole building; ``lobby``, how many times likelier
    the lobby is than another floor, as a start and as a destination; ``capacity``, the people that the car
    holds, up to 20. ``floors`` sets the shapes, so it is the same for all worlds and cannot change.
    Info: ``arrived`` counts this step's arrivals by floor, and ``boarded`` its new riders by destination.
    """

    cdef int floors
    cdef int[::1] floor, capacity, action
    cdef int[:, ::1] waiting, riders, stops, arrived, boarded  # [floor, world]
    cdef float[::1] rate, lobby, load
    cdef float[:, :, ::1] weights  # [world, start, destination]
    cdef signed char[:, ::1] allowed  # [action, world]

    render_fps = 5

    def __init__(self, num_worlds, floors=8, rate=0.3, lobby=3.0, capacity=8):
        if not isinstance(floors, (int, np.integer)) or floors < 2:
            raise ValueError(f"floors must be an integer of at least 2, but is {floors!r}")
        super().__init__(num_worlds, Discrete(3), max_episode_steps=200)
        self.floors = floors
        self.rate = self.parameter("rate", rate, low=0, high=100)
        self.lobby = self.parameter("lobby", lobby, positive=True)
        self.capacity = self.parameter("capacity", capacity, np.intc, low=1, high=MAX_CAPACITY)
        self.weights = self.derived("weights", shape=(floors, floors), world_major=True)
        self.floor = self.state("floor", np.intc, low=0, high=floors - 1)
        self.waiting = self.state("waiting", np.intc, floors, low=0, high=MAX_QUEUE)
        self.riders = self.state("riders", np.intc, floors, low=0, high=MAX_CAPACITY)
        self.stops = self.output("stops", bool, floors)
        self.load = self.output("load", low=0, high=1)
        self.arrived = self.info("arrived", np.intc, floors)
        self.boarded = self.info("boarded", np.intc, floors)
        self.action, self.allowed = self.actions(), self.action_mask()
        self.observes({name: name for name in ("floor", "waiting", "riders", "stops", "load", "action_mask")})

    cdef void derive(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            for here in range(self.floors):
                self.weights[i, here, :] = 1
                self.weights[i, here, 0] = self.lobby[i]
                self.weights[i, here, here] = 0

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.floor[i] = self.integer(i, 0, self.floors)
        self.waiting[:, i] = 0
        self.riders[:, i] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int people
        cdef double rate
        for i in range(start, stop):
            self.boarded[:, i] = 0  # an info keeps its value from step to step
            if self.action[i] == UP:
                self.floor[i] = min(self.floor[i] + 1, self.floors - 1)
            elif self.action[i] == DOWN:
                self.floor[i] = max(self.floor[i] - 1, 0)
            else:
                self.open_doors(i)
            people = self.aboard(i)
            rate = self.rate[i] / (<double>self.lobby[i] + (self.floors - 1))  # on an upper floor
            for f in range(self.floors):
                self.arrived[f, i] = poisson(self.stream(i), rate * self.lobby[i] if f == 0 else rate)
                self.waiting[f, i] = min(self.waiting[f, i] + self.arrived[f, i], MAX_QUEUE)
                people += self.waiting[f, i]
            self.reward[i] = -0.1 * people

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int aboard
        cdef bint busy
        for i in range(start, stop):
            aboard, busy = self.aboard(i), False
            self.load[i] = min(<double>aboard / self.capacity[i], 1)  # the capacity may just have been lowered
            for f in range(self.floors):
                self.stops[f, i] = self.riders[f, i] > 0 or (self.waiting[f, i] > 0 and aboard < self.capacity[i])
                busy |= self.stops[f, i]
            self.allowed[DOWN, i] = self.floor[i] > 0
            self.allowed[OPEN, i] = self.stops[self.floor[i], i] or not busy
            self.allowed[UP, i] = self.floor[i] < self.floors - 1

    cdef inline void open_doors(self, Py_ssize_t i) noexcept nogil:
        cdef int here = self.floor[i]
        self.riders[here, i] = 0
        for _ in range(min(self.capacity[i] - self.aboard(i), self.waiting[here, i])):
            goal = categorical(self.stream(i), &self.weights[i, here, 0], self.floors)
            self.waiting[here, i] -= 1
            self.riders[goal, i] += 1
            self.boarded[goal, i] += 1

    cdef inline int aboard(self, Py_ssize_t i) noexcept nogil:
        cdef int total = 0
        for f in range(self.floors):
            total += self.riders[f, i]
        return total

    def render(self, i):
        """The car is blue. Red dots are people waiting, and green dots are riders, beside their destination."""
        canvas = Canvas(x=(-7.5, 7.5), y=(-0.6, self.floors - 0.4), width=480)
        canvas.box((0, (self.floors - 1) / 2.0), 1.2, self.floors, "gainsboro")
        canvas.box((0, self.floor[i]), 1, 0.9, "steelblue")
        for f in range(self.floors):
            canvas.line([(-7.5, f - 0.5), (7.5, f - 0.5)], 0.03, "gray")
            for place in range(self.waiting[f, i]):
                canvas.disc((0.9 + 0.33 * place, f), 0.14, "crimson")
            for place in range(self.riders[f, i]):
                canvas.disc((-0.9 - 0.33 * place, f), 0.14, "seagreen")
        return canvas.frame()
