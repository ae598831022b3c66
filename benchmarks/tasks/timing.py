import time


def timed(job, *arguments):
    """The job's result and its seconds."""
    start = time.perf_counter()
    return job(*arguments), time.perf_counter() - start
