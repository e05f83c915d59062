"""The module of each stage."""

from types import ModuleType

from fa_ci.records.result import StageName
from fa_ci.stages import bench, compilation, image, install, test, verify

MODULES: dict[StageName, ModuleType] = {
    "image": image,
    "install": install,
    "verify": verify,
    "compile": compilation,
    "test": test,
    "bench": bench,
}
