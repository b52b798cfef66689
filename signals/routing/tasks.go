package routing

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"curfew/internal/procfs"
	"curfew/internal/shell"
)

const (
	// longRunningThreshold is the age from which a command is a service and not a step of its script.
	longRunningThreshold = time.Minute
	// minTimerInterval separates a timer loop from a restart loop, for a command whose handler is ambiguous.
	minTimerInterval = 10 * time.Second
)

// isTask reports whether m is expected to finish by itself.
func (c *classifier) isTask(m *member) bool {
	if m.isSubshell || m.isLate || m.isTruncated || m.program.signal != 0 || m.program.kind == kindScheduler {
		return false
	}
	isRecent := m.Age < longRunningThreshold
	isIteration := isRecent && isInLoopThatTrapEnds(m)
	var timerInterval time.Duration
	for _, command := range guessCommands(m) {
		timerInterval = max(timerInterval, command.TimerInterval)
	}
	isStep := isRecent && m.followup != shell.NoWork
	if !isIteration && !isStep && !m.isRun && timerInterval == 0 {
		return false
	}
	if c.mayRunIndefinitely(m) {
		return false
	}
	if isIteration || (m.isRun && c.options.IsScheduledRun) {
		return true
	}
	switch c.detectTreeHandler(m.Process) {
	case handlerNone:
		// The writer of a pipeline is truncated in a safe way, so it is a step only before real work.
		return m.isRun || timerInterval > 0 || m.followup == shell.RealWork || !c.writesToTree(m.Process)
	case handlerAmbiguous:
		return isRecent && (m.isRun || m.followup == shell.RealWork || timerInterval >= minTimerInterval)
	}
	return false
}

// mayRunIndefinitely reports whether m cannot be a task, whatever its position in its script.
func (c *classifier) mayRunIndefinitely(m *member) bool {
	return (m.isShell && !canFinish(m)) || c.listensInTree(m.Process) || c.isPollingStep(m)
}

// isPollingStep reports whether m is a step of its script that only waits for a dependency.
func (c *classifier) isPollingStep(m *member) bool {
	return m.followup != shell.NoWork && !m.isRun && c.isPolling(m.Process, nil)
}

// isPolling reports whether each leaf of the tree of p is the sleep of a wait loop, or is named for waiting.
func (c *classifier) isPolling(p, parent *procfs.Process) bool {
	children := listLiveChildren(p)
	if len(children) > 0 {
		return !slices.ContainsFunc(children, func(child *procfs.Process) bool { return !c.isPolling(child, p) })
	}
	if parent == nil || p.Comm != "sleep" {
		return shell.IsWaitCommand(p.Args())
	}
	script := c.loadScript(parent)
	return script != nil && shell.MatchProcess(script.Commands, listNames(p), p.Args()).Any(func(command *shell.Command) bool { return command.IsPolling })
}

// listUnnamedCandidates returns the commands that may have started a foreground process that no
// command names, as when it has run exec.
func listUnnamedCandidates(m *member) []*shell.Command {
	if m.parent == nil || m.parent.script == nil || m.isJob {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(m.parent.script.Commands), func(command *shell.Command) bool {
		return command.Work != shell.RealWork || command.Background || command.IsExec
	})
}

func guessCommands(m *member) []*shell.Command {
	if match := matchCommand(m); match.Commands != nil {
		return match.Commands
	}
	candidates := listUnnamedCandidates(m)
	return candidates[max(len(candidates)-1, 0):]
}

func isInLoopThatTrapEnds(m *member) bool {
	script := m.parent
	if script == nil || script.role != roleTrapScript || script.runsExitTrap || m.isJob {
		return false
	}
	match := matchCommand(m)
	if match.Commands == nil {
		match.Commands = listUnnamedCandidates(m)
	}
	return match.Any(func(command *shell.Command) bool {
		return command.InLoop && (script.trap.Exits || !command.InEndlessLoop)
	})
}

// findFollowup returns what the shell above m does after it.
func findFollowup(m *member) (work shell.Work) {
	script := m.parent.script
	if script == nil {
		return shell.NoWork
	}
	if script.EndsWithExec() {
		return shell.RealWork
	}
	for _, command := range guessCommands(m) {
		work = max(work, command.Followup)
	}
	return work
}

// findJobFollowup returns RealWork for a job that its script waits for before an exec. Any other
// work after a wait may be the cleanup after a server.
func findJobFollowup(m *member) shell.Work {
	isJoined := matchCommand(m).All(func(command *shell.Command) bool { return command.WaitFollowup == shell.RealWork })
	if isJoined && m.parent.role != roleTrapScript && m.parent.script.EndsWithExec() {
		return shell.RealWork
	}
	return shell.NoWork
}

// canFinish reports whether a shell does work, and is not waiting without end.
func canFinish(m *member) bool {
	for _, p := range procfs.ListLive(m.Children) {
		if isKeepAliveCommand(p) && getRemainingTime(p) >= longRunningThreshold {
			return false
		}
	}
	if m.script == nil {
		return true
	}
	match := shell.Match{Commands: m.script.Commands}
	onlyWaits := match.Any(func(command *shell.Command) bool { return command.InWaitLoop }) &&
		!match.Any(func(command *shell.Command) bool { return command.Work == shell.RealWork && !command.IsExec })
	isBareSleep := match.All(func(command *shell.Command) bool { return command.Program() == "sleep" })
	return !m.script.HasEndlessLoop && !onlyWaits && !isBareSleep
}

// getRemainingTime returns the time until a keep-alive exits by itself.
func getRemainingTime(keepAlive *procfs.Process) time.Duration {
	switch args := keepAlive.Args(); {
	case len(args) == 0: // It is in the middle of its exec or its exit, and the next snapshot decides.
		return 0
	case len(args) > 1 && normalizeName(args[0]) == "sleep":
		return shell.ParseSleepDuration(args) - keepAlive.Age
	}
	return shell.EndlessSleep
}

// detectTreeHandler returns the most capable handler of root and its descendants. Wrappers and
// EXIT traps do not count, since they do not let the work finish.
func (c *classifier) detectTreeHandler(root *procfs.Process) handlerKind {
	handler := handlerNone
	processes := procfs.ListLive([]*procfs.Process{root})
	for _, p := range processes[:min(len(processes), maxInspectedProcesses)] {
		known := findProgram(p)
		isWrapper := slices.Contains([]programKind{kindLauncher, kindPassthrough}, known.kind) && len(p.Children) > 0
		switch {
		case isShell(p):
			if p.Disposition(unix.SIGTERM) == procfs.Caught && !catchesAllSignals(p) {
				handler = min(handler, handlerAmbiguous) // The trap waits for its foreground command.
			}
		case !isWrapper:
			handler = min(handler, detectHandler(p, known, unix.SIGTERM))
		}
	}
	return handler
}
