"""The cache: folders that are built once, under a lock, and count only when they are complete."""

import atexit
import hashlib
import json
import os
import shutil
import socket
import stat
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from fa_ci.errors import InfrastructureError
from fa_ci.store import clean_up_process, leases, manifests, other_machines
from fa_ci.store.leases import Stamp

CACHE_VARIABLE = "FA_CI_CACHE"
COMPLETE = ".complete"
CACHE_TAG = "CACHEDIR.TAG"
SCRATCH = "scratch"
IMAGES = "images"  # starts each kind of entry that is only a file with the name of an engine's image
_RUN_IN = ("torch", "triton", "envs", "packages")  # the kinds of entry in which a package's commands run
_BUILDING = ".building"
_DYING_SECONDS = 10


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:16]


def cache_root() -> Path:
    """In a cache that another user has started, each gets a folder of their own: entries are code that is run."""
    root = Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("fa-ci")).expanduser().resolve()
    with suppress(OSError):
        if (root / leases.FOLDER).stat().st_uid != os.geteuid():
            return root / f"user-{os.geteuid()}"
    return root


class Cache:
    def __init__(self) -> None:
        self.root = cache_root()
        self._restored: set[Stamp] = set()
        self.identity = digest(socket.gethostname(), self.root)

    def folder(self, *parts: str) -> Path:
        """Make a folder in the cache. Its user keeps it consistent."""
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

    def hold(self, kind: str, key: str) -> Path:
        """Return the path of an entry, which `prune` now leaves alone for as long as this process lives."""
        self.folder(leases.FOLDER)
        Stamp(self.root, kind, key).hold()
        return self.folder(kind) / key

    def shared(self, kind: str, key: str) -> Path:
        """Return an entry that its users fill as they go, and keep consistent by themselves."""
        self.hold(kind, key)
        return self.folder(kind, key)

    @contextmanager
    def lock(self, kind: str, key: str) -> Iterator[None]:
        with FileLock(lock_file(self.hold(kind, key))), other_machines.locked(Stamp(self.root, kind, key).file):
            yield

    def has(self, kind: str, key: str) -> bool:
        """An environment holds its own path, so one in a cache that was moved does not count."""
        mark = self.hold(kind, key) / COMPLETE
        return mark.exists() and (kind not in _RUN_IN or mark.read_bytes() == os.fsencode(mark.parent))

    def ensure(self, kind: str, key: str, build: Callable[[Path], object]) -> Path:
        """Return the entry's folder, built first if need be.

        Virtual environments cannot be moved, so an entry is built in place and marked complete last.
        """
        path = self.root / kind / key
        with self.lock(kind, key):
            if kind in _RUN_IN and self.has(kind, key) and not self._restore(kind, key):
                return self.ensure(kind, f"{key}+", build)
            if not self.has(kind, key):
                clean_up_process.start(self.root)
                _clear(path)
                path.mkdir()
                try:
                    (path / _BUILDING).write_bytes(os.fsencode(path))
                    build(path)
                    if kind in _RUN_IN:
                        manifests.write(path)
                    (path / _BUILDING).rename(path / COMPLETE)
                except BaseException:
                    remove(path)
                    raise
        return path

    def _restore(self, kind: str, key: str) -> bool:
        """Put an environment back as it was built, or else have it built again.

        Return False if it has been changed and another run is using it. This run then needs one of its own.
        """
        stamp = Stamp(self.root, kind, key)
        if stamp in self._restored:
            return True
        if stamp.is_held_by_others():
            if not manifests.is_as_built(stamp.entry):
                return False
        elif not manifests.restore(stamp.entry):
            (stamp.entry / COMPLETE).rename(stamp.entry / _BUILDING)
        self._restored.add(stamp)
        return True

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        clean_up_process.start(self.root)
        stamp = Stamp(self.root, SCRATCH, uuid.uuid4().hex[:10])
        clean_up_process.outstanding.add(stamp.entry)
        self.hold(stamp.kind, stamp.key).mkdir(mode=0o700)
        try:
            yield stamp.entry
        finally:
            discard(stamp)
            stamp.release()
            clean_up_process.outstanding.discard(stamp.entry)

    def scratch_until_exit(self) -> Path:
        clean_up_process.start(self.root)  # first, so that it is dismissed last
        stack = ExitStack()
        atexit.register(stack.close)
        return stack.enter_context(self.scratch())

    def sweep(self) -> None:
        """Remove what killed runs left: their scratch folders, and the entries that they were building."""
        for stamp in filter(_is_unfinished, leases.stamps(self.root)):
            with stamp.alone() as is_free:
                if is_free and _is_unfinished(stamp):
                    discard(stamp)


def _is_unfinished(stamp: Stamp) -> bool:
    return stamp.kind == SCRATCH or os.path.exists(stamp.entry / _BUILDING)


def lock_file(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.lock")


def discard(stamp: Stamp) -> bool:
    """Remove an entry that nobody else holds, and says whether it is gone. Half of one never counts as complete."""
    entry = stamp.entry
    with suppress(OSError):
        (entry / COMPLETE).rename(entry / _BUILDING)
    if entry.is_dir():
        remove(entry)
    else:
        entry.unlink(missing_ok=True)
    if entry.exists():
        return False
    lock_file(entry).unlink(missing_ok=True)
    stamp.file.unlink(missing_ok=True)
    return True


def _clear(path: Path) -> None:
    """Remove what an interrupted build left.

    The commands of a killed builder take a moment to die, and its container to hand its files back.
    """
    deadline = time.monotonic() + _DYING_SECONDS
    while path.exists():
        if time.monotonic() > deadline:
            raise InfrastructureError(f"cannot remove {path}, which an interrupted run left. Remove it as root.")
        remove(path)
        if path.exists():
            time.sleep(1)


def remove(path: Path) -> None:
    """Remove a tree, read-only folders in it too."""
    shutil.rmtree(path, ignore_errors=True)
    if not path.exists():
        return
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            with suppress(OSError):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
    shutil.rmtree(path, ignore_errors=True)
