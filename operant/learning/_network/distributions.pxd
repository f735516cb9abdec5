from operant.learning._network.layers cimport Block, Network


# Every method works on a block after `forward`. Arrays of actions and masks are the caller's, from row 0.
cdef class Distribution:
    cdef Py_ssize_t size            # components of an action
    cdef Py_ssize_t mask_size
    cdef const long long* counts    # [component]: its outputs
    cdef const double* low          # [component]
    cdef const double* high
    cdef char code                  # of the actions' dtype, as in the struct module
    cdef float bound_factor         # of a Gaussian's penalty: the squared distance of each mean from its bounds
    cdef object layout              # keeps those pointers valid

    # Follow a change to the network's weights.
    cdef void load(self, Network network) noexcept nogil
    # Rule out what the masks forbid.
    cdef void mask(self, Block* block, const unsigned char* masks) noexcept nogil
    # Write the most likely choices.
    cdef void mode(self, Block* block) noexcept nogil
    # Work out the probabilities, which the methods below need.
    cdef void normalize(self, Block* block) noexcept nogil
    # Write choices drawn with the block's noise.
    cdef void sample(self, Block* block) noexcept nogil
    # Write the log-probability of each row's choices.
    cdef void log_probs(self, Block* block, float* result) noexcept nogil
    # Replace the outputs by the derivatives of `factors * log_probs + bonus * entropy + bound_factor * penalty`,
    # and write each row's entropy. Add the derivatives of any parameters of its own to `gradient`.
    cdef void differentiate(self, Block* block, const float* factors, float bonus, float* entropy,
                            float* gradient) noexcept nogil
    # The choices as the environment's actions, and if `raw` is not null as they were before clipping.
    cdef void store(self, Block* block, char* actions, char* raw) noexcept nogil
    # The choices from raw actions.
    cdef void fetch(self, Block* block, const char* raw) noexcept nogil


cdef Distribution distribution_for(layout)
