"""What the options of the built-in tasks are made of."""

from typing import Annotated, Any

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from workflows.definition import placeholders
from workflows.definition.spec import WorkerSpec


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _addresses(addresses: list[str]) -> list[str]:
    for address in addresses:
        try:
            validate_email(address)
        except ValidationError:
            raise ValueError(f"{address} is not one email address.") from None
    return addresses


def _filled_as_text(value: Any, info: ValidationInfo) -> Any:
    """What was written as text stays so, even if it is one placeholder that stands for a list."""
    given = info.context.options if isinstance(info.context, WorkerSpec) else None
    was_text = isinstance((given or {}).get(info.field_name or ""), str)
    return placeholders.as_text(value) if was_text else value


Message = Annotated[str, BeforeValidator(_filled_as_text)]
Texts = Annotated[list[str], BeforeValidator(_listed)]
Addresses = Annotated[Texts, AfterValidator(_addresses)]
