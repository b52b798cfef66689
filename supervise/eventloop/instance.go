package eventloop

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"curfew/internal/config"
	"curfew/internal/config/load"
	"curfew/internal/envfile"
	"curfew/internal/goruntime"
	"curfew/internal/logs"
	"curfew/internal/probe"
	"curfew/internal/procfs"
	"curfew/internal/shell"
	"curfew/internal/spawn"
	"curfew/internal/tty"
	"curfew/signals"
	"curfew/supervise"
)

// instance implements supervise.Instance.
type instance struct {
	loop    *loop
	child   *config.Child
	spec    spawn.Spec // Auxiliary processes use its user, directory and environment.
	pid     int
	stdinFD int // Of curfew, if it is not a pty.

	fileProbe    probe.Attempt
	notifySocket *probe.NotifySocket
	reportNotify func(error) // Not nil while READY=1 is awaited.
	cancelProbe  context.CancelFunc
}

func (l *loop) Spawn(child *config.Child, tag procfs.Tag) (supervise.Instance, *supervise.SpawnError) {
	in := &instance{loop: l, child: child, cancelProbe: func() {}, spec: spawn.Spec{Args: child.Args, Dir: child.Dir, Tag: tag}}
	if child.Umask != config.Unset {
		in.spec.Umask = &child.Umask
	}
	err := in.start()
	if err == nil {
		return in, nil
	}
	in.Close()
	startError, ok := errors.AsType[*spawn.StartError](err)
	if !ok {
		startError = spawn.NewStartError(err)
	}
	return nil, &supervise.SpawnError{Err: l.cfg.Redactor.RedactError(err), Status: startError.Status, Transient: startError.Transient}
}

func (in *instance) start() (err error) {
	if in.spec.User, err = in.loop.lookUpUser(in.child); err != nil {
		return err
	}
	builder := load.EnvironmentBuilder{Config: in.loop.cfg, AllowsPendingFiles: in.loop.supervisor.HasUnfinishedJob()}
	if in.spec.Env, err = builder.Build(in.child, in.spec.User); err != nil {
		return err
	}
	if in.loop.cfg.ControlSocket {
		maps.Copy(in.loop.environments, in.loop.computeDigests(in.loop.cfg, in.child))
	}
	spec := in.spec
	if err := in.prepareReadinessProbe(&spec); err != nil {
		return err
	}
	outputs, err := in.openStdio(&spec, nil)
	if err != nil {
		return err
	}
	defer outputs.Close()
	if in.child.Stdin == config.StdinInherit {
		in.pid, err = in.loop.startAttached(spec, in.child.TakesForeground)
	} else {
		in.pid, err = in.startWithoutShell(spec)
	}
	return err
}

// startWithoutShell saves the shell's start-up and its process if the command is a simple one.
// After a failure the shell runs it, so that the message and the status are its own.
func (in *instance) startWithoutShell(spec spawn.Spec) (pid int, err error) {
	direct := spec
	if direct.Args = shell.FindSimpleCommand(spec.Args); direct.Args == nil {
		return spec.Start()
	}
	directory, _ := filepath.Abs(spec.Dir) // The shell exports it.
	direct.Env = append(slices.DeleteFunc(slices.Clone(spec.Env), func(entry string) bool { return strings.HasPrefix(entry, "PWD=") }), "PWD="+directory)
	if pid, err = direct.Start(); err != nil {
		return spec.Start()
	}
	in.spec.Args = direct.Args
	return pid, nil
}

func (in *instance) Args() []string { return in.spec.Args }

func (l *loop) lookUpUser(child *config.Child) (*spawn.User, error) {
	if child.User == "" {
		return nil, nil
	}
	if os.Geteuid() == 0 {
		return spawn.LookupUser(child.User)
	}
	if !l.skippedUsers[child.ID] {
		l.skippedUsers[child.ID] = true
		l.log.Logf(logs.Info, "%s runs as user %d and not as %q, since curfew is not root", child.ID, os.Geteuid(), l.cfg.Redactor.Redact(child.User))
	}
	return nil, nil
}

