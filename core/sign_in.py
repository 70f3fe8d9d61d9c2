"""How Bailee uses django-allauth."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse

from core import access, mail


class Adapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def get_login_redirect_url(self, request: HttpRequest) -> str:
        return reverse("admin:index" if access.user_of(request).is_staff else "home")

    def send_password_reset_mail(self, user: Any, email: str, context: dict[str, Any]) -> None:
        mail.send(
            to=[email],
            subject=f"Set a new password at {settings.OPERATOR_NAME}",
            paragraphs=["If you did not ask for this, ignore it: your password stays as it is."],
            button=("Set a new password", context["password_reset_url"]),
        )

    def get_reset_password_from_key_url(self, key: str) -> str:
        """On the public address, whatever host the request named."""
        uid, _, token = key.partition("-")
        path = reverse("account_reset_password_from_key", kwargs={"uidb36": uid, "key": token})
        return settings.URL + path
