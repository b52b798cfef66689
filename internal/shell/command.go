package shell

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// wordSet is a list of words with a space before and after each.
type wordSet string

func (s wordSet) has(word string) bool {
	return word != "" && !strings.Contains(word, " ") && strings.Contains(string(s), " "+word+" ")
}

const (
	builtins wordSet = " . : [ alias break cd continue declare disown echo eval exec exit export false getopts hash jobs kill local printf pwd " +
		"read readonly return set setopt shift shopt source test trap true type typeset ulimit umask unset wait "
	// utilities finish quickly, or only observe, and are not the purpose of a script.
	utilities wordSet = " awk base64 basename cat chgrp chmod chown cp curl cut dirname envsubst expr find getent grep head hostname id killall " +
		"ln logger ls mkdir mkfifo mktemp mv mysqladmin nc ncat netstat pg_isready pgrep pidof ping pkill ps readlink realpath redis-cli rm rmdir sed seq " +
		"sort ss stat sync tail tee touch tr ts uname wc wget which whoami yes "
	// prefixes run the command that follows them in the same process.
	prefixes wordSet = " builtin command env exec nice nohup stdbuf "
)

func isBuiltin(name string) bool { return builtins.has(name) }

// SkipPrefixes removes leading words such as exec, env and nohup, with their options and assignments.
func SkipPrefixes(words []string) []string {
	for len(words) > 1 && prefixes.has(path.Base(words[0])) && words[1] != "-v" {
		words = words[1:]
		for len(words) > 1 && (strings.HasPrefix(words[0], "-") || strings.Contains(words[0], "=")) {
			words = words[1:]
		}
	}
	return words
}

// newCommand returns nil if words is empty.
func newCommand(words []string, writesFile bool) *Command {
	if len(words) == 0 {
		return nil
	}
	command := &Command{Words: SkipPrefixes(words), IsExec: words[0] == "exec" && len(words) > 1}
	switch program := command.Program(); {
	case program == "sleep":
		if ParseSleepDuration(command.Words) == EndlessSleep {
			command.Work = TrivialWork
		}
	case program == "." || program == "source" || program == "eval":
		command.Work = RealWork
		command.IsDynamic = true
	case isBuiltin(program) || program == "command" || program == "date":
		if writesFile && program != "exec" {
			command.Work = TrivialWork
		}
	case wordSet(" curl mysqladmin redis-cli wget ").has(program) && slices.ContainsFunc(command.Words, isShutdownWord): // As in "redis-cli shutdown".
		command.Work = RealWork
	case utilities.has(program) || strings.Contains(program, "wait"):
		command.Work = TrivialWork
	default:
		command.Work = RealWork
	}
	return command
}

func isShutdownWord(word string) bool { return strings.EqualFold(path.Base(word), "shutdown") }

// Program returns the base name of the first word.
func (c *Command) Program() string { return path.Base(c.Words[0]) }

const (
	// EndlessSleep is the duration of "sleep infinity", and the largest that is returned.
	EndlessSleep = 24 * time.Hour
	// unknownSleep is assumed for an operand that is not a literal.
	unknownSleep = time.Hour
)

// ParseSleepDuration returns the duration of the sleep command with these words.
func ParseSleepDuration(words []string) time.Duration {
	operand := words[len(words)-1]
	unit := 1.0
	for suffix, seconds := range map[string]float64{"s": 1, "m": 60, "h": 3600, "d": 86400} {
		if number, found := strings.CutSuffix(words[len(words)-1], suffix); found {
			operand = number
			unit = seconds
		}
	}
	number, err := strconv.ParseFloat(operand, 64) // It accepts "inf" and "infinity".
	if err != nil || !(number >= 0) {
		return unknownSleep
	}
	return time.Duration(min(number*unit, EndlessSleep.Seconds()) * float64(time.Second))
}

// parseCommandString returns isString false if args are not a config's command string.
func parseCommandString(args []string) (script *Script, isString bool) {
	if len(args) != 3 || args[0] != Path || args[1] != "-c" {
		return nil, false
	}
	return Parse(args[2], &Invocation{}), true
}

// GuessMainProgram returns the program that a command is likely to keep running, or "".
func GuessMainProgram(args []string) string {
	script, isString := parseCommandString(args)
	switch {
	case !isString:
		return args[0]
	case script == nil || len(script.LastCommands) == 0:
		return ""
	}
	return script.LastCommands[0].Words[0]
}

// FindRequiredProgram returns a program that must exist for a command to work, or "". In a command
// string only the first command qualifies, since it may change PATH or install the others.
func FindRequiredProgram(args []string) string {
	script, isString := parseCommandString(args)
	switch {
	case !isString && len(args) > 0:
		return args[0]
	case script == nil || len(script.Commands) == 0:
		return ""
	}
	first := script.Commands[0]
	name := first.Words[0]
	line := strings.TrimPrefix(strings.TrimSpace(args[2]), "exec ")
	if isBuiltin(name) || strings.ContainsAny(name, "$*?~") || !strings.HasPrefix(line, name) {
		return ""
	}
	return name
}

// Match is the result of looking for a process among commands.
type Match struct {
	Commands []*Command // Those that match best; empty if none names the program.
	IsExact  bool       // The process has all of their literal arguments.
}

// MatchProcess finds the commands that started a process, given its program's names and its arguments.
func MatchProcess(commands []*Command, names, args []string) (match Match) {
	commandLine := strings.Join(args, " ")
	var bestScore int
	for _, command := range commands {
		index := command.findName(names)
		if index < 0 {
			continue
		}
		var presentCount, absentCount int
		for _, word := range command.Words[index+1:] {
			if strings.Contains(commandLine, word) {
				presentCount++
			} else if IsLiteral(word) {
				absentCount++
			}
		}
		score := presentCount - absentCount
		if match.Commands == nil || score > bestScore {
			bestScore = score
			match = Match{IsExact: true}
		}
		if score == bestScore {
			match.Commands = append(match.Commands, command)
			match.IsExact = match.IsExact && absentCount == 0
		}
	}
	return match
}

// findName returns the index of the first word that is one of names, or -1. The arguments of a
// builtin or utility are not programs.
func (c *Command) findName(names []string) int {
	words := c.Words
	if c.Work != RealWork {
		words = words[:1]
	}
	return slices.IndexFunc(words, func(word string) bool { return slices.Contains(names, path.Base(word)) })
}

// All reports whether there is a match, and every command of it satisfies condition.
func (m Match) All(condition func(*Command) bool) bool {
	return len(m.Commands) > 0 && !slices.ContainsFunc(m.Commands, func(command *Command) bool { return !condition(command) })
}

// Any reports whether a command of the match satisfies condition.
func (m Match) Any(condition func(*Command) bool) bool {
	return slices.ContainsFunc(m.Commands, condition)
}
