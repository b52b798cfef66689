package load

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"curfew/internal/config"
	"curfew/signals"
)

// This file resolves the modes (single command, one-off command, compatibility and drill) into policy fields.

const commandName = "main"

// Compat holds the options of tini, dumb-init or catatonit that have no config key.
type Compat struct {
	Target                     signals.Target
	ParentDeathSignal          syscall.Signal
	ReportOrphans              bool
	SuspendOnJobControl        bool
	ChdirRootAfterSpawn        bool
	KeepsIgnored, KeepsBlocked signals.Set
}

// setModeDefaults must precede the decoding of the keys, which override some of its values.
func (l *loader) setModeDefaults() {
	l.Environ = l.request.Environ
	l.StopOn = signals.NewSet(syscall.SIGTERM, syscall.SIGINT)

	if compat := l.request.Compat; compat != nil {
		l.ParentDeathSignal = compat.ParentDeathSignal
		l.ReportOrphans = compat.ReportOrphans
		l.SuspendOnJobControl = compat.SuspendOnJobControl
		l.ChdirRootAfterSpawn = compat.ChdirRootAfterSpawn
		l.KeepsIgnored = compat.KeepsIgnored
		l.KeepsBlocked = compat.KeepsBlocked
	} else {
		l.ConditionalStopOn = signals.NewSet(syscall.SIGQUIT, syscall.SIGWINCH, syscall.SIGUSR1)
	}
	if l.format == formatNone {
		l.Log = config.LogInherit
		l.QuietLifecycle = true
		l.SuspendGroupOnly = true
		return
	}
	l.StopOn |= signals.NewSet(syscall.SIGQUIT)
	l.ControlSocket = true
	l.NotifySocket, _ = l.variables.Lookup("NOTIFY_SOCKET")
	l.ExitWhenIdle = !l.request.IsDrill && l.format != formatSupervisord
	l.EnvFilesOverride = l.format == formatProcfile && !l.request.IsInit // In a container, docker run -e must win.
	l.Environ = slices.DeleteFunc(slices.Clone(l.Environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "NOTIFY_SOCKET" || slices.Contains(l.request.ExcludedVariables, name)
	})
}

// addCommand adds COMMAND, if args is not empty, and applies the overrides of child keys.
func (l *loader) addCommand(args []string, overrides []Override) {
	var entries []entry
	for _, override := range overrides {
		if l.format == formatProcfile && slices.Contains([]string{"grace", "stop_signal", "drain"}, override.Key) {
			l.overrideProcfileLines(override)
		} else if len(args) == 0 && !override.FromEnvironment {
			l.reportErrorf("%s is for a COMMAND, and none is given; for a child of a config, set its key %s", override.Source, override.Key)
		}
		entries = append(entries, l.newOverrideEntry(override))
	}
	if len(args) == 0 {
		return
	}
	command := l.newCommandBuilder(args)
	command.decodeEntries(entries)
	if l.SuspendOnJobControl && l.request.Compat.Target == signals.TargetGroup {
		// As in dumb-init, whose child's process group is orphaned and so would ignore these.
		for _, sig := range []syscall.Signal{syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU} {
			if _, isMapped := command.Signals[sig]; !isMapped {
				command.Signals[sig] = syscall.SIGSTOP
			}
		}
	}
	l.builders = append(l.builders, command)
}

// overrideProcfileLines decodes override once, so that an error is reported once.
func (l *loader) overrideProcfileLines(override Override) {
	if len(l.builders) == 0 {
		return
	}
	first := l.builders[0]
	first.decodeEntries([]entry{l.newOverrideEntry(override)})
	copyKeys := func(child *config.Child) {
		child.GracePeriod = first.GracePeriod
		child.Drain = first.Drain
		child.StopSignal = first.StopSignal
		child.NoStopSignal = first.NoStopSignal
	}
	for _, line := range l.builders {
		copyKeys(&line.Child)
		for i := range line.replicas {
			copyKeys(&line.replicas[i])
		}
	}
}

func (l *loader) newCommandBuilder(args []string) *childBuilder {
	command := newChildBuilder(commandName, l.newScope("COMMAND", nil))
	command.Args = args
	command.Source = config.SourceCommandLine
	command.Stdin = config.StdinInherit
	command.TakesForeground = true
	command.WritesToTerminal = true
	command.StopsFirst = true
	command.MustComplete = true
	command.ForwardsResize = true
	if l.format == formatNone {
		command.DisplayName = path.Base(args[0])
		command.WritesToTerminal = l.Log != config.LogPrefix
		command.InheritsStopSignal = true
		command.ForwardsUnhandled = true
		command.DetectsJobs = true
	} else {
		command.Follow = config.FollowNever
	}
	if compat := l.request.Compat; compat != nil {
		command.TimeoutStart = config.AtMainExit
		command.StopTarget = compat.Target
		command.MainStatusOnly = true
	}
	if l.request.IsDrill {
		command.Essential = false
		command.Unsignaled = true
		command.TakesForeground = false
	}
	return command
}

func (b *childBuilder) isCommand() bool { return b.Source == config.SourceCommandLine }

// setDefaultStopDelay leaves the delay off where a grace is set without stop_timeout, because the
// platform's timeout was then probably chosen to fit the graces exactly.
func (l *loader) setDefaultStopDelay() {
	if l.delayValue != nil || !l.request.RoutesAfterStop || l.request.Compat != nil {
		return
	}
	hasGrace := slices.ContainsFunc(l.Children, func(child *config.Child) bool {
		return child.GracePeriod > 0 && child.Source != config.SourceSupervisord
	})
	l.IsStopDelayAuto = l.StopTimeout > 0 || !hasGrace
}

// LoadOneOff returns a config that runs request.Command alone, with the environment of the config
// at request.Path. If childName is not empty, it has that child's environment, user and directory.
func LoadOneOff(request Request, childName string) (*config.Config, error) {
	sourceRequest := request
	sourceRequest.Command = nil
	sourceRequest.Overrides = slices.DeleteFunc(slices.Clone(request.Overrides), func(o Override) bool { return o.Key != "env_file" })
	source, err := Load(sourceRequest)
	if err != nil {
		return nil, err
	}
	request.Path = ""
	request.Selection = Selection{}
	request.Environ = source.Environ
	request.Overrides = slices.DeleteFunc(slices.Clone(request.Overrides), func(o Override) bool { return o.FromEnvironment || o.Key == "env_file" })
	cfg, err := Load(request)
	if err != nil {
		return nil, err
	}
	cfg.Env = source.Env
	cfg.Secrets = source.Secrets
	cfg.Redactor = source.Redactor
	cfg.EnvFilesOverride = source.EnvFilesOverride
	cfg.EnvFiles = slices.DeleteFunc(source.EnvFiles, func(file *config.EnvFile) bool { return file.IsPending })
	if childName == "" {
		return cfg, nil
	}
	children, err := source.FindChildren(childName)
	if err != nil {
		return nil, fmt.Errorf("--as: %w", err)
	}
	command := cfg.Children[0]
	command.User = cmp.Or(command.User, children[0].User)
	command.Dir = children[0].Dir
	command.Umask = children[0].Umask
	command.Env = map[string]string{}
	if replica := children[0].ID.Replica; replica != 0 {
		command.Env[replicaVariable] = strconv.Itoa(replica)
	}
	maps.Copy(command.Env, children[0].Env)
	command.EnvFiles = children[0].EnvFiles
	command.Secrets = children[0].Secrets
	command.KeepsUserVariables = children[0].KeepsUserVariables
	return cfg, nil
}
