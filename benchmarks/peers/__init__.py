"""The same work done with other tools. `Bench.peer` runs each function in a process of its own."""
