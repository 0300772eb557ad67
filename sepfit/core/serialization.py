"""Explicit schemas for stored data, and migrations between format versions.

A schema's field names are the stored keys, so renaming an attribute changes only the field's
`Attribute` annotation, not the format. Every key is required and unknown keys are rejected. To
change a key or a type, append a migration to the `Format`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, get_args

import msgspec
import numpy as np

from sepfit.core.errors import InputError

type Document = dict[str, Any]
type Migration = Callable[[Document], Document]


class Attribute(NamedTuple):
    """Annotation for a schema field whose attribute has a name other than the stored key."""

    name: str


class Schema(msgspec.Struct, forbid_unknown_fields=True):
    """The stored keys and types of `target`, which is a dataclass, a named tuple or `dict`.

    A schema for any other type overrides `get_attributes` and `build_target`.
    """

    target: ClassVar[type]

    @classmethod
    def get_attributes(cls, value: Any) -> Mapping[str, Any]:
        """Return the attributes of `value`, an instance of `target`, by name."""
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        return dict(value if cls.target is dict else value._asdict())

    @classmethod
    def build_target(cls, attributes: dict[str, Any]) -> Any:
        """Construct an instance of `target`; the inverse of `get_attributes`."""
        return cls.target(**attributes)


class _Header(msgspec.Struct):
    format: str
    version: Annotated[int, msgspec.Meta(ge=1)]


@dataclass(frozen=True)
class Format:
    """A versioned format. `migrations[k]` converts a document of version k + 1 to version k + 2."""

    name: str
    migrations: Sequence[Migration]

    @property
    def version(self) -> int:
        """The current format version, starting at 1."""
        return len(self.migrations) + 1

    def add_header(self, body: Document) -> Document:
        """Return `body` with the keys `format` and `version` prepended."""
        return {"format": self.name, "version": self.version} | body

    def migrate_document(self, document: Mapping[str, Any], source: str) -> Document:
        """Check the header of `document`, and return its body in the current version.

        `source` names the document in error messages.
        """
        header = msgspec.convert(document, _Header)
        if header.format != self.name:
            raise msgspec.ValidationError(f"Expected format {self.name!r}, got {header.format!r}")
        if header.version > self.version:
            raise InputError(
                f"{source} was saved by a newer sepfit (format {header.version}; this one reads up "
                f"to {self.version}). Upgrade sepfit to open it."
            )
        body = {key: value for key, value in document.items() if key not in ("format", "version")}
        for migration in self.migrations[header.version - 1 :]:
            try:
                body = migration(body)
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise msgspec.ValidationError(
                    f"Invalid document of format {header.version} ({error!r})"
                ) from error
        return body


def encode_value(
    value: Any, annotation: Any, store_array: Callable[[np.ndarray], Any] = np.ndarray.tolist
) -> Any:
    """Convert `value` to JSON types, by the schemas that the type `annotation` contains.

    `store_array` returns the stored form of an array.
    """

    def encode_node(value: Any, schemas: Sequence[type[Schema]]) -> Any:
        for schema in schemas:
            if type(value) is schema.target:
                return encode_record(value, schema)
        match value:
            case np.generic():
                return encode_node(value.item(), schemas)
            case None | bool() | int() | float() | str():
                return value
            case np.ndarray():
                return store_array(value)
            case list() | tuple():
                return [encode_node(entry, schemas) for entry in value]
            case Mapping():
                return {
                    encode_node(key, ()): encode_node(entry, schemas)
                    for key, entry in value.items()
                }
        raise InputError(f"A value of type {type(value).__name__} cannot be stored in a file.")

    def encode_record(value: Any, schema: type[Schema]) -> Document:
        attributes, schema_fields = schema.get_attributes(value), _get_fields(schema)
        if mismatched_names := attributes.keys() ^ {field.attribute for field in schema_fields}:
            raise TypeError(
                f"{schema.__name__} and {schema.target.__name__} differ in the attributes "
                f"{sorted(mismatched_names)}. Update the schema and append a migration."
            )
        config = schema.__struct_config__
        record: Document = {config.tag_field: config.tag} if config.tag_field else {}
        return record | {
            field.key: encode_node(attributes[field.attribute], field.schemas)
            for field in schema_fields
        }

    return encode_node(value, list(_find_schemas(annotation)))


def decode_value(stored: Any, annotation: Any, load_array: Callable[[Any], Any] = np.array) -> Any:
    """Validate `stored` against the type `annotation`, and build the objects that it describes.

    `load_array` is the inverse of `encode_value`'s `store_array`. A missing key, an unknown key or
    a wrong type raises `msgspec.ValidationError`.
    """

    def decode_array(array_type: Any, stored_array: Any) -> Any:
        [dtype] = get_args(get_args(array_type)[1])
        return load_array(stored_array).astype(dtype, casting="safe", copy=False)

    return _build_targets(msgspec.convert(stored, annotation, dec_hook=decode_array, str_keys=True))


def _build_targets(value: Any) -> Any:
    """Recursively replace each `Schema` instance in `value` with its target object."""
    match value:
        case Schema():
            return value.build_target(
                {
                    field.attribute: _build_targets(getattr(value, field.key))
                    for field in _get_fields(type(value))
                }
            )
        case list():
            return [_build_targets(entry) for entry in value]
        case dict():
            return {key: _build_targets(entry) for key, entry in value.items()}
    return value


class _Field(NamedTuple):
    key: str
    attribute: str
    schemas: list[type[Schema]]


@cache
def _get_fields(schema: type[Schema]) -> list[_Field]:
    schema_fields = []
    for field in msgspec.structs.fields(schema):
        attribute = next(
            (metadata.name for metadata in get_args(field.type) if isinstance(metadata, Attribute)),
            field.name,
        )
        schema_fields.append(_Field(field.name, attribute, list(_find_schemas(field.type))))
    return schema_fields


def _find_schemas(annotation: Any) -> Iterator[type[Schema]]:
    """Yield the schemas in a type such as `list[A | B] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, Schema):
        yield annotation
    for argument in get_args(annotation):
        yield from _find_schemas(argument)
