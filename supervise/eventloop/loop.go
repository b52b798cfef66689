// Package eventloop connects the state machine to the operating system, and formats its events
// as messages. One goroutine runs the loop and owns all state.
package eventloop

import (
	"os"
	"runtime"
	"syscall"
	"time"

	"curfew/internal/config"
	"curfew/internal/control"
	"curfew/internal/goruntime"
	"curfew/internal/logs"
	"curfew/internal/probe"
	"curfew/reap"
	"curfew/signals"
	"curfew/supervise"
	"curfew/supervise/stopplan"
)

// Options are the inputs of a run other than its config.
type Options struct {
	Receiver   *signals.Receiver
	Platform   stopplan.Platform
	Verbosity  logs.Level
	LoadConfig func() (*config.Config, error) // Reads the config again. It may be called concurrently.
	Observer   Observer                       // Optional.
}

// Observer consumes the events of a run, and may act on it. It is called on the event loop.
type Observer interface {
	HandleEvent(event supervise.Event, now time.Duration)
	// Step is called before each step of the supervisor, and after it. It returns its own next deadline.
	Step(supervisor *supervise.Supervisor, now time.Duration) time.Duration
}

// loop implements supervise.System.
type loop struct {
	Options
	cfg               *config.Config
	supervisor        *supervise.Supervisor
	tracker           *reap.Tracker
	log               *logs.Log
	clock             clock
	callbacks         chan func() // From other goroutines, to be run on this one.
	server            *control.Server
	ownsControlSocket bool
	pendingEnvFiles   []string // The top-level ones that were missing at the start. It is never modified.
	health            control.HealthServer
	sessionID         int
	notifiedState     string // The last message to cfg.NotifySocket.

	reaper
	auxiliaries  map[int]*auxiliaryProcess // By pid, until it exits.
	execProbes   map[*reap.Tree]*execProbe
	stdinFDs     stdinFDs
	skippedUsers map[config.ChildID]bool // Children for which the warning has been logged.
	clients      clients
	environments map[config.ChildID]environmentDigest // Of what each child was last spawned with.
	alarm        wallAlarm
	jobControl
}

// Run supervises cfg until the shutdown is complete, and returns curfew's exit status. It returns
// an error only if nothing was started.
func Run(cfg *config.Config, options Options) (status int, err error) {
	l := &loop{
		Options:      options,
		cfg:          cfg,
		tracker:      reap.NewTracker(os.Getpid()),
		log:          newLog(cfg, options.Verbosity),
		clock:        newClock(),
		callbacks:    make(chan func(), 16),
		auxiliaries:  map[int]*auxiliaryProcess{},
		execProbes:   map[*reap.Tree]*execProbe{},
		skippedUsers: map[config.ChildID]bool{},
		environments: map[config.ChildID]environmentDigest{},
	}
	for _, file := range cfg.EnvFiles {
		if file.IsPending {
			l.pendingEnvFiles = append(l.pendingEnvFiles, file.Path)
		}
	}
	for _, notice := range cfg.Notices {
		l.log.Logf(logs.Info, "%s", cfg.Redactor.Redact(notice))
	}
	for _, warning := range cfg.Warnings {
		l.logWarning("%s", cfg.Redactor.Redact(warning))
	}
	if err := l.initRuntime(); err != nil {
		return 0, cfg.Redactor.RedactError(err)
	}
	if cfg.PIDFile != "" && l.ownsControlSocket { // Otherwise the file is that of another curfew.
		defer l.writePIDFile()()
	}
	if warning := FormatBudgetWarning(cfg, l.Platform); warning != "" {
		l.logWarning("%s", warning)
	}
	l.supervisor = supervise.New(cfg, supervise.Options{
		System:      l,
		Platform:    l.Platform,
		Tracker:     l.tracker,
		SessionID:   l.sessionID,
		OwnsNetwork: control.IsContainerInit(),
		HealthPort:  l.health.Port,
		HasTerminal: l.terminal != nil,
	})
	l.runUntilShutdown()
	if !l.supervisor.IsShutdownComplete() {
		return l.shutDownAfterPanic(<-goruntime.Panics), nil
	}
	l.flushAndClose()
	return l.supervisor.ExitStatus(), nil
}

