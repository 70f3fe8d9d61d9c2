"""What the admin, the portal and the receipt say about a collection. Nothing here writes."""
