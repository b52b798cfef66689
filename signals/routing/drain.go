package routing

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"curfew/internal/sockdiag"
)

// DrainMode decides how long a stop signal waits for the requests in flight.
type DrainMode int

const (
	DrainAuto   DrainMode = iota // By what the process does on its signal.
	DrainAlways                  // As for a process that drops its requests.
	DrainNever
)

// drainState is the progress of one member's drain.
type drainState struct {
	// initialRequests are those that were in flight when the drain began and still are, by socket cookie.
	initialRequests map[uint64]*sockdiag.Socket
	requestCount    int // In flight at the last check.
}

// getDrainNeed returns the effect of sig on a service's requests.
func (m *member) getDrainNeed(sig syscall.Signal) drainNeed {
	switch {
	case m.program.signal == sig:
		return m.program.drain
	case m.program.signal != 0 || m.handler == handlerNone:
		return dropsRequests
	}
	return mayDropRequests
}

// planDrain returns the listeners whose requests m's stop signal puts at risk, and the risk.
func planDrain(m *member) (listeners []*sockdiag.Socket, need drainNeed) {
	if m.role == roleService && !m.isSupervisor() {
		return m.listeners, m.getDrainNeed(m.signal)
	}
	if m.role == roleTrapScript && !m.mayStopServices() {
		return nil, finishesRequests
	}
	services := slices.DeleteFunc(slices.Clone(m.services), func(service *member) bool { return service.exited })
	if len(services) == 1 {
		need = finishesRequests
	}
	for _, service := range services {
		if service.owner == m && service.blocksOwner { // It has a drain of its own.
			continue
		}
		listeners = append(listeners, service.listeners...)
		// Several services may be signalled at once, so even one that drains can lose a dependency.
		if serviceNeed := service.getDrainNeed(unix.SIGTERM); len(services) == 1 || (serviceNeed == dropsRequests && service.getStage() != stageStore) {
			need = serviceNeed
		}
	}
	return listeners, need
}

// listRequests returns the connections to listeners that have a request in flight, and the number
// of requests. A connection between two processes of u is not a request.
func listRequests(u *unit, listeners []*sockdiag.Socket, network *Network) (requests []*sockdiag.Socket, count int) {
	for _, accepted := range network.listAccepted(listeners) {
		if accepted.HasRequestInFlight() && !u.sockets[network.findClientInode(accepted)] {
			requests = append(requests, accepted)
		}
	}
	count = len(requests)
	for _, listener := range listeners {
		// The accept queue of a TCP listener appears among the connections.
		if current := network.getListeners()[listener.Inode]; current != nil && !current.IsTCP() {
			count += int(current.ReceiveQueue)
		}
	}
	return requests, count
}

// applyDrainMode overrides the need of a process with the child's setting.
func (s *Stop) applyDrainMode(need drainNeed) drainNeed {
	switch {
	case s.options.Drain == DrainNever || s.options.IsImmediate:
		return finishesRequests
	case s.options.Drain == DrainAlways:
		return dropsRequests
	}
	return need
}

// updateDrain records m's requests in flight, and reports whether its stop signal has to wait for them.
func (p *pass) updateDrain(m *member) (isWaiting bool) {
	listeners, ownNeed := planDrain(m)
	need := p.applyDrainMode(ownNeed)
	if need == finishesRequests && ownNeed == finishesRequests {
		return false
	}
	requests, count := listRequests(&m.unit, listeners, p.Network)
	isFirstCheck := m.drain.initialRequests == nil
	m.drain.update(requests, count, m.getStage() == stageStore)
	if count == 0 || need == finishesRequests || p.Timing.isEscalated() {
		return false
	}
	isWaiting = p.Timing.Now < p.Timing.ShortDeadline || (need == dropsRequests && len(m.drain.initialRequests) > 0)
	if isWaiting && isFirstCheck {
		p.result.Drains = append(p.result.Drains, Drain{m.Process, m.signal, count})
	}
	return isWaiting
}

// update records the requests in flight. The Unix connections of a store are mostly idle, and
// look the same as active ones, so they are never initial requests.
func (d *drainState) update(requests []*sockdiag.Socket, count int, isStore bool) {
	remaining := map[uint64]*sockdiag.Socket{}
	for _, request := range requests {
		initial := d.initialRequests[request.Cookie]
		switch {
		case d.initialRequests == nil && (request.IsTCP() || !isStore):
			remaining[request.Cookie] = request
		case initial == nil:
		case request.BytesSent > initial.BytesSent && request.BytesReceived > initial.BytesReceived:
			// It was answered, and this is a later request on the same connection.
		default:
			remaining[request.Cookie] = initial
		}
	}
	d.initialRequests = remaining
	d.requestCount = count
}
