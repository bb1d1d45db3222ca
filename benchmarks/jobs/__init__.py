"""Every speed job, by name. To add one, list it in its module's JOBS."""

from benchmarks.jobs import binning, crosses, linear, lookups, one_hot, serving

JOBS = {
    job.name: job
    for group in (binning, one_hot, crosses, lookups, linear, serving)
    for job in group.JOBS
}
