#!/usr/bin/env bash
# A private Podman and an Apptainer for fa-ci's integration tests (as root), with the base image of test-engine.sh.
#
#   eval "$(scripts/test-engine.sh up)" && eval "$(scripts/test-podman.sh)"    # sets FA_CI_TEST_ENGINES
#
# That folder holds bin/, to put on PATH, and base.sif. Neither has a daemon, so there is nothing to stop.
set -euo pipefail
cd "$(dirname "$0")/.."

dir=$(realpath -m "${FA_CI_PODMAN_DIR:-${TMPDIR:-/tmp}/fa-ci-podman}")
tools=$PWD/.cache/engines
image=fa-ci-test-base:bookworm
: "${DOCKER_HOST:?start scripts/test-engine.sh first}"

make --quiet .cache/engines/.installed >&2
mkdir -p "$dir"/{bin,home/.config/containers/registries.conf.d}
[[ -O $dir ]] || { echo "test-podman: $dir belongs to another user" >&2; exit 1; }
cp "$tools/etc/containers/policy.json" "$dir/home/.config/containers/"
cat >"$dir/containers.conf" <<END
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
netns = "host"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "runc"
END
printf '[[registry]]\nlocation = "docker.io"\nblocked = true\n' >"$dir/home/.config/containers/registries.conf.d/offline.conf"
cat >"$dir/bin/podman" <<END
#!/bin/sh
export HOME="$dir/home" PATH="\$PATH:$tools/bin" PODMAN_IGNORE_CGROUPSV1_WARNING=1
export CONTAINERS_CONF="$dir/containers.conf"
exec "$tools/bin/podman" --root "$dir/root" --runroot "$dir/run" --tmpdir "$dir/tmp" "\$@"
END
cat >"$dir/bin/apptainer" <<END
#!/bin/sh
export PATH="\$PATH:$tools/bin"
exec "$tools/bin/apptainer" "\$@"
END
chmod +x "$dir"/bin/*

if [[ ! -e $dir/base.sif ]]; then
    docker save --output "$dir/base.tar" "$image"
    "$dir/bin/podman" load --quiet --input "$dir/base.tar" >&2
    "$dir/bin/apptainer" --silent build --disable-cache --mksquashfs-args "-comp lz4" "$dir/base.sif" "docker-archive:$dir/base.tar" >&2
    rm "$dir/base.tar"
fi
printf 'export FA_CI_TEST_ENGINES=%q\n' "$dir"
