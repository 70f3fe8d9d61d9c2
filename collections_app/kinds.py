"""The names of this app's kinds of work. `jobs` says what each does."""

TEST = "collections.test"  # of a connection
CHECK = "collections.check"
FETCH = "collections.fetch"
TALLY = "collections.tally"  # of an endpoint
RESUME = "collections.resume"
INSPECT = "collections.inspect"
PACKAGE = "collections.package"
PURGE = "collections.purge"
SWEEP = "collections.sweep"
