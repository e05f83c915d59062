#!/bin/sh
# Downloads git's packages into the folder $1, if the image has no git. The builds of torch and flash-attention call it.
set -eu
if command -v git >/dev/null || ! command -v apt-get >/dev/null; then
    exit 0
fi
apt-get update -qq
apt-get install -qqy --no-install-recommends --download-only -o Dir::Cache::archives="$1" -o APT::Sandbox::User=root git
