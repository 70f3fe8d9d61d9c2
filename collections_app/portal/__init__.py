"""The customer's pages for invitations, connections and collections."""
