"""Each thing that a person or the system does with workflows. Nothing else writes."""
