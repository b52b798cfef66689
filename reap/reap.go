// Package reap is the only caller of wait4. It collects exit statuses, and attributes each of
// curfew's direct children to a process tree.
package reap

import (
	"syscall"

	"golang.org/x/sys/unix"

	"curfew/signals"
)

// Event reports that one of curfew's direct children has exited or stopped.
type Event struct {
	PID    int
	Status unix.WaitStatus
}

// ExitCode is the exit status as a shell gives it: 128+n for death by signal n.
func (e Event) ExitCode() int { return signals.GetExitCode(syscall.WaitStatus(e.Status)) }

// BecomeSubreaper makes the kernel reparent orphaned descendants to curfew, as for PID 1.
func BecomeSubreaper() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// maxReapBatchSize limits one ReapChildren call, so that a burst of exits cannot starve the event
// loop.
const maxReapBatchSize = 1024

// ReapChildren reaps without blocking, and passes each event to handle. It reports
// whether there may be more.
func ReapChildren(handle func(Event)) (more bool) {
	for range maxReapBatchSize {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED|unix.WALL, nil)
		if pid <= 0 {
			return false
		}
		handle(Event{pid, status})
	}
	return true
}
