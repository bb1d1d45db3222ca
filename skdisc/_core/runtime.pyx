"""Facts about the build and the processor."""

from skdisc._core.machine cimport (
    OPENMP,
    detect_instruction_set,
    openmp_max_threads,
    release_thread_pool,
)


cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    static double skdisc_gather(int n_threads) {
        volatile int arrived = 0;
        double start = omp_get_wtime();
        #pragma omp parallel num_threads(n_threads)
        if (omp_get_thread_num() == 0) arrived = 1;  /* an empty region would be optimised away */
        (void)arrived;
        return omp_get_wtime() - start;
    }
    #else
    #define skdisc_gather(n_threads) 0.0
    #endif
    """
    double gather "skdisc_gather" (int n_threads)


def openmp_version():
    return OPENMP


def max_threads():
    return openmp_max_threads()


def best_instruction_set():
    return detect_instruction_set()


def release_threads():
    """False if this OpenMP runtime keeps its pool."""
    return release_thread_pool()


def gathering_time(int n_threads):
    """The seconds that a parallel region with no work takes."""
    cdef double seconds
    with nogil:
        seconds = gather(n_threads)
    return seconds
