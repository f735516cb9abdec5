"""The steps of the particle filter, on many clouds at once.

Particles are [cloud, component, particle] and log weights [cloud, particle], so that every long loop runs over
consecutive particles. Arrays are indexed without checks: callers see to the shapes. A function that can fail returns
the first cloud for which it did, or -1.
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from operant.engine cimport maths32
from operant.engine.maths64 cimport exp, fabs, fma, log, log1p, maximum, minimum, sincos, sqrt
from operant.engine.random cimport hash_bits, to_unit, word
from operant.orbital._physics.matrices cimport Matrix, cholesky, joseph_form, matrix, multiply, transposed
from operant.orbital._physics.orbits cimport PI, Transition, drift, transition
from operant.orbital._physics.vectors cimport Body, Vec

import numpy as np

# A sum over particles is kept as this many partial sums, so that it vectorizes and has the same bits at any width.
cdef enum:
    LANES = 32

cdef const double NEGLIGIBLE = 1e-13  # a pivot below this share of its variance is rounding error
cdef const double MISSED = -27.631021115928547  # ln 1e-12
cdef const double OUT_OF_SCOPE = -1e30
cdef const double FAR = 100  # softnesses from an edge, beyond which it is as good as hard
cdef const double NO_WEIGHT = -700  # a log weight this far below the largest counts as none: denormals are slow
cdef const float MINUS_TWO = -2, RADIUS_UNIT = 2.0 ** -31, ANGLE_UNIT = 3.14159265358979323846 * 2.0 ** -31


cdef inline double total_of(double* lanes) noexcept nogil:
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(8):
        total += (lanes[j] + lanes[j + 8]) + (lanes[j + 16] + lanes[j + 24])
    return total


cdef double dot(const double* a, const double* b, Py_ssize_t padded) noexcept nogil:
    cdef double lanes[LANES]
    cdef Py_ssize_t block, j
    for j in range(LANES):
        lanes[j] = 0
    for block in range(padded // LANES):
        for j in range(LANES):
            lanes[j] = fma(a[block * LANES + j], b[block * LANES + j], lanes[j])
    return total_of(lanes)


cdef double largest(const double* values, Py_ssize_t padded) noexcept nogil:
    cdef double lanes[LANES]
    cdef Py_ssize_t block, j
    for j in range(LANES):
        lanes[j] = -INFINITY
    for block in range(padded // LANES):
        for j in range(LANES):
            lanes[j] = maximum(lanes[j], values[block * LANES + j])
    for j in range(1, LANES):
        lanes[0] = maximum(lanes[0], lanes[j])
    return lanes[0]


cdef void add_scaled(double* out, double factor, const double* row, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    if factor != 0:  # most entries of H, and of a triangular factor, are zero
        for i in range(count):  # operant: independent
            out[i] = fma(factor, row[i], out[i])


cdef void draw_normals(word key, double* out, Py_ssize_t padded) noexcept nogil:
    """Box and Muller's transform in float32, with both of its outputs. It reaches 6.6 standard deviations."""
    cdef Py_ssize_t i, half = padded // 2
    cdef float radius, sine, cosine, offset = 0.5
    cdef word bits
    for i in range(half):  # operant: independent
        bits = hash_bits(key, i)
        radius = maths32.sqrt(MINUS_TWO * maths32.log((<float><int>(bits >> 33) + offset) * RADIUS_UNIT))
        maths32.sincos(<float><int>bits * ANGLE_UNIT, &sine, &cosine)
        out[i], out[half + i] = radius * cosine, radius * sine


cdef void pick_systematically(const double* weights, Py_ssize_t size, double offset, int* picks,
                              Py_ssize_t count) noexcept nogil:
    """Fill ``picks``, which has room for one more, with ``count`` indices at equal steps of the cumulative weight."""
    cdef Py_ssize_t i, last = 0
    cdef double total = 0, scale, running = 0
    cdef int latest = 0
    for i in range(size):
        total += weights[i]
        last = i if weights[i] > 0 else last
    scale = count / total
    # Each index is written where its run of picks starts, and is overwritten by the next if that run is empty.
    memset(picks, 0, count * sizeof(int))
    for i in range(last + 1):
        picks[<Py_ssize_t>minimum(running * scale + offset, count)] = <int>i
        running += weights[i]
    for i in range(count):
        latest = picks[i] if picks[i] > latest else latest
        picks[i] = latest


