"""Prints a `records.survey.Survey` of the Python that runs it. It runs as a script and imports no package."""

import hashlib
import json
import os
import platform
import re
import sys
import sysconfig
from pathlib import Path
from typing import Any

WATCHED = {
    *("torch", "triton", "pytorch-triton", "pytorch-triton-rocm", "triton-rocm", "amd-triton"),
    *("filelock", "llvmlite", "numpy", "packaging", "pytest", "setuptools", "wheel"),
}
SHIM_FOLDER = "fa-ci-shims"


def survey() -> dict[str, Any]:
    distributions = []
    listing = []
    for site in dict.fromkeys(Path(entry) for entry in sys.path if entry and os.path.isdir(entry)):
        for name in sorted(os.listdir(site)):
            if name.endswith((".dist-info", ".egg-info", ".pth")) and site.name != SHIM_FOLDER:
                found = describe(site / name)
                distributions += [found] if found else []
                listing.append(f"{site}/{name} {found}")
    torch = next((each for each in distributions if each["name"] == "torch"), None)
    return {
        "executable": sys.executable,
        "python": platform.python_version(),
        "abi": "-".join([str(sysconfig.get_config_var("SOABI")).removesuffix("-linux-gnu"), "".join(libc())]),
        "path": os.environ.get("PATH", os.defpath),
        "fingerprint": digest("\n".join([sys.version, *listing]).encode()),
        "torch_vendor": torch and torch_vendor(Path(torch["site"])),
        "distributions": distributions,
    }


def libc() -> list[str]:
    return (os.confstr("CS_GNU_LIBC_VERSION") or "").split() if "CS_GNU_LIBC_VERSION" in os.confstr_names else []


def describe(info: Path) -> dict[str, str] | None:
    name = re.sub(r"[_.]+", "-", info.stem.partition("-")[0]).lower()
    if name not in WATCHED or info.suffix == ".pth":
        return None
    metadata = read(info / "METADATA") or read(info / "PKG-INFO")
    version = re.search(rb"^Version: *(\S+)", metadata, re.MULTILINE)
    if not version:
        return None
    return {
        "name": name,
        "version": version[1].decode(),
        "site": str(info.parent),
        "digest": digest(read(info / "RECORD")),
    }


def torch_vendor(site: Path) -> str | None:
    text = read(site / "torch" / "version.py").decode()
    built_for = {"hip": "rocm", "cuda": "cuda"}
    return next((vendor for key, vendor in built_for.items() if re.search(rf"^{key}\b.*= ['\"]", text, re.M)), None)


def read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


if __name__ == "__main__":
    if tuple(map(int, platform.python_version_tuple()[:2])) < (3, 10):
        sys.exit(f"Python {platform.python_version()} is older than 3.10")
    print(json.dumps(survey()))
