"""Collections: from a credential check to a signed package."""
