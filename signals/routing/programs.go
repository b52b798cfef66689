package routing

import (
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"curfew/internal/procfs"
)

// programKind is the function of a known program.
type programKind int

const (
	kindApp         programKind = iota
	kindProxy                   // It stops first if it faces outward.
	kindStore                   // It stops last.
	kindHelper                  // It stops last, and its exit status does not count.
	kindSupervisor              // It stops its own children.
	kindScheduler               // Each of its children is one run of a job.
	kindLauncher                // It may start another command when its child exits.
	kindPassthrough             // It exits with the status of its child.
	kindKeepAlive
	kindFilter      // It copies or transforms its input.
	kindInterpreter // Its first operand is the real program.
)

// handlerKind is what a process does when it gets its stop signal.
type handlerKind int

const (
	handlerInstalled handlerKind = iota // It runs its own code.
	handlerAmbiguous                    // Its runtime catches the signal whether or not the program does.
	handlerNone                         // It ends at once.
)

// drainNeed is the effect of a stop signal on the requests in flight.
type drainNeed int

const (
	mayDropRequests drainNeed = iota
	finishesRequests
	dropsRequests
)

// program is everything that curfew knows about a program from its name.
type program struct {
	names   string // Separated by spaces, and in the form that normalizeName returns.
	kind    programKind
	signal  syscall.Signal // Its stop signal, whichever one curfew received; 0 for no preference.
	drain   drainNeed      // On signal. A program that has one drops its requests on any other.
	handler handlerKind    // If it catches its stop signal.

	stopExitCode int // Its exit code after a clean stop, if that is not 0.

	isScript       bool // It runs under an interpreter.
	isCrashSafe    bool // SIGKILL loses no committed data.
	isAgent        bool // Programs start it for themselves, on demand.
	isJVM          bool // It prints its threads on SIGQUIT and exits on SIGHUP.
	stopsOnResize  bool // SIGWINCH stops it or its workers.
	signalsGroups  bool // As a supervisor, it signals process groups.
	relaysTerminal bool // Its child's terminal is a pty that it reads.
	// survivesSignal is true for a launcher that can start its next command after SIGTERM.
	survivesSignal bool
}

// programs is the program table. The internals page of the manual repeats it.
var programs = []program{
	{names: "nginx nginx-debug openresty angie", kind: kindProxy, signal: unix.SIGQUIT, drain: finishesRequests, stopsOnResize: true},
	{names: "apache httpd", kind: kindProxy, signal: unix.SIGWINCH, drain: finishesRequests, stopsOnResize: true},
	{names: "haproxy", kind: kindProxy, signal: unix.SIGUSR1, drain: finishesRequests},
	{names: "lighttpd", kind: kindProxy, signal: unix.SIGINT, drain: finishesRequests},
	{names: "caddy", kind: kindProxy, signal: unix.SIGTERM, drain: finishesRequests},
	{names: "traefik envoy varnishd", kind: kindProxy},

	{names: "gunicorn", signal: unix.SIGTERM, drain: finishesRequests, isScript: true, stopsOnResize: true},
	{names: "puma celery celeryd sidekiq", signal: unix.SIGTERM, drain: finishesRequests, isScript: true},
	{names: "squid curfew", signal: unix.SIGTERM, drain: finishesRequests},
	{names: "unicorn unicorn_rails resque", signal: unix.SIGQUIT, drain: finishesRequests, isScript: true},
	{names: "gitlab-runner", signal: unix.SIGQUIT, drain: finishesRequests},
	{names: "php-fpm", signal: unix.SIGQUIT, drain: dropsRequests},
	{names: "uwsgi uwsgi-core uwsgi_python", signal: unix.SIGINT, drain: dropsRequests},
	{names: "pg_dump pg_dumpall pg_basebackup pg_restore mongodump", handler: handlerNone},

	{names: "postgres postmaster", kind: kindStore, signal: unix.SIGINT, drain: dropsRequests, isCrashSafe: true},
	{names: "mysqld mariadbd", kind: kindStore, signal: unix.SIGTERM, drain: dropsRequests, isCrashSafe: true},
	{names: "mongod", kind: kindStore, signal: unix.SIGTERM, drain: finishesRequests, isCrashSafe: true},
	{names: "redis-server valkey-server keydb-server memcached", kind: kindStore, signal: unix.SIGTERM},
	{names: "Xvfb Xvnc Xtigervnc dbus-daemon syslogd rsyslogd", kind: kindHelper, signal: unix.SIGTERM, drain: finishesRequests},
	{names: "ssh-agent gpg-agent dirmngr keyboxd scdaemon", kind: kindHelper, signal: unix.SIGTERM, drain: finishesRequests, isAgent: true},

	{names: "supervisord", kind: kindSupervisor, signal: unix.SIGTERM, isScript: true},
	{names: "runsv s6-svscan s6-supervise", kind: kindSupervisor, signal: unix.SIGTERM},
	{names: "runsvdir", kind: kindSupervisor, signal: unix.SIGHUP, stopExitCode: 111}, // On SIGTERM it exits and leaves its services running.
	{names: "honcho foreman pm pm2-runtime", kind: kindSupervisor, isScript: true, signalsGroups: true},
	{names: "forego goreman hivemind overmind multirun pebble", kind: kindSupervisor, signalsGroups: true},
	{names: "cron crond", kind: kindScheduler},

	{names: "npm npx yarn yarnpkg pnpm pnpx composer", kind: kindLauncher, handler: handlerAmbiguous, isScript: true, survivesSignal: true},
	{names: "poetry pipenv rake", kind: kindLauncher, handler: handlerAmbiguous, isScript: true},
	{names: "go make gmake just", kind: kindLauncher, handler: handlerAmbiguous},
	{names: "su runuser sudo doas uv uvx timeout tini tini-static docker-init dumb-init catatonit dbus-run-session", kind: kindPassthrough, handler: handlerAmbiguous},
	{names: "script tmux screen SCREEN", kind: kindPassthrough, handler: handlerAmbiguous, relaysTerminal: true},

	{names: "sleep pause yes multitail inotifywait", kind: kindKeepAlive},
	{names: "cat tail tee sed awk gawk mawk grep tr cut jq ts logger", kind: kindFilter},

	{names: "java", kind: kindInterpreter, handler: handlerAmbiguous, isJVM: true},
	{names: "node nodejs bun deno ruby php dotnet", kind: kindInterpreter, handler: handlerAmbiguous},
	{names: "python pypy perl", kind: kindInterpreter},
}

