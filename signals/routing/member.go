package routing

import (
	"syscall"
	"time"

	"curfew/internal/procfs"
	"curfew/internal/shell"
)

// role decides how a process is treated in a stop.
type role int

const (
	roleService    role = iota // It gets its stop signal, in order and after its drain.
	roleTask                   // It is left to finish, until the escalation deadline.
	roleWrapper                // It is suspended while the processes below it are signalled directly.
	roleTrapScript             // It gets the signal, and its jobs are left to it.
	roleKeepAlive              // It is signalled when it blocks something, or last.
	roleLogReader              // It is left to reach end of file.
	roleSubprocess             // It is left to its owner.
)

// member is one program that a process of the tree runs: an exec makes a new member.
type member struct {
	*procfs.Process // From the latest snapshot.
	startStack      uint64
	// caughtSIGTERM is from its first snapshot, since many programs restore the default action after one signal.
	caughtSIGTERM bool
	successor     *member // The member that replaced it through exec, or nil.

	position
	classification
	unit
	progress
}

// position is a member's relation to the others. It is kept when the process is reparented.
type position struct {
	parent *member // nil for the main process and for a daemon.
	owner  *member // The service, task, log reader or trap script that it is left to, or nil.

	blocksOwner bool       // It is in the foreground of its owner, whose trap waits for it.
	isJob       bool       // Its parent started it in the background.
	isRun       bool       // It is a once job or a run of cron, or part of one.
	isLate      bool       // It started after its owner was signalled.
	followup    shell.Work // What the scripts above it do after it.
}

// classification is the result of classify.
type classification struct {
	role    role
	program *program
	signal  syscall.Signal // Its stop signal.
	handler handlerKind    // For signal.

	// For a shell.
	isShell        bool
	isSubshell     bool
	isScriptUnread bool
	script         *shell.Script // nil if its text is not available.
	trap           *shell.Trap   // For roleTrapScript.
	// runsExitTrap is true for a script that may run an EXIT trap at once on signal, so it gets
	// signal only after its foreground commands have exited.
	runsExitTrap bool

	relaysOutput bool      // For roleWrapper: it reads what a process below it writes, so it must keep running.
	input        string    // For roleLogReader, and a shell that relaysOutput: the pipe.
	writers      []*member // For roleLogReader.
	services     []*member // For roleTrapScript and a supervisor: those that it owns.
	// inspectedCount is the number of its subprocesses whose descriptors have been read.
	inspectedCount int
}

type phase int

const (
	phasePending   phase = iota
	phaseSuspended       // curfew has sent it SIGSTOP.
	phaseResumed         // A wrapper with no work left below it, which is expected to exit by itself.
	phaseSignaled
	phaseKilled // curfew has sent it SIGKILL in place of a signal that would not end it.
)

// progress is the scheduler's state for a member.
type progress struct {
	phase     phase
	phaseTime time.Duration
	exitTime  time.Duration
	// diedOfSignal is true if it was seen to exit because of its stop signal.
	diedOfSignal bool

	isDirectTarget                     bool           // A stop_target other than auto selected it.
	isReleased                         bool           // Its owner will not signal it, so curfew does.
	isTruncated                        bool           // A log reader that is no longer left to reach end of file.
	waitsForJobs                       bool           // A script whose EXIT trap runs after its jobs, because it has no foreground app.
	isTrapTarget                       bool           // Its owner is a trap script, for which its exit shows progress.
	hasLostReader                      bool           // The log reader of its output has exited before it.
	wasInLoop                          bool           // A trap script whose foreground work was in a loop when it got its signal.
	exitedJobCount, lastExitedJobCount int            // Its targets that exited with no signal from curfew: now, and in the last pass.
	idleTime                           *time.Duration // Since when a timed condition of its role has held.
	truncatedWriter                    *member        // For isTruncated: the writer that waits for it to exit, or nil.

	drain drainState

	// Recomputed in each pass.
	hasWorkBelow bool
}

// isWork reports whether the member does something that the stop waits for.
func (m *member) isWork() bool {
	switch m.role {
	case roleService, roleTask, roleTrapScript:
		return true
	case roleLogReader:
		return m.hasNoWriter()
	}
	return false
}

func (m *member) isSupervisor() bool {
	return m.role == roleService && m.program.kind == kindSupervisor && !m.isDirectTarget
}

// ownsSubprocesses reports whether the processes below m are left to it without being classified.
func (m *member) ownsSubprocesses() bool {
	return !m.exited && (m.role == roleTask || m.role == roleLogReader || (m.role == roleService && !m.isSupervisor()))
}

// findLiveOwner returns the nearest owner that has not exited, and whether m blocks it.
func (m *member) findLiveOwner() (owner *member, blocksOwner bool) {
	for m.owner != nil && m.owner.exited {
		m = m.owner
	}
	return m.owner, m.blocksOwner
}

// isBelow reports whether m is ancestor or its descendant.
func (m *member) isBelow(ancestor *member) bool {
	for ; m != nil; m = m.parent {
		if m == ancestor {
			return true
		}
	}
	return false
}

// hasRunExec compares what a program cannot change: servers rewrite their name and arguments.
func (m *member) hasRunExec(p *procfs.Process) bool {
	if m.startStack != 0 && p.StartStack != 0 {
		return m.startStack != p.StartStack
	}
	return m.isShell && len(p.Args()) > 0 && !isShell(p)
}

// getLatest returns the member for the program that m's process runs now.
func (m *member) getLatest() *member {
	for m.successor != nil {
		m = m.successor
	}
	return m
}

func (m *member) markExited(now time.Duration) {
	if m.exited {
		return
	}
	m.exited = true
	m.exitTime = now
	if m.isTrapTarget && m.phase == phasePending {
		m.owner.exitedJobCount++
	}
}

func newMember(p *procfs.Process) *member {
	return &member{Process: p, startStack: p.StartStack, caughtSIGTERM: p.MasksUnknown || p.Disposition(syscall.SIGTERM) != procfs.Default}
}
