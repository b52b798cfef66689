package shell

import (
	"path"
	"slices"
	"strings"
)

// Path is the shell that runs command strings, and scripts that have no #! line.
const Path = "/bin/sh"

var shellNames = []string{"sh", "dash", "bash", "ash", "zsh", "ksh", "mksh", "hush", "yash", "posh"}

// Invocation is the command line of a shell.
type Invocation struct {
	Name         string   // Such as "bash".
	Text         string   // The argument of -c.
	File         string   // The script, if there is no -c.
	Parameters   []string // $1, $2...
	ExitsOnError bool     // -e
	// ReadFile, if set, returns the content of a file that the script sources, or "".
	ReadFile func(name string) string
}

// ParseInvocation returns nil if args do not run a shell. It uses args[0], because the comm of a
// shell is the name of its script.
func ParseInvocation(args []string) *Invocation {
	if len(args) > 1 && path.Base(args[0]) == "busybox" {
		args = args[1:]
	}
	if len(args) == 0 {
		return nil
	}
	name := strings.TrimPrefix(path.Base(args[0]), "-") // A login shell is "-sh".
	name = strings.TrimRight(strings.TrimSuffix(name, "-static"), "-.0123456789")
	if !slices.Contains(shellNames, name) {
		return nil
	}
	options, operands := splitOptions(args[1:])
	invocation := &Invocation{Name: name, ExitsOnError: strings.Contains(options, "e")}
	switch {
	case len(operands) == 0:
	case strings.Contains(options, "c"):
		invocation.Text = operands[0]
		invocation.Parameters = operands[min(2, len(operands)):]
	default:
		invocation.File = operands[0]
		invocation.Parameters = operands[1:]
	}
	return invocation
}

// splitOptions returns the letters of the short options that are turned on, and the operands.
func splitOptions(args []string) (letters string, operands []string) {
	for len(args) > 0 && (strings.HasPrefix(args[0], "-") || strings.HasPrefix(args[0], "+")) {
		option := args[0]
		args = args[1:]
		if option == "--" || option == "-" {
			break
		}
		if strings.HasPrefix(option, "--") {
			continue
		}
		if option[0] == '-' {
			letters += option[1:]
		}
		if strings.ContainsAny(option, "oO") && len(args) > 0 {
			if option[0] == '-' && args[0] == "errexit" {
				letters += "e"
			}
			args = args[1:]
		}
	}
	return letters, args
}

// ParseShebang returns the invocation that executing a script with these args causes, or nil if
// its interpreter is not a shell. A file with no #! line runs under Path.
func ParseShebang(content string, args []string) *Invocation {
	firstLine, _, _ := strings.Cut(content, "\n")
	interpreter, hasShebang := strings.CutPrefix(firstLine, "#!")
	if !hasShebang {
		if strings.ContainsRune(firstLine, 0) {
			return nil
		}
		interpreter = Path
	}
	return ParseInvocation(append(SkipPrefixes(strings.Fields(interpreter)), args...))
}
