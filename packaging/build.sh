#!/usr/bin/env bash
# Makes a tarball and a Debian package for this machine's architecture, and prints their paths.
#
#   packaging/build.sh [FOLDER [BINARY]]
#
# They go into FOLDER, by default target/packages. Without BINARY, it makes a release build.
set -euo pipefail
umask 022

repository=$(realpath "$(dirname "$0")/..")
out=$(realpath -m "${1:-$repository/target/packages}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if (($# > 1)); then
    binary=$(realpath "$2")
    cd "$repository"
else
    cd "$repository"
    cargo build --locked --release
    binary=$(realpath "${CARGO_TARGET_DIR:-target}/release/hookwright")
fi
version=$("$binary" --version | cut -d ' ' -f 2)
# The same binary and commit give the same bytes.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

# Writes standard input to a file, and makes its folder.
put() {
    install -D -m 644 /dev/stdin "$1"
}

# Those of every crate in the binary, and of the C libraries that some of them bundle.
licenses() {
    local crate
    cargo tree --locked --edges normal,build,no-proc-macro --prefix none --format '{p}' |
        sed -n 's/^\([^ ]*\) v\([^ ]*\)$/\1-\2/p' | sort -u | while read -r crate; do
        printf '\n======== %s\n\n' "$crate"
        set -- "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate"
        grep '^license = ' "$1/Cargo.toml" || true
        find "$1" -maxdepth 4 -type f -iregex '.*/\(licen[sc]e\|copying\|notice\)[^/]*' -print0 | sort -z | xargs -0r cat
    done
}

# What both have, below /usr or /usr/local.
name=hookwright-$version-$(uname -m)-linux
files=$scratch/$name
install -D -s "$binary" "$files/bin/hookwright"
put "$files/lib/systemd/system/hookwright.service" <packaging/hookwright.service
install -D -t "$files/share/hookwright" packaging/setup.sh
install -m 644 -t "$files/share/hookwright" packaging/alerts.yml
"$binary" schema | put "$files/share/hookwright/schema/config.schema.json"
"$binary" schema --tests | put "$files/share/hookwright/schema/tests.schema.json"
"$binary" completions bash | put "$files/share/bash-completion/completions/hookwright"
"$binary" completions zsh | put "$files/share/zsh/site-functions/_hookwright"
"$binary" completions fish | put "$files/share/fish/vendor_completions.d/hookwright.fish"
"$binary" man "$files/share/man/man1"
gzip -9n "$files"/share/man/man1/*
tar -c --exclude .hookwright examples docs README.md CHANGELOG.md | tar -x --no-same-owner -C "$files/share/hookwright"
put "$files/share/doc/hookwright/copyright" <LICENSE
licenses | gzip -9n | put "$files/share/doc/hookwright/third-party-licenses.gz"
chmod -R u=rwX,go=rX "$files"

mkdir -p "$out"
# Files only, so that unpacking leaves the modes and owners of the system's own folders alone.
(cd "$scratch" && find "$name" ! -type d -print0 | sort -z |
    tar -c --null -T - --owner 0 --group 0 --numeric-owner --mtime "@$SOURCE_DATE_EPOCH") | gzip -n >"$out/$name.tar.gz"

package=$scratch/package
architecture=$(dpkg --print-architecture)
glibc=$(objdump -T "$binary" | grep -o 'GLIBC_[0-9.]*' | cut -d _ -f 2 | sort -V | tail -n 1)
install -D -t "$package/DEBIAN" packaging/debian/*
mv "$files" "$package/usr"
# Debian's zsh looks only here.
mv "$package/usr/share/zsh/site-functions" "$package/usr/share/zsh/vendor-completions"
(cd "$package" && find usr -type f -print0 | sort -z | xargs -0 md5sum) | put "$package/DEBIAN/md5sums"
put "$package/DEBIAN/control" <<END
Package: hookwright
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The hookwright developers} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk --apparent-size "$package/usr" | cut -f 1)
Depends: libc6 (>= $glibc), libgcc-s1, zlib1g, ca-certificates, passwd
Section: admin
Priority: optional
Description: GitOps daemon for event-driven workflows
 It watches a folder or a Git repository of YAML workflows and hooks, checks
 who may make each change, applies it, and runs the workflows durably on
 SQLite or PostgreSQL.
END
dpkg-deb --root-owner-group -Zgzip -z6 --build "$package" "$out/hookwright_${version}_$architecture.deb" >/dev/null

printf '%s\n' "$out/$name.tar.gz" "$out/hookwright_${version}_$architecture.deb"
