#!/bin/bash
# Usage: lossy.sh COMMAND...   As hosts.sh, but node2's packets take 100 ms each way, and 5% are lost.
# Not every kernel has netem, so the delay is a wire in user space.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/lib.sh"
testbed_need vde-wirefilter vdeplug nftables
testbed_enter "$@"

ip link add br1 type bridge
ip link set br1 up
ip link set v-node2 master br1
for side in 0 1; do
    ip tuntap add "wire$side" mode tap
    ip link set "wire$side" master "br$side" up
done
# dpipe makes a process group, which the leader of a session cannot.
testbed_daemon login wire sh -c \
    'dpipe vde_plug tap://wire0 = wirefilter --delay 100 = vde_plug tap://wire1; echo ended'
for side in 0 1; do testbed_wait 20 grep -qx 1 "/sys/class/net/wire$side/carrier"; done

on node2 nft -f - <<'RULES'
table ip lossy {
    chain arriving {
        type filter hook prerouting priority 0
        iifname eth0 numgen random mod 100 < 5 counter drop
    }
}
RULES
nft -f - <<'RULES'
table bridge lossy {
    chain leaving {
        type filter hook prerouting priority 0
        iifname v-node2 ether type ip numgen random mod 100 < 5 counter drop
    }
}
RULES
testbed_run "$@"
