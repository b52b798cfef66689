package integration

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"curfew/reap"
)

func TestStopsInReverseOrder(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("db", "") + formatChildTOML("web", "", `grace = "20s"`) + formatChildTOML("proxy", "", "grace = 30"))
	b.waitForEvents("db up", "web up", "proxy up").sendSIGTERM().assertExitStatus(0).assertEventOrder("proxy done", "web got TERM", "web done", "db got TERM", "db done")
	b.waitForStderr(`^curfew: db started \(pid \d+\)$`, `^curfew: got TERM; stopping$`, `^curfew: web stopped in [\d.]+m?s \(timeout 20s\)$`)
}

func TestUnrelatedChildrenStopConcurrently(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("db", "") + formatChildTOML("web", "-drain-until-file") + formatChildTOML("worker", "-drain-until-file", `after = "db"`))
	b.waitForEvents("db up", "web up", "worker up").sendSIGTERM().waitForEvents("web got TERM", "worker got TERM")
	b.unblockApp("web").waitForEvents("web done").unblockApp("worker").assertExitStatus(0).assertEventOrder("worker done", "db got TERM")
}

func TestStopOrderOverridesAfter(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(`stop_order = ["a", ["b", "c"], "d"]` + formatChildTOML("a", "") + formatChildTOML("b", "-drain-until-file") + formatChildTOML("c", "-drain-until-file") + formatChildTOML("d", ""))
	b.waitForEvents("a up", "b up", "c up", "d up").sendSIGTERM().waitForEvents("b got TERM", "c got TERM").unblockApp("b").unblockApp("c").assertExitStatus(0)
	b.assertEventOrder("a done", "b got TERM", "b done", "d got TERM").assertEventOrder("a done", "c got TERM", "c done", "d got TERM")
}

func TestOrderHoldsAcrossExitedChild(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("db", "") + formatShellChildTOML("gone", "true", "essential = false") + formatChildTOML("web", ""))
	b.waitForEvents("db up", "web up").waitForStderr("gone exited").sendSIGTERM().assertExitStatus(0).assertEventOrder("web done", "db got TERM")
}

func TestStopDelay(t *testing.T) {
	t.Parallel()
	t.Run("passes before any signal", func(t *testing.T) {
		b := newParallelSandbox(t).startWithConfig("stop_delay = 1"+formatChildTOML("web", ""), "-v").waitForEvents("web up").sendSIGTERM().waitForStderr("serving for 1s more")
		b.sendSIGTERM().assertExitStatus(0).assertSignals("web", "TERM").waitForStderr(`(?s)serving for 1s more.*sent TERM`)
	})
	t.Run("keeps a single command from a repeated signal too", func(t *testing.T) {
		b := newParallelSandbox(t).startCurfew("-v", "--stop-delay", "1h", "./app", "app", "-job").waitForEvents("app up").sendSIGTERM().waitForStderr("serving for")
		b.sendSIGTERM().sendSignal(syscall.SIGUSR1).waitForEvents("app got USR1").unblockApp("app").assertExitStatus(0).assertSignals("app", "USR1")
	})
	t.Run("is skipped for an internally initiated shutdown", func(t *testing.T) {
		b := newParallelSandbox(t).startWithConfig(`stop_delay = "1h"` + formatChildTOML("web", "") + formatChildTOML("job", "-job"))
		b.waitForEvents("web up").unblockApp("job").assertExitStatus(0).assertSignals("web", "TERM")
	})
	t.Run("is skipped when nothing was ready", func(t *testing.T) {
		newParallelSandbox(t).startWithConfig(`stop_delay = "1h"` + formatChildTOML("web", "", `ready = { file = "never" }`)).waitForEvents("web up").sendSIGTERM().assertExitStatus(0)
	})
}

func TestStopOn(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT} {
		newSandbox(t).startWithConfig(formatChildTOML("a", "")).waitForEvents("a up").sendSignal(sig).assertExitStatus(0).assertSignals("a", "TERM")
	}
	b := newSandbox(t).startWithConfig(`stop_on = "usr1"` + formatChildTOML("a", "-stop TERM")).waitForEvents("a up")
	b.sendSignal(syscall.SIGINT).waitForEvents("a got INT").sendSignal(syscall.SIGUSR1).assertExitStatus(0).assertSignals("a", "INT TERM")
}

