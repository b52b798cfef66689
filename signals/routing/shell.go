package routing

import (
	"cmp"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"curfew/internal/procfs"
	"curfew/internal/shell"
)

func parseShellInvocation(p *procfs.Process) *shell.Invocation {
	if p.NotInProcfs {
		return nil
	}
	if args := p.Args(); len(args) > 0 {
		return shell.ParseInvocation(args)
	}
	return shell.ParseInvocation([]string{p.Comm})
}

func isShell(p *procfs.Process) bool { return parseShellInvocation(p) != nil }

func parseScript(p *procfs.Process, invocation *shell.Invocation) *shell.Script {
	invocation.ReadFile = p.ReadScriptFile
	if invocation.File != "" {
		return shell.Parse(p.Script(invocation.File), invocation)
	}
	return shell.Parse(invocation.Text, invocation)
}

// maxParsedScripts bounds the time that one stop spends on parsing.
const maxParsedScripts = 32

// scriptKey identifies one program of a process.
type scriptKey struct {
	procfs.ID
	startStack uint64
}

// loadScript returns nil if p is not a shell.
func (s *Stop) loadScript(p *procfs.Process) *shell.Script {
	key := scriptKey{p.ID, p.StartStack}
	if _, isCached := s.scripts[key]; isCached || len(s.scripts) >= maxParsedScripts {
		return s.scripts[key]
	}
	if invocation := parseShellInvocation(p); invocation != nil {
		s.scripts[key] = parseScript(p, invocation)
	}
	return s.scripts[key]
}

// catchesAllSignals reports whether a shell catches every fatal signal, as bash does in order to
// run an EXIT trap. No script traps these two signals for their own sake.
func catchesAllSignals(p *procfs.Process) bool {
	return p.Disposition(unix.SIGVTALRM) == procfs.Caught && p.Disposition(unix.SIGXCPU) == procfs.Caught
}

// hasTrap reports whether a shell is known to have a trap for sig. Where the shell would catch
// sig without one, or its mask is unknown, only the text of the script shows that.
func hasTrap(p *procfs.Process, getScript func() *shell.Script, sig syscall.Signal) bool {
	if sig == 0 || (p.Disposition(sig) != procfs.Caught && !p.MasksUnknown) {
		return false
	}
	isZsh := parseShellInvocation(p).Name == "zsh"
	isAlwaysCaught := sig == unix.SIGINT || (isZsh && (sig == unix.SIGHUP || sig == unix.SIGWINCH))
	if !isAlwaysCaught && !catchesAllSignals(p) && !p.MasksUnknown {
		return true
	}
	script := getScript()
	return script != nil && script.GetTrap(sig) != nil
}

// hasExitTrap reports whether a shell would run an EXIT trap on a fatal signal.
func hasExitTrap(m *member) bool {
	if m.MasksUnknown {
		return parseShellInvocation(m.Process).Name == "bash" && m.script != nil && m.script.GetTrap(shell.ExitTrap) != nil
	}
	return catchesAllSignals(m.Process)
}

// chooseShellSignal returns requested if the shell traps it, and otherwise SIGTERM.
func chooseShellSignal(m *member, requested syscall.Signal) (sig syscall.Signal, isTrapped bool) {
	getScript := func() *shell.Script {
		if m.isSubshell { // The traps in the text are probably its parent's.
			return nil
		}
		return m.script
	}
	if hasTrap(m.Process, getScript, requested) {
		return requested, true
	}
	return unix.SIGTERM, hasTrap(m.Process, getScript, unix.SIGTERM)
}

// ignoringTrap describes a script that ignores its stop signal in order to run to its end.
var ignoringTrap = &shell.Trap{Exits: true}

func (c *classifier) assignShellRole(m *member) {
	var isTrapped bool
	m.signal, isTrapped = chooseShellSignal(m, cmp.Or(c.options.ConfiguredSignal, c.options.ReceivedSignal))
	m.role = roleTrapScript
	// A program that relays a pty suspends itself with its child, and then relays nothing.
	isUnderRelay := m.parent != nil && m.parent.relaysOutput && m.parent.program.kind == kindPassthrough
	switch invocation := parseShellInvocation(m.Process); {
	case isTrapped:
		m.trap = findTrap(m.script, m.signal)
	case isUnderRelay && invocation.File == "" && invocation.Text == "": // An interactive shell ignores SIGTERM.
		m.role = roleWrapper
		m.signal = unix.SIGHUP
		m.relaysOutput = true
	case m.Disposition(unix.SIGTERM) == procfs.Ignored && !c.hasStoppableService(m):
		m.trap = ignoringTrap
	case hasExitTrap(m) && !m.isSubshell && !c.readsFromBelow(m):
		m.runsExitTrap = true
		m.trap = findTrap(m.script, shell.ExitTrap)
	default:
		m.role = roleWrapper
		m.handler = handlerNone
		if c.readsFromBelow(m) {
			m.input = m.Stdin().Path
		}
		m.relaysOutput = m.input != "" || isUnderRelay
	}
}

func findTrap(script *shell.Script, sig syscall.Signal) *shell.Trap {
	if script == nil || script.GetTrap(sig) == nil {
		return shell.UnknownTrap
	}
	return script.GetTrap(sig)
}

