"""Times Bailee and its peers in one run, on the same data. `./run bench --help` says how."""
