"""The job that runs a worker's items, one after another."""
