#!/bin/sh
# Makes the service's user and its settings, and leaves alone whatever is there already. Run it as root.
set -eu

id hookwright >/dev/null 2>&1 ||
    useradd --system --user-group --home-dir /var/lib/hookwright --shell /usr/sbin/nologin hookwright
[ -d /var/lib/hookwright ] || install -d -m 700 -o hookwright -g hookwright /var/lib/hookwright
[ -d /etc/hookwright ] || install -d -m 750 -g hookwright /etc/hookwright

cd /etc/hookwright
umask 022
[ -e hookwright.toml ] || cat >hookwright.toml <<'END'
[server]
# listen = "127.0.0.1:8888"
# public_url = "https://hookwright.example"
END
umask 077
[ -e environment ] || cat >environment <<'END'
# The arguments of `serve` that name the config tree. With none, it runs what `hookwright apply` sends it.
# SOURCE=--git https://git.example/ops.git --trust-root COMMIT

# It encrypts secrets. Without it, the daemon keeps a key of its own beside the store.
# HOOKWRIGHT_KEY=
END

[ ! -d /run/systemd/system ] || systemctl daemon-reload
