#!/bin/sh
# usage: packaging/man.sh VERSION >curfew.1
# The commands and options come from --help, so that they are written once.
set -eu
help=$(GOOS= GOARCH= go run . --help)
cat <<EOF
.TH CURFEW 1 "" "curfew $1"
.SH NAME
curfew \- init for containers with an ordered, budgeted stop
.SH DESCRIPTION
.B curfew
runs a command, or the children of a config or a Procfile, and reaps their orphans.
On TERM or INT it stops them in order, behind any wrapper script,
and exits when the last process has finished its work.
.SH USAGE
$(printf '%s\n' "$help" | sed -e '1,2d' -e 's/-/\\-/g' -e 's/^  //' -e 's/^\([A-Z].*\):$/.SS "\1"\n.nf/' -e '/^$/d')
.fi
.SH EXIT STATUS
That of the command, or of the child that caused the shutdown.
2 for an invalid command line or config, and 137 if a process had to be killed.
.SH EXAMPLES
.nf
curfew \-\-stop\-timeout 30 \-\- ./start.sh
curfew plan \-c /etc/curfew.toml
.fi
.SH SEE ALSO
The manual, in the directory
.I docs
of the source and in
.IR share/doc/curfew ,
describes the config, the rules of a stop and each warning.
EOF