func TestDefaultSignalByProgram(t *testing.T) {
	t.Parallel()
	for program, expected := range map[string]string{"nginx": "QUIT", "php-fpm8.2": "QUIT", "postgres": "INT", "httpd": "WINCH", "apache2": "WINCH", "haproxy": "USR1", "redis": "TERM"} {
		b := newSandbox(t)
		b.requireNoError(os.Symlink("app", b.getPath(program)))
		b.startWithConfig(formatShellChildTOML("x", fmt.Sprintf("./%s x -stop %s; true", program, expected))).waitForEvents("x up").sendSIGTERM().assertExitStatus(0).assertSignals("x", expected)
	}
}

func TestDefaultSignalFallsBackToSIGTERM(t *testing.T) {
	b := newParallelSandbox(t)
	b.requireNoError(os.Symlink("app", b.getPath("httpd"))) // As busybox's.
	b.startWithConfig(formatShellChildTOML("x", "exec ./httpd x -no-handler WINCH")).waitForEvents("x up").sendSIGTERM().assertExitStatus(0).assertSignals("x", "TERM")
}

func TestChildKeysOfTheStop(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("a", "-stop USR2", `stop_signal = "SIGUSR2"`) +
		formatShellChildTOML("b", "./app b2 & exec ./app b1 -drain-until-file", `stop_target = "all"`) +
		formatShellChildTOML("c", "./app c2 & exec ./app c1 -job", `follow = "never"`, "essential = false"))
	b.waitForEvents("a up", "b1 up", "b2 up", "c2 up").unblockApp("c1").waitForEvents("c2 done")
	b.sendSIGTERM().waitForEvents("b2 done").unblockApp("b1").assertExitStatus(0).assertSignals("a", "USR2")
}

func TestForwarding(t *testing.T) {
	b := newParallelSandbox(t)
	b.startWithConfig(formatChildTOML("plain", "")+formatChildTOML("bare", "-no-handler HUP")+formatChildTOML("mapped", "", `signals = { HUP = "USR2", usr1 = "ignore" }`)+
		formatShellChildTOML("piped", "./app piped | ./app logger -read")+
		formatShellChildTOML("trap", "trap 'echo trapped >>events' HUP; ./app below & while :; do wait; done", `stop_target = "auto"`), "-v")
	b.waitForEvents("plain up", "bare up", "mapped up", "piped up", "logger up", "below up")
	b.sendSignal(syscall.SIGHUP).waitForEvents("plain got HUP", "mapped got USR2", "piped got HUP", "trapped")
	b.waitForStderr(`(?s)trap: sent HUP.*piped: sent HUP.*mapped: sent USR2.*bare: did not forward HUP.*plain: sent HUP`)
	b.sendSignal(syscall.SIGUSR1).waitForEvents("plain got USR1", "below got USR1").sendSIGTERM().assertExitStatus(0)
	b.assertSignals("bare", "USR1 TERM").assertSignals("mapped", "USR2 TERM").assertSignals("logger", "").assertSignals("below", "USR1 TERM")
}

func TestConfiguredSignalIsAlwaysForwarded(t *testing.T) {
	newParallelSandbox(t).startWithConfig(formatChildTOML("a", "-no-handler HUP", `signals = { HUP = "HUP" }`)).waitForEvents("a up").sendSignal(syscall.SIGHUP).assertExitStatus(129)
}

func TestForwardingSkipsShellsThatCatchAllSignals(t *testing.T) {
	t.Parallel()
	for shell, script := range map[string]string{"bash": "trap : EXIT; ./app app; true", "zsh": "./app app; true"} {
		requirePrograms(t, shell)
		b := newSandbox(t).startCurfew(shell, "-c", script).waitForEvents("app up")
		b.sendSignal(syscall.SIGHUP).waitForEvents("app got HUP").sendSIGTERM().assertExitStatus(143).assertSignals("app", "HUP TERM")
	}
	b := newSandbox(t).startCurfew("bash", "-c", "trap : EXIT; trap 'echo trapped >>events' HUP; ./app app & while :; do wait; done").waitForEvents("app up")
	b.sendSignal(syscall.SIGHUP).waitForEvents("trapped").sendSIGTERM().assertExitStatus(143).assertSignals("app", "TERM")
}

