"""The only code that knows Dask: tasks, reductions, placement and traffic."""
