"""Facts about the build and the processor."""

from skdisc._core.machine cimport (
    OPENMP,
    detect_instruction_set,
    openmp_max_threads,
    release_thread_pool,
)


def openmp_version():
    return OPENMP


def max_threads():
    return openmp_max_threads()


def best_instruction_set():
    return detect_instruction_set()


def release_threads():
    release_thread_pool()
