"""The definition file and what it expands to. Plain Python, without Django."""
