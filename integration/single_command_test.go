package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func TestSingleCommandExitStatus(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		options, script string
		expected        int
	}{
		{"", "exit 0", 0},
		{"", "exit 42", 42},
		{"", "kill -USR1 $$", 138},
		{"--ok-exit 3,42", "exit 42", 0},
		{"--ok-exit 3 --ok-exit 143", "kill $$", 0},
		{"--ok-exit=3", "exit 4", 4},
	} {
		for depth := range underShell + 1 {
			t.Run(fmt.Sprint(test.options, test.script, depth), func(t *testing.T) {
				b := newParallelSandbox(t)
				b.depth = depth
				b.startCurfew(append(strings.Fields(test.options), "sh", "-c", test.script)...).assertExitStatus(test.expected)
				assertEqual(t, "curfew's own output", b.readFile("stderr")+b.readFile("stdout"), "")
			})
		}
	}
}

func TestOptionsEndAtTheCommand(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("status", "#!/bin/sh\necho mine \"$@\"")
	b.runOnHost("curfew", "echo", "-v", "--grace", "x").assertResult(0, `^-v --grace x$`)
	b.runOnHost("PATH="+b.dir+":"+binDirectory, "curfew", "--", "status", "-q").assertResult(0, `^mine -q$`)
}

func TestHelpAndVersion(t *testing.T) {
	b := newParallelSandbox(t)
	b.runOnHost("curfew", "--version").assertResult(0, `\Acurfew \d+\.\d+\.\d+\n\z`)
	for line := range strings.Lines(b.runOnHost("curfew", "-h").assertResult(0, "--stop-timeout TIME", "curfew drill").output) {
		if len(line) > 81 {
			t.Errorf("too wide: %q", line)
		}
	}
}

func TestVerbosity(t *testing.T) {
	b := newParallelSandbox(t)
	b.startCurfew("-v", "./app", "app").waitForEvents("app up").sendSIGTERM().assertExitStatus(0).waitForStderr(`^curfew: app started \(pid \d+\)$`, `sent TERM to app \(pid \d+\)`)
	b = newSandbox(t)
	b.startWithConfig(formatChildTOML("a", "")+formatChildTOML("b", "-hang", `grace = 0.1`), "-q").waitForEvents("a up", "b up").sendSIGTERM().assertExitStatus(137)
	b.waitForStderr("sent SIGKILL to app").assertStderrExcludes("started|a stopped|got TERM")
}

func TestFollowing(t *testing.T) {
	t.Parallel()
	t.Run("returns the status of the followed daemon", func(t *testing.T) {
		b := newParallelSandbox(t).startCurfew("sh", "-c", "./app app -job -exit 5 &")
		b.waitForStderr(`^curfew: sh exited and left \w+ \(pid \d+\) running; following it. Use --follow never`).unblockApp("app").assertExitStatus(5).assertSignals("app", "")
	})
	t.Run("keeps an earlier failure", func(t *testing.T) {
		b := newParallelSandbox(t).startCurfew("sh", "-c", "./app a -job -exit 5 & ./app b -job &").waitForStderr("following it")
		b.unblockApp("a").waitForEvents("a done").unblockApp("b").assertExitStatus(5)
	})
	t.Run("follows a daemon that forks again", func(t *testing.T) {
		b := newParallelSandbox(t).startCurfew("sh", "-c", "(./app a -job; setsid -f ./app b) &").waitForStderr("following it")
		b.unblockApp("a").waitForEvents("b up").sendSIGTERM().assertExitStatus(0).assertSignals("b", "TERM")
	})
	for name, args := range map[string][]string{
		"never":               {"--follow", "never", "sh", "-c", "./app left & ./app app -job"},
		"not after a failure": {"--ok-exit", "3", "sh", "-c", "./app left & ./app app -job -exit 3"},
		"not when all remaining processes are old": {"sh", "-c", "./app left & sleep 10.1; ./app app -job"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newParallelSandbox(t).startCurfew(args...).waitForEvents("left up", "app up").unblockApp("app")
			b.assertExitStatus(0).assertEventOrder("app done", "left got TERM", "left done").assertStderrExcludes("following")
		})
	}
	t.Run("always", func(t *testing.T) {
		b := newParallelSandbox(t).startCurfew("--follow", "always", "sh", "-c", "./app left & sleep 10.1")
		b.waitForStderr("following it").assertSignals("left", "").sendSIGTERM().assertExitStatus(0)
	})
	t.Run("a remaining process that fails its stop is a failure", func(t *testing.T) {
		b := newParallelSandbox(t).startCurfew("--follow", "never", "sh", "-c", "./app left -exit 9 & ./app app -job")
		b.waitForEvents("left up").unblockApp("app").assertExitStatus(9)
	})
	t.Run("a remaining process that has to be killed gives 137", func(t *testing.T) {
		b := newParallelSandbox(t).startCurfew("--follow", "never", "--grace", "0.2", "sh", "-c", "./app left -hang & ./app app -job")
		b.waitForEvents("left up").unblockApp("app").assertExitStatus(137).waitForStderr("Increase --grace")
	})
	t.Run("a logger reads to the end", func(t *testing.T) {
		b := newParallelSandbox(t)
		requirePrograms(t, "bash")
		b.startCurfew("--follow", "never", "bash", "-c", "exec > >(./app logger -read); exec ./app app -job -exit 3")
		b.waitForEvents("logger up").unblockApp("app").assertExitStatus(3).assertSignals("logger", "").waitForStdout("app last line")
	})
}

