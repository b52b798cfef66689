#!/bin/sh
# usage: packaging/install.sh VERSION BINARY PREFIX
set -eu
version=$1 binary=$2 prefix=$3
page=$(packaging/man.sh "$version")
install -D -m 755 "$binary" "$prefix/bin/curfew"
printf '%s\n' "$page" | install -D -m 644 /dev/stdin "$prefix/share/man/man1/curfew.1"
install -D -m 644 LICENSE "$prefix/share/doc/curfew/copyright"
install -m 644 -t "$prefix/share/doc/curfew" config.example.toml docs/*.md

install -D -m 644 packaging/completions/curfew.bash "$prefix/share/bash-completion/completions/curfew"
# Debian's zsh searches site-functions only under /usr/local.
case $prefix in
*/usr) zsh_directory=vendor-completions ;;
*) zsh_directory=site-functions ;;
esac
install -D -m 644 packaging/completions/_curfew "$prefix/share/zsh/$zsh_directory/_curfew"
