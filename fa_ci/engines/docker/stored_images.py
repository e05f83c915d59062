"""The images that Docker holds, as `prune` needs them."""

from contextlib import suppress
from typing import Any

from fa_ci.engines.docker.client import asking, image_id
from fa_ci.errors import InfrastructureError


class DockerImages:
    def __init__(self, api: Any) -> None:
        self._api = api
        with asking("list the images"):
            self._uncounted: dict[str, Any] = {each["Id"]: each for each in api.df()["Images"] or ()}

    def size(self, name: str) -> int:
        """Leave out the layers that it shares, and count it only once however many names it has."""
        found = self._uncounted.pop(image_id(self._api, name) or "", None)
        return found["Size"] - max(found["SharedSize"], 0) if found else 0

    def is_in_use(self, name: str) -> bool:
        image = image_id(self._api, name)
        with asking("list the containers"):
            return any(each["ImageID"] == image for each in self._api.containers(all=True))

    def remove(self, name: str) -> bool:
        """Remove it by name and without force, so that its other names and the images built on it survive."""
        with suppress(InfrastructureError), asking(f"remove {name}"):
            self._api.remove_image(name)
        return image_id(self._api, name) is None
