#!/bin/sh
# Downloads the packages of git and of a C compiler into the folder $1, as far as the image lacks them.
# The builds of torch and flash-attention call git. Triton and fa-ci's executor need the compiler.
set -eu
missing=
command -v git >/dev/null || missing=git
{ command -v cc >/dev/null && [ -e /usr/include/stdlib.h ]; } || missing="$missing gcc libc6-dev"
if [ -z "$missing" ] || ! command -v apt-get >/dev/null; then
    exit 0
fi
apt-get update -qq
# shellcheck disable=SC2086  # one word per package
apt-get install -qqy --no-install-recommends --download-only -o Dir::Cache::archives="$1" -o APT::Sandbox::User=root $missing
