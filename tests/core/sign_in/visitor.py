"""Someone at the sign-in pages, with a phone."""

import base64
import json
import re
import time

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.test import Client

from core import keys
from core.models import Email

PASSWORD = "a long and unusual password"
SET_UP = "/accounts/2fa/totp/activate/"
ENTER_CODE = "/accounts/2fa/authenticate/"
SIGN_IN = "/accounts/login/"


def with_password(user):
    user.set_password(PASSWORD)
    user.save()
    return user


def code(key, *, later=0):
    return TOTP(base64.b32decode(key), 6, SHA1(), 30).generate(time.time() + later).decode()


def emailed_link(user):
    email = Email.objects.filter(to=user.email).latest("created_at")
    text, _ = json.loads(keys.decrypt(email.content, owner=email.pk))
    return re.search(r"http\S+", text)[0]


class Visitor(Client):
    def sign_in(self, user, password=PASSWORD, **options):
        return self.post(SIGN_IN, {"login": user.email, "password": password}, **options)

    def lands_on(self, path):
        return self.get(path, follow=True).request["PATH_INFO"]

    def set_up_app(self):
        """Returns the app's key and the recovery codes."""
        key = re.search(r'id="key">(\w+)', self.get(SET_UP).text)[1]
        page = self.post(SET_UP, {"code": code(key)}, follow=True)
        return key, re.search(r'id="codes">([\d\s]+)', page.text)[1].split()

    def enter(self, digits, **options):
        return self.post(ENTER_CODE, {"code": digits}, **options)

    def set_password(self, link, password):
        form = self.get(link)["Location"]
        return self.post(form, {"password1": password, "password2": password})


def enrolled(user):
    """A signed-in visitor, the key of their app, and their recovery codes."""
    visitor = Visitor()
    visitor.sign_in(with_password(user))
    return visitor, *visitor.set_up_app()
