package eventloop

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"curfew/internal/config"
	"curfew/internal/goruntime"
	"curfew/internal/probe"
	"curfew/internal/procfs"
	"curfew/internal/spawn"
)

// prepareReadinessProbe does the part of a readiness probe that must precede the spawn of spec.
func (in *instance) prepareReadinessProbe(spec *spawn.Spec) (err error) {
	readiness := in.child.ReadinessProbe
	switch {
	case readiness == nil:
	case readiness.Kind == config.ProbeFile:
		in.fileProbe = probe.NewFileAttempt(in.resolvePath(readiness.Target))
	case readiness.Kind == config.ProbeNotify:
		if in.notifySocket, err = probe.ListenNotify(); err != nil {
			return fmt.Errorf("cannot open its sd_notify socket: %w", err)
		}
		spec.Env = append(slices.Clip(spec.Env), "NOTIFY_SOCKET="+in.notifySocket.Address)
		goruntime.Go(func() { in.notifySocket.Serve(in.handleReadyNotification) })
	}
	return nil
}

// resolvePath interprets a relative path in the child's directory. "@" begins an abstract socket name.
func (in *instance) resolvePath(path string) string {
	if filepath.IsAbs(path) || strings.HasPrefix(path, "@") {
		return path
	}
	return filepath.Join(in.child.Dir, path)
}

func (in *instance) SetProbe(p *config.Probe, report func(error)) {
	in.cancelProbe()
	in.reportNotify = nil
	if p == nil {
		return
	}
	if p.Kind == config.ProbeNotify {
		in.reportNotify = report
		return
	}
	poll := probe.PollLiveness
	if p == in.child.ReadinessProbe {
		poll = probe.PollReadiness
	}
	ctx, cancel := context.WithCancel(context.Background())
	in.cancelProbe = cancel
	attempt := in.newAttempt(p)
	goruntime.Go(func() {
		poll(ctx, p.Interval, attempt, func(result error) {
			in.loop.callbacks <- func() {
				if ctx.Err() == nil {
					report(result)
				}
			}
		})
	})
}

func (in *instance) newAttempt(p *config.Probe) probe.Attempt {
	switch p.Kind {
	case config.ProbeFile:
		return in.fileProbe
	case config.ProbeExec:
		spec := in.spec
		spec.Args = p.Args
		redactor := in.loop.cfg.Redactor
		return func(ctx context.Context) error { return in.loop.runExecProbe(ctx, spec, redactor) }
	case config.ProbeUnix:
		return probe.NewDialAttempt("unix", in.resolvePath(p.Target), "")
	}
	return probe.NewDialAttempt("tcp", p.Address, p.Request)
}

func (in *instance) handleReadyNotification(sender *syscall.Ucred) {
	in.loop.callbacks <- func() {
		if in.reportNotify != nil && in.isTrustedSender(sender) {
			in.reportNotify(nil)
		}
	}
}

// isTrustedSender accepts the child's own processes, which may have changed user, and those of
// root, curfew's user or the child's user in the same container. Any process in the network
// namespace can send to an abstract name.
func (in *instance) isTrustedSender(sender *syscall.Ucred) bool {
	pid := int(sender.Pid)
	user := in.spec.User
	isTrustedUser := sender.Uid == 0 || int(sender.Uid) == os.Geteuid() || (user != nil && sender.Uid == user.Uid)
	if isTrustedUser && procfs.SharesPIDNamespace(pid) && procfs.MayShareRoot(pid) {
		return true
	}
	return in.loop.tracker.ContainsProcess(in.spec.Tag, pid, procfs.NewSnapshot())
}