// runUntilShutdown also returns after a panic in any goroutine.
func (l *loop) runUntilShutdown() {
	defer goruntime.Recover()
	subscribe := l.Receiver.SubscribeDeferred
	if l.keepsSignalsPending() {
		subscribe = l.Receiver.ServeBlocked
	}
	goruntime.Go(subscribe) // It runs when the loop first waits.
	timer := time.NewTimer(supervise.NoDeadline)
	for handleInput := l.reapChildren; handleInput != nil; {
		l.supervisor.SetTime(l.clock.now())
		// A stop request takes priority, in particular over the next spawn.
		for len(l.Receiver.Stops) > 0 {
			l.handleSignal(<-l.Receiver.Stops)
		}
		handleInput()
		nextDeadline := l.step()
		if l.supervisor.IsShutdownComplete() && len(l.execProbes) == 0 {
			return
		}
		handleInput = l.waitForInput(timer, nextDeadline)
	}
}

func (l *loop) step() (nextDeadline time.Duration) {
	l.stepObserver()
	nextDeadline = min(l.supervisor.Step(), l.stepObserver(), l.cleanUpExecProbes(), l.nextReapTime)
	l.failBlockedClients()
	if l.clients.runNextStages() {
		nextDeadline = 0
	}
	l.log.StartForwarding()
	if l.cfg.NotifySocket != "" {
		l.notifyServiceManager()
	}
	return nextDeadline
}

// notifyServiceManager reports the end of start-up and the start of a shutdown, once each.
func (l *loop) notifyServiceManager() {
	switch {
	case l.supervisor.IsShuttingDown() && l.notifiedState != "STOPPING=1":
		l.notifiedState = "STOPPING=1"
	case l.notifiedState == "" && l.supervisor.IsStartupComplete():
		l.notifiedState = "READY=1"
	default:
		return
	}
	if err := probe.SendNotify(l.cfg.NotifySocket, l.notifiedState); err != nil {
		l.logWarning("cannot send %s to NOTIFY_SOCKET: %v", l.notifiedState, err)
	}
}

func (l *loop) stepObserver() (nextDeadline time.Duration) {
	if l.Observer == nil {
		return supervise.NoDeadline
	}
	return l.Observer.Step(l.supervisor, l.clock.now())
}

// waitForInput blocks until an input or deadline, and returns its handler, or nil after a panic.
func (l *loop) waitForInput(timer *time.Timer, deadline time.Duration) (handleInput func()) {
	timeout := l.clock.beginWait(deadline)
	if timeout == supervise.NoDeadline {
		timer.Stop()
	} else {
		timer.Reset(timeout)
	}
	if timeout == 0 {
		runtime.Gosched() // The goroutine of os/signal must run too.
	}
	select {
	case sig := <-l.Receiver.Stops:
		handleInput = func() { l.handleSignal(sig) }
	case sig := <-l.Receiver.Others:
		handleInput = func() { l.handlePendingSignals(sig) }
	case <-l.Receiver.Exits:
		handleInput = l.reapChildren
	case handleInput = <-l.callbacks:
	case <-timer.C:
		handleInput = l.reapChildren
	case trace := <-goruntime.Panics:
		goruntime.Panics <- trace
	}
	l.clock.endWait(l.getPlatformDeadline())
	return handleInput
}

// getPlatformDeadline returns the exit deadline of a shutdown under stop_timeout, or NoDeadline.
func (l *loop) getPlatformDeadline() time.Duration {
	if deadline, isConfigured := l.supervisor.GetExitDeadline(); isConfigured {
		return deadline
	}
	return supervise.NoDeadline
}

// handlePendingSignals handles first, and then each queued signal once, however often it is queued.
func (l *loop) handlePendingSignals(first os.Signal) {
	l.handleSignal(first)
	var handled signals.Set
	for range len(l.Receiver.Others) {
		sig := (<-l.Receiver.Others).(syscall.Signal)
		if !handled.Has(sig) {
			handled |= signals.NewSet(sig)
			l.handleSignal(sig)
		}
	}
}
