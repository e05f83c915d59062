"""Payloads of GitHub's events."""


def pull_request(origin="acme/attention", labels=()):
    head = {"sha": "b" * 40, "repo": origin and {"full_name": origin}}
    base = {"sha": "a" * 40, "ref": "main"}
    return {"pull_request": {"number": 7, "head": head, "base": base, "labels": [{"name": each} for each in labels]}}