cdef void gather(double* out, const double* row, const int* picks, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):  # operant: independent
        out[i] = row[picks[i]]


cdef void fill(double* out, double value, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = value


@cython.final
cdef class Workspace:
    """Scratch rows for one cloud of ``count`` particles, padded to whole blocks with particles of no weight."""

    cdef object memory
    cdef Py_ssize_t count, padded
    cdef double* shifted  # log weights less their largest
    cdef double* weights  # their exponentials
    cdef double* ones
    cdef double* spare
    cdef double* rows
    cdef double top, total  # that largest, and the sum of the weights

    def __cinit__(self, Py_ssize_t count, Py_ssize_t rows):
        self.count, self.padded = count, (count + LANES - 1) // LANES * LANES
        self.memory = np.zeros((4 + rows) * self.padded + 8)
        cdef double[::1] memory = self.memory
        self.shifted = &memory[0] + (64 - <size_t>&memory[0] % 64) // 8
        self.weights, self.ones = self.shifted + self.padded, self.shifted + 2 * self.padded
        self.spare, self.rows = self.shifted + 3 * self.padded, self.shifted + 4 * self.padded
        fill(self.ones, 1, count)

    cdef inline double* row(self, Py_ssize_t index) noexcept nogil:
        return self.rows + index * self.padded

    cdef bint load_weights(self, const double* log_weights) noexcept nogil:
        """False if one is NaN or infinitely large, or if no particle has any weight."""
        cdef double* shifted = self.shifted
        cdef double* weights = self.weights
        cdef double value, top
        cdef Py_ssize_t i
        memcpy(shifted, log_weights, self.count * sizeof(double))
        fill(shifted + self.count, -INFINITY, self.padded - self.count)
        self.top = top = largest(shifted, self.padded)
        for i in range(self.padded):  # operant: independent
            shifted[i] = value = maximum(shifted[i] - top, NO_WEIGHT)
            weights[i] = 0 if value == NO_WEIGHT else exp(value)
        self.total = dot(weights, self.ones, self.padded)
        return self.total >= 1

    cdef double load_row(self, Py_ssize_t index, const double* values) noexcept nogil:
        """Copy one component of the particles, and return its weighted mean."""
        memcpy(self.row(index), values, self.count * sizeof(double))
        return dot(self.row(index), self.weights, self.padded) / self.total

    cdef void covariance(self, const double* cloud, Py_ssize_t d, double* out) noexcept nogil:
        cdef Py_ssize_t r, c, i
        cdef double* row
        cdef double* spare = self.spare
        cdef double* weights = self.weights
        cdef double mean
        for r in range(d):
            mean, row = self.load_row(r, cloud + r * self.count), self.row(r)
            for i in range(self.count):  # operant: independent
                row[i] -= mean
                spare[i] = row[i] * weights[i]
            fill(spare + self.count, 0, self.padded - self.count)
            for c in range(r + 1):
                out[r * d + c] = out[c * d + r] = dot(spare, self.row(c), self.padded) / self.total

    cdef void add_noise(self, double* cloud, Py_ssize_t d, const double* root, double scale, word key) noexcept nogil:
        """Add ``scale`` times Gaussian noise whose covariance has the lower factor ``root``."""
        cdef Py_ssize_t r, c
        for c in range(d):
            draw_normals(hash_bits(key, c), self.spare, self.padded)
            for r in range(c, d):
                add_scaled(cloud + r * self.count, scale * root[r * d + c], self.spare, self.count)

    cdef void weigh(self, double* log_weights, const double* root, Py_ssize_t k) noexcept nogil:
        """Whiten the k rows of residuals e by the lower factor of their covariance S, and subtract eᵀS⁻¹e / 2."""
        cdef Py_ssize_t r, c, i
        cdef double* row
        cdef double inverse
        for r in range(k):
            row, inverse = self.row(r), 1 / root[r * k + r]
            for c in range(r):
                add_scaled(row, -root[r * k + c], self.row(c), self.count)
            for i in range(self.count):  # operant: independent
                row[i] *= inverse
                log_weights[i] = fma(-0.5 * row[i], row[i], log_weights[i])


cdef double[:, ::1] root_of(covariance):
    cdef double[:, ::1] root = np.array(covariance, order="C")
    cholesky(&root[0, 0], root.shape[0], NEGLIGIBLE)
    return root


def log_of(double value):
    return log(value)


def scatter(double[:, :, ::1] particles, const double[:, ::1] centres, const double[:, ::1] sigmas,
            const word[::1] keys):
    """Fill each cloud with independent Gaussian components."""
    cdef Py_ssize_t f, j, count = particles.shape[2]
    cdef Workspace work = Workspace(count, 0)
    with nogil:
        for f in range(particles.shape[0]):
            for j in range(particles.shape[1]):
                draw_normals(hash_bits(keys[f], j), work.spare, work.padded)
                fill(&particles[f, j, 0], centres[f, j], count)
                add_scaled(&particles[f, j, 0], sigmas[f, j], work.spare, count)


def ring(double[:, :, ::1] particles, const double[::1] radii, const double[::1] offsets, double n,
         const word[::1] keys):
    """Fill each cloud with states of uniform phase on a closed relative ellipse in the plane."""
    cdef Py_ssize_t f, i, half = particles.shape[1] // 2
    cdef double s, c, a
    particles[...] = 0
    for f in range(particles.shape[0]):
        a = radii[f]
        for i in range(particles.shape[2]):  # operant: independent
            sincos(2 * PI * to_unit(hash_bits(keys[f], i)), &s, &c)
            particles[f, 0, i], particles[f, 1, i] = -a * c, 2 * a * s + offsets[f]
            particles[f, half, i], particles[f, half + 1, i] = n * a * s, 2 * n * a * c


def coast(const double[:, :, ::1] particles, const double[:, ::1] burns, double n, double dt):
    """New particles, after each cloud's burn and a Hill-Clohessy-Wiltshire step."""
    cdef Py_ssize_t f, i, count = particles.shape[2], d = particles.shape[1]
    result = np.empty((particles.shape[0], d, count))
    cdef double[:, :, ::1] moved = result
    cdef Transition m = transition(n, dt)
    cdef const double* x
    cdef double* out
    cdef double du, dv, dw
    cdef Body b
    with nogil:
        for f in range(particles.shape[0]):
            x, out, du, dv = &particles[f, 0, 0], &moved[f, 0, 0], burns[f, 0], burns[f, 1]
            for i in range(count):  # operant: independent
                b = drift(m, Body(Vec(x[i], x[count + i], 0),
                                  Vec(x[d // 2 * count + i] + du, x[(d // 2 + 1) * count + i] + dv, 0)))
                out[i], out[count + i] = b.p.x, b.p.y
                out[d // 2 * count + i], out[(d // 2 + 1) * count + i] = b.v.x, b.v.y
            if d == 6:
                dw = burns[f, 2]
                for i in range(count):  # operant: independent
                    b = drift(m, Body(Vec(0, 0, x[2 * count + i]), Vec(0, 0, x[5 * count + i] + dw)))
                    out[2 * count + i], out[5 * count + i] = b.p.z, b.v.z
    return result


def propose(double[:, :, ::1] particles, double[:, ::1] log_weights, const double[:, ::1] readings,
            const unsigned char[:, ::1] visible, const double[:, :, ::1] models, const double[:, :, ::1] noises,
            const double[:, ::1] process_noise, const word[::1] keys):
    """Draw each particle from the posterior of a Gaussian kernel about it, and weigh it by its readings' likelihood.

    The linear channels come stacked, and ``visible`` has a flag for each component of a reading. Equal runs of clouds
    share each H of ``models`` and each R of ``noises``. A cloud that sees nothing only gets the process noise.
    """
    cdef Py_ssize_t clouds = particles.shape[0], d = particles.shape[1], count = particles.shape[2]
    cdef Py_ssize_t f, r, c, k, width = readings.shape[1], most = max(d, width)
    cdef Workspace work = Workspace(count, most)
    cdef double[:, ::1] root = root_of(process_noise), spare = np.empty((7, most * most))
    cdef Py_ssize_t[::1] seen = np.empty(most, np.intp)
    cdef double bandwidth = exp(2 / (d + 4.0) * log(4 / (count * (d + 2.0))))  # Silverman's rule, squared
    cdef double* cloud
    cdef Matrix p, h, noise, s, cross, gain
    with nogil:
        for f in range(clouds):
            cloud, k = &particles[f, 0, 0], 0
            for r in range(width):
                seen[k] = r
                k += visible[f, r]
            if k == 0:
                work.add_noise(cloud, d, &root[0, 0], 1, keys[f])
                continue

            work.load_weights(&log_weights[f, 0])
            p, h, noise = matrix(&spare[0, 0], d, d), matrix(&spare[1, 0], k, d), matrix(&spare[2, 0], k, k)
            work.covariance(cloud, d, p.data)
            for r in range(d * d):
                p.data[r] = fma(bandwidth, p.data[r], process_noise[r // d, r % d])
            for r in range(k):
                memcpy(h.data + r * d, &models[f // (clouds // models.shape[0]), seen[r], 0], d * sizeof(double))
                for c in range(k):
                    noise.data[r * k + c] = noises[f // (clouds // noises.shape[0]), seen[r], seen[c]]
            cross = multiply(h, p, &spare[3, 0], NULL)
            s = multiply(cross, transposed(h), &spare[4, 0], noise.data)
            if not cholesky(s.data, k, 0):
                with gil:
                    return f

            for r in range(k):
                fill(work.row(r), readings[f, seen[r]], count)
                for c in range(d):
                    add_scaled(work.row(r), -h.data[r * d + c], cloud + c * count, count)
            work.weigh(&log_weights[f, 0], s.data, k)
            # With S = L Lᵀ the rows now hold L⁻¹ e, so the gain's share of e is (L⁻¹ H P)ᵀ times them.
            substitute(s, cross, False)
            for c in range(d):
                for r in range(k):
                    add_scaled(cloud + c * count, cross.data[r * d + c], work.row(r), count)
            # The kernel's and the reading's noise, passed through the gain, are one Gaussian of this covariance.
            substitute(transposed(s), cross, True)
            gain = transposed(cross)
            joseph_form(gain, h, noise, p, &spare[5, 0], &spare[6, 0])
            cholesky(p.data, d, NEGLIGIBLE)
            work.add_noise(cloud, d, p.data, 1, keys[f])
    return -1


cdef void substitute(Matrix triangle, Matrix b, bint upper) noexcept nogil:
    """Replace b, which is in C order, by the triangle's inverse times b."""
    cdef Py_ssize_t step, earlier, r, other, c, last = triangle.rows - 1
    for step in range(last + 1):
        r = last - step if upper else step
        for earlier in range(step):
            other = last - earlier if upper else earlier
            add_scaled(b.data + r * b.columns, -triangle.data[r * triangle.down + other * triangle.across],
                       b.data + other * b.columns, b.columns)
        for c in range(b.columns):
            b.data[r * b.columns + c] /= triangle.data[r * (triangle.down + triangle.across)]


def weigh_residuals(double[:, ::1] log_weights, const Py_ssize_t[::1] clouds, const double[:, :, ::1] residuals,
                    const double[:, :, ::1] noises):
    """Weigh these clouds by the Gaussian likelihood of their residuals, [cloud, component, particle], under their R."""
    cdef Py_ssize_t f, r, k = residuals.shape[1], count = residuals.shape[2]
    cdef Workspace work = Workspace(count, k)
    cdef double[:, :, ::1] roots = np.array(noises)
    for f in range(clouds.shape[0]):
        if not cholesky(&roots[f, 0, 0], k, 0):
            return clouds[f]
        for r in range(k):
            memcpy(work.row(r), &residuals[f, r, 0], count * sizeof(double))
        work.weigh(&log_weights[clouds[f], 0], &roots[f, 0, 0], k)
    return -1


def range_scores(const double[:, :, :, ::1] particles, const double[:, ::1] observers, const double[::1] ranges,
                 Py_ssize_t friends):
    """How far inside its observer's range each particle, [observer, object, component, particle], is.

    The first ``friends`` objects are never reported, and score so low that missing them says nothing.
    """
    cdef Py_ssize_t v, o, axis, i, count = particles.shape[3]
    result = np.empty((particles.shape[0], particles.shape[1], count))
    cdef double[:, :, ::1] scores = result
    cdef const double* row
    cdef double* out
    cdef double at, reach
    with nogil:
        for v in range(particles.shape[0]):
            fill(&scores[v, 0, 0], OUT_OF_SCOPE, friends * count)
            for o in range(friends, particles.shape[1]):
                out, reach = &scores[v, o, 0], ranges[v]
                fill(out, 0, count)
                for axis in range(observers.shape[1]):
                    row, at = &particles[v, o, axis, 0], observers[v, axis]
                    for i in range(count):  # operant: independent
                        out[i] = fma(row[i] - at, row[i] - at, out[i])
                for i in range(count):  # operant: independent
                    out[i] = reach - sqrt(out[i])
    return result


cdef bint any_above(const double* values, Py_ssize_t count, double limit) noexcept nogil:
    cdef Py_ssize_t i
    cdef long long found = 0
    for i in range(count):
        found |= values[i] > limit
    return found


def weigh_misses(double[:, ::1] log_weights, const double[:, ::1] scores, const unsigned char[::1] visible,
                 double softness):
    """Take weight from the particles that a sensor would have seen, where it saw nothing. Softness 0 is a hard edge."""
    cdef Py_ssize_t f, i, count = scores.shape[1]
    cdef double c
    cdef double* out
    cdef const double* score
    with nogil:
        for f in range(scores.shape[0]):
            out, score = &log_weights[f, 0], &scores[f, 0]
            if visible[f] or not any_above(score, count, -FAR * softness):
                continue
            if softness == 0:
                for i in range(count):  # operant: independent
                    out[i] += MISSED if score[i] > 0 else 0
            else:
                for i in range(count):  # operant: independent
                    c = score[i] / softness
                    out[i] -= maximum(c, 0) + (log1p(exp(maximum(-fabs(c), -FAR))) if fabs(c) < FAR else 0)


def resample(double[:, :, ::1] particles, double[:, ::1] log_weights, double[::1] n_eff, double[::1] entropy,
             unsigned char[::1] resampled, double threshold, const double[:, ::1] process_noise, double jitter,
             const word[::1] keys):
    """Normalize the weights, measure them, and resample the clouds in which too few particles count.

    It fails where a particle is not finite, or the weights cannot be normalized.
    """
    cdef Py_ssize_t f, j, i, d = particles.shape[1], count = particles.shape[2]
    cdef Workspace work = Workspace(count, 1)
    cdef double[:, ::1] root = root_of(process_noise)
    cdef int[::1] picks = np.empty(count + 1, np.intc)
    cdef double log_total, top
    cdef double* out
    with nogil:
        for f in range(particles.shape[0]):
            out = &log_weights[f, 0]
            if not (work.load_weights(out) and all_finite(&particles[f, 0, 0], d * count)):
                with gil:
                    return f
            log_total, top = log(work.total), work.top
            n_eff[f] = work.total * work.total / dot(work.weights, work.weights, work.padded)
            entropy[f] = log_total - dot(work.weights, work.shifted, work.padded) / work.total
            resampled[f] = n_eff[f] / count < threshold
            if not resampled[f]:
                for i in range(count):  # operant: independent
                    out[i] = (out[i] - top) - log_total
                continue
            pick_systematically(work.weights, count, to_unit(hash_bits(keys[f], d)), &picks[0], count)
            for j in range(d):
                memcpy(work.rows, &particles[f, j, 0], count * sizeof(double))
                gather(&particles[f, j, 0], work.rows, &picks[0], count)
            fill(out, -log(count), count)
            if jitter:
                work.add_noise(&particles[f, 0, 0], d, &root[0, 0], jitter, keys[f])
    return -1


cdef bint all_finite(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef long long finite = 1
    for i in range(count):
        finite &= fabs(values[i]) < INFINITY
    return finite


def means(const double[:, :, ::1] particles, const double[:, ::1] log_weights):
    """Each cloud's weighted mean."""
    result = np.empty((particles.shape[0], particles.shape[1]))
    cdef double[:, ::1] out = result
    cdef Workspace work = Workspace(particles.shape[2], 1)
    cdef Py_ssize_t f, j
    with nogil:
        for f in range(particles.shape[0]):
            work.load_weights(&log_weights[f, 0])
            for j in range(particles.shape[1]):
                out[f, j] = work.load_row(0, &particles[f, j, 0])
    return result


def pool(const double[:, :, ::1] log_weights):
    """Resample each group of clouds, [group, cloud, particle], as one in which every cloud counts equally.

    It returns [group, particle] indices into the group's particles. The steps are centred, so no seed is needed.
    """
    cdef Py_ssize_t g, f, i, members = log_weights.shape[1], count = log_weights.shape[2]
    result = np.empty((log_weights.shape[0], count + 1), np.intc)
    cdef int[:, ::1] picks = result
    cdef double[::1] weights = np.empty(members * count)
    cdef Workspace work = Workspace(count, 0)
    for g in range(log_weights.shape[0]):
        for f in range(members):
            work.load_weights(&log_weights[g, f, 0])
            for i in range(count):
                weights[f * count + i] = work.weights[i] / work.total
        pick_systematically(&weights[0], members * count, 0.5, &picks[g, 0], count)
    return result[:, :count]
