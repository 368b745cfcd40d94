#!/bin/sh
# Runs `mpirun ARGUMENTS...` on two hosts, 10.0.0.1 and 10.0.0.2, and prints the bytes that the second sent. Start it in
# new user, network, UTS and PID namespaces: they are the first host, and all that it makes ends with them.
set -e
if [ "$1" = agent ]; then
  shift 2
  exec nsenter --target "$SECOND_HOST" --net --uts sh -c "$*"
fi
unshare --net --uts sh -c 'hostname second; exec sleep 3600' &
export SECOND_HOST=$!
until [ "$(nsenter --target $SECOND_HOST --uts hostname)" = second ]; do kill -0 $SECOND_HOST; sleep 0.01; done
hostname first
ip link add wire type veth peer name wire netns $SECOND_HOST
connect() { echo "ip link set lo up && ip address add $1/24 dev wire && ip link set wire up"; }
sh -c "$(connect 10.0.0.1)"
nsenter --target $SECOND_HOST --net sh -c "$(connect 10.0.0.2)"
[ $# -gt 0 ] || exit 0
OMPI_MCA_plm_rsh_agent="sh $0 agent" OMPI_MCA_btl=self,tcp "$@" >&2
sed -n 's/^ *wire: *\([0-9]*\).*/\1/p' /proc/net/dev
