"""The REST API of connectors, connections and collections."""
