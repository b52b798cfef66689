package routing

import (
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"curfew/internal/procfs"
	"curfew/signals"
)

const (
	// The values of Result.MaxPollInterval.
	pollForExec  = 100 * time.Millisecond // Only an exit that curfew reaps, or an exec, can change anything.
	pollForEvent = 10 * time.Millisecond
	pollForFork  = 2 * time.Millisecond // A script is about to restart a service.

	// suspendTimeout bounds the wait for a wrapper to act on SIGSTOP.
	suspendTimeout = 100 * time.Millisecond
	// writerSignalDelay is how long a writer's signal waits for the readers of its output to stop.
	writerSignalDelay = time.Second
	// readerEOFTimeout is the time to reach end of file, for a reader whose writers exit after the
	// escalation deadline.
	readerEOFTimeout = 2 * time.Second
	// listenerCloseTimeout is how long a server may keep listening after a stop signal.
	listenerCloseTimeout = time.Second
)

// pass schedules the signals for one snapshot.
type pass struct {
	*Stop
	Input
	result           Result
	isEscalationPass bool // It is the first pass after the escalation deadline.
	hasWork          bool
	owned            map[*member][]*member // The live members by their live owner, and under nil those with none.
}

func (p *pass) schedule() {
	p.result.MaxPollInterval = pollForExec
	p.indexMembers()
	p.updateHeldPipes()
	hasDirectTarget := slices.ContainsFunc(p.live, func(m *member) bool { return m.isDirectTarget })
	if !hasDirectTarget || p.Timing.isKillImminent() {
		p.scheduleOwned(nil)
	}
	for _, m := range p.live {
		if m.Stopped && m.phase != phaseSuspended && m.phase != phaseKilled { // A suspended process cannot act on any signal.
			p.deliver(m.Process, unix.SIGCONT)
		}
		isReapedByCurfew := m.parent == nil || m.parent.exited
		if !hasDirectTarget && m.role != roleSubprocess && (m.phase != phaseSignaled || !isReapedByCurfew) {
			p.limitPollInterval(pollForEvent)
		}
	}
}

func (p *pass) limitPollInterval(interval time.Duration) {
	p.result.MaxPollInterval = min(p.result.MaxPollInterval, interval)
}

func (p *pass) indexMembers() {
	p.owned = map[*member][]*member{}
	for _, m := range p.live {
		m.hasWorkBelow = false
	}
	for _, m := range p.live {
		if m.role == roleSubprocess {
			continue
		}
		owner, _ := m.findLiveOwner()
		p.owned[owner] = append(p.owned[owner], m)
		for _, listener := range m.listeners {
			if listener.IsTCP() {
				p.ports[listener.Local.Port()] = true
			}
		}
		if m.isWork() {
			p.hasWork = true
			for ancestor := m.parent; ancestor != nil; ancestor = ancestor.parent {
				ancestor.getLatest().hasWorkBelow = true
			}
		}
	}
}

// listEligible returns the members of owner that curfew signals itself.
func (p *pass) listEligible(owner *member) []*member {
	if owner == nil {
		return p.owned[nil]
	}
	return slices.DeleteFunc(slices.Clone(p.owned[owner]), func(m *member) bool { return !isLeftToCurfew(m, owner) })
}

func isLeftToCurfew(m, owner *member) bool {
	for ancestor := m; ancestor != nil && ancestor != owner; ancestor = ancestor.parent {
		if ancestor.isReleased {
			return true
		}
	}
	_, blocksOwner := m.findLiveOwner()
	return !m.isLate && (blocksOwner || (owner.waitsForJobs && m.getStage() != stageStore))
}

// scheduleOwned schedules the eligible members of owner, or for nil, those that have no owner.
// Wrappers come first, so that none of them sees a process below it exit.
func (p *pass) scheduleOwned(owner *member) {
	eligible := p.listEligible(owner)
	for _, m := range eligible {
		switch {
		case m.role == roleWrapper:
			p.scheduleWrapper(m)
		case m.runsExitTrap && m.phase == phasePending:
			p.suspendExitTrapScript(m)
		}
	}
	p.orderMembers(eligible, owner)
	isReady := !slices.ContainsFunc(eligible, p.isBeingSuspended) || p.Timing.isKillImminent()
	for _, m := range eligible {
		switch {
		case !isReady:
		case m.role == roleTrapScript:
			p.scheduleTrapScript(m)
		case m.isSupervisor():
			p.scheduleSupervisor(m)
		case m.role == roleService && m.phase == phasePending && !m.isDirectTarget && p.prepareStopSignal(m) && !p.truncateReaders(m):
			p.sendStopSignal(m)
		case m.role == roleLogReader:
			p.scheduleLogReader(m)
		case m.role == roleKeepAlive && owner == nil:
			// A tail that is still running is copying the last lines of the log.
			if (!p.hasWork && (!m.Running || p.updateIdleTimer(m, true, suspendTimeout))) || p.Timing.Now >= p.Timing.KillDeadline {
				p.endProcess(m)
			}
		}
	}
}

// isBeingSuspended reports whether m could still reap a child, and so hide its exit status.
func (p *pass) isBeingSuspended(m *member) bool {
	return m.phase == phaseSuspended && !m.Stopped && p.Timing.Now < m.phaseTime+suspendTimeout
}

