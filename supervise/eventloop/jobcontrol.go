package eventloop

import (
	"os"
	"slices"
	"syscall"
	"time"

	"curfew/internal/config"
	"curfew/internal/logs"
	"curfew/internal/tty"
	"curfew/reap"
	"curfew/signals"
	"curfew/supervise"
)

const (
	// duplicateSIGINTWindow is the time after a Ctrl-C in which another SIGINT is ignored: a wrapper
	// in curfew's process group, such as npm, receives the Ctrl-C too and forwards it.
	duplicateSIGINTWindow = 250 * time.Millisecond
	// minSuspendDuration separates a suspension from one that the kernel discarded.
	minSuspendDuration = 5 * time.Millisecond
)

// jobControl is the loop's state for the terminal.
type jobControl struct {
	terminal      *tty.Terminal
	commandPID    int            // The pid and process group of the child in curfew's session.
	interruptTime *time.Duration // Of the first Ctrl-C.
}

// handleSignal handles the signals that the terminal or curfew itself caused, and gives the rest
// to the supervisor.
func (l *loop) handleSignal(received os.Signal) {
	sig := received.(syscall.Signal)
	switch {
	case sig == syscall.SIGPIPE && (l.hasListener() || logs.IsOutputClosed()):
		// It may come from one of curfew's own writes.
	case (sig == syscall.SIGHUP || sig == syscall.SIGCONT) && l.terminal.HasHungUp(): // A hangup sends both.
		if !l.Receiver.SIGHUPIgnored {
			l.supervisor.Shutdown(supervise.CauseHangup)
		}
	case sig == syscall.SIGINT && l.cfg.StopOn.Has(sig) && l.terminal.IsInForeground():
		l.handleInterrupt()
	case sig == syscall.SIGTSTP && l.terminal.IsInForeground() && !l.cfg.SuspendOnJobControl:
		l.suspendJob(sig)
	case sig == syscall.SIGWINCH && l.terminal.UpdateSize():
		l.log.Resize()
		l.supervisor.HandleResize()
	default:
		l.supervisor.HandleSignal(sig)
		if l.cfg.SuspendOnJobControl && signals.Suspending.Has(sig) {
			l.suspendSelf(syscall.SIGSTOP)
		}
	}
}

func (l *loop) handleInterrupt() {
	neverKills := slices.ContainsFunc(l.cfg.Children, func(child *config.Child) bool { return child.TimeoutStart == config.AtMainExit })
	switch {
	case l.interruptTime == nil || !l.supervisor.IsShuttingDown() || neverKills:
		l.interruptTime = new(l.clock.now())
		if !l.cfg.QuietLifecycle {
			l.log.ClearEcho()
		}
		l.supervisor.HandleInterrupt()
		l.logLifecycle("press Ctrl-C again to kill everything")
	case syscall.Getpgrp() == os.Getpid() || l.clock.now()-*l.interruptTime > duplicateSIGINTWindow:
		l.log.ClearEcho()
		l.supervisor.KillAll(supervise.KillOnSecondInterrupt)
	}
}

// suspendJob suspends the children and curfew as one job, until a shell continues it.
func (l *loop) suspendJob(sig syscall.Signal) {
	wasForeground := l.terminal.RestoreForeground()
	if l.cfg.SuspendGroupOnly {
		l.signalCommandGroup(sig)
	} else {
		l.supervisor.SignalAllProcesses(syscall.SIGSTOP) // SIGTSTP has no effect in an orphaned process group.
	}
	duration := l.suspendSelf(sig)
	needsTerminal := sig != syscall.SIGTSTP
	hasTerminal := (wasForeground || needsTerminal) && l.terminal.SetForegroundGroup(l.commandPID)
	switch {
	case !l.cfg.SuspendGroupOnly:
		l.supervisor.SignalAllProcesses(syscall.SIGCONT)
	case needsTerminal && !hasTerminal && duration < minSuspendDuration:
		// No shell can give it the terminal, so it would be suspended again at once.
	default:
		l.signalCommandGroup(syscall.SIGCONT)
	}
}

func (l *loop) suspendSelf(sig syscall.Signal) (duration time.Duration) {
	startTime := l.clock.now()
	tty.Suspend(sig)
	duration = l.clock.now() - startTime
	l.clock.subtractFreeze(startTime, l.getPlatformDeadline())
	return duration
}

func (l *loop) signalCommandGroup(sig syscall.Signal) {
	if l.commandPID != 0 {
		_ = syscall.Kill(-l.commandPID, sig) // The group may be empty.
	}
}

// handleChildSuspension is called when one of curfew's direct children is stopped by a signal.
func (l *loop) handleChildSuspension(event reap.Event) {
	sig := event.Status.StopSignal()
	if l.terminal == nil || sig == syscall.SIGSTOP {
		return
	}
	if group, _ := syscall.Getpgid(event.PID); group != l.commandPID {
		return
	}
	if sig != syscall.SIGTSTP && l.terminal.SetForegroundGroup(l.commandPID) { // It tried to use the terminal.
		l.signalCommandGroup(syscall.SIGCONT)
	} else {
		l.suspendJob(sig)
	}
}