// openStdio sets spec.Stdio for hook or, if that is nil, the child itself. The caller must close the
// outputs after the spawn.
func (in *instance) openStdio(spec *spawn.Spec, hook *supervise.Hook) (outputs logs.OutputFDs, err error) {
	child := in.child
	writer := logs.Writer{
		Name:          child.ID.String(),
		Files:         [2]logs.FileOptions{logs.FileOptions(child.LogFiles[0]), logs.FileOptions(child.LogFiles[1])},
		KeepsTerminal: child.WritesToTerminal,
		IsAuxiliary:   hook != nil && !hook.FollowsExit,
		HasConsole:    child.Stdin == config.StdinPTY && hook == nil,
		MergesStderr:  child.MergesStderr,
	}
	if spec.User != nil {
		writer.UID = &spec.User.Uid
	}
	if in.stdinFD, err = in.loop.stdinFDs.getFD(child.Stdin); err != nil {
		return outputs, err
	}
	if outputs, err = in.loop.log.OpenOutputs(writer); err != nil {
		return outputs, err
	}
	spec.Stdio = [3]int{in.stdinFD, outputs[0], outputs[1]}
	if writer.HasConsole && tty.IsTerminal(outputs[0]) {
		spec.Stdio[0] = outputs[0]
	} else if hook != nil && child.Stdin != config.StdinInherit {
		spec.Stdio[0] = in.loop.stdinFDs.nullFD
	}
	return outputs, nil
}

// startAttached spawns the child that shares curfew's session and inherited descriptors.
func (l *loop) startAttached(spec spawn.Spec, takesForeground bool) (pid int, err error) {
	spec.SameSession = true
	ignored, blocked := goruntime.GetInheritedSignals()
	spec.IgnoredSignals = signals.Set(ignored) & l.cfg.KeepsIgnored
	spec.BlockedSignals = signals.Set(blocked) & l.cfg.KeepsBlocked
	if takesForeground {
		spec.Terminal, spec.Foreground = l.terminal.ConfigureForeground()
	}
	err = l.stdinFDs.inherited.WithInheritance(func() error {
		pid, err = spec.Start()
		return err
	})
	l.commandPID = pid
	if err != nil {
		l.terminal.RestoreForeground()
	} else if l.cfg.ChdirRootAfterSpawn {
		_ = os.Chdir("/") // As in dumb-init, a failure is harmless.
	}
	return pid, err
}

func (in *instance) PID() int { return in.pid }

func (in *instance) StdinPath() string { return in.loop.stdinFDs.getPath(in.stdinFD) }

func (in *instance) LoadScript(args []string) *shell.Script {
	spec := in.spec
	spec.Args = args
	return spec.LoadScript()
}

func (in *instance) SpawnHook(hook supervise.Hook) (pid int, err error) {
	spec := in.spec
	spec.Args = hook.Args
	spec.Tag = hook.Tag
	env := envfile.NewEnvironment(spec.Env)
	for name, value := range hook.Variables {
		env.Set(name, value)
	}
	spec.Env = env.Entries
	if hook.FollowsExit {
		in.loop.log.FlushChildOutput(in.child.ID.String())
	}
	outputs, err := in.openStdio(&spec, &hook)
	if err != nil {
		return 0, err
	}
	defer outputs.Close()
	process, err := in.loop.startAuxiliary(spec, hook.OnExit)
	if err != nil {
		return 0, in.loop.cfg.Redactor.RedactError(err)
	}
	return process.pid, nil
}

func (in *instance) HandleExit(status int) {
	in.SetProbe(nil, nil)
	in.loop.log.FlushChildOutput(in.child.ID.String())
	if status == spawn.StatusNotFound {
		spec := in.spec
		spec.Args = []string{shell.FindRequiredProgram(spec.Args)}
		if err := spec.CheckLineEndings(); err != nil {
			in.loop.logWarning("%v", in.loop.cfg.Redactor.RedactError(err))
		}
	}
}

func (in *instance) Close() {
	in.SetProbe(nil, nil)
	if in.notifySocket != nil {
		in.notifySocket.Close()
	}
}
