"""What is measured. Every module here is imported, and registers its rows with `@row`."""