func TestConfigExitStatus(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		config   string
		expected int
	}{
		"the stop signal counts as 0":  {formatChildTOML("a", "-reraise") + formatChildTOML("b", "-exit 143"), 0},
		"another signal's does not":    {formatChildTOML("a", "") + formatChildTOML("b", "-exit 130"), 130},
		"ok_exit":                      {formatChildTOML("a", "-exit 3", "ok_exit = [2, 3]") + formatChildTOML("b", "-exit 4", "ok_exit = 4"), 0},
		"the first failure":            {formatChildTOML("a", "-exit 3") + formatChildTOML("b", "-exit 4"), 4},
		"a failure behind a shell":     {formatChildTOML("a", "") + formatShellChildTOML("b", "./app b -exit 6; true"), 6},
		"a kill":                       {formatChildTOML("a", "") + formatChildTOML("b", "-hang", "grace = 0.1"), 137},
		"an interrupted job":           {formatChildTOML("a", "") + formatChildTOML("b", "-reraise", "once = true"), 143},
		"a job that could not start":   {formatChildTOML("a", "") + formatChildTOML("b", "", `ready = { file = "never" }`) + formatChildTOML("c", "", "once = true"), 143},
		"a server that did not either": {formatChildTOML("a", "") + formatChildTOML("b", "", `ready = { file = "never" }`) + formatChildTOML("c", ""), 0},
	} {
		t.Run(name, func(t *testing.T) {
			newParallelSandbox(t).startWithConfig(test.config).waitForEvents("a up", "b up").sendSIGTERM().assertExitStatus(test.expected)
		})
	}
	t.Run("the child that caused the shutdown", func(t *testing.T) {
		b := newParallelSandbox(t).startWithConfig(formatChildTOML("a", "-job -exit 5") + formatChildTOML("b", "-exit 6")).waitForEvents("b up").unblockApp("a")
		b.assertExitStatus(5).assertSignals("b", "TERM").waitForStderr(`a exited with status 5 after .*; stopping everything`)
	})
}

func TestCommandThatCannotStartStopsTheOthersInOrder(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("a", "-notify", "ready = { notify = true }") + formatChildTOML("b", "-notify", "ready = { notify = true }") +
		"[[child]]\nname = 'c'\ncommand = ['no-such-program']" + formatChildTOML("d", ""))
	b.assertExitStatus(127).waitForStderr(`c: cannot run "no-such-program": not found`).assertEventOrder("b done", "a got TERM").assertNoEvents("d up")
}

func TestGrace(t *testing.T) {
	t.Parallel()
	t.Run("ends with the whole tree killed", func(t *testing.T) {
		b := newParallelSandbox(t)
		b.depth = underShell
		b.startWithConfig(formatShellChildTOML("worker", "setsid -f ./app daemon -hang; exec ./app w -hang -sub", `grace = "2s"`)).waitForEvents("w-sub up", "w up", "daemon up")
		b.sendSIGTERM().assertExitStatus(137).waitForStderr(`^curfew: worker did not stop within 2s of SIGTERM; sent SIGKILL to app \(pid \d+\) and 2 more\. Increase its grace`)
		b.assertSignals("daemon", "TERM").assertSignals("w-sub", "")
	})
	t.Run("of 0s kills at once", func(t *testing.T) {
		newParallelSandbox(t).startWithConfig(formatChildTOML("a", "", `grace = "0s"`)).waitForEvents("a up").sendSIGTERM().assertExitStatus(137).assertSignals("a", "")
	})
	t.Run("is the platform's default without an external SIGKILL", func(t *testing.T) {
		b := newParallelSandbox(t)
		b.depth = underShell
		b.startWithConfig(formatChildTOML("a", "-hang")).waitForEvents("a up").sendSIGTERM().assertExitStatus(137).waitForStderr("did not stop within 10s of SIGTERM")
	})
	t.Run("is not, under an init", func(t *testing.T) {
		b := newParallelSandbox(t)
		b.depth = underInit
		b.startWithConfig(formatChildTOML("a", "-drain 11s")).waitForEvents("a up").sendSIGTERM().assertExitStatus(0).waitForStderr("timeout 9.5s")
	})
	t.Run("is longer on Kubernetes", func(t *testing.T) {
		b := newParallelSandbox(t)
		b.env = []string{"KUBERNETES_SERVICE_HOST=x"}
		b.startWithConfig(formatChildTOML("a", "")).waitForEvents("a up").sendSIGTERM().assertExitStatus(0).waitForStderr("timeout 29.5s")
	})
	t.Run("that cannot fit is reported at start", func(t *testing.T) {
		b := newParallelSandbox(t).startWithConfig(formatChildTOML("a", "")+formatChildTOML("b", "", "grace = 20")).waitForEvents("a up", "b up")
		b.waitForStderr("docker stop -t 31").sendSIGTERM().assertExitStatus(0).waitForStderr("a stopped in .*timeout 10s")
	})
}

