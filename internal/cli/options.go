package cli

import (
	"fmt"
	"slices"
	"strings"

	"curfew/internal/config/load"
	"curfew/internal/envfile"
	"curfew/internal/tty"
)

// keyOption is an option that overrides a config key. Each also has an environment variable.
type keyOption struct {
	name, argument, help string // With no argument, it is a flag.
	isList               bool   // It accepts several values, comma-separated or repeated.
}

var (
	runOptions = []keyOption{
		{name: "stop-timeout", argument: "TIME", help: "the platform's grace period, as in docker stop -t"},
		{name: "stop-delay", argument: "TIME", help: "keep serving this long after the stop request, or auto"},
		{name: "stop-on", argument: "SIG,...", help: "the signals that mean stop", isList: true},
		{name: "log", argument: "MODE", help: "inherit, prefix or json"},
		{name: "timestamps", help: "put the time before each prefix"},
		{name: "health-listen", argument: "ADDR", help: "serve /readyz and /livez here"},
		{name: "env-file", argument: "PATH,...", help: "variables for every child", isList: true},
	}
	commandOptions = []keyOption{
		{name: "grace", argument: "TIME", help: "from its stop signal until SIGKILL"},
		{name: "stop-signal", argument: "SIG", help: "the signal that stops it"},
		{name: "drain", argument: "WHEN", help: "wait for requests in flight: auto, always or never"},
		{name: "stop-target", argument: "WHO", help: "auto, main or all of its processes"},
		{name: "follow", argument: "WHEN", help: "track daemonized descendants: auto, always or never"},
		{name: "user", argument: "USER", help: "run it as USER or USER:GROUP"},
		{name: "ok-exit", argument: "N,...", help: "further exit codes that count as 0", isList: true},
		{name: "rewrite", argument: "FROM:TO", help: "forward signal FROM as TO, which may be ignore", isList: true},
	}
)

func listKeyOptions() []keyOption { return slices.Concat(runOptions, commandOptions) }

func (o keyOption) getVariableName() string {
	return "CURFEW_" + strings.ToUpper(strings.ReplaceAll(o.name, "-", "_"))
}

// newOverride converts the option's raw values into an override of its key.
func (o keyOption) newOverride(source string, rawValue []string) (load.Override, error) {
	override := load.Override{Key: strings.ReplaceAll(o.name, "-", "_"), Source: source, Value: rawValue[len(rawValue)-1]}
	if !o.isList {
		return override, nil
	}
	var items []any
	for _, item := range splitList(rawValue) {
		items = append(items, item)
	}
	override.Value = items
	if o.name != "rewrite" {
		return override, nil
	}
	rewrites := map[string]any{}
	for _, item := range splitList(rawValue) {
		from, to, ok := strings.Cut(item, ":")
		if !ok {
			return override, fmt.Errorf("%s: expected FROM:TO, such as TERM:QUIT or HUP:ignore, got %q", source, item)
		}
		rewrites[from] = to
		if to == "0" {
			rewrites[from] = "ignore"
		}
	}
	override.Key = "signals"
	override.Value = rewrites
	return override, nil
}

func splitList(rawValue []string) (items []string) {
	for item := range strings.SplitSeq(strings.Join(rawValue, ","), ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

const (
	onlyVariable   = "CURFEW_ONLY"
	exceptVariable = "CURFEW_EXCEPT"
)

// listOptionVariables returns the environment variables that configure curfew.
func listOptionVariables() []string {
	names := []string{onlyVariable, exceptVariable}
	for _, o := range listKeyOptions() {
		names = append(names, o.getVariableName())
	}
	return names
}

// addVariableOptions turns the variables of environ into the options that the invocation lacks. It
// omits those for a COMMAND, which are ignored if there is none.
func (in *invocation) addVariableOptions(environ []string) {
	variables := envfile.NewEnvironment(environ)
	for _, o := range runOptions {
		if value, _ := variables.Lookup(o.getVariableName()); in.options[o.name] == nil && value != "" {
			in.addOptionValue(o.name, value)
		}
	}
	if in.path != "" || len(in.command) == 0 {
		addSelectionVariables(&in.selection, variables)
	}
}

func addSelectionVariables(selection *load.Selection, variables *envfile.Environment) {
	for variable, names := range map[string]*[]string{onlyVariable: &selection.Only, exceptVariable: &selection.Except} {
		if value, _ := variables.Lookup(variable); *names == nil {
			*names = splitList([]string{value})
		}
	}
}

// buildLoadRequest collects the options and their environment variables. An option overrides its
// variable.
func (in *invocation) buildLoadRequest(environ []string) (load.Request, error) {
	variables := envfile.NewEnvironment(slices.DeleteFunc(slices.Clone(environ), func(entry string) bool { return !strings.HasPrefix(entry, "CURFEW_") }))
	request := load.Request{
		Path:              in.path,
		Command:           in.command,
		Selection:         in.selection,
		Environ:           environ,
		ExcludedVariables: listOptionVariables(),
		Compat:            in.compat,
		IsDrill:           in.subcommand == "drill",
		IsInit:            isInit(),
		HasTerminal:       in.path != "" && tty.IsTerminal(1),
		RoutesAfterStop:   in.platform.RoutesAfterStop,
	}
	if in.path != "" && in.subcommand != "run" {
		addSelectionVariables(&request.Selection, variables)
	}
	for _, o := range listKeyOptions() {
		variable := o.getVariableName()
		source := "--" + o.name
		rawValue := in.options[o.name]
		if value, _ := variables.Lookup(variable); rawValue == nil && value != "" {
			source = variable
			rawValue = []string{value}
		}
		if rawValue == nil {
			continue
		}
		override, err := o.newOverride(source, rawValue)
		if err != nil {
			return request, err
		}
		override.FromEnvironment = source == variable
		request.Overrides = append(request.Overrides, override)
	}
	return request, nil
}
