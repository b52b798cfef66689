package supervise

import (
	"math"
	"slices"
	"syscall"
	"time"

	"curfew/internal/config"
	"curfew/signals/routing"
	"curfew/supervise/stopplan"
)

// ShutdownCause is the reason why a shutdown began.
type ShutdownCause int

const (
	CauseSignal    ShutdownCause = iota
	CauseInterrupt               // Ctrl-C.
	CauseDrill
	CauseStopCommand
	CauseHangup
	CauseChildExit
	CauseNothingToRun
)

// isExternal reports whether a platform may be timing the shutdown.
func (c ShutdownCause) isExternal() bool {
	return c == CauseSignal || c == CauseInterrupt || c == CauseDrill
}

type shutdownPhase int

const (
	phaseStopDelay shutdownPhase = iota
	phaseStopChildren
	phaseStopOrphans
	phaseFlushSockets
	phaseComplete
)

// shutdown is the stop of all children, after which curfew exits.
type shutdown struct {
	cause       ShutdownCause
	signal      syscall.Signal // For CauseSignal and CauseInterrupt.
	exitedChild *child         // For CauseChildExit.

	phase          shutdownPhase
	startTime      time.Duration
	delay          stopDelay
	budget         stopplan.Budget
	graph          *stopplan.Graph
	killReason     KillReason // Not KillOnTimeout after KillAll.
	exitCount      int        // The Supervisor's, at startTime.
	overdue        []*child   // Their stop timeouts have expired, and they were not killed.
	deferredStores []*deferredStore
	orphanStop     *treeStop // Set in phaseStopOrphans.
	socketFlush    socketFlush
}

// Shutdown begins a shutdown that no signal or child caused, unless one is in progress.
func (s *Supervisor) Shutdown(cause ShutdownCause) { s.beginShutdown(&shutdown{cause: cause}) }

// IsShuttingDown reports whether a shutdown has begun.
func (s *Supervisor) IsShuttingDown() bool { return s.shutdown != nil }

// WasStopRequested reports whether anything but the end of the children has asked for the shutdown.
func (s *Supervisor) WasStopRequested() bool { return s.wasStopRequested }

// IsShutdownComplete reports whether curfew has no process left to wait for.
func (s *Supervisor) IsShutdownComplete() bool {
	return s.shutdown != nil && s.shutdown.phase == phaseComplete
}

// GetExitDeadline returns the latest time at which curfew can exit within the shutdown's total
// timeout. isConfigured is false if that timeout is only the platform's default.
func (s *Supervisor) GetExitDeadline() (deadline time.Duration, isConfigured bool) {
	sd := s.shutdown
	if sd == nil {
		return NoDeadline, false
	}
	deadline = sd.startTime + sd.budget.Timeout - config.ComputeExitMargin(sd.budget.Timeout)/2
	return deadline, sd.budget.Mode == stopplan.ConfiguredTimeout
}

func (s *Supervisor) beginShutdown(sd *shutdown) {
	s.wasStopRequested = s.wasStopRequested || (sd.cause != CauseChildExit && sd.cause != CauseNothingToRun)
	if s.shutdown != nil {
		return
	}
	s.shutdown = sd
	s.reload = nil
	s.changed = true
	sd.startTime = s.now
	sd.exitCount = s.exitCount
	sd.budget = stopplan.NewBudget(s.cfg, s.platform, sd.cause.isExternal())
	sd.delay = s.newStopDelay(sd)
	s.system.Emit(ShutdownStarted{sd.cause, sd.signal, sd.delay.deadline - s.now})

	for _, c := range s.children {
		c.desiredState = desiredByPolicy
		if c.execution != nil {
			c.execution.SetProbe(nil, nil)
		}
		if c.state == Waiting || c.state == Restarting {
			s.cancelStart(c)
		}
	}
	sd.graph = stopplan.NewGraph(s.cfg, s.listRunningJobs())
}

func (s *Supervisor) listRunningJobs() (jobs []*config.Child) {
	for _, c := range s.children {
		if c.IsOnceJob() && c.isActive() {
			jobs = append(jobs, c.Child)
		}
	}
	return jobs
}

func (s *Supervisor) cancelStart(c *child) {
	s.setState(c, Stopped)
	if c.MustComplete && c.status == 0 && !c.IsManual && !c.isOptionalRun {
		c.status = interruptedStatus
		c.exitSequence = math.MaxInt // Any real failure takes precedence.
	}
}

func (s *Supervisor) updateShutdown() {
	sd := s.shutdown
	if sd == nil {
		canRun := func(c *child) bool { return c.IsManual || (c.state != Done && c.state != Failed) }
		if s.cfg.ExitWhenIdle && s.reload == nil && !slices.ContainsFunc(s.children, canRun) {
			s.Shutdown(CauseNothingToRun)
		}
		return
	}
	hasProcesses := slices.ContainsFunc(s.children, (*child).needsStop)
	if sd.phase == phaseStopDelay && s.isExpired(sd.delay.nextPollTime) {
		s.pollTraffic(&sd.delay)
	}
	if sd.phase == phaseStopDelay && (s.isExpired(sd.delay.deadline) || !hasProcesses) {
		sd.phase = phaseStopChildren
	}
	if sd.phase == phaseStopChildren {
		sd.deferredStores = slices.DeleteFunc(sd.deferredStores, s.updateDeferredStore)
		s.beginReadyStops()
		if !slices.ContainsFunc(s.children, (*child).needsStop) {
			sd.phase = phaseStopOrphans
		}
	}
	if sd.phase == phaseStopOrphans {
		s.stopUnownedOrphans()
	}
	if sd.phase == phaseFlushSockets {
		s.flushSockets()
	}
}

