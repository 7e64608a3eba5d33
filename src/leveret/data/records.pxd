# C structs of a batch and its parsers. `batch.DTYPES` mirrors the batch's structs for NumPy.

from libc.stdint cimport int32_t, uint32_t

ctypedef const unsigned char* Text

cdef enum:
    DEFAULT_GROUP = 32  # the default (unnamed) namespace
    AFFIX_GROUP = 132
    SPELLING_GROUP = 133

cdef enum LineKind:
    PLAIN = 0
    SHARED = 1  # its features are added to every other line of the example
    SKIPPED = 2  # a bad row, kept so that outputs stay aligned with the input

ctypedef struct Range:
    uint32_t start
    uint32_t end

ctypedef struct StringView:
    Text text
    uint32_t length

ctypedef struct Line:
    float label  # NaN if absent or non-numeric; for a logged action, its probability
    float importance
    float initial  # initial prediction, added to the score
    uint32_t number  # line number, relative to `Batch.first_line`
    uint32_t kind
    Range spans
    Range entries
    Range tag

# Consecutive features of one namespace.
ctypedef struct NamespaceSpan:
    uint32_t group  # namespace identifier used by crosses and n-grams
    uint32_t seed
    Range features
    Range name

# One class or action of a label.
ctypedef struct LabelEntry:
    float number  # numeric value of the class name, or NaN
    float cost  # NaN if not given
    int32_t output  # output index, set by the task
    Range name

# An affix or spelling feature, derived from the names of other features.
ctypedef struct ShapeSpec:
    uint32_t source_group
    uint32_t target_group
    uint32_t length  # of an affix
    bint is_prefix

# The chunk and the current namespace, as the parser's fast path sees them.
ctypedef struct ScanContext:
    Text text  # start of the chunk
    Text delimiter_bits  # one bit per byte of `text`
    uint32_t seed
    float scale
    bint digits_are_index  # an all-digit name hashes to its numeric value
    bint is_svmlight
