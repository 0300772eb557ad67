"""NumPy-style documentation of parameters, return values and exceptions in the public API."""

import dataclasses
import inspect
from functools import cached_property

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import sepfit
import sepreplay
from sepfit.datasets import PhoneDemand, PhoneSales, make_phone_sales
from sepfit.model.cross.substitution import Substitution
from sepfit.pricing.aggregates import ReviewTotals
from sepfit.rendering.pages import Page
from sepfit.sales.planning.coming_periods import ComingPeriod
from sepreplay.live.feedback import Feedback
from sepreplay.policies.base import LivePolicy

EXPORTED = [getattr(package, name) for package in (sepfit, sepreplay) for name in package.__all__]
# Users get these from exported functions, or from `sepfit.datasets`.
REACHABLE = [ComingPeriod, Feedback, LivePolicy, Page, ReviewTotals, Substitution]
REACHABLE += [PhoneDemand, PhoneSales, make_phone_sales]
OPTIONAL_SECTION_CODES = {"ES01", "EX01", "SA01"}
# A property's summary line replaces `Returns` (RT01), and a result class documents `Attributes`
# instead of `Parameters` (PR01).
PROPERTY_CODES, RESULT_CLASS_CODES = {"RT01"}, {"PR01"}


def iter_public_objects():
    for value in filter(callable, [*EXPORTED, *REACHABLE]):
        qualified_name = f"{value.__module__}.{value.__qualname__}"
        yield pytest.param(qualified_name, value, id=value.__qualname__)
        for member_name, member in vars(value).items() if inspect.isclass(value) else ():
            is_generated = member_name.endswith("_request")  # scikit-learn's metadata routing
            is_method_or_property = inspect.isroutine(member) or isinstance(
                member, property | cached_property
            )
            if is_method_or_property and not member_name.startswith("_") and not is_generated:
                test_id = f"{value.__qualname__}.{member_name}"
                yield pytest.param(f"{qualified_name}.{member_name}", member, id=test_id)


def list_documented_names(docstring, *sections):
    entries = [entry for section in sections for entry in docstring[section]]
    return {name.strip() for entry in entries for name in entry.name.split(",")}


@pytest.mark.parametrize(("qualified_name", "value"), list(iter_public_objects()))
def test_docstring_passes_numpydoc_validation(qualified_name, value):
    ignored_codes = set(OPTIONAL_SECTION_CODES)
    docstring = NumpyDocString(inspect.getdoc(value) or "")
    if isinstance(value, property | cached_property):
        ignored_codes |= PROPERTY_CODES
    elif inspect.isclass(value) and not docstring["Parameters"]:
        if dataclasses.is_dataclass(value):
            field_names = {
                field.name for field in dataclasses.fields(value) if field.name[0] != "_"
            }
            assert field_names <= list_documented_names(docstring, "Attributes")
        ignored_codes |= RESULT_CLASS_CODES if docstring["Attributes"] else set()
    elif not inspect.isclass(value) and "raise " in inspect.getsource(inspect.unwrap(value)):
        assert docstring["Raises"]
    errors = validate(qualified_name)["errors"]
    assert [error for error in errors if error[0] not in ignored_codes] == []
