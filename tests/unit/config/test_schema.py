import json

import jsonschema
import pytest
import yaml

from fa_ci.resources import PACKAGE
from tests.support.helpers import ROOT

SHIPPED = json.loads((PACKAGE / "config/fa-ci.schema.json").read_text())


@pytest.mark.parametrize(
    "file", [*sorted(ROOT.glob("matrices/*.yaml")), ROOT / "tests/released/7fa8b31/fa-ci.yaml"], ids=str
)
def test_real_files_are_valid(file):
    jsonschema.validate(yaml.safe_load(file.read_text()), SHIPPED)


@pytest.mark.parametrize(
    "text", ["pakages: {}", "platforms: {a: {vendor: amd}}", "packages: {a: {tests: {unit: {rnu: pytest}}}}"]
)
def test_a_mistake_is_not(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), SHIPPED)