func (s *Supervisor) getShutdownDeadline() time.Duration {
	switch sd := s.shutdown; {
	case sd == nil:
	case sd.phase == phaseStopDelay:
		return min(sd.delay.deadline, sd.delay.nextPollTime)
	case sd.phase == phaseStopChildren:
		return getNextUnblockTime(sd.deferredStores)
	case sd.phase == phaseStopOrphans:
		return sd.orphanStop.getNextDeadline()
	case sd.phase == phaseFlushSockets:
		return sd.socketFlush.nextPollTime
	}
	return NoDeadline
}

// beginReadyStops stops the children that have no predecessor left.
func (s *Supervisor) beginReadyStops() {
	var routers []*routing.Stop
	var stops []*treeStop
	for childConfig := range s.shutdown.graph.PopReadyChildren() {
		c := s.byID[childConfig.ID]
		wasStopping := c.execution == nil || c.execution.stop != nil
		if !wasStopping && s.mustDeferStore(c) {
			s.deferStore(c)
			continue
		}
		s.beginOrderedStop(c)
		if c.OrderedByRole && !wasStopping {
			stops = append(stops, c.execution.stop)
			routers = append(routers, c.execution.stop.router)
		}
	}
	if len(stops) > 1 {
		var inputs []routing.Input
		for _, stop := range stops {
			inputs = append(inputs, s.readRoutingInput(stop))
		}
		routing.OrderStops(routers, inputs)
	}
}

// beginOrderedStop stops a child whose predecessors have exited or timed out.
func (s *Supervisor) beginOrderedStop(c *child) {
	sd := s.shutdown
	if c.Unsignaled || !s.prepareStop(c) {
		sd.graph.MarkComplete(c.ID)
		return
	}
	s.beginChildStop(c)
	if c.TimeoutStart == config.AtStopStart {
		stop := c.execution.stop
		s.setStopLimit(stop, s.computeOrderedStopLimit(c))
		stop.shortDeadline -= s.getDrainCredit()
	}
}

func (s *Supervisor) computeOrderedStopLimit(c *child) stopplan.StopLimit {
	sd := s.shutdown
	return sd.budget.ComputeStopLimit(c.GracePeriod, s.now-sd.startTime, sd.graph.NewSuccessorTime(c.ID, s.getReservedTime))
}

// startDeferredTimeout sets the stop timeout of a child whose TimeoutStart is AtMainExit.
func (s *Supervisor) startDeferredTimeout(c *child) {
	sd := s.shutdown
	var elapsed time.Duration
	if sd.budget.Mode == stopplan.ConfiguredTimeout {
		elapsed = s.now - sd.startTime
	}
	s.setStopLimit(c.execution.stop, sd.budget.ComputeStopLimit(c.GracePeriod, elapsed, stopplan.NoSuccessors))
}

func (s *Supervisor) getReservedTime(childConfig *config.Child) time.Duration {
	if !s.byID[childConfig.ID].needsStop() {
		return 0
	}
	return stopplan.GetReservedTime(childConfig)
}

// unblockSuccessors lets the next children stop although c has not exited.
func (s *Supervisor) unblockSuccessors(c *child) {
	graph := s.shutdown.graph
	stop := c.execution.stop
	stop.unblockDeadline = NoDeadline
	graph.MarkComplete(c.ID)
	s.changed = true
	if stop.phase != phaseKilling && graph.NewSuccessorTime(c.ID, s.getReservedTime)(stopplan.NoLimit) > 0 {
		s.shutdown.overdue = append(s.shutdown.overdue, c)
		s.system.Emit(SuccessorsUnblocked{s.getStopProgress(stop, nil)})
	}
}

// stopUnownedOrphans stops the orphans that belong to no child, such as those of docker exec.
func (s *Supervisor) stopUnownedOrphans() {
	sd := s.shutdown
	tree := s.tracker.Unowned
	if !tree.HasRoot() {
		if roots, complete := s.tracker.RefreshTree(tree, s.getSnapshot()); len(roots) == 0 && complete {
			s.completeOrphanStop()
			return
		}
	}
	if sd.orphanStop == nil {
		sd.orphanStop = s.newTreeStop(nil, tree, routing.Options{IsImmediate: true})
		limit := sd.budget.ComputeStopLimit(config.Unset, s.now-sd.startTime, stopplan.NoSuccessors)
		if s.IsForcingKill() {
			limit = killNow
		}
		s.setStopLimit(sd.orphanStop, limit)
	}
	sd.orphanStop.unblockDeadline = NoDeadline // They have no successors.
	s.updateTreeStop(sd.orphanStop)
	if sd.orphanStop.phase == phaseAbandoned {
		s.completeOrphanStop()
	}
}

func (s *Supervisor) completeOrphanStop() {
	s.shutdown.phase = phaseFlushSockets
	if stop := s.shutdown.orphanStop; stop != nil {
		s.completeStop(stop, true)
	}
}

var killNow = stopplan.StopLimit{Timeout: 0, Action: stopplan.KillChild}

// KillAll kills every process at once. A shutdown must be in progress.
func (s *Supervisor) KillAll(reason KillReason) {
	sd := s.shutdown
	sd.killReason = reason
	sd.delay.deadline = min(sd.delay.deadline, s.now)
	for _, c := range s.children {
		c.pendingPostStop = nil
		if c.execution != nil {
			s.beginChildStop(c)
			s.setStopLimit(c.execution.stop, killNow)
		}
	}
	if sd.orphanStop != nil {
		s.setStopLimit(sd.orphanStop, killNow)
	}
}

// IsForcingKill reports whether KillAll has been called.
func (s *Supervisor) IsForcingKill() bool {
	return s.shutdown != nil && s.shutdown.killReason != KillOnTimeout
}
