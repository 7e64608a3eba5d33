# Runs three nodes, each in its own network namespace, connected by a bridge in the current one.
# The current one must be private too: unshare -rnm bash -e namespaces.sh PYTHON
python=$1
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
mount -t tmpfs none /run || exit 77
ip link set lo up
ip link add hub type bridge || exit 77
ip address add 10.77.0.1/24 dev hub
ip link set hub up
for node in 0 1 2; do
    ip netns add "node$node" || exit 77
    ip link add "port$node" type veth peer name wire netns "node$node" || exit 77
    ip link set "port$node" master hub up
    ip -n "node$node" address add "10.77.0.1$node/24" dev wire
    ip -n "node$node" link set wire up
    ip -n "node$node" link set lo up
done
"$python" -m leveret spanning-tree --host 10.77.0.1 &
for node in 0 1 2; do
    ip netns exec "node$node" "$python" -m leveret vw --span_server 10.77.0.1 --total 3 --node "$node" \
        --span_deadline 90 -d "$node.vw" --loss_function logistic --holdout_off --passes 3 -f "$node.model" &
    nodes="$nodes $!"
done
for process in $nodes; do wait "$process"; done