func TestSingleCommandStopSignal(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		options, appFlags string
		send              syscall.Signal
		expected          string
	}{
		{"", "", syscall.SIGINT, "INT"},
		{"--rewrite TERM:QUIT", "", syscall.SIGTERM, "QUIT"},
		{"--stop-signal usr1", "-stop USR1", syscall.SIGTERM, "USR1"},
		{"--stop-on WINCH", "-stop WINCH", syscall.SIGWINCH, "WINCH"},
		{"--stop-on WINCH", "-no-handler WINCH", syscall.SIGWINCH, "TERM"},
		{"--stop-signal RTMIN+3", "-stop RTMIN+3", syscall.SIGTERM, "RTMIN+3"},
		{"", "-ignore INT", syscall.SIGINT, "TERM"},
	} {
		t.Run(test.options+test.appFlags, func(t *testing.T) {
			b := newParallelSandbox(t).startCurfew(strings.Fields(test.options + " ./app app " + test.appFlags)...)
			b.waitForEvents("app up").sendSignal(test.send).assertExitStatus(0).assertSignals("app", test.expected)
		})
	}
}

func TestRepeatedStopSignalIsForwardedToSingleCommand(t *testing.T) {
	b := newParallelSandbox(t).startCurfew("sh", "-c", "./app app -drain-until-file; true").waitForEvents("app up")
	b.sendSIGTERM().waitForEvents("app got TERM").sendSignal(syscall.SIGINT).waitForEvents("app got INT").unblockApp("app").assertExitStatus(143)
}

func TestSingleCommandGetsSIGQUITAndRewrites(t *testing.T) {
	b := newParallelSandbox(t).startCurfew("--rewrite", "INT:ignore,HUP:USR2", "./app", "app", "-stop", "TERM").waitForEvents("app up")
	b.sendSignal(syscall.SIGINT).sendSignal(syscall.SIGQUIT).waitForEvents("app got QUIT").sendSignal(syscall.SIGHUP).waitForEvents("app got USR2")
	b.sendSIGTERM().assertExitStatus(0).assertSignals("app", "QUIT USR2 TERM")
}

func TestStopTarget(t *testing.T) {
	t.Parallel()
	t.Run("all", func(t *testing.T) {
		b := newParallelSandbox(t).startCurfew("--stop-target", "all", "sh", "-c", "./app db & exec ./app app -drain-until-file").waitForEvents("app up", "db up")
		b.sendSignal(syscall.SIGUSR1).waitForEvents("app got USR1", "db got USR1").sendSIGTERM().waitForEvents("db done").unblockApp("app").assertExitStatus(0)
	})
	t.Run("main", func(t *testing.T) {
		b := newParallelSandbox(t).startCurfew("--stop-target", "main", "sh", "-c", "./app db & ./app app -drain-until-file; true").waitForEvents("app up", "db up")
		b.sendSIGTERM().waitForEvents("db done", "app got TERM").unblockApp("app").assertExitStatus(143)
	})
}

