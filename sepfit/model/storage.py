"""The model file: a zip archive of `model.json` and a CatBoost file for each part of g."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any, cast
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
from catboost import CatBoostError, CatBoostRegressor
from msgspec import ValidationError

from sepfit.core.arrays import FloatArray
from sepfit.core.errors import InputError
from sepfit.core.files import FilePath, write_atomically
from sepfit.core.serialization import Document, Format, decode_value, encode_value
from sepfit.model.assortment import Assortment
from sepfit.model.context.additive import AdditiveEffect
from sepfit.model.context.boosting import BoostedEffect
from sepfit.model.context.learners import ContextEffect
from sepfit.model.demand import DemandModel
from sepfit.model.file_schema import ModelSchema
from sepfit.model.forecast.baseline import BaselineModel
from sepfit.model.links import LINKS
from sepfit.model.migrations import add_surroundings, split_promotion_response
from sepfit.model.price.effect import PriceEffect
from sepfit.model.rows import InputSchema

FORMAT = Format("sepfit-model", migrations=[split_promotion_response, add_surroundings])


@dataclass(frozen=True)
class SavedModel:
    """An estimator's parameters and fitted state.

    `has_feature_names` is True if the training X had column names.
    """

    parameters: dict[str, Any]
    has_feature_names: bool
    schema: InputSchema
    demand: DemandModel
    assortment: Assortment
    baseline: BaselineModel | None
    importances: FloatArray


def write_model(path: FilePath, model: SavedModel, recipe: Mapping[str, Any] | None) -> None:
    """Write `model` and the optional `recipe` to `path` atomically."""
    demand, effect = model.demand, model.demand.context_effect
    parts = cast(
        list[tuple[list[str] | None, BoostedEffect]],
        effect.parts if isinstance(effect, AdditiveEffect) else [(None, effect)],
    )
    # Splitters, random generators and the prior affect only the fit, so they are stored as None.
    omitted_parameters = {
        name: None
        for name in ("cv", "random_state", "prior")
        if not isinstance(model.parameters[name], int | np.integer)
    }
    attributes = {
        "parameters": model.parameters | omitted_parameters,
        "named": model.has_feature_names,
        "schema": model.schema,
        **vars(demand.price_effect),
        "link": demand.price_effect.link.name,
        "noise": demand.noise,
        "assortment": model.assortment,
        "baseline": model.baseline,
        "context": [
            {"columns": columns, "trend": part.trend, "has_trees": part.trees is not None}
            for columns, part in parts
        ],
        "importances": model.importances,
        "recipe": recipe,
    }
    document = FORMAT.add_header(encode_value(attributes, ModelSchema))
    with (
        write_atomically(path) as temporary_path,
        ZipFile(temporary_path, "w", ZIP_DEFLATED) as archive,
    ):
        archive.writestr("model.json", json.dumps(document))
        for index, (_, part) in enumerate(parts):
            if part.trees is not None:
                part.trees.save_model(trees_path := f"{temporary_path}.cbm")
                archive.write(trees_path, f"trees-{index}.cbm")


def read_model(path: FilePath) -> SavedModel:
    """Read the model file at `path`, migrating it to the current format version."""
    with _open_archive(path) as (archive, document):
        n_jobs = document["parameters"]["n_jobs"]
        parts: list[tuple[list[str], ContextEffect]] = []
        for index, part in enumerate(document["context"]):
            trees = None
            if part["has_trees"]:
                trees = CatBoostRegressor().load_model(blob=archive.read(f"trees-{index}.cbm"))
            parts.append((part["columns"], BoostedEffect(part["trend"], trees, n_jobs)))
    price_effect_fields = {field.name: document[field.name] for field in fields(PriceEffect)}
    demand = DemandModel(
        price_effect=replace(PriceEffect(**price_effect_fields), link=LINKS[document["link"]]),
        context_effect=AdditiveEffect(parts) if len(parts) > 1 else parts[0][1],
        noise=document["noise"],
    )
    return SavedModel(
        parameters=document["parameters"],
        has_feature_names=document["named"],
        schema=document["schema"],
        demand=demand,
        assortment=document["assortment"],
        baseline=document["baseline"],
        importances=document["importances"],
    )


def load_recipe(path: FilePath) -> dict[str, Any] | None:
    """Load the recipe that was saved with a model.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    dict or None
        The `recipe` argument for `read_sales`, or None if the model was saved without one.

    Raises
    ------
    FileNotFoundError
        If `path` does not exist.
    InputError
        If the file is not a model file, is corrupt, or has a newer format version.
    """
    with _open_archive(path) as (_, document):
        return cast(dict[str, Any] | None, document["recipe"])


@contextmanager
def _open_archive(path: FilePath) -> Iterator[tuple[ZipFile, Document]]:
    """Yield the archive and its decoded document, with read errors converted to `InputError`."""
    try:
        with ZipFile(path) as archive:
            document = json.loads(archive.read("model.json"))
            yield archive, decode_value(FORMAT.migrate_document(document, f'"{path}"'), ModelSchema)
    except FileNotFoundError as error:
        raise FileNotFoundError(f'There is no model file "{path}".') from error
    except ValidationError as error:
        raise InputError(f'"{path}" is not a sepfit model file: {error}.') from error
    except (
        BadZipFile,
        CatBoostError,
        EOFError,
        KeyError,
        UnicodeDecodeError,
        json.JSONDecodeError,
        zlib.error,
    ) as error:
        raise InputError(
            f'"{path}" is not a sepfit model file, or is truncated or corrupt. Pass a file written '
            "by `sepfit fit` or `save`."
        ) from error
