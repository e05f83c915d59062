#!/bin/sh
# Installs what a Triton build needs and its pyproject.toml cannot bring. The container is thrown away afterwards.
set -eu
if command -v c++ >/dev/null && command -v git >/dev/null && [ -e /usr/include/zlib.h ]; then
    exit 0
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends build-essential git zlib1g-dev
python3 -c 'import os, sys, sysconfig; sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' ||
    DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends python3-dev
