package goruntime

import (
	"os/signal"
	"syscall"
)

// The signal state that entry saved before the runtime replaced it.
var (
	inheritedMask uint64
	// entry stores each struct sigaction over the tail of the one before, which leaves only the handlers.
	inheritedHandlers [64 + 4]uintptr
)

// initiallyIgnored is what a plain build can tell: the runtime keeps only these two ignored.
var initiallyIgnored = [...]bool{syscall.SIGHUP: signal.Ignored(syscall.SIGHUP), syscall.SIGINT: signal.Ignored(syscall.SIGINT)}

// GetInheritedSignals returns the signals that were ignored and blocked when curfew started. Bit 0 is signal 1.
func GetInheritedSignals() (ignored, blocked uint64) {
	const sigIgn = 1
	for sig := 1; sig <= 64; sig++ {
		if inheritedHandlers[sig-1] == sigIgn || (sig < len(initiallyIgnored) && initiallyIgnored[sig]) {
			ignored |= 1 << (sig - 1)
		}
	}
	return ignored, inheritedMask
}

// BlocksSignals reports whether the signals that are not fatal in a Go program stay pending until
// curfew subscribes to them. In a plain build, they are dropped until then.
func BlocksSignals() bool { return inheritedEnvp != nil }
