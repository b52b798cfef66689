package supervise

import (
	"cmp"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"curfew/internal/procfs"
	"curfew/reap"
	"curfew/signals"
	"curfew/signals/routing"
)

var (
	killedStatus      = signals.ToExitCode(syscall.SIGKILL)
	interruptedStatus = signals.ToExitCode(syscall.SIGTERM)
)

// processExit is the exit of one process.
type processExit struct {
	code               int  // 0 for a code in OKExit too.
	causedByStopSignal bool // Death by its stop signal n, or the exit code 128+n.
	countsAsSuccess    bool // causedByStopSignal, in a child that may be interrupted.
}

// exitSummary accumulates the status of one execution.
type exitSummary struct {
	primary        processExit // Of the main process, or the last followed process.
	firstFailure   int         // The first code that was neither 0 nor caused by a stop signal.
	mainExitedZero bool
	killed         bool
	failedCheck    bool // It was stopped for a failed probe or for its timeout.
}

func (s *exitSummary) recordPrimary(exit processExit) {
	s.primary = exit
	s.recordSecondary(exit)
}

func (s *exitSummary) recordSecondary(exit processExit) {
	if !exit.causedByStopSignal && !s.killed {
		s.firstFailure = cmp.Or(s.firstFailure, exit.code)
	}
}

func (c *child) computeStatus(e *execution) int {
	summary := &e.summary
	switch {
	case c.MainStatusOnly, summary.primary.code != 0 && !summary.primary.causedByStopSignal:
		return summary.primary.code
	case summary.killed:
		return killedStatus
	case summary.firstFailure != 0:
		return summary.firstFailure
	case summary.primary.code != 0 && !summary.primary.countsAsSuccess:
		return summary.primary.code
	case summary.failedCheck:
		return 1
	}
	return 0
}

// classifyExit also reports whether the process did the child's work during a stop.
func (s *Supervisor) classifyExit(c *child, event reap.Event) (exit processExit, isWork bool) {
	// Some platforms send SIGTERM to every process themselves.
	routed := routing.Exit{Code: event.ExitCode(), CausedByStopSignal: s.shutdown != nil && event.ExitCode() == interruptedStatus}
	if stop := c.execution.stop; stop != nil {
		routed = stop.router.RecordExit(event.PID, syscall.WaitStatus(event.Status), s.now)
	}
	if routed.DroppedRequests != nil {
		s.system.Emit(RequestsDropped{c.Child, *routed.DroppedRequests})
	}
	if slices.Contains(c.OKExit, routed.Code) {
		return processExit{}, routed.IsWork
	}
	return processExit{routed.Code, routed.CausedByStopSignal, routed.CausedByStopSignal && !c.MustComplete}, routed.IsWork
}

// recordZombies records the exits that a suspended wrapper has not reaped, and may never report.
func (s *Supervisor) recordZombies(c *child, roots []*procfs.Process) {
	for p := range procfs.Walk(roots) {
		if p.Exiting && p.ExitStatus != 0 && !slices.Contains(roots, p) {
			if exit, isWork := s.classifyExit(c, reap.Event{PID: p.PID, Status: unix.WaitStatus(p.ExitStatus)}); isWork {
				c.execution.recordWorkExit(exit)
			}
		}
	}
}

// ExitStatus returns curfew's exit status. The shutdown must be complete.
func (s *Supervisor) ExitStatus() int {
	switch sd := s.shutdown; {
	case sd.cause == CauseNothingToRun:
		return 0
	case sd.cause == CauseChildExit && sd.exitedChild.status != 0:
		return sd.exitedChild.status
	}
	var firstFailed *child
	for _, c := range s.children {
		isEarlierOptionalFailure := !c.isEssential() && c.exitSequence <= s.shutdown.exitCount
		if c.status != 0 && !isEarlierOptionalFailure && c.Schedule == nil && (firstFailed == nil || c.exitSequence < firstFailed.exitSequence) {
			firstFailed = c
		}
	}
	if firstFailed == nil {
		return 0
	}
	return firstFailed.status
}
