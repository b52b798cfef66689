package eventloop

import (
	"time"

	"curfew/reap"
	"curfew/supervise"
)

// A SIGCHLD costs a Go program several thread switches. After burstThreshold orphans, each within
// burstPollInterval of the last, the loop disables SIGCHLD and polls at that interval until it
// finds no orphan.
const (
	burstThreshold    = 32
	burstPollInterval = 2 * time.Millisecond
)

// reaper is the loop's state for collecting exits.
type reaper struct {
	nextReapTime   time.Duration // When to reap without a SIGCHLD.
	burstLength    int
	lastOrphanTime time.Duration
	enableSIGCHLD  func() // Not nil during a burst.
}

func (l *loop) reapChildren() {
	now := l.clock.now()
	previousLength := l.burstLength
	mayHaveMore := reap.ReapChildren(l.dispatchWaitEvent)
	foundOrphans := l.burstLength > previousLength
	switch {
	case foundOrphans && l.enableSIGCHLD == nil:
		l.detectExitBurst(now)
	case !foundOrphans && l.enableSIGCHLD != nil:
		l.enableSIGCHLD()
		l.enableSIGCHLD = nil
		l.burstLength = 0
		mayHaveMore = true // A child may have exited just before SIGCHLD was enabled.
	}
	switch {
	case mayHaveMore:
		l.nextReapTime = now
	case l.enableSIGCHLD != nil:
		l.nextReapTime = now + burstPollInterval
	default:
		l.nextReapTime = supervise.NoDeadline
	}
}

func (l *loop) detectExitBurst(now time.Duration) {
	if now-l.lastOrphanTime > burstPollInterval {
		l.burstLength = 0
	}
	l.lastOrphanTime = now
	if l.burstLength >= burstThreshold {
		l.enableSIGCHLD = l.Receiver.DisableSIGCHLD()
	}
}

func (l *loop) dispatchWaitEvent(event reap.Event) {
	if event.Status.Stopped() {
		l.handleChildSuspension(event)
		return
	}
	if event.PID == l.commandPID {
		l.terminal.RestoreForeground() // Ctrl-C must reach curfew while the command's descendants run.
	}
	tree, wasRoot := l.tracker.RemoveProcess(event.PID)
	if tree != nil {
		l.supervisor.HandleExit(tree, wasRoot, event)
		l.handleAuxiliaryExit(event)
		return
	}
	l.burstLength++
	if l.cfg.ReportOrphans {
		l.logWarning("reaped an orphan (pid %d)", event.PID)
	}
}
