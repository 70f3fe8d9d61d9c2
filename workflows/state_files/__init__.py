"""The `states/` folder in the home, which the manager keeps in step with the database."""
