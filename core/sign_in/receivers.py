"""Follows what allauth does, for the audit log, the user's inbox and the session's second step."""

from typing import Any

from allauth.account import signals as account
from allauth.mfa import signals as mfa
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialLogin
from django.conf import settings
from django.db import transaction
from django.dispatch import receiver
from django.http import HttpRequest

from core import audit, mail
from core.models import User
from core.sign_in import second_step


@receiver(account.user_logged_in)
def signed_in(
    request: HttpRequest, user: User, sociallogin: SocialLogin | None = None, **_: Any
) -> None:
    if sociallogin and second_step.taken_at_provider(sociallogin.account):
        second_step.passed(request, user)
    _record(request, user, "signed_in_by_single_sign_on" if sociallogin else "signed_in")


@receiver([account.password_changed, account.password_set])
def password_changed(request: HttpRequest, user: User, **_: Any) -> None:
    _record(request, user, "password_changed", notice="Your password was changed")


@receiver(account.password_reset)
def password_reset(request: HttpRequest, user: User, **_: Any) -> None:
    _record(request, user, "password_set_from_a_link")


@receiver(mfa.authenticator_used)
def code_accepted(request: HttpRequest, user: User, authenticator: Authenticator, **_: Any) -> None:
    second_step.passed(request, user)
    if authenticator.type == Authenticator.Type.RECOVERY_CODES:
        _record(request, user, "recovery_code_used", notice="One of your recovery codes was used")


@receiver(mfa.authentication_failed)
def code_refused(request: HttpRequest, user: User, **_: Any) -> None:
    _record(request, user, "wrong_code_entered")


@receiver(mfa.authenticator_added)
def app_added(request: HttpRequest, user: User, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type == Authenticator.Type.TOTP:
        second_step.passed(request, user)
        _record(request, user, "authenticator_added", notice="Two-step sign-in was turned on")


@receiver(mfa.authenticator_removed)
def app_removed(request: HttpRequest, user: User, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type == Authenticator.Type.TOTP:
        second_step.forget(request)
        _record(request, user, "authenticator_removed", notice="Your authenticator was removed")


@receiver(mfa.authenticator_reset)
def codes_replaced(request: HttpRequest, user: User, **_: Any) -> None:
    _record(request, user, "recovery_codes_replaced")


@transaction.atomic
def _record(request: HttpRequest, user: User, action: str, *, notice: str = "") -> None:
    audit.record(user, action, actor=user, details={"address": request.META["REMOTE_ADDR"]})
    if notice:
        mail.send(
            to=[user],
            subject=f"{notice} at {settings.OPERATOR_NAME}",
            paragraphs=[f"If that was not you, tell {settings.OPERATOR_NAME} at once."],
            button=("See your account", "/accounts/"),
        )
