package routing

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"curfew/internal/procfs"
	"curfew/internal/shell"
)

// maxInspectedProcesses bounds the subprocesses of one process whose descriptors are read.
const maxInspectedProcesses = 64

// classifier gives each process of one snapshot a role. It reads nothing but its input, and
// keeps the results of earlier snapshots, because a stop destroys the evidence: servers close
// their listeners, and the children of a process that exits are reparented.
type classifier struct {
	*Stop
	Input
	live        []*procfs.Process
	allowsTasks bool

	added       []*member // Classified in this snapshot.
	foregrounds map[*member]map[int]bool
	writers     map[string][]pipeWriter
}

// classify updates s.members and s.live from input.
func (s *Stop) classify(input Input, allowsTasks bool) {
	c := &classifier{Stop: s, Input: input, live: listMainTreeFirst(input), allowsTasks: allowsTasks, foregrounds: map[*member]map[int]bool{}}
	c.refreshMembers()
	s.live = s.live[:0]
	parents := map[int]*member{}
	for _, p := range c.live {
		m := c.updateMember(p, parents[p.PID])
		s.live = append(s.live, m)
		for _, child := range p.Children {
			parents[child.PID] = m
		}
	}
	for _, m := range c.added {
		c.linkMember(m)
	}
	c.assignSignals()
}

// refreshMembers marks the members that have exited or run exec, and drops those that have been reaped.
func (c *classifier) refreshMembers() {
	previous := c.members
	c.members = make(map[int]*member, len(previous))
	for p := range procfs.Walk(c.Roots) {
		m := previous[p.PID]
		if m == nil || m.ID != p.ID {
			continue
		}
		delete(previous, p.PID)
		c.members[p.PID] = m
		if p.Exiting || (!m.isDirectTarget && m.hasRunExec(p)) {
			m.markExited(c.Timing.Now)
		}
		m.Process = p
	}
	for _, m := range previous {
		m.markExited(c.Timing.Now)
	}
}

// updateMember returns the member for p, which it classifies if p is new or its role has ended.
func (c *classifier) updateMember(p *procfs.Process, parent *member) *member {
	m := c.members[p.PID]
	if m != nil && !m.exited && m.isScriptUnread {
		m.isScriptUnread = false
		c.identifyProgram(m)
		m.trap = findTrap(m.script, m.signal)
	}
	if m != nil && !m.exited && !c.needsNewRole(m) {
		return m
	}
	switch {
	case m == nil:
		m = newMember(p)
		c.locateMember(m, parent)
		m.isLate = (parent != nil && parent.isLate) || (m.owner != nil && m.owner.phase >= phaseSignaled)
	case m.exited: // It has run exec.
		m.successor = newMember(p)
		m.successor.position = m.position
		m.successor.depth = m.depth
		m = m.successor
	case m.role == roleSubprocess && parent != nil:
		c.locateMember(m, parent)
	}
	c.members[p.PID] = m
	c.assignRole(m)
	c.added = append(c.added, m)
	return m
}

func (c *classifier) needsNewRole(m *member) bool {
	switch m.role {
	case roleSubprocess:
		return !m.owner.ownsSubprocesses()
	case roleLogReader:
		return m.isTruncated
	case roleTask: // A server looks like a task until it has started.
		hasNewHandler := m.handler == handlerNone && !m.isShell && detectHandler(m.Process, m.program, m.signal) == handlerInstalled
		return !c.allowsTasks || hasNewHandler || c.mayRunIndefinitely(m)
	case roleService:
		return m.isLate && m.phase == phasePending && len(m.listeners) == 0 && c.listensInTree(m.Process)
	}
	return false
}

