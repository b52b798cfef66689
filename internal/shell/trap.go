package shell

import (
	"path"
	"slices"
	"strings"
	"syscall"

	"curfew/signals"
)

// ExitTrap is the signal number of the EXIT trap.
const ExitTrap syscall.Signal = 0

// Trap holds the facts about all of a script's actions for one signal.
type Trap struct {
	Commands []*Command
	Exits    bool
	// RunsPrograms is true if it runs a program that could stop a service, such as pg_ctl.
	RunsPrograms bool
	// Kills covers the trap and, unless that exits, the rest of the script.
	Kills    KillScope
	JobCount int // The number of processes that it signals, if each is named by $! or a pid file; otherwise 0.
	// IsInert is true if nothing that the script runs after the signal can ask a job to stop.
	IsInert bool
	// SelectsProcesses is true if it may signal other processes than those that $! gave.
	SelectsProcesses bool

	targets map[string]bool // The operands of its kill commands.
}

// MayKill reports whether a trap of scope KillsJobs may signal the job that has this match.
func (t *Trap) MayKill(job Match) bool {
	return t.targets[lastJobExpansion] || !job.IsExact || job.Any(func(command *Command) bool { return t.targets[command.jobExpansion] })
}

// KillScope is the set of processes that kill commands may signal.
type KillScope int

const (
	KillsNothing KillScope = iota
	KillsJobs              // Individual jobs, by $!.
	KillsPIDs              // Any jobs or daemons, but not their descendants.
	KillsAny               // A process group, or processes by name.
)

// UnknownTrap stands for a trap whose text is not available.
var UnknownTrap = &Trap{Exits: true, RunsPrograms: true, Kills: KillsPIDs, SelectsProcesses: true}

// GetTrap returns nil if the text sets no action for sig.
func (s *Script) GetTrap(sig syscall.Signal) *Trap { return s.traps[sig] }

func (a *analyzer) recordTrap(arguments []string) {
	if len(arguments) > 0 && arguments[0] == "--" {
		arguments = arguments[1:]
	}
	if len(arguments) < 2 || arguments[0] == "-" || arguments[0] == "" {
		return
	}
	for _, name := range arguments[1:] {
		sig, isSignal := signals.Parse(name)
		if isSignal || name == "0" || strings.EqualFold(name, "EXIT") {
			a.trapActions[sig] = append(a.trapActions[sig], arguments[0])
		} else if !IsLiteral(name) {
			a.script.RunsDynamicCode = true
		}
	}
}

// analyzeTraps runs last, because an action can call a function that is defined after its trap command.
func (a *analyzer) analyzeTraps() {
	trapActions := a.trapActions
	a.trapActions = map[syscall.Signal][]string{} // A trap that an action sets is not the first to run.
	for sig, actions := range trapActions {
		a.script.traps[sig] = a.analyzeTrap(sig, slices.Concat(actions, trapActions[ExitTrap]), len(actions))
	}
}

// analyzeTrap takes the actions for sig, and after the first ownCount of them, those of the EXIT trap.
func (a *analyzer) analyzeTrap(sig syscall.Signal, actions []string, ownCount int) *Trap {
	trap := &Trap{Exits: sig == ExitTrap}
	for i, action := range actions {
		file, err := a.parser.Parse(strings.NewReader(action), "")
		if err != nil {
			return UnknownTrap
		}
		commands := a.analyzeList(file.Stmts).commands
		trap.Commands = append(trap.Commands, commands...)
		trap.Exits = trap.Exits || (i < ownCount && slices.ContainsFunc(commands, endsShell))
	}
	trap.RunsPrograms = slices.ContainsFunc(trap.Commands, func(command *Command) bool { return command.Work == RealWork })
	if trap.RunsPrograms && a.script.RunsDynamicCode { // The program may be a function from another file.
		return UnknownTrap
	}
	commands := trap.Commands
	if !trap.Exits {
		commands = slices.Concat(commands, a.script.Commands)
	}
	trap.targets = map[string]bool{}
	for _, command := range commands {
		trap.Kills = max(trap.Kills, a.analyzeKill(command, trap.targets))
		namesJob := command.Program() == "kill" && strings.HasPrefix(command.Words[len(command.Words)-1], "%")
		trap.SelectsProcesses = trap.SelectsProcesses || namesJob || wordSet(" cat pgrep pidof pkill ps ").has(command.Program())
	}
	trap.SelectsProcesses = trap.SelectsProcesses || trap.Kills == KillsAny || trap.RunsPrograms
	if trap.Kills < KillsAny && !trap.targets[unknownExpansion] {
		trap.JobCount = len(trap.targets)
	}
	trap.IsInert = trap.Kills == KillsNothing && !slices.ContainsFunc(trap.Commands, a.mayRequestStop) &&
		(trap.Exits || !slices.ContainsFunc(a.listCommandsAfterJobs(), a.mayRequestStop))
	return trap
}

// listCommandsAfterJobs returns the foreground commands that can run once the last job has started.
func (a *analyzer) listCommandsAfterJobs() (commands []*Command) {
	for _, command := range a.script.Commands {
		if command.Background {
			commands = slices.DeleteFunc(commands, func(earlier *Command) bool { return !earlier.InLoop })
		} else {
			commands = append(commands, command)
		}
	}
	return commands
}

// mayRequestStop is false for a command that only logs, waits, or maintains a pid or lock file. Any
// other file may be one that a job polls.
func (a *analyzer) mayRequestStop(command *Command) bool {
	switch command.Program() {
	case "echo":
		return command.Work != NoWork && !a.isJobExpansion(command.Words[len(command.Words)-1])
	case "logger":
		return false
	case "rm":
		return slices.ContainsFunc(command.Words[1:], func(word string) bool {
			return !strings.HasPrefix(word, "-") && !wordSet(" .pid .lock .sock ").has(path.Ext(word))
		})
	}
	return command.Work != NoWork
}

func endsShell(command *Command) bool {
	signalsItself := command.Program() == "kill" && (slices.Contains(command.Words, "${$}") || command.Words[len(command.Words)-1] == "0")
	return command.IsExec || command.Program() == "exit" || signalsItself
}

// analyzeKill adds to targets each operand that is one process, and unknownExpansion for any other.
func (a *analyzer) analyzeKill(command *Command, targets map[string]bool) (scope KillScope) {
	switch {
	case command.Program() == "pkill" && slices.Contains(command.Words, "-P") && slices.Contains(command.Words, "${$}"):
		targets[unknownExpansion] = true
		return KillsPIDs
	case slices.ContainsFunc(command.Words, wordSet(" pkill killall killall5 xargs ").has):
		return KillsAny
	case command.Program() != "kill":
		return KillsNothing
	}
	operands := command.Words[1:]
	if len(operands) > 1 && (operands[0] == "-s" || operands[0] == "-n") {
		operands = append([]string{"-" + operands[1]}, operands[2:]...)
	}
	if len(operands) > 1 && strings.HasPrefix(operands[0], "-") {
		if operands[0] == "-0" {
			return KillsNothing
		}
		operands = operands[1:]
	}
	for _, operand := range operands {
		switch {
		case operand == "--" || operand == "${$}":
		case operand == "0" || strings.HasPrefix(operand, "-"):
			return KillsAny
		case a.isJobExpansion(operand) && !command.InLoop:
			targets[operand] = true
			scope = max(scope, KillsJobs)
		case strings.HasPrefix(operand, pidFilePrefix) && !command.InLoop:
			targets[operand] = true
			scope = KillsPIDs
		default:
			targets[unknownExpansion] = true
			scope = KillsPIDs
		}
	}
	return scope
}
