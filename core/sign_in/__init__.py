"""How Bailee uses django-allauth: passwords, a second step, and OpenID Connect."""