// orderMembers orders the members that do work, unless no member has joined them since the last time.
func (p *pass) orderMembers(members []*member, owner *member) {
	var units []*unit
	isOrdered := true
	for _, m := range members {
		if m.isWork() {
			units = append(units, &m.unit)
			isOrdered = isOrdered && m.peers != nil && m.peers.owner == owner
		}
	}
	if isOrdered {
		return
	}
	orderUnits(units, p.Network)
	peers := &peerSet{owner}
	for _, u := range units {
		u.peers = peers
	}
}

// isUnblocked reports whether the order lets the stop of m begin.
func (p *pass) isUnblocked(m *member) bool {
	return p.Timing.isKillImminent() || (!m.isBlocked(p.Timing) && !p.summary.isBlocked(p.Timing))
}

// prepareStopSignal advances the drain of a service or a trap script, and reports whether its stop signal is due.
func (p *pass) prepareStopSignal(m *member) (isDue bool) {
	return p.isUnblocked(m) && !p.mayBeStopping(m) && !p.updateDrain(m)
}

// truncateReaders handles a writer that its signal would interrupt. The readers of its output stop
// first, so that the upload in "dump | upload" does not take a truncated stream for a complete one.
func (p *pass) truncateReaders(writer *member) (isWaiting bool) {
	if writer.handler != handlerNone || len(writer.listeners) > 0 || p.Timing.Now >= p.Timing.KillDeadline {
		return false
	}
	isOtherWork := func(other *member) bool { return other != writer && !other.exited && other.isWork() }
	hasLiveReader := false
	for _, reader := range p.live {
		if reader.role == roleLogReader && slices.Contains(reader.writers, writer) && !slices.ContainsFunc(reader.writers, isOtherWork) {
			reader.isTruncated = true
			reader.truncatedWriter = writer
			p.sentSignals |= signals.NewSet(unix.SIGPIPE)
		}
		hasLiveReader = hasLiveReader || reader.truncatedWriter == writer
	}
	return hasLiveReader && !p.updateIdleTimer(writer, true, writerSignalDelay)
}

// scheduleLogReader ends the wait for a reader that outlasts both its writers and the escalation deadline.
func (p *pass) scheduleLogReader(m *member) {
	hasTimedOut := p.updateIdleTimer(m, m.hasNoWriter(), readerEOFTimeout)
	if p.Timing.isEscalated() && m.hasNoWriter() && (hasTimedOut || *m.idleTime < p.Timing.EscalationDeadline) {
		m.isTruncated = true
	}
}

// updateIdleTimer reports whether condition has held in every pass for the given duration. Each member
// has one such timer.
func (p *pass) updateIdleTimer(m *member, condition bool, duration time.Duration) (hasExpired bool) {
	if !condition {
		m.idleTime = nil
		return false
	}
	if m.idleTime == nil {
		m.idleTime = new(p.Timing.Now)
	}
	return p.Timing.Now >= *m.idleTime+duration
}

func (p *pass) setPhase(m *member, next phase) {
	m.phase = next
	m.phaseTime = p.Timing.Now
	m.idleTime = nil
}

func (p *pass) deliver(process *procfs.Process, sig syscall.Signal) {
	p.result.Deliveries = append(p.result.Deliveries, Delivery{Process: process, Signal: sig})
}

// recordStopSignal must accompany the delivery of each stop signal.
func (p *pass) recordStopSignal(sig syscall.Signal, isProgram bool) {
	p.sentSignals |= signals.NewSet(sig)
	if !p.programSignaled {
		p.firstSignal = sig
		p.programSignaled = isProgram
	}
}

func (p *pass) sendStopSignal(m *member) {
	isEscalated := m.isWork() && (p.isEscalationPass || (m.isTruncated && p.Timing.isEscalated()))
	p.result.Deliveries = append(p.result.Deliveries, Delivery{m.Process, m.signal, isEscalated})
	p.recordStopSignal(m.signal, !m.isShell && m.role != roleWrapper)
	p.resume(m)
	p.setPhase(m, phaseSignaled)
}

// endProcess signals a wrapper or keep-alive. It does no work, so it is killed if the signal would not end it.
func (p *pass) endProcess(m *member) {
	if m.phase >= phaseSignaled {
		return
	}
	if m.Disposition(m.signal) != procfs.Ignored && !m.program.survivesSignal {
		p.sendStopSignal(m)
		return
	}
	p.deliver(m.Process, m.signal)
	p.recordStopSignal(m.signal, false)
	p.killProcess(m)
}

func (p *pass) killProcess(m *member) {
	p.deliver(m.Process, unix.SIGKILL)
	p.setPhase(m, phaseKilled)
}

func (p *pass) suspend(m *member) {
	p.deliver(m.Process, unix.SIGSTOP)
	p.setPhase(m, phaseSuspended)
	if m.isShell {
		for _, pipe := range listCapturePipes(m) {
			p.result.DiscardedPipes = append(p.result.DiscardedPipes, Pipe{m.Process, pipe})
		}
	}
}

func (p *pass) resume(m *member) {
	if m.phase == phaseSuspended {
		p.deliver(m.Process, unix.SIGCONT)
		m.Stopped = false
	}
}
