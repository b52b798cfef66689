package supervise

import (
	"strconv"

	"curfew/signals/routing"
	"curfew/supervise/stopplan"
)

// beginPostStop runs post_stop as the child's next execution, which has no timeout yet. It reports
// whether the command started.
func (s *Supervisor) beginPostStop(c *child, ended *execution) bool {
	c.pendingPostStop = nil
	if s.IsForcingKill() {
		return false
	}
	tree := s.tracker.CreateTree(false)
	var stop *treeStop
	pid, err := ended.SpawnHook(Hook{
		Args:        c.PostStop,
		Variables:   map[string]string{"CURFEW_EXIT_STATUS": strconv.Itoa(c.computeStatus(ended))},
		Tag:         tree.Tag,
		FollowsExit: true,
		OnExit: func(exitCode int) {
			if stop.phase != phasePostStop {
				return
			}
			stop.phase = phaseSignaling // For the processes that it left.
			if exitCode != 0 {
				s.system.Emit(PostStopFailed{Child: stop.child, ExitCode: exitCode})
			}
		},
	})
	if err != nil {
		s.tracker.RemoveTree(tree)
		s.system.Emit(PostStopFailed{Child: c.Child, Err: err})
		return false
	}
	stop = s.newTreeStop(c.Child, tree, routing.Options{IsImmediate: true})
	stop.phase = phasePostStop
	stop.isPostStop = true
	e := s.startExecution(c, ended.Instance, tree, pid, c.PostStop[0])
	e.predecessor = ended
	e.stop = stop
	if c.state == Starting || c.state == Running {
		s.setState(c, Stopping)
	}
	return true
}

// computePostStopLimit gives post_stop what the stop of ended left of the child's time, or all of
// it if the child exited by itself.
func (s *Supervisor) computePostStopLimit(c *child, ended *execution) stopplan.StopLimit {
	limit := s.computeSingleStopLimit(c)
	if stop := ended.stop; stop != nil {
		limit.Timeout = stop.timeout - (s.now - stop.startTime)
		if stop.killDeadline == NoDeadline {
			limit.Action = stopplan.UnblockSuccessors
		}
	}
	limit.Timeout = max(limit.Timeout, stopplan.MinPostStopTimeout)
	if deadline, isConfigured := s.GetExitDeadline(); isConfigured {
		limit.Timeout = min(limit.Timeout, max(deadline-s.now, 0))
	}
	return limit
}

// prepareStop begins the post_stop of a finished job. It reports whether the child has processes to stop or wait for.
func (s *Supervisor) prepareStop(c *child) bool {
	if c.execution == nil && c.pendingPostStop != nil {
		s.beginPostStop(c, c.pendingPostStop)
	}
	return c.execution != nil
}
