#!/usr/bin/env bash
# A private Slurm of two nodes for fa-ci's integration tests (Debian, as root).
#
#   env=$(scripts/test-slurm.sh up) && eval "$env"    # sets SLURM_CONF
#   scripts/test-slurm.sh down
#
# It listens on loopback alone, and has a key of its own. Its two GPUs are only names.
# The node of the partition `far` has another host name, which needs no name server either: LOCALHOST.
set -euo pipefail

dir=$(realpath -m "${FA_CI_SLURM_DIR:-${TMPDIR:-/tmp}/fa-ci-slurm}")
export SLURM_CONF=$dir/slurm.conf

die() { echo "test-slurm: $*" >&2; exit 1; }

# running NAME: the pid file names a live process that belongs to this cluster.
running() {
    [[ -s $dir/$1.pid ]] && grep -qsF "$dir" "/proc/$(cat "$dir/$1.pid" 2>/dev/null)/cmdline"
}

install_missing() {
    command -v slurmctld >/dev/null && command -v slurmd >/dev/null && command -v munged >/dev/null && return
    if [[ ! -e /usr/sbin/policy-rc.d ]]; then  # keep apt from starting system-wide daemons
        trap 'rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' | install /dev/stdin /usr/sbin/policy-rc.d
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends slurmctld slurmd slurm-client munge
}

free_port() {
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

configure() {
    rm -rf "$dir/state" "$dir/spool"
    mkdir -p "$dir/state" "$dir"/spool/{node,far}
    (umask 077 && head -c 1024 /dev/urandom >"$dir/munge.key")
    rm -f "$dir"/gpu?
    mknod "$dir/gpu0" c 1 3  # Slurm wants two devices, and these are null and zero
    mknod "$dir/gpu1" c 1 5
    echo "NodeName=node Name=gpu File=$dir/gpu[0-1]" >"$dir/gres.conf"
    cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$(free_port)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$dir/munge.socket
SlurmUser=root
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool/%n
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd-%n.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd-%n.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MailProg=/bin/true
GresTypes=gpu
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 Port=$(free_port) CPUs=4 Gres=gpu:2
NodeName=far NodeHostname=LOCALHOST NodeAddr=127.0.0.1 Port=$(free_port) CPUs=1
PartitionName=far Nodes=far
PartitionName=main Nodes=node Default=YES
PartitionName=closed Nodes=node State=DOWN
END
}

up() {
    install_missing
    down
    configure
    munged --force --socket "$dir/munge.socket" --key-file "$dir/munge.key" --pid-file "$dir/munged.pid" \
        --log-file "$dir/munged.log" --seed-file "$dir/munged.seed"
    slurmctld -f "$SLURM_CONF"
    slurmd -f "$SLURM_CONF" -N node
    unshare --uts sh -c 'echo LOCALHOST >/proc/sys/kernel/hostname && exec "$@"' - slurmd -f "$SLURM_CONF" -N far
    for _ in {1..150}; do [[ $(sinfo -h -p main,far -o %T 2>/dev/null) == idle ]] && return; sleep 0.2; done
    tail -n 20 "$dir"/slurm*.log
    down
    die "the cluster did not start"
}

down() {
    if running slurmctld; then scancel --user root || true; fi
    for name in slurmd-node slurmd-far slurmctld munged; do
        running "$name" || continue
        kill "$(<"$dir/$name.pid")"
        for _ in {1..300}; do running "$name" || break; sleep 0.1; done
    done
}

[[ $# == 1 && $1 =~ ^(up|down)$ ]] || die "usage: $0 up|down"
((EUID == 0)) || die "needs root"
[[ -d $dir ]] || install -d -m 755 "$dir"
[[ -O $dir ]] || die "$dir belongs to another user"
"$1" >&2
if [[ $1 == up ]]; then printf 'export SLURM_CONF=%q\n' "$SLURM_CONF"; fi
