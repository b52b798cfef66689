#!/bin/sh
# usage: packaging/deb.sh VERSION GOARCH DIST
# Packs DIST/curfew-linux-GOARCH. The same files always give the same package.
set -eu
version=$1 goarch=$2 dist=$3
case $goarch in
arm) arch=armhf ;;
ppc64le) arch=ppc64el ;;
*) arch=$goarch ;;
esac

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
chmod 755 "$tree"
packaging/install.sh "$version" "$dist/curfew-linux-$goarch" "$tree/usr"
gzip -9n "$tree/usr/share/man/man1/curfew.1"
install -D -m 644 /dev/null "$tree/DEBIAN/control"
cat >"$tree/DEBIAN/control" <<EOF
Package: curfew
Version: $version
Architecture: $arch
Maintainer: The curfew authors
Section: admin
Priority: optional
Description: init for containers with an ordered, budgeted stop
 curfew reaps zombies, stops its children in a chosen order, and gives each a
 grace period that fits the platform's timeout, behind any wrapper script.
EOF
# Unpacking a file dated 1970 causes warnings, so the fixed date is a later one.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-1700000000} \
	dpkg-deb --root-owner-group -Zgzip --build "$tree" "$dist/curfew_${version}_$arch.deb" >/dev/null