// hasStoppableService reports whether a descendant of m or a daemon handles SIGTERM.
func (c *classifier) hasStoppableService(m *member) bool {
	return slices.ContainsFunc(slices.Concat(procfs.ListLive(m.Children), c.Roots), func(p *procfs.Process) bool {
		return !p.Exiting && catches(p, unix.SIGTERM) && !isShell(p)
	})
}

// getForeground returns the pids of the commands that a shell is waiting for.
func (c *classifier) getForeground(parent *member) map[int]bool {
	if foreground := c.foregrounds[parent]; foreground != nil {
		return foreground
	}
	children := listLiveChildren(parent.Process)
	lastPipelineStart := len(children) - 1
	for lastPipelineStart > 0 && children[lastPipelineStart].Stdin().Pipe && children[lastPipelineStart].Stdin().Path != parent.Stdin().Path {
		lastPipelineStart--
	}
	foreground := map[int]bool{}
	for i, p := range children {
		isRecent := i >= len(children)-maxInspectedProcesses
		if isRecent && !isBackgroundJob(parent, p, i >= lastPipelineStart) {
			foreground[p.PID] = true
		}
	}
	c.foregrounds[parent] = foreground
	return foreground
}

// isBackgroundJob prefers the text of the script to the marks on the process, since a foreground
// command can have those too.
func isBackgroundJob(parent *member, p *procfs.Process, isInLastPipeline bool) bool {
	script := parent.script
	if script != nil && !(parent.isSubshell && parent.isJob) && !slices.Equal(p.Args(), parent.Args()) {
		match := shell.MatchProcess(script.Commands, listNames(p), p.Args())
		if match.IsExact && match.All(func(command *shell.Command) bool { return command.Background }) {
			return true
		}
		if match.IsExact && isInLastPipeline && match.All(func(command *shell.Command) bool { return !command.Background }) {
			return false
		}
	}
	startsJobs := script == nil || script.HasBackgroundJobs()
	hasMarks := hasJobMarks(p, parent.Process)
	if parent.role == roleTrapScript && !parent.runsExitTrap { // In doubt, leave it to the trap.
		hasMarks = hasMarks || p.Stdin().IsReadOnlyNull() || p.Stdin().Path == ""
	}
	switch {
	case isInLastPipeline:
		return hasMarks && startsJobs
	case !hasMarks && parent.Stdin().IsReadOnlyNull(): // Every command of a background script inherits the marks.
		return startsJobs && script != nil && !script.HasCommand("wait")
	}
	return hasMarks
}

// zshBackgroundNice is what zsh's BG_NICE option adds to the nice value of a background job.
const zshBackgroundNice = 5

// hasJobMarks reports whether p has attributes that shells give a background job, and parent lacks them.
func hasJobMarks(p, parent *procfs.Process) bool {
	if p.PGID != parent.PGID && p.SID == parent.SID && p.Comm != "timeout" && isShell(parent) { // Job control.
		return p.PGID != p.TPGID
	}
	return hasStrongJobMarks(p, parent) || (p.Stdin().IsReadOnlyNull() && !parent.Stdin().IsReadOnlyNull())
}

// hasStrongJobMarks leaves out /dev/null as standard input, which programs give their subprocesses too.
func hasStrongJobMarks(p, parent *procfs.Process) bool {
	if p.Nice == parent.Nice+zshBackgroundNice {
		return true
	}
	// Every shell starts its jobs with SIGINT and SIGQUIT ignored. The job may since have caught one.
	onInterrupt := p.Disposition(unix.SIGINT)
	onQuit := p.Disposition(unix.SIGQUIT)
	switch {
	case parent.Disposition(unix.SIGINT) == procfs.Ignored:
		return false
	case onInterrupt == procfs.Ignored:
		return onQuit != procfs.Default
	}
	return onQuit == procfs.Ignored && onInterrupt != procfs.Default && !isShell(p) // Most shells ignore SIGQUIT themselves.
}

// isInheritedJob reports whether a shell started m in the background, and then became the program parent.
func (c *classifier) isInheritedJob(m, parent *member) bool {
	if !m.isJob {
		return false
	}
	isOtherProgram := m.Comm != parent.Comm && m.Stdin().IsReadOnlyNull()
	isKnownServer := parent.program.kind == kindProxy || parent.program.kind == kindStore
	isKnownChild := slices.Contains([]programKind{kindProxy, kindStore, kindHelper}, findProgram(m.Process).kind) && !parent.isSupervisor()
	return (isOtherProgram && (isKnownServer || isKnownChild || hasStrongJobMarks(m.Process, parent.Process))) || c.isNamedJob(m.Process, parent)
}

// isNamedJob reports whether parent is the main process, and the script that it began as starts p with &.
func (c *classifier) isNamedJob(p *procfs.Process, parent *member) bool {
	if parent.PID != c.MainPID || c.options.LoadMainScript == nil {
		return false
	}
	script := c.options.LoadMainScript()
	if script == nil {
		return false
	}
	match := shell.MatchProcess(script.Commands, listNames(p), p.Args())
	return match.IsExact && match.All(func(command *shell.Command) bool { return command.Background })
}
