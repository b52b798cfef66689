package signals

import "syscall"

// exitCodeBase is what a shell adds to the number of the signal that ended a process.
const exitCodeBase = 128

// ToExitCode returns the exit code for termination by sig.
func ToExitCode(sig syscall.Signal) int { return exitCodeBase + int(sig) }

// FromExitCode is the inverse of ToExitCode. For a lower code, the result is in no Set.
func FromExitCode(code int) syscall.Signal { return syscall.Signal(code - exitCodeBase) }

// GetExitCode returns a wait status as a shell reports it.
func GetExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return ToExitCode(status.Signal())
	}
	return status.ExitStatus()
}