func TestConfiguredSignalAppliesToFirstHandler(t *testing.T) {
	b := newParallelSandbox(t).startCurfew("--stop-signal", "USR1", "sh", "-c", "./app db & exec ./app app -stop USR1")
	b.waitForEvents("app up", "db up").sendSIGTERM().assertExitStatus(0).assertSignals("app", "USR1").assertSignals("db", "TERM")
}

func TestProgramAfterAnExecIsSignalled(t *testing.T) {
	b := newParallelSandbox(t).startCurfew("-v", "sh", "-c", "trap : TERM; ./app setup -job; exec sleep 1000").waitForEvents("setup up")
	b.sendSIGTERM().waitForStderr("sent TERM to sh").unblockApp("setup").assertExitStatus(143)
}

func TestOrphansAreReaped(t *testing.T) {
	t.Parallel()
	for _, depth := range []int{asPID1, underShell} {
		b := newSandbox(t)
		b.depth, b.maxProcesses = depth, 1100
		b.startCurfew("sh", "-c", "i=0; while [ $i -lt 1000 ]; do (true &); i=$((i+1)); done; ./app app -job; exit 23").waitForEvents("app up")
		b.waitUntil("no zombie", func() bool { return len(b.listProcesses()) == depth+3 })
		b.unblockApp("app").assertExitStatus(23)
	}
}

func TestUnownedOrphansStopLast(t *testing.T) {
	b := newParallelSandbox(t).startCurfew("./app", "app", "-job").waitForEvents("app up")
	b.runInSandbox("sh", "-c", "setsid -f ./app orphan >/dev/null 2>&1").assertResult(0)
	b.waitForEvents("orphan up").unblockApp("app").assertExitStatus(0).assertEventOrder("app done", "orphan got TERM", "orphan done")
}

func TestInheritedLoggerIsLeftToFinish(t *testing.T) {
	b := newParallelSandbox(t)
	requirePrograms(t, "bash")
	b.depth, b.flags = underShell, []string{"-wait-for-all"}
	b.startCommand("bash", "-c", "exec > >(./app logger -read); exec curfew ./app app -job").waitForEvents("logger up").unblockApp("app")
	b.assertExitStatus(0).assertSignals("logger", "").waitForStdout("app last line")
}

func TestChildrenGetTermIfCurfewIsKilled(t *testing.T) {
	b := newParallelSandbox(t)
	b.depth, b.flags = underShell, []string{"-wait-for-all"}
	b.startWithConfig(formatChildTOML("a", "")+formatChildTOML("b", "")).waitForEvents("a up", "b up").sendSignal(syscall.SIGKILL)
	b.assertExitStatus(137).waitForEvents("a got TERM", "b got TERM", "a done", "b done")
}

func TestNothingOutsideTheTreeIsSignalled(t *testing.T) {
	b := newParallelSandbox(t)
	b.startCommand("sh", "-c", "./app bystander & curfew --grace 0.1 --stop-target all ./app app -hang; echo status $? >>events; wait")
	b.waitForEvents("app up", "bystander up")
	b.requireNoError(syscall.Kill(b.findProcess("curfew").PID, syscall.SIGTERM))
	b.waitForEvents("status 137").assertSignals("bystander", "")
}

func TestCurfewUnderCurfew(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("inner.toml", formatShellChildTOML("db", "setsid -f ./app db")+formatShellChildTOML("web", "setsid -f ./app web"))
	b.startWithConfig(formatChildTOML("first", "") + formatShellChildTOML("inner", "curfew -c inner.toml; true"))
	b.waitForEvents("first up", "db up", "web up").sendSIGTERM().assertExitStatus(0).assertEventOrder("web done", "db got TERM", "db done", "first got TERM")
}
