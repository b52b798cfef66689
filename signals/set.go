package signals

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// Set holds signals 1 to 64, with the bit layout of the masks in /proc.
type Set uint64

// NewSet returns the set of the given signals.
func NewSet(members ...syscall.Signal) (set Set) {
	for _, sig := range members {
		set |= 1 << (sig - 1)
	}
	return set
}

// Has reports whether sig is in the set.
func (s Set) Has(sig syscall.Signal) bool { return sig > 0 && s&NewSet(sig) != 0 }

var (
	// Uncatchable holds the signals that os/signal never delivers.
	Uncatchable = NewSet(unix.SIGKILL, unix.SIGSTOP, unix.SIGPROF, 32, 33, 34)
	// IgnoredByDefault holds the signals whose default action does not end or stop a process.
	IgnoredByDefault = NewSet(unix.SIGCHLD, unix.SIGCONT, unix.SIGURG, unix.SIGWINCH)
	// Suspending holds the job control signals, whose default action stops a process.
	Suspending = NewSet(unix.SIGSTOP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
)
