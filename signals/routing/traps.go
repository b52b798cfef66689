package routing

import (
	"slices"
	"time"

	"curfew/internal/shell"
)

const (
	// trapIdleTimeout is how long a signalled script must run no command of its trap for curfew to
	// conclude that the trap is blocked in wait, or has returned.
	trapIdleTimeout = 200 * time.Millisecond
	// maxGuardingSleep is the longest that a sleep is left to finish if its failure would make the
	// script skip commands, through set -e or &&.
	maxGuardingSleep = 3 * time.Second
)

// mayStopServices reports whether a trap script can be expected to stop its jobs and daemons.
func (m *member) mayStopServices() bool {
	return m.trap.Kills != shell.KillsNothing || m.trap.RunsPrograms
}

// suspendExitTrapScript keeps a script from running its EXIT trap before its foreground work has
// stopped. If it has no foreground app, and the trap stops nothing, its jobs take that place.
func (p *pass) suspendExitTrapScript(m *member) {
	hasForegroundApp := slices.ContainsFunc(p.listEligible(m), func(command *member) bool { return command.isWork() && command.getStage() != stageStore })
	m.waitsForJobs = !hasForegroundApp && m.trap.Kills == shell.KillsNothing && !m.trap.RunsPrograms
	if slices.ContainsFunc(p.listEligible(m), (*member).isWork) {
		p.suspend(m)
	}
}

func (p *pass) scheduleTrapScript(m *member) {
	switch m.phase {
	case phasePending:
		if !p.prepareStopSignal(m) {
			return
		}
		m.wasInLoop = slices.ContainsFunc(p.listEligible(m), func(command *member) bool { return command.isWork() && matchCommand(command).All(isInLoop) })
		p.sendStopSignal(m)
	case phaseSuspended:
		if !p.isUnblocked(m) {
			return
		}
		// At the escalation deadline the trap needs its time, even if the foreground has not exited.
		isForegroundDone := !slices.ContainsFunc(p.listEligible(m), (*member).isWork)
		if (isForegroundDone && !p.updateDrain(m)) || p.Timing.isKillImminent() {
			p.sendStopSignal(m)
		}
	case phaseSignaled:
		p.superviseTrap(m)
	}
	p.scheduleOwned(m)
	if m.phase == phaseSignaled && !slices.ContainsFunc(p.listEligible(m), (*member).isWork) {
		p.endForegroundKeepAlives(m)
	}
}

// isInStartupLoop reports whether m waits for a dependency of a script that has not started its work.
func isInStartupLoop(m *member) bool {
	return matchCommand(m).All(func(command *shell.Command) bool { return command.IsPolling && command.Followup == shell.RealWork })
}

// endForegroundKeepAlives unblocks a trap, which the shell runs only after its foreground command.
func (p *pass) endForegroundKeepAlives(script *member) {
	for _, m := range p.listEligible(script) {
		if m.role != roleKeepAlive {
			continue
		}
		if !isGuarding(m) || getRemainingTime(m.Process) > maxGuardingSleep {
			p.endProcess(m)
		}
	}
}

// isGuarding reports whether the failure of m would make its script skip commands.
func isGuarding(m *member) bool {
	return matchCommand(m).Any(func(command *shell.Command) bool { return command.GuardsNext || m.parent.script.ExitsOnError })
}

func isInLoop(command *shell.Command) bool { return command.InLoop }

// trapActivity describes the members that a signalled trap script owns.
type trapActivity struct {
	runsTrapCommand        bool // A command of the trap is running.
	hasLateChild           bool // It has started another command since the signal.
	hasLateWork            bool
	hasWorkJob             bool // A child from before the signal does work.
	hasOwnWork             bool // Work remains that blocks it, or that it may be stopping.
	hasWorkWithoutListener bool // It may be in the middle of its stop.
}

func (p *pass) observeTrap(script *member) (activity trapActivity) {
	for _, m := range p.owned[script] {
		switch {
		case m.isLate && isTrapCommand(script, m):
			activity.runsTrapCommand = true
		case m.isLate:
			activity.hasLateChild = true
			activity.hasLateWork = activity.hasLateWork || m.isWork()
		case m.isWork():
			activity.hasWorkWithoutListener = activity.hasWorkWithoutListener || !p.Network.isListening(m.listeners)
			activity.hasWorkJob = activity.hasWorkJob || m.isBelow(script)
			activity.hasOwnWork = activity.hasOwnWork || m.blocksOwner || script.mayStopServices()
		}
	}
	return activity
}

// isTrapCommand reports whether the trap may have started m, or the child of script that m is below.
func isTrapCommand(script, m *member) bool {
	for m.parent != nil && m.parent != script && !m.parent.isSubshell {
		m = m.parent
	}
	if script.trap == shell.UnknownTrap || m.isSubshell {
		return script.trap == shell.UnknownTrap || script.trap.RunsPrograms
	}
	inTrap := shell.MatchProcess(script.trap.Commands, listNames(m.Process), m.Args())
	inBody := matchCommand(m)
	return inTrap.IsExact || (!inBody.IsExact && (inTrap.Commands != nil || script.trap.RunsPrograms))
}

// superviseTrap handles the ways in which a script that has had its signal can fail to exit.
func (p *pass) superviseTrap(script *member) {
	activity := p.observeTrap(script)
	isIdle := p.updateIdleTimer(script, !activity.runsTrapCommand && script.exitedJobCount == script.lastExitedJobCount, trapIdleTimeout)
	script.lastExitedJobCount = script.exitedJobCount
	if p.returnsToEndlessLoop(script) {
		p.limitPollInterval(pollForFork)
		if !activity.hasOwnWork && !activity.runsTrapCommand && (activity.hasLateChild || isIdle) {
			p.killProcess(script)
			return
		}
	}
	isWaiting := isIdle && !activity.hasLateWork
	for _, m := range p.owned[script] {
		isListening := m.role == roleService && m.phase == phasePending && p.Network.isListening(m.listeners)
		switch {
		case m.role == roleKeepAlive:
			blocksWait := !m.isLate && !m.blocksOwner && !activity.hasWorkJob // A wait for all jobs includes it.
			blocksExit := m.isLate && !activity.hasOwnWork && getRemainingTime(m.Process) >= longRunningThreshold
			// The pause of a restart loop, whose service has stopped.
			blocksLoopExit := m.isLate && script.wasInLoop && !activity.hasOwnWork && !isGuarding(m) && matchCommand(m).All(isInLoop)
			if isWaiting && (blocksWait || blocksExit || blocksLoopExit) {
				script.wasInLoop = false
				p.endProcess(m)
			}
		case m.isLate: // The script has gone on to start a server.
			m.isReleased = m.isReleased || (isListening && !isTrapCommand(script, m))
		case isListening && p.Timing.isKillImminent():
			m.isReleased = true
		case isWaiting && p.isOmittedByTrap(script, m, activity):
			for ; m != nil && m != script; m = m.parent { // Its wrappers must not start it again.
				m.isReleased = true
			}
		}
	}
}

func (p *pass) returnsToEndlessLoop(script *member) bool {
	if script.trap.Exits || script.script == nil {
		return false
	}
	if script.script.HasEndlessLoop && !script.isSubshell {
		return true
	}
	return slices.ContainsFunc(p.owned[script], func(m *member) bool {
		if m.parent != script || m.isJob {
			return false
		}
		return (m.isLate && isInStartupLoop(m)) || matchCommand(m).All(func(command *shell.Command) bool { return command.InEndlessLoop })
	})
}
