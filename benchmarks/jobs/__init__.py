"""Every speed job, by name. To add one, list it in its module's JOBS."""

from benchmarks.jobs import binning, crosses, linear, one_hot, serving

JOBS = {
    job.name: job for group in (binning, one_hot, crosses, linear, serving) for job in group.JOBS
}
