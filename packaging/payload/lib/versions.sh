# What `install` and `uninstall` share.
#
# Each installation gets a folder of its own in /opt/cronward/versions, and `current` points to the newest. A run loads
# modules, starts its sender and gives PHP its probe from the folder that it started in, so an upgrade cannot disturb it.

PATH=/usr/sbin:/usr/bin:/sbin:/bin
top=/opt/cronward
linked="bin/cronward share/man/man1/cronward.1 share/bash-completion/completions/cronward
    share/zsh/site-functions/_cronward share/fish/vendor_completions.d/cronward.fish"
umask 022

refuse() {
    echo "cronward: $*" >&2
    exit 1
}

[ "$(id -u)" = 0 ] || refuse "Run this as root. Without root, call $here/bin/cronward where it is."
if [ -e $top/package ] && [ "$here" != "$(readlink -f $top/package)" ]; then
    refuse "It is installed as a system package here. Upgrade or remove it with the package manager."
fi

# Delete each version that is not current, is not the argument, and is on no process's command line.
delete_unused_versions() {
    for folder in "$top"/versions/*; do
        case $folder in "${1:-}" | "$(readlink $top/current)") continue ;; esac
        echo "$folder/" | grep -qsaF -f - /proc/[0-9]*/cmdline || rm -rf "$folder"
    done
}
