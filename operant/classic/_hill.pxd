from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport clip, cos


cdef class HillCar(Kernel):
    cdef float[::1] position, velocity, low, high, force, gravity, goal_position, goal_velocity
    cdef float[::1] max_speed, min_position, max_position

    cdef inline bint drive(self, Py_ssize_t i, Py_ssize_t p, float throttle) noexcept nogil:
        """Move world i, whose parameters are in row p, and say whether it is at the goal."""
        cdef float left = self.min_position[p], right = self.max_position[p], max_speed = self.max_speed[p], waves = 3
        cdef float push = throttle * self.force[p] - self.gravity[p] * cos(waves * self.position[i])
        cdef float v = clip(self.velocity[i] + push, -max_speed, max_speed)
        cdef float x = clip(self.position[i] + v, left, right)
        v = 0 if (x == left) & (v < 0) else v
        self.position[i], self.velocity[i] = x, v
        return (x >= self.goal_position[p]) & (v >= self.goal_velocity[p])
