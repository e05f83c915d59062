"""What the tests of github output share."""

import re


def obeyed(output):
    """The commands that GitHub's runner would carry out."""
    found, stopped = [], None
    for line in re.split(r"\r\n|\r|\n", output):
        if stopped:
            stopped = None if line.strip() == f"::{stopped}::" else stopped
        elif line.lstrip().startswith("::stop-commands::"):
            stopped = line.rpartition("::")[2]
        elif line.lstrip().startswith("::") or "##[" in line:
            found.append(line)
    return found
