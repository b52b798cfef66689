package supervise

import (
	"slices"
	"time"

	"curfew/internal/procfs"
	"curfew/internal/sockdiag"
	"curfew/signals/routing"
)

const (
	// trafficIdleTimeout is the time without a new connection or request that ends an automatic delay.
	trafficIdleTimeout  = 2 * time.Second
	trafficPollInterval = 50 * time.Millisecond
)

// stopDelay is the time for which the children keep serving after a shutdown request.
type stopDelay struct {
	deadline time.Duration // After the delay, the time at which it ended.

	// For an automatic delay.
	listeners       []*sockdiag.Socket
	lastTrafficTime time.Duration
	nextPollTime    time.Duration
	// A health check is in System.CountInboundConnections until curfew accepts it, so an increase
	// counts as traffic only if the next poll confirms it.
	confirmedCount, previousCount int
}

// newStopDelay returns the delay of a shutdown that begins now.
func (s *Supervisor) newStopDelay(sd *shutdown) stopDelay {
	delay := stopDelay{deadline: s.now, nextPollTime: NoDeadline}
	if !sd.cause.isExternal() || !s.anyChildWasReady {
		return delay
	}
	if s.cfg.IsStopDelayAuto {
		if sd.cause == CauseInterrupt {
			return delay
		}
		if delay.listeners = s.listOutwardListeners(); delay.listeners == nil {
			return delay
		}
		delay.lastTrafficTime = s.now
		delay.nextPollTime = s.now + trafficPollInterval
		delay.confirmedCount = s.system.CountInboundConnections()
		delay.previousCount = delay.confirmedCount
	}
	delay.deadline += sd.budget.ComputeMaxStopDelay(s.cfg)
	return delay
}

func (s *Supervisor) listOutwardListeners() []*sockdiag.Socket {
	var roots []*procfs.Process
	for _, c := range s.children {
		if c.execution != nil {
			roots = append(roots, s.readRoots(c.execution.tree)...)
		}
	}
	isInternal := func(listener *sockdiag.Socket) bool {
		return !listener.ListensOutward() || listener.Local.Port() == s.healthPort
	}
	if listeners := slices.DeleteFunc(routing.ListListeners(roots, s.getNetwork()), isInternal); len(listeners) > 0 {
		return listeners
	}
	return nil
}

// pollTraffic ends an automatic delay when the traffic has ended. A connection that its client
// has closed leaves no row in the socket table, so the kernel's count of connections is needed too.
func (s *Supervisor) pollTraffic(delay *stopDelay) {
	count := s.system.CountInboundConnections()
	if confirmed := min(count, delay.previousCount); confirmed > delay.confirmedCount {
		delay.confirmedCount = confirmed
		delay.lastTrafficTime = max(delay.lastTrafficTime, s.now-trafficPollInterval)
	}
	delay.previousCount = count
	if idleTime, ok := s.getNetwork().FindIdleTime(delay.listeners); ok {
		delay.lastTrafficTime = max(delay.lastTrafficTime, s.now-idleTime)
	}
	if s.isExpired(delay.lastTrafficTime+trafficIdleTimeout) && count <= delay.confirmedCount {
		delay.deadline = s.now
	}
	delay.nextPollTime = s.now + max(trafficPollInterval, time.Duration(s.getNetwork().ConnectionCount)*pollIntervalPerConnection)
}

// getDrainCredit returns the part of an automatic delay that counts toward the short deadline of
// a stop that begins now.
func (s *Supervisor) getDrainCredit() time.Duration {
	sd := s.shutdown
	if !s.cfg.IsStopDelayAuto {
		return 0
	}
	delayDuration := sd.delay.deadline - sd.startTime
	return max(delayDuration-(s.now-sd.delay.deadline), 0)
}
