from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from core import tokens
from core.models import ApiToken, User


class BearerAuthentication(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, ApiToken]:
        if not (token := tokens.find(key)):
            raise AuthenticationFailed("This token is unknown, expired or revoked.")
        return token.user, token
