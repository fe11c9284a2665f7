#!/usr/bin/env bash
# Make an authority in a new FOLDER, and a key and a certificate from it for each NAME.
#   make_certificates.sh cluster_configs/certificates scheduler client stanford yale
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: $0 FOLDER NAME..." >&2; exit 2; }
umask 077
mkdir "$1"
cd "$1"
shift

issue() {
    local name=$1
    shift
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
        -subj "/CN=$name" -keyout "$name.key" -out "$name.pem" "$@"
}

issue ca -addext keyUsage=critical,keyCertSign
for name in "$@"; do
    issue "$name" -CA ca.pem -CAkey ca.key -addext basicConstraints=critical,CA:FALSE
done
