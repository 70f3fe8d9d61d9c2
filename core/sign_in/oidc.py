"""Single sign-on. The provider says who someone is; only Bailee's own users get in."""

import logging
from typing import Any

from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount, SocialLogin
from allauth.socialaccount.providers.openid_connect import views
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from requests import RequestException

from core import audit
from core.errors import Forbidden
from core.models import User
from core.refusals import refused

logger = logging.getLogger(__name__)


class Adapter(DefaultSocialAccountAdapter):
    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        """A verified address finds its user once. From then on the provider's id for them does."""
        sociallogin.state["process"] = "login"  # never "connect", which would take any address
        if sociallogin.is_existing:
            return
        verified = [address.email for address in sociallogin.email_addresses if address.verified]
        if not verified:
            raise Forbidden("Your identity provider did not vouch for your email address.")
        # Lower-casing maps some other letters onto ASCII ones.
        email = verified[0].lower() if verified[0].isascii() else verified[0]
        with transaction.atomic():
            users = User.objects.select_for_update(no_key=True)
            if not (user := users.filter(email=email, is_active=True).first()):
                raise Forbidden(f"There is no account for {email} here. Ask to be invited.")
            if SocialAccount.objects.filter(user=user).exists():
                raise Forbidden(
                    f"{email} is linked to another identity at your provider. "
                    "Ask an admin to reset its sign-in."
                )
            sociallogin.connect(request, user)
            audit.record(user, "linked_to_single_sign_on", actor=user)

    def on_authentication_error(self, request: HttpRequest, *args: Any, **cause: Any) -> None:
        logger.warning("Single sign-on failed: %s", cause.get("exception") or cause.get("error"))


@login_not_required
def step(request: HttpRequest, provider_id: str, name: str) -> HttpResponse:
    """allauth's `login` or `callback`, with words for a provider that is away."""
    try:
        response: HttpResponse = getattr(views, name)(request, provider_id)
    except RequestException as error:
        logger.warning("The identity provider is not answering: %s", error)
        return refused(request, 503, "The identity provider is not answering. Try again shortly.")
    return response
