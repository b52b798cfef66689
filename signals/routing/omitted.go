package routing

import "curfew/internal/shell"

// This file decides which jobs a trap leaves without a stop request, so that curfew must signal them.

// isTrapTarget reports whether the exit of m can be the effect of its owner's trap.
func isTrapTarget(m *member) bool {
	script := m.owner
	switch {
	case script == nil || script.role != roleTrapScript || m.isLate:
		return false
	case script.trap.Kills == shell.KillsJobs:
		return m.isJob && m.parent == script && script.trap.MayKill(matchCommand(m))
	}
	return m.isWork() && !m.blocksOwner
}

// hasStoppedAllTargets reports whether as many jobs have exited as the script's kill commands name by $!.
func (m *member) hasStoppedAllTargets() bool {
	return m.trap.Kills == shell.KillsJobs && m.exitedJobCount >= m.trap.JobCount
}

// isOmittedByTrap is called only while the script is idle after its signal.
func (p *pass) isOmittedByTrap(script, m *member, activity trapActivity) bool {
	trap := script.trap
	switch {
	case trap.IsInert: // The script may be waiting on purpose for a job that a signal would interrupt.
		return p.Timing.isEscalated() || (m.isWork() && (m.handler != handlerNone || len(m.listeners) > 0))
	case script.hasStoppedAllTargets() && !trap.RunsPrograms:
		return true
	case m.hasLostReader && !trap.SelectsProcesses: // $! is the last stage of a pipeline.
		return true
	case !m.isWork() || activity.hasWorkWithoutListener || p.Timing.Now < *script.idleTime+listenerCloseTimeout:
		return false
	case trap.Kills == shell.KillsNothing: // Every job is still listening, so none has acted on a request.
		return script.exitedJobCount > 0 || p.Timing.Now >= p.Timing.ShortDeadline
	}
	return trap.Kills == shell.KillsPIDs && trap.JobCount > 0 && script.exitedJobCount >= trap.JobCount
}
