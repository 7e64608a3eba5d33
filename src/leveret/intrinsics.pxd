# Compiler built-ins, common to GCC and Clang.

cdef extern from *:
    const int LEVERET_CPU_IS_SUPPORTED  # defined by setup.py
    void prefetch "__builtin_prefetch" (const void* address) noexcept nogil
    int count_trailing_zeros "__builtin_ctzll" (unsigned long long word) noexcept nogil
    bint expect "__builtin_expect" (bint condition, bint expected) noexcept nogil
    unsigned int atomic_or "__sync_fetch_and_or" (unsigned int* word, unsigned int bits) noexcept nogil
