// Package cli parses the command line and runs the subcommand.
package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"curfew/internal/goruntime"
	"curfew/internal/humanize"
	"curfew/internal/spawn"
	"curfew/signals"
	"curfew/supervise/eventloop"
	"curfew/supervise/stopplan"
)

var offlineCommands = []string{"check", "plan", "drill"}

func listSubcommands() []string {
	return slices.Concat(offlineCommands, []string{"run"}, clientCommands)
}

// Main returns curfew's exit status.
func Main(args []string) int {
	if failure := spawn.ExecIfHelper(args); failure != nil {
		return reportError(failure.Status, failure)
	}
	in, err := parseCommandLine(args)
	if in.subcommand != "" && in.subcommand != "run" && in.subcommand != "drill" {
		signals.UnblockAll()
	}
	status := 0
	switch {
	case err != nil:
	case in.print != "" && in.printsToStderr:
		fmt.Fprint(os.Stderr, in.print)
	case in.print != "":
		fmt.Print(in.print)
	case in.json && !slices.Contains([]string{"plan", "status", "explain"}, in.subcommand):
		err = errors.New("--json is for plan and status, and for explain; for JSON logs use --log json")
	case isClientCommand(in.subcommand):
		status, err = in.runControlCommand()
	case in.subcommand == "check":
		err = in.runCheck()
	case in.subcommand == "plan":
		err = in.runPlan()
	default:
		status, err = in.runSupervisor()
	}
	if err != nil {
		return reportError(in.usageStatus, err)
	}
	return status
}

// parseCommandLine returns an invocation even with an error, for its usageStatus.
func parseCommandLine(args []string) (*invocation, error) {
	in := newInvocation()
	if len(args) == 0 {
		return in, nil
	}
	if mode := findCompatMode(filepath.Base(args[0])); mode != nil {
		return in, mode.parse(in, args[1:])
	}
	return in, in.parse(args[1:])
}

// maxErrorLines limits the error output for a file that is not a config.
const maxErrorLines = 100

func reportError(status int, err error) int {
	lines := strings.Split(err.Error(), "\n")
	if len(lines) > maxErrorLines {
		lines = append(lines[:maxErrorLines], fmt.Sprintf("and %d more errors", len(lines)-maxErrorLines))
	}
	for _, line := range lines {
		printDiagnostic(line)
	}
	return status
}

func printDiagnostic(line string) {
	fmt.Fprintln(os.Stderr, "curfew:", humanize.EscapeControlChars(line))
}

// runSupervisor runs the config or the command, or a drill of it.
func (in *invocation) runSupervisor() (int, error) {
	var excluded signals.Set
	if goruntime.SendsSIGURG() {
		excluded = signals.NewSet(syscall.SIGURG)
	}
	options := eventloop.Options{Receiver: signals.NewReceiver(excluded), Verbosity: in.verbosity}
	usesDefaultConfig := in.path == "" && in.subcommand != "run"
	cancelWatch := func() {}
	if !in.isSingleCommand() || in.options["env-file"] != nil || os.Getenv("CURFEW_ENV_FILE") != "" {
		cancelWatch = exitOnStopDuringLoad(options.Receiver)
	}
	cfg, err := in.loadConfig()
	cancelWatch()
	if err != nil {
		return 0, err
	}
	if usesDefaultConfig && in.path != "" {
		cfg.Notices = slices.Insert(cfg.Notices, 0, "using "+in.path)
	}
	options.LoadConfig = in.newConfigLoader(cfg)
	options.Platform = in.platform
	if in.subcommand == "drill" {
		return runDrill(cfg, options)
	}
	return eventloop.Run(cfg, options)
}

// exitOnStopDuringLoad lets a stop signal end a load that blocks, as on a FIFO. During a normal
// load, the signal waits for the event loop.
func exitOnStopDuringLoad(receiver *signals.Receiver) (cancel func()) {
	loaded := make(chan struct{})
	timer := time.AfterFunc(200*time.Millisecond, func() {
		select {
		case received := <-receiver.Stops:
			sig := received.(syscall.Signal)
			printDiagnostic("got " + signals.Name(sig) + " while reading the config or an env file; nothing was started")
			os.Exit(signals.ToExitCode(sig))
		case <-loaded:
		}
	})
	return func() {
		timer.Stop()
		close(loaded)
	}
}

// detectPlatform sets in.platform. A subcommand that examines a config assumes a container's init.
func (in *invocation) detectPlatform() error {
	isOffline := slices.Contains(offlineCommands, in.subcommand)
	if in.platformName == "" {
		in.platform = stopplan.DetectPlatform(os.Getenv, os.Getpid(), isOffline || isInit())
		return nil
	}
	if !isOffline {
		return errors.New("--platform is for plan, check and drill; a run detects its platform, and takes --stop-timeout")
	}
	var ok bool
	if in.platform, ok = stopplan.FindPlatform(in.platformName); !ok {
		return fmt.Errorf("--platform: unknown platform %q; %s", in.platformName, humanize.FormatSuggestion(in.platformName, stopplan.ListPlatformNames()))
	}
	return nil
}

func isInit() bool { return os.Getpid() == 1 || os.Getppid() <= 1 }
