// Package shell derives facts from the syntax tree of a shell script. It never evaluates a
// condition, so each fact covers every branch.
package shell

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/syntax"
)

// Script holds the facts about one script.
type Script struct {
	// Commands are the simple commands outside traps, in order, with function calls and sourced
	// files replaced by their commands.
	Commands []*Command
	// LastCommands are those that can be the last to run, apart from builtins, sleep and wait loops.
	LastCommands []*Command

	RunsDynamicCode bool // A command IsDynamic, so the other facts are incomplete.
	ExitsOnError    bool
	HasEndlessLoop  bool // The main shell reaches a loop that nothing in the script ends.

	traps map[syscall.Signal]*Trap
}

// Command is a simple command and its context.
type Command struct {
	// Words has literal text, known variables and parameters expanded. Any other expansion is
	// ${name}, or ${_} if it is not a plain variable.
	Words    []string
	Work     Work
	Followup Work // The most significant work that the same shell does after it.
	// WaitFollowup is the Followup of the wait that joins it, if it is a job.
	WaitFollowup Work
	Background   bool
	IsJoined     bool // It is a job that the script waits for.
	IsExec       bool
	IsDynamic    bool     // It is eval or source, and the code that it runs is not known.
	GuardsNext   bool     // It is on the left of &&.
	Upstream     *Command // The previous stage of its pipeline.

	InLoop        bool
	InEndlessLoop bool
	InWaitLoop    bool          // The loop sleeps until a condition holds.
	IsPolling     bool          // It is in a wait loop that is not between two commands that do real work.
	TimerInterval time.Duration // The sleep of an enclosing loop with a constant condition, or 0.

	endsFlow     bool   // No command after the enclosing statement runs after it in the same shell.
	inItemLoop   bool   // The loop runs for every item of a list, so a sleep in it awaits nothing.
	jobExpansion string // The expansion that gives the pid of its job, or "".
}

// Work is the significance of a command.
type Work int

const (
	NoWork      Work = iota // A builtin, date, or a finite sleep.
	TrivialWork             // A standard utility or a probe, or a write to a file.
	RealWork
)

// Parse returns nil if text is empty or not valid. invocation gives the dialect and the parameters.
func Parse(text string, invocation *Invocation) *Script {
	dialect := syntax.LangBash
	if invocation.Name == "zsh" {
		dialect = syntax.LangZsh
	}
	parser := syntax.NewParser(syntax.Variant(dialect))
	file, err := parser.Parse(strings.NewReader(text), "")
	if err != nil || len(file.Stmts) == 0 {
		return nil
	}
	a := newAnalyzer(parser, invocation)
	flow := a.analyzeList(file.Stmts)
	script := a.script
	script.Commands = flow.commands
	script.LastCommands = flow.last
	script.HasEndlessLoop = flow.isEndless
	for _, command := range flow.commands {
		if command.IsExec && !command.Background && !slices.Contains(script.LastCommands, command) {
			script.LastCommands = append(script.LastCommands, command)
		}
	}
	joinJobs(flow.commands)
	markPolling(flow.commands)
	a.analyzeTraps()
	switch {
	case a.remainingStatements >= 0:
		return script
	case a.sourcedSize > 0: // The script alone may be within the limit.
		alone := *invocation
		alone.ReadFile = nil
		return Parse(text, &alone)
	}
	return nil
}

// HasBackgroundJobs reports whether the script may start a job with & or coproc.
func (s *Script) HasBackgroundJobs() bool {
	return s.RunsDynamicCode || slices.ContainsFunc(s.Commands, func(command *Command) bool { return command.Background })
}

// HasCommand reports whether the script runs the named program or builtin outside its traps.
func (s *Script) HasCommand(name string) bool {
	return slices.ContainsFunc(s.Commands, func(command *Command) bool { return command.Program() == name })
}

// EndsWithExec reports whether every foreground command is followed by an exec.
func (s *Script) EndsWithExec() bool {
	return len(s.LastCommands) > 0 && !slices.ContainsFunc(s.LastCommands, func(command *Command) bool { return !command.IsExec })
}
