package goruntime

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The release build starts at the assembly function entry, which the linker's -E option selects.
// It puts curfew's own GODEBUG, GOMAXPROCS, GOMEMLIMIT, GOGC and GOTRACEBACK in front of the
// environment, where the runtime finds them first. The inherited values are meant for the
// children, and some are fatal before main.

// inheritedEnvp is the environment that the kernel passed to entry, or nil in a plain build.
var inheritedEnvp **byte

// Environ returns the environment that curfew inherited.
func Environ() (entries []string) {
	if inheritedEnvp == nil {
		return os.Environ()
	}
	for entry := inheritedEnvp; *entry != nil; entry = (**byte)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(entry))) {
		entries = append(entries, unix.BytePtrToString(*entry))
	}
	return entries
}

// SendsSIGURG reports whether the runtime sends SIGURG to its own threads, for asynchronous
// preemption. If it does, an external SIGURG cannot be recognized.
func SendsSIGURG() bool { return inheritedEnvp == nil }
