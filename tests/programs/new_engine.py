"""fa-ci with one more engine, which takes one class and one row: `python new_engine.py PYTHON run ...`."""

import sys

from fa_ci import engine_table

engine_table.ENGINES["bare"] = engine_table.Row("__main__:BareEngine", runs_images=False)

from fa_ci.cli.main import main  # noqa: E402
from fa_ci.engines.base import Engine  # noqa: E402
from fa_ci.environments.layers import Installer  # noqa: E402
from fa_ci.environments.python_env import PlatformEnv, PyEnv  # noqa: E402
from fa_ci.execution.host_session import HostSession  # noqa: E402


class BareEngine(Engine):
    """Runs in the Python of its first argument as it is, and marks its commands."""

    python = sys.argv.pop(1)

    def prepare(self, log):
        with HostSession() as session:
            survey = Installer(session, log, self.purpose.worker, self.purpose.worker).survey(self.python, {})
        return PlatformEnv(PyEnv(key="bare", python=self.python, path=survey.path), survey)

    def session(self, platform_env, folders, gpus=(), *, downloads=False):
        return HostSession({"ENGINE": self.name})

    def describe(self):
        yield "Triton: whatever is there"

    def version(self):
        return "Bare 1.0"


main()