var unknownProgram = &program{}

// normalizeName removes the directory, the version and any process title from a program's name.
func normalizeName(name string) string {
	name, _, _ = strings.Cut(name, " ")
	name = path.Base(strings.Trim(name, "[]:"))
	for _, suffix := range []string{".js", ".cjs", ".py", "-cli"} {
		name = strings.TrimSuffix(name, suffix)
	}
	name, _, _ = strings.Cut(name, ":")
	return strings.TrimRight(name, "-.0123456789")
}

func findProgramByName(name string) *program {
	name = normalizeName(name)
	for i := range programs {
		if !strings.Contains(programs[i].names, name) {
			continue
		}
		for candidate := range strings.SplitSeq(programs[i].names, " ") {
			if candidate == name {
				return &programs[i]
			}
		}
	}
	return unknownProgram
}

// findProgram identifies a process by its arguments, its comm and its executable. The name of an
// interpreter's script counts only for a row with isScript, so that "node cron.js" is not cron.
func findProgram(p *procfs.Process) *program {
	if p.NotInProcfs {
		return findProgramByName(p.Comm)
	}
	found := unknownProgram
	if args := p.Args(); len(args) > 0 {
		found = findProgramByName(args[0])
	}
	if found.kind == kindInterpreter {
		for _, name := range []string{findOperand(p.Args()), p.Comm} {
			if script := findProgramByName(name); script.isScript {
				return script
			}
		}
	}
	if found == unknownProgram {
		found = findProgramByName(p.Comm)
	}
	if found == unknownProgram && p.Disposition(unix.SIGTERM) == procfs.Caught {
		return findProgramByName(p.Executable())
	}
	return found
}

// findOperand returns the first argument that is not an option, or "".
func findOperand(args []string) string {
	index := slices.IndexFunc(args[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	if index < 0 {
		return ""
	}
	return args[1+index]
}

// listNames returns the names by which a script may have started p.
func listNames(p *procfs.Process) []string {
	names := []string{p.Comm}
	if args := p.Args(); len(args) > 0 {
		first, _, _ := strings.Cut(args[0], " ")
		names = append(names, path.Base(strings.TrimSuffix(first, ":")))
		if operand := findOperand(args); operand != "" && (isShell(p) || findProgramByName(first).kind == kindInterpreter) {
			names = append(names, path.Base(operand))
		}
	}
	return names
}

// IsStore reports whether the named program is a store of the program table.
func IsStore(name string) bool { return findProgramByName(name).kind == kindStore }

// GetDefaultStopSignal returns the signal on which the named program finishes its work and exits.
func GetDefaultStopSignal(name string) syscall.Signal {
	if sig := findProgramByName(name).signal; sig != 0 {
		return sig
	}
	return unix.SIGTERM
}

// catches reports whether a process acts on sig with its own code, or with its runtime's.
func catches(p *procfs.Process, sig syscall.Signal) bool {
	if p.MasksUnknown {
		return findProgram(p).signal != 0
	}
	switch p.Disposition(sig) {
	case procfs.Caught:
		return !p.LacksSignalNotify()
	case procfs.Blocked:
		return true
	}
	return false
}

// detectHandler returns what a process that is not a shell does on sig.
func detectHandler(p *procfs.Process, known *program, sig syscall.Signal) handlerKind {
	switch {
	case p.NotInProcfs:
		return handlerAmbiguous
	case catches(p, sig):
		return known.handler
	case p.MasksUnknown:
		return max(known.handler, handlerAmbiguous)
	case p.Disposition(sig) == procfs.Default && p.IsInSigwait():
		return handlerInstalled
	}
	return handlerNone
}
