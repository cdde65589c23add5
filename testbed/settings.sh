# shellcheck shell=bash disable=SC2034
# What the testbed's scripts share. Everything that they make is below $TESTBED.
TESTBED=${SHIPWAY_TESTBED:-/var/tmp/shipway-testbed}
REGISTRY=localhost:5555
# The same content, for tester with the password let-me-in.
PRIVATE_REGISTRY=localhost:5556
export PATH=$TESTBED/tools/bin:$PATH

fail() {
  echo "testbed: $*" >&2
  exit 1
}

# await WHAT COMMAND...: retries for up to 90 s.
await() {
  local what=$1 deadline=$((SECONDS + 90))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "$what did not come up; see $TESTBED/log"
    sleep 0.2
  done
}

# from_debian PACKAGE...: installs those that are missing.
from_debian() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  [[ $EUID == 0 && -f /etc/debian_version ]] || fail "installing $* takes root on Debian"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >"$TESTBED/log/apt.log"
}

conda() {
  command -v micromamba >/dev/null || fail "micromamba is not on PATH; the testbed takes its programs from conda-forge"
  micromamba "$@" -y -q --override-channels -c conda-forge >>"$TESTBED/log/conda.log"
}

# from_conda PROGRAM PACKAGE...: installs the packages unless the program is there.
from_conda() {
  local program=$1 verb=create
  shift
  [[ ! -d $TESTBED/tools ]] || verb=install
  [[ -x $TESTBED/tools/bin/$program ]] || conda "$verb" -p "$TESTBED/tools" "$@"
}

# background NAME COMMAND...: starts a server that outlives this script.
background() {
  local name=$1
  shift
  (cd "$TESTBED" && exec setsid "$@" </dev/null >"log/$name.log" 2>&1) &
  echo $! >"$TESTBED/$name.pid"
}

# end NAME: ends what `background` started. A PID file can outlive its process, so the process must be in $TESTBED.
end() {
  local pid
  pid=$(cat "$TESTBED/$1.pid" 2>/dev/null) || return 0
  [[ $(readlink "/proc/$pid/cwd") != "$TESTBED"* ]] || kill "${2:--KILL}" "$pid"
  rm "$TESTBED/$1.pid"
}

mkdir -p "$TESTBED/log"
