"""The keys for running a campaign unattended: its gates, its webhook and its stores."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat
from pydantic import model_validator as check_model

from segeval_dist.campaign.fields import Name, as_list
from segeval_dist.campaign.places import without_credentials
from segeval_dist.campaign.sections import Section

RULES = ("min", "max", "max_drop")

Names = Annotated[Annotated[tuple[Name, ...], Field(min_length=1)] | None, BeforeValidator(as_list)]


class Gate(Section):
    min: FiniteFloat | None = None
    max: FiniteFloat | None = None
    max_drop: Annotated[FiniteFloat, Field(ge=0)] | None = None
    models: Names = None
    classes: Names = None

    @classmethod
    def _as_mapping(cls, value: Any) -> Any:
        if not isinstance(value, dict | cls):
            raise ValueError("a gate needs its rule, as in {min: 0.6}")
        return value

    @property
    def limits(self) -> dict[str, float]:
        return {rule: limit for rule in RULES if (limit := getattr(self, rule)) is not None}

    @check_model(mode="after")
    def _check_limits(self) -> Self:
        if not self.limits:
            raise ValueError("a gate needs `min`, `max` or `max_drop`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so no score could pass. Swap them")
        return self


def _endpoint(address: str) -> str:
    if not re.fullmatch(r"https?://[^/?#\s]+(/[^?#\s]*)?", without_credentials(address)):
        raise ValueError("an endpoint is written as https://host:port")
    return address


class StoreSpec(Section):
    endpoint: Annotated[Name, AfterValidator(_endpoint)] | None = None
    profile: Name | None = None
    region: Name | None = None
    anonymous: bool = False
    requester_pays: bool = False


def _prefix(path: str) -> str:
    if not re.match(r"s3://[^/]", without_credentials(path)):
        raise ValueError("a store is named by its bucket or a folder in it, as in s3://survey")
    return path.rstrip("/")


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ValueError("a webhook's address is a secret. Put it in an environment variable, and name that here")
    return name


Gates = Annotated[
    tuple[Gate, ...],
    Field(min_length=1),
    BeforeValidator(lambda given: as_list(given) if given is not None else [None]),
]
Prefix = Annotated[Name, AfterValidator(_prefix)]
Variable = Annotated[Name, AfterValidator(_variable)]
