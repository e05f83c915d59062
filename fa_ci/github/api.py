"""A small client of GitHub's REST API: errors in fa-ci's terms, paging, and patience with rate limits."""

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import requests

from fa_ci import __version__
from fa_ci.errors import InfrastructureError, UsageError

DEFAULT_URL = "https://api.github.com"
ATTEMPTS = 4
LONGEST_WAIT = 120  # seconds
_TIMEOUT = 30
_MAX_PAGES = 100
_ADVICE = {
    401: "The token is wrong or has expired",
    403: "The token lacks the permission",
    404: "Check the names, and that the token can see them",
    422: "Check the ref and the inputs",
}


class RefusedError(UsageError):
    """GitHub understood the request, and would refuse it again."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def token(*variables: str) -> str | None:
    names = (*variables, "GITHUB_TOKEN", "GH_TOKEN")
    return next((os.environ[name].strip() for name in names if os.environ.get(name, "").strip()), None)


class Api:
    def __init__(self, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        if not (token.isascii() and token.isprintable()):
            raise UsageError("the GitHub token holds characters that no token has. Copy it again.")
        self._url = (os.environ.get("GITHUB_API_URL") or DEFAULT_URL).rstrip("/")
        self._token = token
        self._sleep = sleep

    def call(self, method: str, path: str, body: object = None) -> Any:
        return _content(self.request(method, self._url + path, json=body))

    def pages(self, path: str, key: str | None = None, **query: str) -> Iterator[dict[str, Any]]:
        """Yield the items of a list, or of the list under `key`."""
        response = self.request("GET", self._url + path, params={"per_page": "100", **query})
        for _ in range(_MAX_PAGES):
            content = _content(response)
            items = content.get(key) if key and isinstance(content, dict) else content
            if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
                raise InfrastructureError(f"GitHub's answer to {path} is no list. Check GITHUB_API_URL.")
            yield from items
            following = response.links.get("next", {}).get("url")
            if not following:
                return
            if not following.startswith(f"{self._url}/"):  # it would get the token
                raise InfrastructureError(f"the next page of {path} lies outside {self._url}.")
            response = self.request("GET", following)

    def download(self, path: str) -> Iterator[bytes]:
        """Yield the file in chunks. `requests` drops the token when it follows the redirect to the storage's host."""
        try:
            with self.request("GET", self._url + path, stream=True) as response:
                yield from response.iter_content(1 << 20)
        except requests.RequestException:
            raise InfrastructureError(f"the download of {path} broke off.") from None

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        what = f"{method} {url.removeprefix(self._url)}"
        for attempt in range(ATTEMPTS):
            response = self._send(method, url, options)
            if response is not None and response.ok:
                return response
            limited = response is not None and _is_rate_limited(response)
            if response is not None and response.status_code < 500 and not limited:
                advice = _ADVICE.get(response.status_code, "Check the request")
                raise RefusedError(f"GitHub refused {what}: {_complaint(response)}. {advice}.", response.status_code)
            cause = f"no answer from {self._url}" if response is None else _complaint(response)
            wait = _wait(response, attempt) if response is not None and limited else 2.0**attempt
            if wait > LONGEST_WAIT:
                raise InfrastructureError(f"GitHub's rate limit stops {what}. Try again in {wait:.0f} s.")
            # A POST that broke off may have taken effect, and must not start a second run.
            if attempt + 1 == ATTEMPTS or (method == "POST" and not limited):
                break
            self._sleep(wait)
        raise InfrastructureError(f"GitHub failed {what}: {cause}. Try again later.")

    def _send(self, method: str, url: str, options: dict[str, Any]) -> requests.Response | None:
        def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"Bearer {self._token}"  # as `auth`, so that ~/.netrc cannot win
            return request

        headers = {
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
            "User-Agent": f"fa-ci/{__version__}",
        }
        try:
            return requests.request(method, url, headers=headers, auth=authorise, timeout=_TIMEOUT, **options)
        except requests.RequestException:
            return None


def _content(response: requests.Response) -> Any:
    try:
        return response.json() if response.content else None
    except ValueError:
        raise InfrastructureError(f"{response.url} does not answer in JSON. Check GITHUB_API_URL.") from None


def _complaint(response: requests.Response) -> str:
    try:
        body = response.json()
        details = [each if isinstance(each, str) else each.get("message") for each in body.get("errors", ())]
        text = "; ".join(filter(None, [body["message"], *details]))
    except (ValueError, KeyError, TypeError, AttributeError):
        text = response.reason
    return f"{response.status_code} {' '.join(text.split())[:300].rstrip('.')}"


def _is_rate_limited(response: requests.Response) -> bool:
    marked = "retry-after" in response.headers or response.headers.get("x-ratelimit-remaining") == "0"
    forbidden = response.status_code == 403 and (marked or "rate limit" in response.text.lower())
    return forbidden or response.status_code == 429


def _wait(response: requests.Response, attempt: int) -> float:
    """Return the seconds that GitHub prescribes: `retry-after`, else the reset of a spent quota, else a minute and then
    longer.
    """
    after, reset = (response.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
    if after.isdecimal():
        return float(after)
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    return 60.0 * 2**attempt
