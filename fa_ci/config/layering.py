"""Lays one file over another and resolves `extends`. Maps merge; lists, pins and sources replace."""

import os
import re
from dataclasses import replace

from fa_ci.config.nodes import Node
from fa_ci.errors import suggest

_EXTENDING = ("platforms", "packages")
_REPLACED = ("triton", "source")
_REMOTE = re.compile(r"[\w+.-]+://|[^/]+:")  # a URL, or scp's host:path


def anchor_paths(root: Node) -> Node:
    """Make paths absolute while it is still known which file each came from."""
    for package in root.entries.get("packages", root).entries.values():
        _anchor(package, "source")
        _anchor(package, "known_failures")
        if (api := package.entries.get("api")) and str(api.value).endswith(".py"):
            _anchor(package, "api")
        for key in ("folder", "path", "git"):
            _anchor(package.entries.get("source"), key)
    for platform in root.entries.get("platforms", root).entries.values():
        _anchor(platform.entries.get("triton"), "repository")
        image = platform.entries.get("image")
        if image and isinstance(image.value, str) and (image.value.endswith(".sif") or image.value[:1] in ("~", ".")):
            _anchor(platform, "image")
    return root


def _anchor(parent: Node | None, key: str) -> None:
    node = parent.entries.get(key) if parent else None
    if parent and node and isinstance(node.value, str) and not node.null and not _REMOTE.match(node.value):
        path = os.path.abspath(node.file.parent / os.path.expanduser(node.value))
        parent.entries[key] = replace(node, value=path)


def lay_over(under: Node, over: Node) -> Node:
    entries = dict(under.entries)
    for section, node in over.entries.items():
        below = entries.get(section)
        if node.null:
            continue
        if below is None:
            entries[section] = node
        elif section == "runners" and isinstance(node.value, list) and isinstance(below.value, list):
            entries[section] = replace(node, value=node.value + below.value)  # the first match wins
        elif section in _EXTENDING and isinstance(node.value, dict):
            layered = {name: _lay_entry(name, below.entries.get(name), each) for name, each in node.value.items()}
            entries[section] = replace(node, value=below.entries | layered)
        else:
            entries[section] = _merge(below, node)
    return replace(over, value=entries)


def _lay_entry(name: str, under: Node | None, over: Node) -> Node:
    parent = over.entries.get("extends")
    if under is None or (parent is not None and parent.value != name):
        return over
    if parent is not None:  # `extends: itself` says what layering does anyway
        over = replace(over, value={key: node for key, node in over.entries.items() if key != "extends"})
    return _merge_entry(under, over)


def _merge_entry(under: Node, over: Node) -> Node:
    merged = _merge(under, over)
    if not isinstance(merged.value, dict):
        return merged
    return replace(merged, value=merged.value | {key: over.entries[key] for key in _REPLACED if key in over.entries})


def _merge(under: Node, over: Node, key: str = "") -> Node:
    if not isinstance(over.value, dict):
        return over
    entries = dict(under.entries)
    for name, node in over.value.items():
        below = entries.get(name)
        if below and key in ("tests", "benches") and isinstance(below.value, str) and not below.null:
            below = replace(below, value={"run": below})  # a bare command is short for {run: command}
        entries[name] = _merge(below, node, name) if below else node
    return replace(over, value=entries)


def resolve_extends(root: Node) -> Node:
    entries = dict(root.entries)
    for section in _EXTENDING:
        node = entries.get(section)
        if node and isinstance(node.value, dict):
            entries[section] = replace(node, value={name: _extend(section, node.value, name) for name in node.value})
    return replace(root, value=entries)


def _extend(section: str, siblings: dict[str, Node], name: str) -> Node:
    chain = [name]
    while (parent := siblings[chain[-1]].entries.get("extends")) and not parent.null:
        key = f"{section}.{chain[-1]}.extends"
        if not isinstance(parent.value, str):
            raise parent.error(key, "expected one name")
        if parent.value in chain:
            raise parent.error(key, f"a cycle: {' -> '.join([*chain, parent.value])}. Remove one `extends`.")
        if parent.value not in siblings:
            raise parent.error(key, f"nothing is named '{parent.value}'. {suggest(parent.value, siblings)}")
        chain.append(parent.value)
    merged = siblings[chain.pop()]
    for child in reversed(chain):
        inherited = {key: node for key, node in merged.entries.items() if key != "description"}
        merged = _merge_entry(replace(merged, value=inherited), siblings[child])
    return merged
