"""glibc keeps what each thread has freed, so one job's memory would add to the next one's."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

_libc = ctypes.CDLL(None)
_trim = getattr(_libc, "malloc_trim", lambda spare: None)
_set_option = getattr(_libc, "mallopt", lambda option, value: None)


def keep_little() -> None:
    """Or each thread would keep as much as the largest page that it has read."""
    _set_option(M_MMAP_THRESHOLD, 1 << 20)
    _set_option(M_TRIM_THRESHOLD, 4 << 20)


def give_back() -> None:
    _trim(0)
