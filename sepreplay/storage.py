"""Policy and shop files: a NumPy archive of arrays and one JSON document that refers to them.

Nothing is pickled. Apart from its header, the document has one key, "policy" or "shop". The
`file_schema` modules of `policies` and `live` define the value under that key.
"""

import json
import zlib
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile

import numpy as np
from msgspec import ValidationError

from sepfit import InputError
from sepfit.core import files
from sepfit.core.serialization import Format, decode_value, encode_value
from sepreplay.migrations import migrate_version_1

type FileKind = Literal["policy", "shop"]

FORMAT = Format("sepreplay-policy", migrations=[migrate_version_1])
_LOADER_BY_KIND = {"policy": "load_policy", "shop": "Shop.load"}


def write_file(path: files.FilePath, kind: FileKind, value: object, schema: Any) -> None:
    """Encode `value` by `schema` and write it atomically to `path`, under the key `kind`."""
    arrays: dict[str, Any] = {}

    def store_array(array: np.ndarray) -> str:
        arrays[name := f"array{len(arrays)}"] = array
        return name

    document = FORMAT.add_header({kind: encode_value(value, schema, store_array)})
    document_bytes = np.frombuffer(json.dumps(document).encode(), np.uint8)
    with files.write_atomically(path) as temporary_path, temporary_path.open("wb") as archive:
        np.savez(archive, allow_pickle=False, document=document_bytes, **arrays)


def read_file(path: files.FilePath, kind: FileKind, schema: Any) -> Any:
    """Read the `kind` file at `path`, migrate it, and decode it by `schema`."""
    if not Path(path).exists():
        raise FileNotFoundError(f'There is no {kind} file "{path}".')
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = dict(archive)
        # Migrations may read and add arrays, so they receive them under the key "arrays".
        document = json.loads(arrays.pop("document").tobytes()) | {"arrays": arrays}
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError, zlib.error) as error:
        raise InputError(
            f'"{path}" is not a {kind} file, or is truncated or corrupt. Pass a file written by '
            "`sepreplay start` or `save`."
        ) from error
    try:
        body = FORMAT.migrate_document(document, f'"{path}"')
        arrays = body.pop("arrays")
        match list(body):
            case [stored_kind] if stored_kind == kind:
                # Copy each array, since a migrated document may refer to it twice.
                return decode_value(body[kind], schema, lambda name: np.array(arrays.get(name)))
            case [stored_kind] if stored_kind in _LOADER_BY_KIND:
                raise InputError(
                    f'"{path}" holds a {stored_kind}, not a {kind}. '
                    f"Open it with `{_LOADER_BY_KIND[stored_kind]}`."
                )
            case keys:
                raise ValidationError(f"Expected only the key {kind!r}, got {keys}")
    except ValidationError as error:
        raise InputError(f'"{path}" is not a policy file, or is damaged: {error}.') from error