// assignRole applies the first rule that matches.
func (c *classifier) assignRole(m *member) {
	m.classification = classification{program: unknownProgram, signal: unix.SIGTERM, inspectedCount: m.inspectedCount}
	isOwned := m.owner != nil && m.owner.ownsSubprocesses()
	switch {
	case c.directTargets[m.PID]:
		delete(c.directTargets, m.PID)
		m.isDirectTarget = true
		return
	case isOwned && m.owner.inspectedCount >= maxInspectedProcesses:
		m.role = roleSubprocess
		return
	case isOwned:
		m.owner.inspectedCount++
		if m.parent != m.owner || m.owner.role != roleService || !c.isLogReader(m) {
			m.role = roleSubprocess
			m.addEndpoints(c.inspectProcess(m.Process))
			m.owner.addEndpoints(m.endpoints)
			c.holdRelayedOutput(m)
			return
		}
		m.owner = m.owner.owner // The service inherited it, as after "exec > >(tee log)".
	}
	if c.isOnlyProcessWithoutHandlers(m) {
		m.program = findProgramByName(m.Comm)
		m.handler = handlerNone
		if m.program.kind == kindKeepAlive {
			m.role = roleKeepAlive
		}
		return
	}
	if c.isOnlyProcessWithTrap(m) {
		m.role = roleTrapScript
		m.isShell = true
		m.trap = shell.UnknownTrap
		m.isScriptUnread = true
		return
	}
	c.identifyProgram(m)
	switch {
	case m.NotInProcfs:
	case c.isKeepAlive(m.Process):
		m.role = roleKeepAlive
	case c.isLogReader(m):
		m.role = roleLogReader
	case m.program.kind == kindFilter && c.findInputPipe(m.Process).Pipe && !m.isTruncated: // Its input will not end.
		m.role = roleKeepAlive
	case c.allowsTasks && c.isTask(m):
		m.role = roleTask
	case m.isShell:
		c.assignShellRole(m)
	case c.isWrapper(m):
		m.role = roleWrapper
		m.relaysOutput = m.program.relaysTerminal || slices.ContainsFunc(m.Children, func(child *procfs.Process) bool { return readsOutput(m.Process, child) })
	}
}

// isOnlyProcessWithoutHandlers recognizes a tree whose stop needs nothing of /proc beyond stat: no
// rule but the drain can apply to it. A running shell catches some signal.
func (c *classifier) isOnlyProcessWithoutHandlers(m *member) bool {
	masks := m.Details.Caught | m.Details.Blocked | m.Details.Ignored
	return len(c.live) == 1 && m.PID == c.MainPID && !m.isRun && masks == 0 && !m.MasksUnknown && !m.NotInProcfs && shell.ParseInvocation([]string{m.Comm}) == nil
}

// isOnlyProcessWithTrap recognizes a script that gets SIGTERM whatever its text says. The text is
// read only if the script is still there in the next snapshot.
func (c *classifier) isOnlyProcessWithTrap(m *member) bool {
	requested := cmp.Or(c.options.ConfiguredSignal, c.options.ReceivedSignal, unix.SIGTERM)
	return len(c.live) == 1 && m.PID == c.MainPID && !m.isRun && requested == unix.SIGTERM &&
		m.Disposition(unix.SIGTERM) == procfs.Caught && !catchesAllSignals(m.Process) && isShell(m.Process)
}

func (c *classifier) identifyProgram(m *member) {
	if isShell(m.Process) {
		m.isShell = true
		m.isSubshell = m.parent != nil && m.parent.isShell && slices.Equal(m.Args(), m.parent.Args())
		if m.isSubshell {
			m.script = m.parent.script
		} else {
			m.script = c.loadScript(m.Process)
		}
		return
	}
	m.program = findProgram(m.Process)
	if m.program.signal != 0 && catches(m.Process, m.program.signal) {
		m.signal = m.program.signal
	}
	m.handler = detectHandler(m.Process, m.program, m.signal)
}

// isKeepAlive also accepts a filter that only keep-alives write to, as in "tail -F log | sed".
func (c *classifier) isKeepAlive(p *procfs.Process) bool {
	if isKeepAliveCommand(p) {
		return true
	}
	if findProgram(p).kind != kindFilter {
		return false
	}
	input := c.findInputPipe(p)
	if !input.Pipe {
		return len(p.Args()) == 1 // A bare cat, on a terminal or curfew's own input.
	}
	writers := c.findWriters(input.Path)
	return len(writers) > 0 && !slices.ContainsFunc(writers, func(writer pipeWriter) bool { return writer.PID >= p.PID || !c.isKeepAlive(writer.Process) })
}

