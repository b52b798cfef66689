package routing

import "curfew/internal/shell"

// mayBeStopping reports whether m may have had a stop signal from its owner, and so must wait.
// Many programs take a second signal as an order to exit at once.
func (p *pass) mayBeStopping(m *member) bool {
	isSecondSignalHarmless := m.handler == handlerNone && !m.caughtSIGTERM // The first would have ended it.
	if p.Timing.isKillImminent() || isSecondSignalHarmless || m.program.kind == kindHelper || !hasSignaledOwner(m) {
		return false
	}
	hadListener := len(m.listeners) > 0
	if hadListener && !p.Network.isListening(m.listeners) {
		return true
	}
	if p.Timing.isEscalated() || !m.owner.exited || !mayHaveForwarded(m.owner, m) {
		return false
	}
	isCertain := m.owner.isSupervisor() && m.parent == m.owner
	return isCertain || !hadListener || p.Timing.Now < m.owner.exitTime+listenerCloseTimeout
}

func hasSignaledOwner(m *member) bool {
	for owner := m.owner; owner != nil; owner = owner.owner {
		if owner.phase >= phaseSignaled {
			return true
		}
	}
	return false
}

// mayHaveForwarded reports whether owner may have signalled m before it exited.
func mayHaveForwarded(owner, m *member) bool {
	switch getKillScope(owner) {
	case shell.KillsNothing:
		return false
	case shell.KillsAny:
		return true
	case shell.KillsJobs:
		if !m.isBelow(owner) || owner.hasStoppedAllTargets() {
			return false
		}
	}
	if owner.role != roleTrapScript && m.parent == owner && m.isJob { // The owner inherited it, and does not know of it.
		return false
	}
	for between := m.parent; between != nil && between != owner; between = between.parent {
		if !between.caughtSIGTERM { // It would die of the signal.
			return false
		}
	}
	return !m.blocksOwner && !m.isLate
}

func getKillScope(owner *member) shell.KillScope {
	switch {
	case owner.role == roleTrapScript:
		return owner.trap.Kills
	case owner.handler == handlerNone || owner.diedOfSignal:
		return shell.KillsNothing
	case owner.program.signalsGroups:
		return shell.KillsAny
	}
	return shell.KillsPIDs
}
