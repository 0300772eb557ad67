"""File schemas: strict key validation, stored keys and format migrations."""

import json
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Annotated
from zipfile import ZipFile

import numpy as np
import pytest

import sepfit
import sepreplay
from sepfit import InputError
from sepfit.core.serialization import Attribute, Format, Schema, decode_value, encode_value
from sepfit.sales.recipe_schema import decode_recipe
from tests.paths import FIXTURE_DIRECTORY

FORMAT_1_DIRECTORY = FIXTURE_DIRECTORY / "format_1"
# Mappings whose keys are data. `find_records` also skips the recipe, which is validated on use.
OPEN_MAPPINGS = {
    "context",
    "earlier_prices",
    "entries",
    "last_prices",
    "levels",
    "line_price",
    "orders",
    "out_of_range",
    "outlook",
    "own_price",
    "rankings",
    "shallowest",
    "slots",
    "usual",
}


def find_records(node, path=()):
    if isinstance(node, dict) and path[-1:] != ("recipe",):
        if not path or path[-1] not in OPEN_MAPPINGS:
            yield path, node
        for key, child in node.items():
            yield from find_records(child, (*path, key))
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from find_records(child, (*path, index))


def generate_invalid_documents(document):
    """For each kind of record, yield a copy without each key, and one with an unknown key."""
    paths_by_keys = {tuple(record): path for path, record in find_records(document)}
    assert len(paths_by_keys) >= 5
    for keys, path in paths_by_keys.items():
        for key in [*keys, "unknown_key"]:
            record = reduce(getitem, path, copy := deepcopy(document))
            if record.pop(key, ...) is ...:
                record[key] = 1
            yield copy


def test_model_with_missing_or_unknown_key_is_rejected(tmp_path):
    sepfit.load(FORMAT_1_DIRECTORY / "instrumented.sepfit").save(tmp_path / "current")
    with ZipFile(tmp_path / "current") as archive:
        document, trees = json.loads(archive.read("model.json")), archive.read("trees-0.cbm")
    for invalid_document in generate_invalid_documents(document):
        with ZipFile(path := tmp_path / "model", "w") as archive:
            archive.writestr("model.json", json.dumps(invalid_document))
            archive.writestr("trees-0.cbm", trees)
        with pytest.raises(InputError, match=r"missing required field|unknown field"):
            sepfit.load(path)


def test_recipe_with_missing_or_unknown_key_is_rejected(shop):
    for invalid_document in generate_invalid_documents(sepfit.read_sales(shop).recipe):
        with pytest.raises(InputError, match="recipe must be"):
            decode_recipe(invalid_document)


def read_archive(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("document").tobytes()), arrays


def write_archive(path, document, arrays):
    with path.open("wb") as file:
        np.savez(file, document=np.frombuffer(json.dumps(document).encode(), np.uint8), **arrays)


@pytest.mark.parametrize(
    ("name", "load"),
    [("guarded.policy", sepreplay.load_policy), ("asmlpe.shop", sepreplay.Shop.load)],
)
def test_policy_or_shop_with_missing_or_unknown_key_is_rejected(tmp_path, name, load):
    load(FORMAT_1_DIRECTORY / name).save(path := tmp_path / name)
    document, arrays = read_archive(path)
    for invalid_document in generate_invalid_documents(document):
        write_archive(path, invalid_document, arrays)
        with pytest.raises(InputError, match=r"missing required field|unknown field|only the key"):
            load(path)


def test_renamed_key_in_version_1_file_is_rejected(tmp_path):
    document, arrays = read_archive(FORMAT_1_DIRECTORY / "adaptive.policy")
    fields = document["content"]["fields"]["_contest"]["fields"]
    fields["renamed"] = fields.pop("rested_until")
    write_archive(path := tmp_path / "policy", document, arrays)
    with pytest.raises(InputError, match=r"`renamed` - at `\$.link_selector`"):
        sepreplay.load_policy(path)


@dataclass
class Counter:
    renamed_total: int = 25


class CounterSchema(Schema):
    target = Counter
    total: Annotated[int, Attribute("renamed_total")]


def test_stored_key_is_independent_of_attribute_name():
    assert encode_value(Counter(90), CounterSchema) == {"total": 90}
    assert decode_value({"total": 90}, CounterSchema) == Counter(90)


def test_attribute_without_schema_field_fails_to_save(tmp_path):
    policy = sepreplay.make_policy("rps", price_range=(1, 2), n_features=1)
    policy.added_attribute = 1
    with pytest.raises(TypeError, match="added_attribute"):
        policy.save(tmp_path / "policy")


@pytest.mark.parametrize(("version", "expected"), [(1, "ab"), (2, "b"), (3, "")])
def test_migrations_run_in_order_from_stored_version(version, expected):
    migrations = [lambda body, step=step: {"steps": body["steps"] + step} for step in "ab"]
    document = {"format": "test", "version": version, "steps": ""}
    assert Format("test", migrations).migrate_document(document, "") == {"steps": expected}


@pytest.mark.parametrize(
    ("step_days", "expected"),
    [(7, (7, "day")), (28, (28, "day")), (31, (1, "month")), (90, (3, "month"))],
)
def test_version_1_recipe_migration_adds_calendar(step_days, expected):
    recipe = sepfit.load_recipe(FORMAT_1_DIRECTORY / "grouped.sepfit")
    recipe["layout"]["step_days"] = step_days
    calendar = decode_recipe(recipe).layout.calendar
    assert (calendar.step, calendar.unit) == expected


def test_migrated_recipe_keeps_the_earlier_choices():
    recipe = decode_recipe(sepfit.load_recipe(FORMAT_1_DIRECTORY / "grouped.sepfit"))
    assert (recipe.layout.gap_price, recipe.layout.total_items) == ("last", {})
    assert (recipe.columns.price_adjustments, recipe.columns.is_quarterly) == ({}, False)
