package routing

import (
	"path"
	"slices"
	"strings"

	"curfew/internal/procfs"
	"curfew/internal/shell"
)

// maxScriptDepth bounds the chain of scripts that EndedWithJob reads.
const maxScriptDepth = 4

// RemoveAgents returns roots without the agents that a program started for itself. command is
// the program that curfew started.
func RemoveAgents(roots []*procfs.Process, command string) []*procfs.Process {
	return slices.DeleteFunc(slices.Clone(roots), func(p *procfs.Process) bool {
		return findProgram(p).isAgent && !findProgramByName(command).isAgent
	})
}

// IsKnownServer reports whether p is a proxy, app server or store of the program table.
func IsKnownServer(p *procfs.Process) bool {
	known := findProgram(p)
	return known.signal != 0 && known.kind != kindHelper
}

// IsHelper reports whether p is a known helper, whose exit status never counts.
func IsHelper(p *procfs.Process) bool { return findProgram(p).kind == kindHelper }

// EndedWithJob reports whether the command args was a script whose last command was a job of its
// own, which the remaining processes only served. loadScript returns nil for any other program.
func EndedWithJob(args []string, loadScript func(args []string) *shell.Script, remaining []*procfs.Process) bool {
	finder := jobFinder{loadScript: loadScript}
	for _, p := range remaining[:min(len(remaining), maxInspectedProcesses)] {
		finder.remainingNames = append(finder.remainingNames, listIdentifyingNames(p)...)
	}
	script := loadScript(args)
	// If no earlier command can have started the remaining processes, the last one did.
	return script != nil && finder.endsWithJob(script, maxScriptDepth) && finder.hasEarlierLaunch
}

type jobFinder struct {
	loadScript       func(args []string) *shell.Script
	remainingNames   []string
	hasEarlierLaunch bool
}

// listIdentifyingNames leaves out an interpreter that has a script, since a job may use it too.
func listIdentifyingNames(p *procfs.Process) []string {
	names := listNames(p)
	isGeneric := func(name string) bool {
		return findProgramByName(name).kind == kindInterpreter || shell.ParseInvocation([]string{name}) != nil || name == "sleep"
	}
	return slices.DeleteFunc(names, isGeneric)
}

func (f *jobFinder) endsWithJob(script *shell.Script, remainingDepth int) bool {
	for _, command := range script.Commands {
		if (command.Background || (command.Work == shell.RealWork && !command.IsDynamic)) && !slices.Contains(script.LastCommands, command) {
			f.hasEarlierLaunch = true
		}
	}
	return shell.Match{Commands: script.LastCommands}.All(func(command *shell.Command) bool {
		if (command.Background && !command.IsJoined) || command.Work != shell.RealWork || !shell.IsLiteral(command.Program()) {
			return false
		}
		if inner := f.loadScript(command.Words); inner != nil && remainingDepth > 0 && len(inner.LastCommands) > 0 {
			return f.endsWithJob(inner, remainingDepth-1)
		}
		return !slices.ContainsFunc(command.Words, f.showsLaunch)
	})
}

// showsLaunch reports whether a word of a command shows that it starts a daemon.
func (f *jobFinder) showsLaunch(word string) bool {
	for field := range strings.FieldsSeq(word) {
		name := path.Base(field)
		isLaunchOption := slices.ContainsFunc([]string{"--daemon", "--detach", "--fork", "--background"}, func(option string) bool { return strings.HasPrefix(field, option) })
		controlled, isControlProgram := strings.CutSuffix(name, "ctl")
		switch {
		case isLaunchOption, name == "setsid", name == "&", strings.Contains(name, "start"), slices.Contains(f.remainingNames, name):
			return true
		case isControlProgram && slices.ContainsFunc(f.remainingNames, func(remaining string) bool { return strings.HasPrefix(remaining, controlled) }):
			return true
		}
	}
	return false
}

// FindApp returns the program that the command string of a shell runs, or else main itself.
func FindApp(main *procfs.Process) *procfs.Process {
	invocation := parseShellInvocation(main)
	if invocation == nil || invocation.Text == "" {
		return main
	}
	for _, p := range slices.Backward(main.Children) {
		isReader := p.Stdin().Pipe && p.Stdin().Path != main.Stdin().Path
		if !p.Exiting && !isReader && !isKeepAliveCommand(p) {
			return p
		}
	}
	return main
}
