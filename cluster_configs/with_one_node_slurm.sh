#!/usr/bin/env bash
# Run a command beside a one-node Slurm on loopback, which is removed afterwards.
# Needs root, and Debian's slurm-wlm and munge.
#   with_one_node_slurm.sh isc-dask fit table.zarr --cluster cluster_configs/slurm.toml
set -euo pipefail
[ $# -ge 1 ] || { echo "usage: $0 COMMAND..." >&2; exit 2; }

dir=$(mktemp -d)
chmod 755 "$dir" # munged refuses a socket that not everyone can reach
mkdir "$dir/state" "$dir/spool"
host=$(hostname -s)
export SLURM_CONF=$dir/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$dir/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=8000
PartitionName=debug Nodes=ALL Default=YES State=UP
CONF

daemons=()
stop() {
    # Jobs that are still ending need the daemons to end them.
    for _ in $(seq 20); do [ -z "$(squeue -h 2>/dev/null)" ] && break; sleep 0.5; done
    for pid in "${daemons[@]}"; do { kill "$pid" && wait "$pid"; } || true; done
    rm -rf "$dir"
}
trap stop EXIT
start() {
    "$@" >>"$dir/log" 2>&1 &
    daemons=($! "${daemons[@]}")
}
await() {
    for _ in $(seq 60); do "$@" && return; sleep 0.5; done
    echo "Slurm did not start:" >&2
    cat "$dir/log" >&2
    exit 1
}
is_idle() { [ "$(sinfo -h -o %T 2>/dev/null)" = idle ]; }

mungekey -c -k "$dir/munge.key"
start munged -F --key-file="$dir/munge.key" --socket="$dir/munge.sock" \
    --pid-file="$dir/munge.pid" --seed-file="$dir/munge.seed"
await test -S "$dir/munge.sock"
start slurmctld -D -c
start slurmd -D
await is_idle
"$@"
