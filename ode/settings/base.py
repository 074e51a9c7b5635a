from typing import Annotated, Self, TypeVar

from pydantic import BeforeValidator, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from ode.errors import UserError

T = TypeVar("T")


def items_of(text: str) -> list[str]:
    return text.replace(",", " ").split()


CommaList = Annotated[
    tuple[T, ...], NoDecode, BeforeValidator(lambda given: items_of(given) if isinstance(given, str) else given)
]
"""Items with commas or white space between them."""


class Settings(BaseSettings):
    """A field is named for its variable, in lower case, and its docstring is its entry in the manual."""

    # Compose passes an unset variable as an empty string.
    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True, use_attribute_docstrings=True)

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            # The value is left out because it may be a secret.
            first = error.errors()[0]
            name = f"{str(first['loc'][0]).upper()}: " if first["loc"] else ""
            raise UserError(name + first["msg"].removeprefix("Value error, ")) from None
        except SettingsError as error:
            name = str(error).split('"')[1].upper()
            raise UserError(f"{name}: not valid JSON") from None
