"""What the REST API of every app stands on."""