func isKeepAliveCommand(p *procfs.Process) bool {
	args := p.Args()
	if len(args) > 0 && normalizeName(args[0]) == "tail" {
		return slices.ContainsFunc(args[1:], func(arg string) bool {
			return strings.HasPrefix(arg, "--follow") || (strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.ContainsAny(arg, "fF"))
		})
	}
	return findProgram(p).kind == kindKeepAlive
}

// isWrapper recognizes a program that is not a shell and only runs another program.
func (c *classifier) isWrapper(m *member) bool {
	children := listLiveChildren(m.Process)
	children = children[:min(len(children), maxInspectedProcesses)]
	switch m.program.kind {
	case kindScheduler:
		return true
	case kindLauncher, kindPassthrough:
		return len(children) > 0
	case kindSupervisor, kindProxy, kindStore, kindHelper:
		return false
	}
	if len(children) == 0 || m.program.signal != 0 {
		return false
	}
	own := c.inspectProcess(m.Process)
	if len(own.listeners) > 0 || m.Files().Incomplete {
		return false
	}
	return slices.ContainsFunc(children, func(child *procfs.Process) bool {
		isRelayed := readsOutput(m.Process, child)
		if !isRelayed && (m.handler != handlerNone || hasJobMarks(child, m.Process) || c.isNamedJob(child, m)) {
			return false
		}
		listeners := c.inspectTree(child).listeners
		return len(listeners) > 0 && !c.Network.hasClient(listeners, own.sockets) // A client is the app, as with a browser that it drives.
	})
}

// readsOutput reports whether parent created the pipe, socket pair or pty that is child's standard output.
func readsOutput(parent, child *procfs.Process) bool {
	output := child.Stdout()
	if !output.Pipe && output.SocketInode == 0 && !strings.HasPrefix(output.Path, "/dev/pts/") {
		return false
	}
	inherited := parent.Stdout()
	isStderr := func(file procfs.File) bool { return file.FD == 2 && file.Path == output.Path }
	return inherited.Path != "" && inherited.Path != output.Path && !slices.ContainsFunc(parent.Files().Files, isStderr)
}

// linkMember completes a classification that refers to other members or to their subprocesses.
func (c *classifier) linkMember(m *member) {
	m.isTrapTarget = isTrapTarget(m)
	switch {
	case m.role == roleLogReader:
		c.linkWriters(m)
		c.holdReaderInput(m)
	case m.role == roleTask:
		m.addEndpoints(c.inspectProcess(m.Process))
	case m.role == roleService && !m.isDirectTarget && !m.NotInProcfs:
		m.addEndpoints(c.inspectProcess(m.Process))
		if len(m.listeners) == 0 {
			m.addEndpoints(c.guessHiddenListeners(m.Process))
		}
		if m.isSupervisor() {
			return
		}
		m.addService(m)
		for owner := m.owner; owner != nil && !m.isLate; owner = owner.owner {
			owner.services = append(owner.services, m)
			owner.addService(m)
		}
	}
}

// matchCommand finds m in the script of its parent.
func matchCommand(m *member) shell.Match {
	if m.parent == nil || m.parent.script == nil || m.isSubshell {
		return shell.Match{}
	}
	return shell.MatchProcess(m.parent.script.Commands, listNames(m.Process), m.Args())
}

func listLiveChildren(p *procfs.Process) []*procfs.Process {
	return slices.DeleteFunc(slices.Clone(p.Children), func(child *procfs.Process) bool { return child.Exiting })
}

// listMainTreeFirst returns the live processes, each parent before its children. The main process
// and its descendants come first, because one of them may own the daemons.
func listMainTreeFirst(input Input) []*procfs.Process {
	index := slices.IndexFunc(input.Roots, func(p *procfs.Process) bool { return p.PID == input.MainPID })
	if index < 0 {
		return procfs.ListLive(input.Roots)
	}
	return append(procfs.ListLive(input.Roots[index:index+1]), procfs.ListLive(slices.Concat(input.Roots[:index], input.Roots[index+1:]))...)
}
