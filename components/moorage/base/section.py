"""Strict config models, and pydantic's errors reworded with file, line and fix."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from moorage.base.document import Document, KeyPath, WrittenFloat
from moorage.base.problems import Problem, Refused, suggest


class Section(BaseModel):
    """A block of config: camelCase keys, no unknown ones."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        use_attribute_docstrings=False,
        defer_build=True,
    )


S = TypeVar("S", bound=Section)


def as_list(value: Any) -> Any:
    """One text may stand for a list of one."""
    return [value] if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(as_list)]


def validate(section: type[S], document: Document, name: str) -> S:
    """`name` is what messages call the block, such as `moorage:clusters.west`."""
    try:
        return section.model_validate({} if document.data is None else document.data)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
        raise Refused(*(_reword(error, section, document, name) for error in errors)) from None


def _reword(error: Any, section: type[Section], document: Document, name: str) -> Problem:
    path: KeyPath = error["loc"]
    place, value, kind = document.at(*path), error["input"], error["type"]
    where = ".".join([name, *map(str, path)])
    parent = where.rpartition(".")[0]
    if kind == "extra_forbidden":
        fix = suggest(str(path[-1]), _keys_at(section, path[:-1]))
        return Problem("unknown-key", where, place, f'{parent} has no key "{path[-1]}".', fix)
    if kind == "missing":
        return Problem("missing-key", where, place, f'{parent} lacks "{path[-1]}".', "Add it.")
    if value is None and kind != "value_error":
        return Problem(
            "invalid-value",
            where,
            place,
            f"{where} has no value.",
            "Give it one, or remove the line.",
        )
    if kind == "string_type" and isinstance(value, int | float):
        written = value.text if isinstance(value, WrittenFloat) else str(value).lower()
        return Problem(
            "invalid-value",
            where,
            place,
            f"{where} was not read as text.",
            f'Write "{written}" in quotes.',
        )
    if kind == "literal_error":
        return Problem(
            "invalid-value",
            where,
            place,
            f'{where} cannot be "{value}".',
            f"Use {error['ctx']['expected']}.",
        )
    if kind == "value_error":
        return Problem("invalid-value", where, place, f"{where}: {error['ctx']['error']}")
    # The value is left out, since it may be a credential.
    wanted = "Input should be a map" if kind in ("model_type", "dict_type") else error["msg"]
    return Problem(
        "invalid-value",
        where,
        place,
        f"{where} is not valid.",
        f"{wanted.replace('Input', 'It', 1)}.",
    )


def _keys_at(section: type[BaseModel], path: KeyPath) -> list[str]:
    fields = {field.alias or key: field for key, field in section.model_fields.items()}
    for index, key in enumerate(path):
        if key in fields:
            inner = next(_sections_in(fields[str(key)].annotation), None)
            return _keys_at(inner, path[index + 1 :]) if inner else []
    return list(fields)


def _sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)
