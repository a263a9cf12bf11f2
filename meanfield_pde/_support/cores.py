"""How many threads or processes to start."""

from meanfield_pde._support.checks import whole_number


def worker_count(workers: int | None) -> int:
    """`workers` if it is given, else the cores that this process may use."""
    if workers is not None:
        return whole_number("workers", workers, 1)
    import loky  # only here, since it is slow to import

    return int(loky.cpu_count())