func TestThreeDaemonsStopInOrder(t *testing.T) {
	t.Parallel()
	requireRoot(t)
	requirePrograms(t, "su", "setsid")
	for range 50 {
		b := newSandbox(t).startWithConfig(formatShellChildTOML("db", "su nobody -s /bin/sh -c 'setsid -f ./app db -drain 10ms'") +
			formatShellChildTOML("web", "env -i setsid -f sh -c './app web -drain 10ms &'") + formatShellChildTOML("proxy", "setsid -f ./app proxy -drain 10ms"))
		b.waitForEvents("db up", "web up", "proxy up").sendSIGTERM().assertExitStatus(0).assertEventOrder("proxy got TERM", "proxy done", "web got TERM", "web done", "db got TERM", "db done")
	}
}

func TestDaemonIsFollowedBesideManyChildren(t *testing.T) {
	config := formatShellChildTOML("idle", "exec sleep 1000", fmt.Sprint("replicas = ", 2*reap.MaxListedChildren))
	b := newParallelSandbox(t).startWithConfig(config + formatShellChildTOML("db", "setsid -f ./app db -drain 10ms") + formatChildTOML("web", "-drain 10ms"))
	b.waitForStderr("db exited and left").waitForEvents("db up", "web up")
	b.sendSIGTERM().assertExitStatus(0).assertEventOrder("web done", "db got TERM", "db done")
}

func TestStopOrderWithFilterIDCollision(t *testing.T) {
	b := newParallelSandbox(t)
	var config strings.Builder
	var order []string
	for i := range 40 {
		name := fmt.Sprint("d", i)
		config.WriteString(formatShellChildTOML(name, "setsid -f ./app "+name+" -drain 1ms"))
		order = append([]string{name + " got TERM", name + " done"}, order...)
	}
	b.startWithConfig(config.String())
	for i := range 40 {
		b.waitForEvents(fmt.Sprint("d", i, " up"))
	}
	b.sendSIGTERM().assertExitStatus(0).assertEventOrder(order...)
}

func TestChildrenHaveOwnSessionAndNullStdin(t *testing.T) {
	b := newParallelSandbox(t)
	b.stdin, _ = os.Open("/dev/zero")
	b.startWithConfig(formatShellChildTOML("a", `read -r pid _ _ _ _ session _ </proc/$$/stat; [ $pid = $session ] && readlink /proc/$$/fd/0`))
	b.assertExitStatus(0).waitForStdout("^/dev/null$")
}

func TestStopTimeoutUnderDockerStop(t *testing.T) {
	for _, options := range []string{"", "--init", "--read-only --cap-drop=ALL --user=12345"} {
		t.Run(options, func(t *testing.T) {
			c := newContainer(t)
			c.writeFile("curfew.toml", `stop_timeout = "5s"`+formatChildTOML("db", "", "grace = 20")+formatChildTOML("web", "-hang", "grace = 20")+formatChildTOML("proxy", "-hang", "grace = 20"))
			c.startContainer(options, "curfew", "-c", "curfew.toml").waitForEvents("db up", "web up", "proxy up")
			// The last line shows that it was not Docker's SIGKILL that gave 137.
			c.stopContainer("-t", "5").assertExitStatus(137).assertEventOrder("proxy got TERM", "web got TERM", "db got TERM", "db done")
			c.waitForStderr("graces shrink", `proxy did not stop within 1\.\ds of SIGTERM; sent SIGKILL to app`, `web did not stop within 1\.\ds`, `db stopped in .*\n\z`)
		})
	}
}

func TestDefaultTimeoutsUnderDockerStop(t *testing.T) {
	t.Parallel()
	t.Run("a slow child is not killed", func(t *testing.T) {
		t.Parallel()
		c := newContainer(t)
		c.writeFile("curfew.toml", formatChildTOML("slow", "-drain 15s"))
		c.startContainer("", "curfew", "-c", "curfew.toml").waitForEvents("slow up")
		c.stopContainer("-t", "60").assertExitStatus(0).waitForEvents("slow done")
	})
	t.Run("a hung child does not block the next child's signal", func(t *testing.T) {
		t.Parallel()
		c := newContainer(t)
		c.writeFile("curfew.toml", formatChildTOML("db", "")+formatChildTOML("web", "-hang"))
		c.startContainer("", "curfew", "-c", "curfew.toml").waitForEvents("db up", "web up")
		c.stopContainer().assertExitStatus(137).waitForEvents("db done").waitForStderr(`web did not stop within [78](\.\d)?s.*set stop_timeout`).assertStderrExcludes("SIGKILL")
	})
}

func TestSlowStopLogsProgress(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("web", "-drain-until-file")).waitForEvents("web up").sendSIGTERM()
	b.waitForStderr(`waiting for web to stop, for \d+s now: app \(pid \d+\)`).unblockApp("web").assertExitStatus(0)
}
