# OpenMP's clock, in seconds, which needs no GIL. In a build without threads it stands still.
cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define skdisc_wall_time() omp_get_wtime()
    #else
    #define skdisc_wall_time() 0.0
    #endif
    """
    double wall_time "skdisc_wall_time" ()
