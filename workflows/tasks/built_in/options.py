"""What the options of the built-in tasks are made of."""

from typing import Annotated, Any

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from pydantic import AfterValidator, BeforeValidator


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _addresses(addresses: list[str]) -> list[str]:
    for address in addresses:
        try:
            validate_email(address)
        except ValidationError:
            raise ValueError(f"{address} is not one email address.") from None
    return addresses


Texts = Annotated[list[str], BeforeValidator(_listed)]
Addresses = Annotated[Texts, AfterValidator(_addresses)]
