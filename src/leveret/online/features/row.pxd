from libc.stdint cimport int32_t, uint32_t, uint64_t

from leveret.data.records cimport NamespaceSpan, Range

# Two namespace groups whose cross is the inner product of `rank` latent factors.
ctypedef struct FactorPair:
    int32_t left
    int32_t right
    int32_t rank

# One example after expansion: its features, n-grams, intercept and crosses as (hash, value) pairs.
ctypedef struct Row:
    uint32_t* hashes
    float* values
    uint32_t feature_count
    int32_t intercept_index  # or -1
    float initial_score  # added to the score
    float importance
    Range* groups  # the features of each namespace group, by group index, counted from the first hidden feature
    uint32_t hidden_count  # features stored before `hashes`, which are used only in crosses
    FactorPair* pairs
    uint32_t pair_count

# A row that was expanded ahead of time, identified by the spans of its line.
ctypedef struct ExpandedRow:
    Row* row
    NamespaceSpan* spans
    uint32_t end

cdef enum:
    INTERCEPT_HASH = 11650396
    ALL_OUTPUTS = -1  # in place of an output index
    PREFETCH_PADDING = 512  # addresses after those of the next row; prefetching a stale address is harmless
    MAX_LOOKAHEAD_ROWS = 64
    MAX_GROUPS = 4096
    MAX_ROW_FEATURES = 10_000_000

cdef inline Py_ssize_t get_first_lane(Py_ssize_t output) noexcept nogil:
    return 0 if output == ALL_OUTPUTS else output

cdef inline Py_ssize_t get_end_lane(Py_ssize_t output, Py_ssize_t lane_count) noexcept nogil:
    return lane_count if output == ALL_OUTPUTS else output + 1

# One entry in the hash index of a sparse weight table.
ctypedef struct IndexEntry:
    uint64_t slot
    float* row  # NULL if the entry is empty
