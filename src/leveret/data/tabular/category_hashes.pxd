from libc.stdint cimport uint32_t

from leveret.data.records cimport Text

cdef enum:
    TILE_SIZE = 256  # cells
    MAX_FAST_PATH_BYTES = 48  # this many bytes may be read from the start of any cell
    MAX_CASE_SENSITIVE_BYTES = 2  # in codes this short, case is often significant

cdef void hash_ascii_cells(
    Text text, const int* offsets, Py_ssize_t count, uint32_t seed, uint32_t* hashes, uint32_t* needs_normalization
) noexcept nogil
