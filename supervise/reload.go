package supervise

import (
	"slices"

	"curfew/internal/config"
	"curfew/supervise/stopplan"
)

// reload is the first phase of a change of config: under the old one, the removed and changed
// children stop in order. A shutdown cancels it. The second phase replaces the config in one step.
type reload struct {
	cfg      *config.Config
	kept     map[config.ChildID]*child
	graph    *stopplan.Graph
	stopping []*child

	// wasStopped holds the children with autostart = false or a schedule that were not started, and
	// those that a request has stopped since.
	wasStopped         map[config.ChildID]bool
	wasStartupComplete bool
}

// IsReloading reports whether a reload is still stopping children.
func (s *Supervisor) IsReloading() bool { return s.reload != nil }

func (s *Supervisor) isRetiring(c *child) bool { return s.reload != nil && s.reload.kept[c.ID] == nil }

// Reload changes to cfg, and does not touch the children in unchanged. ConfigReplaced follows,
// unless a shutdown begins. No reload or shutdown may be in progress.
func (s *Supervisor) Reload(cfg *config.Config, unchanged []config.ChildID) {
	s.reload = &reload{
		cfg:                cfg,
		kept:               map[config.ChildID]*child{},
		graph:              stopplan.NewGraph(s.cfg, nil),
		wasStopped:         map[config.ChildID]bool{},
		wasStartupComplete: s.anyChildWasReady && !s.hasUnfinishedEssentialJob(),
	}
	for _, id := range unchanged {
		s.reload.kept[id] = s.byID[id]
	}
	s.resetStartOrder(s.isRetiring)
	for _, c := range s.children {
		if !s.isRetiring(c) {
			continue
		}
		isIdle := c.state == Stopped || c.state == Done || c.state == Failed || c.desiredState == desiredStopped
		s.reload.wasStopped[c.ID] = isIdle && (c.IsManual || c.Schedule != nil)
		c.desiredState = desiredStopped
		if c.state == Waiting || c.state == Restarting {
			s.setState(c, Stopped)
		}
	}
}

func (s *Supervisor) hasUnfinishedEssentialJob() bool {
	return slices.ContainsFunc(s.children, func(c *child) bool { return c.IsJob && c.isEssential() })
}

func (s *Supervisor) updateReload() {
	r := s.reload
	if r == nil {
		return
	}
	r.stopping = slices.DeleteFunc(r.stopping, func(c *child) bool {
		if c.execution == nil {
			r.graph.MarkComplete(c.ID)
		}
		return c.execution == nil
	})
	for childConfig := range r.graph.PopReadyChildren() {
		c := s.byID[childConfig.ID]
		if s.isRetiring(c) && s.prepareStop(c) {
			s.stopSingleChild(c)
			r.stopping = append(r.stopping, c)
		} else {
			r.graph.MarkComplete(c.ID)
		}
	}
	if len(r.stopping) == 0 {
		s.replaceConfig()
	}
}

func (s *Supervisor) replaceConfig() {
	r := s.reload
	previous := s.byID
	s.reload = nil
	s.changed = true
	s.setConfig(r.cfg, r.kept)
	event := ConfigReplaced{Config: r.cfg}
	for _, c := range s.children {
		c.dependenciesMet = false
		if r.kept[c.ID] != nil {
			continue
		}
		old := previous[c.ID]
		c.isOptionalRun = c.IsOnceJob() && (r.wasStartupComplete || (old != nil && old.isOptionalRun))
		switch {
		case old == nil:
		case r.wasStopped[c.ID] && (c.IsManual || !old.IsManual): // Turning autostart on starts it.
			c.restartCount = old.restartCount
			c.dependentsUnblocked = true
			if c.state == Waiting {
				s.setState(c, Stopped)
			}
		case c.IsManual && !old.IsManual:
		default:
			c.restartCount = old.restartCount + 1
			s.setState(c, Waiting)
		}
		if c.state == Waiting && c.Schedule == nil {
			event.Starting = append(event.Starting, c.ID)
		}
	}
	s.system.Emit(event)
}
