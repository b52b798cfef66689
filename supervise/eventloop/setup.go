package eventloop

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"curfew/internal/config"
	"curfew/internal/control"
	"curfew/internal/goruntime"
	"curfew/internal/logs"
	"curfew/internal/procfs"
	"curfew/internal/tty"
	"curfew/reap"
)

func newLog(cfg *config.Config, verbosity logs.Level) *logs.Log {
	options := logs.Options{Verbosity: verbosity, HasTimestamps: cfg.Timestamps, Redact: cfg.Redactor.Redact}
	switch {
	case cfg.Log == config.LogJSON:
		options.Mode = logs.JSON
	case cfg.Log == config.LogPrefix, cfg.Log == config.LogAuto && (cfg.Timestamps || tty.IsTerminal(1)):
		options.Mode = logs.Prefix
	}
	log := logs.New(options)
	log.SetNames(listNames(cfg.Children))
	return log
}

// initRuntime does everything that must precede the first spawn.
func (l *loop) initRuntime() (err error) {
	if os.Getpid() != 1 {
		if err := reap.BecomeSubreaper(); err != nil {
			l.logWarning("cannot become a subreaper: %v. A process whose parent exits will not be tracked.", err)
		}
	}
	if l.cfg.ParentDeathSignal != 0 {
		_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(l.cfg.ParentDeathSignal), 0, 0, 0) // It fails only for an invalid signal.
	}
	if l.stdinFDs, err = openStdinFDs(l.cfg); err != nil {
		return err
	}
	l.sessionID, _ = unix.Getsid(0)
	l.tracker.IsExcluded = readsOwnOutput
	l.terminal = tty.OpenControlling()
	procfs.ReserveFD()
	if l.cfg.HealthListen != "" {
		if err := l.health.Listen(l.cfg.HealthListen, l.submitRequest); err != nil {
			return err
		}
	}
	if l.cfg.ControlSocket {
		if l.server, err = control.Listen(l.cfg.Path, l.cfg.Dir, l.submitRequest); err != nil {
			l.logWarning("%v", err)
		}
		l.ownsControlSocket = err == nil
	}
	l.Receiver.SubscribeInitial(l.cfg.StopOn, l.keepsSignalsPending())
	// The kernel lists children by thread, and gives orphans to the main one. If that thread spawns
	// nothing, its list has only the orphans.
	goruntime.ReserveThreads(l.countRequiredThreads(), len(l.cfg.Children) > reap.MaxListedChildren)
	return nil
}

const maxLogFileThreads = 8

// countRequiredThreads counts one thread for the loop, one for timers and sockets, and one for
// each output that can block. A run with many goroutines needs more, for those that the kernel
// preempts inside a system call.
func (l *loop) countRequiredThreads() int {
	if !l.hasListener() && l.cfg.Log == config.LogInherit {
		return 3
	}
	return 7 + min(len(listLogPaths(l.cfg)), maxLogFileThreads)
}

func listLogPaths(cfg *config.Config) map[string]bool {
	paths := map[string]bool{}
	for _, child := range cfg.Children {
		paths[child.LogFiles[0].Path] = true
		paths[child.LogFiles[1].Path] = true
	}
	delete(paths, "")
	return paths
}

func (l *loop) hasListener() bool { return l.cfg.ControlSocket || l.cfg.HealthListen != "" }

// readsOwnOutput recognizes a log reader that curfew inherited, as after
// "exec > >(tee log); exec curfew". It exits after curfew does.
func readsOwnOutput(p *procfs.Process) bool {
	stdin := p.Stdin()
	return stdin.Pipe && (stdin.Path == procfs.ReadFDLink(1) || stdin.Path == procfs.ReadFDLink(2))
}

// keepsSignalsPending reports whether a signal waits for curfew's subscription. Each spawn unblocks
// the signals for a moment, and only a single command has no second spawn.
func (l *loop) keepsSignalsPending() bool { return goruntime.BlocksSignals() && !l.cfg.ControlSocket }

// writePIDFile gives no warning on failure, since most supervisord files name one that nothing reads.
func (l *loop) writePIDFile() (remove func()) {
	path := l.cfg.PIDFile
	if fileType := procfs.GetFileType(path); fileType != 0 && fileType != unix.S_IFREG {
		return func() {}
	}
	if err := os.WriteFile(path, fmt.Appendln(nil, os.Getpid()), 0o644); err != nil {
		l.log.Logf(logs.Debug, "cannot write the pidfile: %v", l.cfg.Redactor.RedactError(err))
		return func() {}
	}
	return func() { _ = unix.Unlink(path) } // Another program may have removed it.
}
