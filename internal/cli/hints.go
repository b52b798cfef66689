package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"curfew/internal/humanize"
	"curfew/internal/spawn"
)

// This file names curfew's equivalent of what a user has guessed.

// detectMistypedSubcommand returns an error if arg, which no "--" precedes, is not a program and
// resembles a subcommand or a config path.
func detectMistypedSubcommand(arg string) error {
	var hint string
	switch arg {
	case "help", "version":
		hint = "use --" + arg
	case "up":
		hint = "run curfew alone"
	case "connect", "fg":
		hint = "use curfew attach NAME"
	case "echo", "tail", "log":
		hint = "use curfew logs -f"
	case "exec":
		hint = "use curfew run -- COMMAND"
	case "quit", "down", "shutdown", "kill":
		hint = "use curfew stop"
	case "ps", "list":
		hint = "use curfew status"
	case "reread", "update":
		hint = "use curfew reload"
	}
	isConfigName := slices.ContainsFunc([]string{".toml", ".conf", ".ini", "Procfile", "Procfile.dev"}, func(suffix string) bool { return strings.HasSuffix(arg, suffix) })
	if closest := humanize.FindClosestMatch(arg, listSubcommands()); isConfigName {
		hint = "name a config with -c"
	} else if hint == "" && closest != "" && !strings.ContainsAny(arg, "/.") {
		hint = "did you mean " + closest + "?"
	}
	if hint == "" || (&spawn.Spec{Args: []string{arg}, Env: os.Environ()}).Check() == nil {
		return nil
	}
	return fmt.Errorf("%q is neither a subcommand nor a program; %s", arg, hint)
}

func newUnknownOptionError(name string) error {
	if hint := getMigrationHint(name); hint != "" {
		return fmt.Errorf("unknown option %s; %s", name, hint)
	}
	var valid []string
	for _, o := range listOptions() {
		names := strings.Fields(o.names)
		if slices.Contains(names, name) {
			return fmt.Errorf("%s is an option of curfew %s, and must follow that word", name, o.subcommand)
		}
		valid = append(valid, slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "--") })...)
	}
	if closest := humanize.FindClosestMatch(name, valid); closest != "" {
		return fmt.Errorf("unknown option %s; did you mean %s?", name, closest)
	}
	return fmt.Errorf("unknown option %s; see curfew --help, and put the command's own options after it", name)
}

// getMigrationHint returns curfew's equivalent of another init's or process manager's option, or "".
func getMigrationHint(option string) string {
	for _, known := range []struct{ option, hint string }{
		{"-s", "curfew is always a subreaper, so leave it out"},
		{"-g", "to signal every process at once, use --stop-target all"},
		{"--single-child", "to signal only the command, use --stop-target main"},
		{"-e", "to count an exit code as 0, use --ok-exit N; for an env file, use --env-file"},
		{"-r", "use --rewrite FROM:TO; to restart the lines of a Procfile, use --auto-restart"},
		{"-w", "to see what curfew does, use -v"},
		{"-f", "name a config or a Procfile with -c"},
		{"--procfile", "name a Procfile with -c"},
		{"-t", "for the time until SIGKILL, use --grace"},
		{"--timeout", "for the time until SIGKILL, use --grace"},
		{"-x", "use --except NAME,..."},
		{"--processes", "use --only NAME,..."},
		{"-V", "use --version"},
		{"-l", "to run some children, use --only NAME,...; curfew is under the MIT licence"},
		{"-P", "to only reap, run curfew under the name catatonit"},
	} {
		if strings.HasPrefix(option, known.option) && len(option) <= len(known.option)+4 {
			return known.hint
		}
	}
	return ""
}

// listVariableWarnings reports the CURFEW_* variables that resemble one of curfew's. Others, such
// as an image's CURFEW_VERSION, are not meant for it.
func listVariableWarnings(environ []string) (warnings []string) {
	const prefix = "CURFEW_"
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if len(name) <= len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) || slices.Contains(listOptionVariables(), name) {
			continue
		}
		var valid []string
		for _, variable := range listOptionVariables() {
			valid = append(valid, variable[len(prefix):])
		}
		word := strings.ToUpper(name[len(prefix):])
		closest := humanize.FindClosestMatch(word, valid)
		index := slices.IndexFunc(valid, func(other string) bool {
			return strings.HasPrefix(word, other+"_") || strings.HasSuffix(other, "_"+word)
		})
		if closest == "" && index >= 0 {
			closest = valid[index]
		}
		if closest != "" {
			warnings = append(warnings, fmt.Sprintf("ignoring the unknown variable %s; did you mean %s%s?", name, prefix, closest))
		}
	}
	return warnings
}
