#!/usr/bin/env bash
# Runs a command in a network namespace that has only loopback:  scripts/isolated.sh COMMAND...
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin

# The second form needs no root.
for flags in -n -rn; do
  if unshare "$flags" ip link set lo up 2>/dev/null; then
    exec unshare "$flags" sh -c 'ip link set lo up && exec "$@"' sh "$@"
  fi
done
echo "isolated: no network namespace can be made here, so going on without one" >&2
exec "$@"
