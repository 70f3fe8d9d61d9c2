"""Services for organisations and users."""

from collections.abc import Sequence

from allauth.account.forms import default_token_generator
from allauth.account.utils import user_pk_to_url_str
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.db import transaction
from django.urls import reverse

from core import access, audit, mail, tokens
from core.errors import Forbidden, Invalid, NotFound
from core.models import Actor, Organization, User
from core.roles import ADMINS, STAFF, Role
from core.validation import save_valid


@transaction.atomic
def create_organization(
    *,
    actor: Actor,
    slug: str,
    name: str,
    needs_second_analyst: bool = False,
    needs_mfa: bool = False,
) -> Organization:
    access.require(actor, ADMINS, "add an organisation")
    organization = Organization(
        slug=slug, name=name, needs_second_analyst=needs_second_analyst, needs_mfa=needs_mfa
    )
    save_valid(organization)
    audit.record(organization, "added", actor=actor, details=_rules(organization))
    return organization


@transaction.atomic
def change_organization(
    organization: Organization,
    *,
    actor: Actor,
    name: str,
    needs_second_analyst: bool,
    needs_mfa: bool,
) -> Organization:
    access.require(actor, ADMINS, "change an organisation")
    organization = access.lock(organization, actor)
    organization.name, organization.needs_second_analyst = name, needs_second_analyst
    organization.needs_mfa = needs_mfa
    save_valid(organization)
    audit.record(organization, "changed", actor=actor, details=_rules(organization))
    return organization


@transaction.atomic
def add_user(
    *, actor: Actor, email: str, role: str, organizations: Sequence[Organization], name: str = ""
) -> User:
    """An analyst can add customers to their own organisations; an admin can add anyone."""
    access.require(actor, STAFF if role == Role.CUSTOMER else ADMINS, f"add a user as {role}")
    user = User(email=email.strip().lower(), name=name, role=role)
    user.set_unusable_password()
    save_valid(user)
    _set_organizations(user, organizations, actor)
    audit.record(user, "added", actor=actor, details=_standing(user))
    return user


@transaction.atomic
def change_user(
    user: User,
    *,
    actor: Actor,
    name: str,
    role: str,
    organizations: Sequence[Organization],
    is_active: bool,
) -> User:
    access.require(actor, ADMINS, "change a user")
    if user == actor and not (role == Role.ADMIN and is_active):
        raise Invalid({"role": "Only another admin can take your own access away."})
    user = access.lock(user, actor)
    if role in STAFF and not user.is_staff:  # a password alone may have made them
        _revoke_tokens(user, actor)
    user.name, user.role, user.is_active = name, role, is_active
    save_valid(user)
    _set_organizations(user, organizations, actor)
    audit.record(user, "changed", actor=actor, details=_standing(user))
    return user


@transaction.atomic
def reset_sign_in(user: User, *, actor: Actor) -> User:
    """For a lost phone or a stolen account: everything that let this user in stops working."""
    access.require(actor, ADMINS, "reset a user's sign-in")
    if user == actor:
        raise Forbidden("Only another admin can reset your own sign-in.")
    user = access.lock(user, actor)
    user.set_unusable_password()  # which ends their sessions and earlier links
    user.save()
    Authenticator.objects.filter(user=user).delete()
    SocialAccount.objects.filter(user=user).delete()
    _revoke_tokens(user, actor)
    audit.record(user, "sign_in_reset", actor=actor)
    return user


def by_email(email: str) -> User:
    """For the operator's command line."""
    if user := User.objects.filter(email=email.strip().lower(), is_active=True).first():
        return user
    raise NotFound(f"There is no active user {email}.")


def password_link(user: User) -> str:
    """It works once, for three days."""
    key = {"uidb36": user_pk_to_url_str(user), "key": default_token_generator.make_token(user)}
    return settings.URL + reverse("account_reset_password_from_key", kwargs=key)


def welcome(user: User, *, because: str = "An account has been made for you.") -> None:
    mail.send(
        to=[user],
        subject=f"Your account at {settings.OPERATOR_NAME}",
        paragraphs=[f"{because} The link works once, for three days."],
        button=("Set your password", password_link(user)),
    )


def analysts_of(organization: Organization) -> list[User]:
    """Whom to alert: its own staff or, if it has none, the admins."""
    active = User.objects.filter(is_active=True)
    staff = active.filter(organizations=organization, role__in=STAFF)
    return list(staff or active.filter(role=Role.ADMIN))


def _revoke_tokens(user: User, actor: Actor) -> None:
    for token in user.tokens.filter(revoked_at=None):
        tokens.revoke(token, actor=actor)


def _set_organizations(user: User, organizations: Sequence[Organization], actor: Actor) -> None:
    user.organizations.set([access.get(Organization, actor, pk=one.pk) for one in organizations])


def _rules(organization: Organization) -> dict[str, object]:
    names = ["name", "needs_second_analyst", "needs_mfa"]
    return {name: getattr(organization, name) for name in names}


def _standing(user: User) -> dict[str, object]:
    slugs = list(user.organizations.values_list("slug", flat=True))
    return {"role": user.role, "organizations": slugs, "active": user.is_active}
