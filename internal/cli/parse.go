package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"curfew/internal/config/load"
	"curfew/internal/control"
	"curfew/internal/logs"
	"curfew/signals"
	"curfew/supervise/stopplan"
)

// invocation is a parsed command line.
type invocation struct {
	subcommand string
	operands   []string // Operands of a control subcommand.
	command    []string
	path       string
	selection  load.Selection
	options    map[string][]string // Raw values of each keyOption, by name.
	verbosity  logs.Level
	json       bool
	print      string // Help or version text to print instead of running.

	platformName        string
	platform            stopplan.Platform // Set by loadConfig.
	runAs               string
	lineCount           int // For logs; negative for all.
	follows             bool
	replacesSupervisord bool // The command line has its option -n.

	// Set by a compatibility mode.
	compat         *load.Compat
	idle           bool // Run nothing, and only reap.
	usageStatus    int
	printsToStderr bool
}

func newInvocation() *invocation {
	return &invocation{options: map[string][]string{}, usageStatus: 2, lineCount: -1}
}

func (in *invocation) addOptionValue(option, value string) {
	in.options[option] = append(in.options[option], value)
}

func (in *invocation) isSingleCommand() bool {
	return in.subcommand == "" && in.path == "" && len(in.command) > 0
}

func (in *invocation) hasSelection() bool {
	s := in.selection
	return s.Only != nil || s.Except != nil || s.Formation != nil || s.BasePort != 0 || s.CanDie != nil || s.AutoRestart != nil
}

// parse reads curfew's own command line.
func (in *invocation) parse(args []string) error {
	for len(args) > 0 && in.print == "" {
		arg := args[0]
		switch {
		case arg == "--" && len(args) == 1 && in.path == "" && in.subcommand == "":
			return fmt.Errorf("nothing follows --; give a command, as in curfew -- app, or in a Dockerfile a CMD")
		case arg == "--" && isClientCommand(in.subcommand):
			in.operands = append(in.operands, args[1:]...)
			return nil
		case arg == "--":
			in.command = args[1:]
			return nil
		case len(arg) > 1 && arg[0] == '-':
			argCount, err := in.parseOption(args)
			if err != nil {
				return err
			}
			args = args[argCount-1:]
		case isClientCommand(in.subcommand):
			in.operands = append(in.operands, arg)
		case in.subcommand == "" && slices.Contains(listSubcommands(), arg):
			in.subcommand = arg
			if arg == control.Health { // Docker allows a health check only the statuses 0 and 1.
				in.usageStatus = 1
			}
		case in.subcommand == "run":
			in.command = args
			return nil
		case in.subcommand != "":
			return fmt.Errorf("%s: unexpected %q; name a config with -c, and put a command after --", in.subcommand, arg)
		default:
			in.command = args
			return detectMistypedSubcommand(arg)
		}
		args = args[1:]
	}
	return nil
}

// option is an option that overrides no config key.
type option struct {
	names      string // Separated by spaces.
	subcommand string // The only one that takes it, or "".
	takesValue bool
	apply      func(in *invocation, value string) error
}

func newFlag(names, subcommand string, set func(*invocation)) option {
	return option{names, subcommand, false, func(in *invocation, _ string) error {
		set(in)
		return nil
	}}
}

func newStringOption(names, subcommand string, getField func(*invocation) *string) option {
	return option{names, subcommand, true, func(in *invocation, value string) error {
		*getField(in) = value
		return nil
	}}
}

func newListOption(names string, getField func(*load.Selection) *[]string) option {
	return option{names, "", true, func(in *invocation, value string) error {
		field := getField(&in.selection)
		items := splitList([]string{value})
		if items == nil {
			return fmt.Errorf("%s needs a child's name", names)
		}
		*field = append(*field, items...)
		return nil
	}}
}

