"""The JSON Schema of `fa-ci.yaml`, for editors.

The models describe the configuration after it has been laid over the bundled one. A user's file can leave out any
key and use short forms, and an editor's YAML parser reads `3.2` as a number. So the models' schema is loosened.
"""

from typing import Any

from fa_ci.config.model import Config

_TEXT = ["string", "number", "boolean", "null"]
_WITH_A_SHORT_FORM = ("Source", "Suite", "Bench", "TritonPin")  # one word or command can stand for each of these
_DROPPED = ("required", "default", "title", "format")


def schema() -> dict[str, Any]:
    root = _loosened(Config.model_json_schema())
    for name in _WITH_A_SHORT_FORM:
        root["$defs"][name]["type"] = ["object", *_TEXT]
    named_commands = {"type": "object", "additionalProperties": {"type": _TEXT}}
    root["$defs"]["Package"]["properties"]["compile"]["anyOf"].append(named_commands)
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "fa-ci.yaml"}
    return heading | root | {"patternProperties": {"^x-": {}}}


def _loosened(strict: dict[str, Any]) -> dict[str, Any]:
    loose = {key: value for key, value in strict.items() if key not in _DROPPED}
    for key, value in loose.items():
        if key in ("properties", "$defs"):
            loose[key] = {name: _loosened(each) for name, each in value.items()}
        elif key == "anyOf":
            loose[key] = [_loosened(each) for each in value]
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            loose[key] = _loosened(value)
    kind = loose.get("type")
    if kind == "array":  # one value can stand for a list of one
        return {"anyOf": [loose, loose["items"]]}
    if kind == "string":
        loose["type"] = _TEXT
    elif kind and kind != "null":
        loose["type"] = [kind, "null"]  # null removes an inherited entry
    return loose
