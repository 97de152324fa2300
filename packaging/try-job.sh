#!/usr/bin/env bash
# Has the installed hookwright take an order through its approval, a kill -9 and its hook. It needs port 8888.
#
#   try-job.sh VERSION QUICKSTART_FOLDER
set -euo pipefail
version=$1 config=$2

eventually() {
    for _ in {1..300}; do
        if "$@" >/dev/null 2>&1; then return; fi
        sleep 0.1
    done
    echo "gave up waiting for: $*" >&2
    return 1
}

has_run() {
    [[ $(hookwright runs list --workflow "$1" --status "$2" --format json) == *'"id"'* ]]
}

serve() {
    hookwright serve "$config" >>log 2>&1 &
    eventually hookwright status --server-url http://127.0.0.1:8888
}

cd "$(mktemp -d)"
[[ $(hookwright --version) == "hookwright $version" ]]
hookwright init demo >/dev/null
hookwright test demo >/dev/null
hookwright apply "$config" --yes >/dev/null
HOOKWRIGHT_TOKEN=$(hookwright token create owner 2>/dev/null)
export HOOKWRIGHT_TOKEN

serve
run=$(hookwright send app order.created '{"total": 900}' | grep -o '[0-9a-f]\{16\}' | tail -n 1)
eventually has_run shop/fulfil paused
kill -9 $!
wait $! 2>/dev/null || true

serve
hookwright runs approve "$run" >/dev/null
eventually has_run shop/fulfil completed
eventually has_run ops/announce completed
kill $!
wait $!