// listOptions returns every option. The first that matches applies.
func listOptions() []option {
	options := []option{
		newFlag("-f --follow", control.Logs, func(in *invocation) { in.follows = true }),
		{"-n --tail", control.Logs, true, parseLineCount},
		newStringOption("--as", "run", func(in *invocation) *string { return &in.runAs }),
		newStringOption("-c --config --configuration -nc", "", func(in *invocation) *string { return &in.path }),
		newStringOption("--platform", "", func(in *invocation) *string { return &in.platformName }),
		newListOption("--only", func(s *load.Selection) *[]string { return &s.Only }),
		newListOption("--except", func(s *load.Selection) *[]string { return &s.Except }),
		newListOption("--can-die", func(s *load.Selection) *[]string { return &s.CanDie }),
		newListOption("--auto-restart", func(s *load.Selection) *[]string { return &s.AutoRestart }),
		{"-m --formation", "", true, parseFormation},
		{"-p --port", "", true, parseBasePort},
		newFlag("-n --nodaemon", "", func(in *invocation) { in.replacesSupervisord = true }),
		newFlag("-v --verbose", "", func(in *invocation) { in.verbosity = logs.Debug }),
		newFlag("-q --quiet", "", func(in *invocation) { in.verbosity = logs.Warning }),
		newFlag("--json", "", func(in *invocation) { in.json = true }),
		newFlag("-h --help", "", func(in *invocation) { in.print = formatHelp() }),
		newFlag("--version", "", func(in *invocation) { in.print = "curfew " + version + "\n" }),
	}
	for _, o := range listKeyOptions() {
		options = append(options, option{"--" + o.name, "", o.argument != "", func(in *invocation, value string) error {
			in.addOptionValue(o.name, cmp.Or(value, "true"))
			return nil
		}})
	}
	return options
}

func parseLineCount(in *invocation, value string) (err error) {
	if in.lineCount, err = strconv.Atoi(value); err != nil || in.lineCount < 0 {
		return fmt.Errorf("-n: expected a number of lines, got %q", value)
	}
	return nil
}

func parseBasePort(in *invocation, value string) error {
	port, err := strconv.ParseUint(value, 10, 16)
	if _, isSignal := signals.Parse(value); err != nil && isSignal {
		return errors.New("-p takes the first port of a Procfile; for a signal when curfew's parent dies, start it with setpriv --pdeathsig")
	}
	if err != nil || port == 0 {
		return fmt.Errorf("-p: expected a port from 1 to 65535, got %q", value)
	}
	in.selection.BasePort = int(port)
	return nil
}

func parseFormation(in *invocation, value string) error {
	if in.selection.Formation == nil {
		in.selection.Formation = map[string]int{}
	}
	for _, item := range splitList([]string{value}) {
		name, countText, _ := strings.Cut(item, "=")
		count, err := strconv.ParseUint(strings.TrimSpace(countText), 10, 16)
		if err != nil {
			return fmt.Errorf("-m: expected NAME=COUNT, such as web=2,worker=3, got %q", item)
		}
		in.selection.Formation[strings.TrimSpace(name)] = int(count)
	}
	return nil
}

// findOption returns nil for an unknown name.
func (in *invocation) findOption(name string) *option {
	for _, o := range listOptions() {
		if (o.subcommand == "" || o.subcommand == in.subcommand) && slices.Contains(strings.Fields(o.names), name) {
			return &o
		}
	}
	return nil
}

// parseOption parses the option at args[0], and returns the number of arguments consumed.
func (in *invocation) parseOption(args []string) (argCount int, err error) {
	name, value, hasInlineValue := strings.Cut(args[0], "=")
	o := in.findOption(name)
	if o == nil && name != "-config" { // The value of a short option may follow it directly.
		if short := in.findOption(args[0][:2]); short != nil && short.takesValue {
			o = short
			name = args[0][:2]
			value = args[0][2:]
			hasInlineValue = true
		}
	}
	switch {
	case o == nil && (in.subcommand == control.Logs || in.replacesSupervisord): // The hints are for other programs' options.
		return 0, fmt.Errorf("unknown option %s; see curfew --help", name)
	case o == nil:
		return 0, newUnknownOptionError(name)
	case !o.takesValue && hasInlineValue:
		return 0, fmt.Errorf("%s takes no value; give it alone, or leave it out", name)
	case !o.takesValue:
		return 1, o.apply(in, "")
	case !hasInlineValue && len(args) > 1:
		value = args[1]
		argCount = 1
	}
	if name == "-c" && (value == "--" || value == "") {
		return 0, fmt.Errorf("-c needs the path of a config; for dumb-init's -c, use --stop-target main")
	} else if value == "--" || value == "" {
		return 0, fmt.Errorf("%s needs a value; see curfew --help", name)
	}
	return argCount + 1, o.apply(in, value)
}
