package routing

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"curfew/internal/shell"
	"curfew/signals"
)

// maxDropDelay is the time from its signal within which a process's death has dropped its
// requests. One that dies later has drained them and then raised the signal again.
const maxDropDelay = time.Second

// Exit is the meaning of a process's exit during a stop.
type Exit struct {
	Code               int  // As a shell reports it: 128+n for death by signal n.
	CausedByStopSignal bool // It died of its stop signal, or exited with the code for that.
	// IsWork is true if a failure of this process is a failure of the child.
	IsWork          bool
	DroppedRequests *Drain // Not nil if it died with requests in flight.
}

// RecordExit interprets the wait status of a process of the tree. It may be called again for the
// same process, as when a zombie that was seen in a snapshot is reaped.
func (s *Stop) RecordExit(pid int, status syscall.WaitStatus, now time.Duration) (exit Exit) {
	exit.Code = signals.GetExitCode(status)
	stopSignals := s.sentSignals | signals.NewSet(unix.SIGTERM) // A wrapper may be reporting any of them.
	m := s.members[pid]
	if m != nil && m.phase >= phaseSignaled && m.role != roleWrapper && m.role != roleTrapScript {
		stopSignals = signals.NewSet(m.signal) | (s.sentSignals & signals.NewSet(unix.SIGPIPE))
	}
	exit.CausedByStopSignal = stopSignals.Has(signals.FromExitCode(exit.Code))
	if m == nil {
		return exit
	}
	// The status of the work below a suspended launcher is recorded from its zombie.
	isLauncherFailure := m.phase == phaseSignaled && m.role == roleWrapper && m.program.kind == kindLauncher && !m.relaysOutput
	if m.phase == phaseSignaled && exit.Code == m.program.stopExitCode {
		exit.Code = 0
	}
	if exit.Code != 0 && (m.phase == phaseKilled || isLauncherFailure) {
		exit.Code = signals.ToExitCode(unix.SIGTERM)
		exit.CausedByStopSignal = true
	}
	m.diedOfSignal = exit.CausedByStopSignal
	owner, _ := m.findLiveOwner()
	isCurfewsConcern := owner == nil || m.phase >= phaseSignaled
	isProbe := m.role == roleTask && matchCommand(m).All(func(command *shell.Command) bool { return command.IsPolling }) // Its loop expects failures.
	exit.IsWork = m.isDirectTarget || (isCurfewsConcern && m.isWork() && m.program.kind != kindHelper && !isProbe)
	if m.drain.requestCount > 0 && status.Signaled() && m.role == roleService && m.phase == phaseSignaled && now-m.phaseTime < maxDropDelay {
		exit.DroppedRequests = &Drain{m.Process, m.signal, m.drain.requestCount}
	}
	m.drain.requestCount = 0
	return exit
}

// IsTarget reports whether the exit of pid can make a signal due.
func (s *Stop) IsTarget(pid int) bool {
	return s.members[pid] != nil && s.members[pid].role != roleSubprocess
}
