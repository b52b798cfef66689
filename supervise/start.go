package supervise

import (
	"slices"
	"time"

	"curfew/internal/config"
)

const (
	// The interval between progress events is the time waited so far, within these bounds.
	minProgressInterval = 2 * time.Second
	maxProgressInterval = time.Minute
	jobProgressDelay    = 10 * time.Second
	// maxSpawnRetries limits the retries, with backoff, of a spawn that failed transiently.
	maxSpawnRetries = 5
)

// getSpawnTime returns when a child that has no execution is to be spawned.
func (s *Supervisor) getSpawnTime(c *child) time.Duration {
	switch {
	case c.state == Restarting:
		return c.startTime
	case c.Schedule != nil && !c.schedule.isRunDue:
	case c.state == Waiting && (c.hasPassedDependencies || s.areDependenciesMet(c)):
		return s.now
	}
	return NoDeadline
}

// areDependenciesMet is transitive, because a child can be started again above one that keeps running.
func (s *Supervisor) areDependenciesMet(c *child) bool {
	c.dependenciesMet = c.dependenciesMet || !slices.ContainsFunc(c.Dependencies, func(id config.ChildID) bool {
		return !s.byID[id].dependentsUnblocked || !s.areDependenciesMet(s.byID[id])
	})
	return c.dependenciesMet
}

// resetStartOrder makes the selected children wait for their dependencies again, and the children
// that start later wait for them. Another child that was free to start stays so, as for its next scheduled run.
func (s *Supervisor) resetStartOrder(isSelected func(*child) bool) {
	for _, c := range s.children {
		c.hasPassedDependencies = !isSelected(c) && (c.hasPassedDependencies || s.areDependenciesMet(c))
	}
	for _, c := range s.children {
		c.dependenciesMet = false
		if isSelected(c) && !c.IsManual && c.Schedule == nil {
			c.dependentsUnblocked = false
		}
	}
}

// FindBlocker returns a child that id waits for and that only a request can start, or nil.
func (s *Supervisor) FindBlocker(id config.ChildID) *config.Child {
	c := s.byID[id]
	if c == nil || c.state != Waiting || c.hasPassedDependencies || s.reload != nil {
		return nil
	}
	isVisited := map[config.ChildID]bool{}
	for queue := slices.Clone(c.Dependencies); len(queue) > 0; queue = queue[1:] {
		dependency := s.byID[queue[0]]
		if !dependency.dependentsUnblocked && (dependency.state == Failed || dependency.state == Stopped) {
			return dependency.Child
		}
		if !isVisited[dependency.ID] && !dependency.dependenciesMet {
			isVisited[dependency.ID] = true
			queue = append(queue, dependency.Dependencies...)
		}
	}
	return nil
}

// IsStartupComplete reports whether every child has been ready, or has ended without ending the run.
func (s *Supervisor) IsStartupComplete() bool {
	return !slices.ContainsFunc(s.children, func(c *child) bool { return !c.dependentsUnblocked })
}

// HasUnfinishedJob reports whether a job has yet to succeed.
func (s *Supervisor) HasUnfinishedJob() bool {
	return slices.ContainsFunc(s.children, func(c *child) bool { return c.IsJob && !c.dependentsUnblocked })
}

func (s *Supervisor) spawnChild(c *child) {
	s.spawned = true
	c.schedule.isRunDue = false
	tree := s.tracker.CreateTree(true)
	instance, spawnError := s.system.Spawn(c.Child, tree.Tag)
	if spawnError != nil {
		s.tracker.RemoveTree(tree)
		s.handleSpawnError(c, spawnError)
		return
	}
	e := s.startExecution(c, instance, tree, instance.PID(), instance.Args()[0])
	switch {
	case c.Schedule != nil:
		e.nextProgressTime = NoDeadline
	case c.IsJob:
		e.nextProgressTime = s.now + jobProgressDelay
	default:
		e.nextProgressTime = s.now + minProgressInterval
	}
	c.spawnRetries = 0
	s.setState(c, Starting)
	s.system.Emit(ChildStarted{c.Child, e.mainPID})
	if c.ReadinessProbe == nil {
		s.markReady(c)
		return
	}
	e.SetProbe(c.ReadinessProbe, func(err error) {
		e.lastProbeError = err
		if err == nil {
			s.markReady(c)
		}
	})
}

func (s *Supervisor) handleSpawnError(c *child, spawnError *SpawnError) {
	if spawnError.Transient && c.spawnRetries < maxSpawnRetries {
		delay := computeBackoff(c.spawnRetries)
		c.spawnRetries++
		s.scheduleSpawn(c, delay)
		s.system.Emit(SpawnFailed{c.Child, spawnError.Err, delay})
		return
	}
	c.spawnRetries = 0
	s.system.Emit(SpawnFailed{Child: c.Child, Err: spawnError.Err})
	s.applyRestartPolicy(c, ChildEnded{Cause: EndedBySpawnError, Status: spawnError.Status}, 0)
}

func (s *Supervisor) scheduleSpawn(c *child, delay time.Duration) {
	c.startTime = s.now + delay
	s.setState(c, Restarting)
}

func (s *Supervisor) markReady(c *child) {
	e := c.execution
	s.setState(c, Running)
	if !c.IsJob {
		c.dependentsUnblocked = true
		s.anyChildWasReady = true
		s.system.Emit(ChildReady{c.Child, s.now - e.startTime})
	}
	e.SetProbe(c.LivenessProbe, func(err error) { s.handleLivenessResult(c, err) })
}

func (s *Supervisor) handleLivenessResult(c *child, err error) {
	e := c.execution
	if err == nil {
		e.livenessFailureCount = 0
		return
	}
	e.livenessFailureCount++
	if e.livenessFailureCount >= c.LivenessProbe.FailureThreshold {
		s.system.Emit(LivenessFailed{c.Child, e.livenessFailureCount, err})
		s.stopUnhealthyChild(c)
	}
}

func (s *Supervisor) isAwaitingReadiness(c *child) bool {
	return c.state == Starting && s.shutdown == nil
}

// getDeadline returns when a timeout that counts from the spawn expires. A timeout of 0 is none.
func (e *execution) getDeadline(timeout time.Duration) time.Duration {
	if timeout == 0 {
		return NoDeadline
	}
	return e.startTime + timeout
}

func (s *Supervisor) checkReadyTimeout(c *child) {
	e := c.execution
	switch {
	case s.isExpired(e.getDeadline(c.ReadinessProbe.Timeout)):
		s.system.Emit(ReadinessTimedOut{c.Child, e.lastProbeError})
		s.stopUnhealthyChild(c)
	case s.isExpired(e.nextProgressTime):
		elapsed := s.now - e.startTime
		s.system.Emit(ReadinessPending{c.Child, elapsed, e.lastProbeError})
		e.nextProgressTime = s.now + min(elapsed, maxProgressInterval)
	}
}

func (s *Supervisor) stopUnhealthyChild(c *child) {
	c.execution.summary.failedCheck = true
	s.stopSingleChild(c)
}

func (s *Supervisor) isJobRunning(c *child) bool { return c.IsJob && c.state == Running }

func (s *Supervisor) checkJobTimeout(c *child) {
	e := c.execution
	switch {
	case s.isExpired(e.getDeadline(c.Timeout)):
		s.system.Emit(JobTimedOut{c.Child})
		s.stopUnhealthyChild(c)
	case s.isExpired(e.nextProgressTime):
		elapsed := s.now - e.startTime
		s.system.Emit(JobPending{c.Child, elapsed})
		e.nextProgressTime = s.now + min(elapsed, maxProgressInterval)
	}
}
