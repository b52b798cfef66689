package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"curfew/internal/config"
	"curfew/internal/config/load"
	"curfew/internal/logs"
	"curfew/signals"
)

// compatMode describes an init that curfew emulates when it is invoked under that name.
type compatMode struct {
	name      string
	version   string            // Prefix of the version line, which dockerd and podman parse.
	optstring string            // Short options, as for getopt(3).
	long      map[string]string // Maps each long option to its short option.
	usage     string
	// permutes is true if "--" may follow the program, as in "tini app -- -x".
	permutes bool
	// handleOption applies one short option. applyVariables runs before it and applies the environment
	// variables.
	handleOption   func(opts *compatOptions, letter byte, value string) error
	applyVariables func(opts *compatOptions)
}

const lastStandardSignal = 31

// compatOptions is the result of parsing a compatMode's options.
type compatOptions struct {
	*invocation
	load.Compat
}

func findCompatMode(name string) *compatMode {
	switch name {
	case "tini", "tini-static", "docker-init":
		return &compatMode{
			name: name, version: "tini version 0.19.0", optstring: "sge:p:wvlh", handleOption: applyTiniOption, applyVariables: applyTiniVariables,
			usage: "[-s] [-g] [-w] [-v] [-e CODE] [-p SIGNAL] [--] COMMAND [ARG...]", permutes: true,
		}
	case "dumb-init":
		return &compatMode{
			name: name, version: "dumb-init v1.2.5", optstring: "cr:vVh", handleOption: applyDumbInitOption, applyVariables: applyDumbInitVariables,
			long:  map[string]string{"single-child": "c", "rewrite": "r", "verbose": "v", "version": "V", "help": "h"},
			usage: "[-c] [-r SIGNAL:SIGNAL] [-v] [--] COMMAND [ARG...]",
		}
	case "catatonit", "podman-init":
		return &compatMode{
			name: name, version: "tini version 0.1.7_catatonit", optstring: "gPLVh", handleOption: applyCatatonitOption, applyVariables: func(*compatOptions) {},
			usage: "[-g] [--] COMMAND [ARG...] | -P", permutes: true,
		}
	}
	return nil
}

func applyTiniVariables(opts *compatOptions) {
	if _, set := os.LookupEnv("TINI_KILL_PROCESS_GROUP"); set {
		opts.Target = signals.TargetGroup
	}
	if level, _ := strconv.Atoi(os.Getenv("TINI_VERBOSITY")); level > 1 {
		opts.verbosity = logs.Debug
	}
}

func applyTiniOption(opts *compatOptions, letter byte, value string) (err error) {
	switch letter { // -s has no effect: curfew is always a subreaper.
	case 'g':
		opts.Target = signals.TargetGroup
	case 'e':
		opts.addOptionValue("ok-exit", value)
	case 'p':
		opts.ParentDeathSignal, err = load.ParseSignal(value)
	case 'w':
		opts.ReportOrphans = true
	}
	return err
}

func applyDumbInitVariables(opts *compatOptions) {
	opts.printsToStderr = true
	opts.KeepsIgnored = ^signals.Set(1<<lastStandardSignal - 1) // It installs handlers for the others.
	opts.KeepsBlocked = 0
	opts.SuspendOnJobControl = true
	opts.ChdirRootAfterSpawn = true
	if os.Getenv("DUMB_INIT_SETSID") != "0" {
		opts.Target = signals.TargetGroup
	}
	if os.Getenv("DUMB_INIT_DEBUG") == "1" {
		opts.verbosity = logs.Debug
	}
}

func applyDumbInitOption(opts *compatOptions, letter byte, value string) error {
	if letter == 'c' {
		opts.Target = signals.TargetMain
		return nil
	}
	from, to, _ := strings.Cut(value, ":")
	for _, text := range []string{from, to} {
		if sig, _ := signals.Parse(text); sig > lastStandardSignal {
			return fmt.Errorf("-r %s: expected two signal numbers up to %d; for a real-time signal, run curfew --rewrite", value, lastStandardSignal)
		}
	}
	// dumb-init accepts a rewrite of a signal that it never forwards.
	if sig, _ := signals.Parse(from); !signals.Uncatchable.Has(sig) && sig != syscall.SIGCHLD {
		opts.addOptionValue("rewrite", value)
	}
	return nil
}

func applyCatatonitOption(opts *compatOptions, letter byte, _ string) error {
	if letter == 'g' {
		opts.Target = signals.TargetGroup
	}
	opts.idle = opts.idle || letter == 'P'
	return nil
}

func (m *compatMode) parse(in *invocation, args []string) error {
	opts := &compatOptions{invocation: in, Target: signals.TargetMain, KeepsIgnored: ^signals.Set(0), KeepsBlocked: ^signals.Set(0)}
	in.usageStatus = 1
	in.compat = &opts.Compat
	m.applyVariables(opts)
	separated := false
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && in.print == "" {
		cluster := args[0][1:]
		args = args[1:]
		if cluster == "-" {
			separated = true
			break
		}
		if long, isLong := strings.CutPrefix(cluster, "-"); isLong {
			cluster = m.convertLongOption(long)
			if cluster == "" {
				return m.newUsageError("unknown option --" + long)
			}
		}
		for ; cluster != "" && in.print == ""; cluster = cluster[1:] {
			letter := cluster[0]
			value := ""
			if m.takesValue(letter) {
				value = cluster[1:]
				cluster = cluster[:1]
				if value == "" && len(args) > 0 {
					value = args[0]
					args = args[1:]
				}
			}
			if err := m.applyOption(opts, letter, value); err != nil {
				return err
			}
		}
	}
	switch {
	case in.print != "" || in.idle:
		return nil
	case len(args) == 0:
		return m.newUsageError("give a command")
	case m.permutes && !separated && len(args) > 1 && args[1] == "--":
		args = slices.Delete(slices.Clone(args), 1, 2)
	}
	in.command = args
	in.addOptionValue("follow", string(config.FollowNever))
	return nil
}

// convertLongOption returns the short form of a possibly abbreviated long option, followed by its
// value, or "" if it is unknown or ambiguous.
func (m *compatMode) convertLongOption(rawValue string) (short string) {
	name, value, _ := strings.Cut(rawValue, "=")
	if name == "version" {
		return "V"
	}
	for long, letter := range m.long {
		if strings.HasPrefix(long, name) {
			if short != "" {
				return ""
			}
			short = letter + value
		}
	}
	return short
}

func (m *compatMode) takesValue(letter byte) bool {
	return strings.Contains(m.optstring, string(letter)+":")
}

func (m *compatMode) applyOption(opts *compatOptions, letter byte, value string) error {
	switch {
	case letter == 'V':
		opts.print = fmt.Sprintf("%s - curfew %s\n", m.version, version)
	case letter == ':' || !strings.Contains(m.optstring, string(letter)):
		return m.newUsageError("unknown option -" + string(letter))
	case m.takesValue(letter) && value == "":
		return m.newUsageError("-" + string(letter) + " needs a value")
	case letter == 'h':
		opts.print = fmt.Sprintf("usage: %s %s\nThis is curfew %s, emulating %[1]s.\n", m.name, m.usage, version)
	case letter == 'l', letter == 'L':
		opts.print = "This is curfew, which is under the MIT licence.\n"
	case letter == 'v':
		opts.verbosity = logs.Debug
	default:
		return m.handleOption(opts, letter, value)
	}
	return nil
}

func (m *compatMode) newUsageError(cause string) error {
	return errors.New(cause + "; usage: " + m.name + " " + m.usage)
}
