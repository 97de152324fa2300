#!/usr/bin/env bash
# Installs hookwright in each way that it ships, each in a bare Debian chroot, and runs try-job.sh there.
# Run it as root, after packaging/build.sh. It needs debootstrap and iproute2.
#
#   packaging/try.sh [deb] [tarball] [crate] [git]
#
# The last two are built outside the chroot, with `cargo install` and any CARGO_INSTALL_FLAGS, from what is committed.
set -euo pipefail
cd "$(dirname "$0")/.."
(($#)) || set -- deb tarball crate git

version=$(cargo pkgid | sed 's/.*[#@]//')
read -ra flags <<<"${CARGO_INSTALL_FLAGS:-}"
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
# shellcheck source=/dev/null
debootstrap --variant=minbase --include=ca-certificates "$(. /etc/os-release && echo "$VERSION_CODENAME")" \
    "$scratch/bare" >/dev/null

# The chroot gets a network, mounts and processes of its own, so nothing reaches out of it or outlives it.
inside() {
    # shellcheck disable=SC2016
    unshare --net --pid --fork --kill-child --mount-proc="$root/proc" \
        sh -c 'ip link set lo up && exec chroot "$0" env -i PATH=/usr/local/bin:/usr/bin:/usr/sbin "$@"' "$root" "$@"
}

for way in "$@"; do
    root=$scratch/$way user=hookwright
    cp -a "$scratch/bare" "$root"
    case $way in
    deb)
        cp "target/packages/hookwright_${version}_"*.deb "$root/tmp/hookwright.deb"
        inside dpkg --install /tmp/hookwright.deb >/dev/null
        example=/usr/share/hookwright/examples/quickstart
        ;;
    tarball)
        tar -xf "target/packages/hookwright-$version-"*.tar.gz -C "$root/usr/local" --strip-components 1
        inside /usr/local/share/hookwright/setup.sh
        example=/usr/local/share/hookwright/examples/quickstart
        ;;
    crate)
        cargo package --locked --no-verify --target-dir "$scratch"
        tar -xf "$scratch/package/hookwright-$version.crate" -C "$scratch"
        cargo install --locked --root "$root/usr/local" "${flags[@]}" --path "$scratch/hookwright-$version"
        ;;&
    git)
        cargo install --locked --root "$root/usr/local" "${flags[@]}" --git "file://$PWD" hookwright
        ;;&
    crate | git)
        example=/opt/quickstart user=nobody
        cp -r examples/quickstart "$root$example"
        ;;
    *) echo "there is no way called $way" >&2 && exit 1 ;;
    esac
    install packaging/try-job.sh "$root/opt"
    inside runuser -u "$user" -- /opt/try-job.sh "$version" "$example"
    if [[ $way == deb ]]; then
        inside dpkg --purge hookwright >/dev/null
        [[ ! -e $root/usr/bin/hookwright && -e $root/etc/hookwright/environment ]]
    fi
    echo "$way: installed, and ran the job"
done
