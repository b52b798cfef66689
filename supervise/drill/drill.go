// Package drill tests a config's shutdown: it requests one after start-up, as a platform would,
// and reports what happened.
package drill

import (
	"time"

	"curfew/internal/config"
	"curfew/supervise"
)

// requestLeadTime is the time for which the request runs before the shutdown begins.
const requestLeadTime = time.Second

// Drill is an observer of the event loop.
type Drill struct {
	timeout      time.Duration // When the platform would send SIGKILL.
	requestTime  time.Duration // When to request the shutdown; NoDeadline until start-up is complete.
	shutdown     supervise.ShutdownStarted
	shutdownTime time.Duration
	results      map[config.ChildID]*result
}

// result is the last end of a child.
type result struct {
	endTime time.Duration
	status  int
	stop    *supervise.StopCompleted // nil unless the shutdown stopped it.
}

// New returns a drill that kills the remaining processes timeoutSeconds into the shutdown.
func New(timeoutSeconds int) *Drill {
	return &Drill{
		timeout:      time.Duration(timeoutSeconds) * time.Second,
		requestTime:  supervise.NoDeadline,
		shutdownTime: supervise.NoDeadline,
		results:      map[config.ChildID]*result{},
	}
}

// Step requests the shutdown and enforces its timeout.
func (d *Drill) Step(supervisor *supervise.Supervisor, now time.Duration) (nextDeadline time.Duration) {
	switch {
	case supervisor.IsForcingKill():
		return supervise.NoDeadline
	case supervisor.IsShuttingDown():
		if now >= d.shutdownTime+d.timeout {
			supervisor.KillAll(supervise.KillOnDrillTimeout)
		}
		return d.shutdownTime + d.timeout
	case d.requestTime == supervise.NoDeadline && supervisor.IsStartupComplete():
		d.requestTime = now + requestLeadTime
	case now >= d.requestTime:
		supervisor.Shutdown(supervise.CauseDrill)
	}
	return d.requestTime
}

// HandleEvent records the start of the shutdown and the end of each child.
func (d *Drill) HandleEvent(event supervise.Event, now time.Duration) {
	switch e := event.(type) {
	case supervise.ShutdownStarted:
		d.shutdown = e
		d.shutdownTime = now
	case supervise.StopCompleted:
		if e.Child != nil && now >= d.shutdownTime {
			d.results[e.Child.ID] = &result{endTime: now, stop: &e}
		}
	case supervise.ChildEnded:
		if e.Cause != supervise.EndedByStop || now < d.shutdownTime {
			d.results[e.Child.ID] = &result{endTime: now}
		}
		d.results[e.Child.ID].status = e.Status
	}
}
