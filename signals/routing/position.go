package routing

// locateMember sets the position and the depth of m.
func (c *classifier) locateMember(m, parent *member) {
	switch {
	case parent != nil:
		c.locateChild(m, parent)
	case m.PID == c.MainPID:
		m.isRun = c.options.IsJob
	default:
		m.depth = 1
		m.owner = c.findDaemonOwner(m)
	}
}

// findDaemonOwner returns the outermost trap script that may have started a daemon, or nil.
func (c *classifier) findDaemonOwner(daemon *member) *member {
	for _, m := range c.Stop.live {
		if m.role == roleTrapScript && m.depth == 0 && m.owner == nil && m.StartTime <= daemon.StartTime {
			return m
		}
	}
	return nil
}

func (c *classifier) locateChild(m, parent *member) {
	m.position = position{parent: parent, owner: parent.owner, blocksOwner: parent.blocksOwner, isLate: m.isLate}
	m.depth = parent.depth
	switch {
	case parent.role == roleSubprocess:
	case parent.ownsSubprocesses() || parent.isSupervisor():
		c.locateChildOfProgram(m, parent)
	case parent.isShell:
		c.locateChildOfShell(m, parent)
	case parent.role == roleKeepAlive: // It inherited them through exec.
		m.isJob = true
		m.depth++
	default:
		m.isRun = parent.isRun || parent.program.kind == kindScheduler
		m.followup = parent.followup
	}
}

func (c *classifier) locateChildOfShell(m, parent *member) {
	foreground := c.getForeground(parent)
	m.isJob = !foreground[m.PID]
	m.isRun = parent.isRun && !m.isJob
	if m.isJob {
		m.followup = findJobFollowup(m)
	} else {
		m.followup = max(parent.followup, findFollowup(m))
	}
	// The jobs of a background script that only waits for them stop with the other background jobs.
	if m.isJob && (parent.depth == 0 || len(foreground) > 0) {
		m.depth++
	}
	if parent.role == roleTrapScript {
		m.owner = parent
		m.blocksOwner = !m.isJob
	}
}

// locateChildOfProgram separates the jobs that parent inherited through exec from its subprocesses.
func (c *classifier) locateChildOfProgram(m, parent *member) {
	if parent.inspectedCount < maxInspectedProcesses && parent.role != roleLogReader {
		m.isJob = hasJobMarks(m.Process, parent.Process)
		if !parent.isDirectTarget && parent.role == roleService && c.isInheritedJob(m, parent) {
			m.isJob = true
			m.depth++
			return
		}
	}
	m.owner = parent
	m.blocksOwner = false
}
