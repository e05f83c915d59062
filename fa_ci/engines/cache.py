"""The cache: folders that are built once, under a lock, and count only when they are complete."""

import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock

from fa_ci.errors import InfrastructureError

COMPLETE = ".complete"
CACHE_TAG = "CACHEDIR.TAG"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:16]


def cache_root() -> Path:
    return Path(os.environ.get("FA_CI_CACHE") or platformdirs.user_cache_dir("fa-ci")).expanduser().resolve()


class Cache:
    def __init__(self) -> None:
        self.root = cache_root()

    def folder(self, *parts: str) -> Path:
        """A folder whose user keeps it consistent by itself."""
        path = self.root.joinpath(*parts)
        try:
            if not self.root.exists():  # a folder that was there before may be more than a cache
                self.root.mkdir(parents=True, exist_ok=True)
                (self.root / CACHE_TAG).write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            advice = "Free some space, or set FA_CI_CACHE to a folder that you can write."
            raise InfrastructureError(f"cannot use the cache at {self.root}: {error.strerror}. {advice}") from None
        return path

    def lock(self, kind: str, key: str) -> FileLock:
        return FileLock(self.folder(kind) / f"{key}.lock")

    def has(self, kind: str, key: str) -> bool:
        return (self.root / kind / key / COMPLETE).exists()

    def ensure(self, kind: str, key: str, build: Callable[[Path], object]) -> Path:
        """The entry's folder, built first if need be.

        Virtual environments cannot be moved, so an entry is built in place and marked complete last.
        """
        path = self.root / kind / key
        with self.lock(kind, key):
            if not self.has(kind, key):
                remove(path)
                path.mkdir()
                try:
                    build(path)
                except BaseException:
                    remove(path)
                    raise
            (path / COMPLETE).touch()
        return path

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        path = Path(tempfile.mkdtemp(dir=self.folder("scratch"), prefix=""))
        try:
            yield path
        finally:
            remove(path)


def remove(path: Path) -> None:
    """Removes a tree, read-only folders in it too."""
    shutil.rmtree(path, ignore_errors=True)
    if not path.exists():
        return
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
                folder.chmod(stat.S_IRWXU)
    shutil.rmtree(path, ignore_errors=True)
