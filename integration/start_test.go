package integration

import (
	"os"
	"strings"
	"testing"
)

func TestReady(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ appFlags, probe, probeError, event string }{
		"tcp":      {"-listen 127.0.0.1:80", `tcp = "127.0.0.1:80"`, "connection refused", "db listens"},
		"tcp port": {"-listen 127.0.0.1:80", `tcp = 80, every = 0.01`, "connection refused", "db listens"},
		"unix":     {"-listen db.sock", `unix = "db.sock"`, "no such file", "db listens"},
		"http":     {"-listen :80", `http = "http://127.0.0.1/health"`, "connection refused", "db listens"},
		"file":     {"", `file = "db.ready"`, "no such file", "db up"},
		"exec":     {"", `exec = "echo not yet; test -e db.ready"`, `exit status 1, "not yet"`, "db up"},
		"notify":   {"-notify", "notify = true", "no response yet", "db notifies"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newParallelSandbox(t).startWithConfig(formatChildTOML("db", "-ready-on-file "+test.appFlags, "ready = { "+test.probe+" }") + formatChildTOML("web", ""))
			b.waitForStderr(`waiting for db to be ready, for \d+s now \(.*` + test.probeError).assertNoEvents("web up")
			b.writeFile("db.ready", "")
			b.waitForEvents("web up").waitForStderr("db ready after").sendSIGTERM().assertExitStatus(0).assertEventOrder(test.event, "web up")
		})
	}
}

func TestProbesThatMustNotPass(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ appFlags, probe, probeError string }{
		"an error status":         {"-listen :80", `http = "localhost:80"`, "HTTP status 500 Internal Server Error"},
		"an old file":             {"", `file = "db.unhealthy"`, "not written since the child started"},
		"a missing probe":         {"", `exec = ["no-such-probe"]`, `cannot run "no-such-probe"`},
		"a probe that never ends": {"", `exec = "sleep 1000"`, "timed out after 5s"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newParallelSandbox(t)
			b.depth = underShell
			b.writeFile("db.unhealthy", "")
			b.startWithConfig(formatChildTOML("db", test.appFlags, "ready = { "+test.probe+" }") + formatChildTOML("web", ""))
			b.waitForStderr("waiting for db .*"+test.probeError).sendSIGTERM().assertExitStatus(0).assertSignals("db", "TERM").assertNoEvents("web up")
		})
	}
}

func TestReadyTimeoutFailsTheChild(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("db", "", `ready = { tcp = ":1", timeout = "500ms" }`) + formatChildTOML("web", ""))
	b.assertExitStatus(1).waitForStderr(`db was not ready in 500ms \(tcp localhost:1: connection refused\)`).assertNoEvents("web up")
}

func TestNotifyRejectsUnauthorizedSender(t *testing.T) {
	b := newParallelSandbox(t)
	requireRoot(t)
	requirePrograms(t, "setpriv")
	const nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups "
	b.env = []string{"NOTIFY_SOCKET=@outer"}
	b.startWithConfig(formatShellChildTOML("db", "echo $NOTIFY_SOCKET >socket; "+nobody+"./app db -ready-on-file -notify", "ready = { notify = true }") +
		formatShellChildTOML("web", `echo "web sees [$NOTIFY_SOCKET]" >>events; exec ./app web`)).waitForEvents("db up")
	b.runInSandbox("sh", "-c", "echo READY=1 | "+nobody+"./app -send unixgram $(cat socket)").assertResult(0)
	b.waitForStderr("waiting for db").assertNoEvents("web up").writeFile("db.ready", "")
	b.waitForEvents("web up", "web sees []").sendSIGTERM().assertExitStatus(0)
}

func TestLive(t *testing.T) {
	t.Parallel()
	for _, probe := range []string{`http = "http://127.0.0.1:80/"`, `exec = "test ! -e web.unhealthy"`} {
		b := newSandbox(t).startWithConfig(formatChildTOML("web", "-listen :80", "ready = { tcp = 80 }", "live = { "+probe+", every = 0.5, failures = 2 }")).waitForStderr("web ready")
		b.writeFile("web.unhealthy", "")
		b.assertExitStatus(1).waitForStderr("web failed its liveness probe 2 times in a row").assertSignals("web", "TERM")
	}
	b := newSandbox(t).startWithConfig(formatChildTOML("web", "-listen web.sock", `ready = { unix = "web.sock" }`, `live = { unix = "web.sock", every = 0.1 }`, `restart = "on-failure"`))
	b.waitForStderr("web ready").requireNoError(os.Remove(b.getPath("web.sock")))
	b.waitForEventCount("web up", 2).waitForStderr("3 times in a row").sendSIGTERM().assertExitStatus(0)
}

func TestJobs(t *testing.T) {
	t.Parallel()
	t.Run("are waited for", func(t *testing.T) {
		b := newParallelSandbox(t).startWithConfig(formatChildTOML("migrate", "-job", "once = true") + formatChildTOML("web", "")).waitForEvents("migrate up").unblockApp("migrate")
		b.waitForEvents("web up").waitForStderr("migrate finished in").sendSIGTERM().assertExitStatus(0).assertEventOrder("migrate done", "web up")
	})
	t.Run("that fail cause a shutdown", func(t *testing.T) {
		b := newParallelSandbox(t).startWithConfig(formatChildTOML("db", "") + formatChildTOML("migrate", "-job -exit 17", "once = true") + formatChildTOML("web", ""))
		b.waitForEvents("db up").unblockApp("migrate").assertExitStatus(17).assertSignals("db", "TERM").assertNoEvents("web up").assertStderrExcludes("web started")
	})
	t.Run("that are not essential may fail", func(t *testing.T) {
		b := newParallelSandbox(t).startWithConfig(formatShellChildTOML("warm", "exit 3", "once = true", "essential = false") + formatChildTOML("web", ""))
		b.waitForEvents("web up").runControlCommand("health").assertResult(0)
	})
	t.Run("that are running stop first", func(t *testing.T) {
		b := newParallelSandbox(t).startWithConfig(formatChildTOML("job", "", "once = true") + formatChildTOML("web", "", "after = []"))
		b.waitForEvents("job up", "web up").sendSIGTERM().assertExitStatus(0).assertEventOrder("job done", "web got TERM")
	})
	for order, expected := range map[string][]string{
		"":                           {"web done", "agent got TERM", "agent done", "db got TERM"},
		`stop_order = ["web", "db"]`: {"web done", "db got TERM", "db done", "agent got TERM"},
	} {
		t.Run("leave processes running "+order, func(t *testing.T) {
			b := newParallelSandbox(t).startWithConfig(order + formatChildTOML("db", "") + formatShellChildTOML("job", "setsid -f ./app agent", "once = true") + formatChildTOML("web", ""))
			b.waitForEvents("db up", "agent up", "web up").sendSIGTERM().assertExitStatus(0).assertEventOrder(expected...)
		})
	}
	t.Run("alone exit with status 0", func(t *testing.T) {
		newParallelSandbox(t).startWithConfig(formatShellChildTOML("a", "true", "once = true") + formatShellChildTOML("b", "true", "once = true")).assertExitStatus(0).waitForStderr("nothing is left to run")
	})
}

func TestRestart(t *testing.T) {
	t.Parallel()
	t.Run("backs off, with the port free each time", func(t *testing.T) {
		b := newParallelSandbox(t).startWithConfig(formatShellChildTOML("web", "./app left -listen :80 & until curl -s localhost; do sleep 0.01; done; exit 3", `restart = "on-failure"`, "max_restarts = 3"))
		requirePrograms(t, "curl")
		b.assertExitStatus(3).waitForStderr(`(?s)restarting in 100ms.*restarting in 200ms.*restarting in 400ms.*giving up after 3 restarts`)
		assertEqual(t, "events", b.readFile("events"), strings.Repeat("left up\nleft listens\nleft got TERM\nleft done\n", 4))
	})
	t.Run("on-failure does not restart after a success", func(t *testing.T) {
		newParallelSandbox(t).startWithConfig(formatShellChildTOML("a", "echo ran >>events", `restart = "on-failure"`)).assertExitStatus(0).assertEventOrder("ran")
	})
	t.Run("always restarts after a success", func(t *testing.T) {
		b := newParallelSandbox(t).startWithConfig(formatShellChildTOML("a", "echo ran >>events", `restart = "always"`))
		b.waitForEventCount("ran", 3).sendSIGTERM().assertExitStatus(0).assertStderrExcludes("(?s)got TERM.*started")
	})
	t.Run("retries a job", func(t *testing.T) {
		b := newParallelSandbox(t).startWithConfig(formatShellChildTOML("job", "test -e tried || ! touch tried", "once = true", `restart = "on-failure"`) + formatChildTOML("web", ""))
		b.waitForEvents("web up").waitForStderr("job exited with status 1").sendSIGTERM().assertExitStatus(0)
	})
}

func TestEnabledAndOnly(t *testing.T) {
	t.Parallel()
	config := formatChildTOML("db", "-ready-on-file -notify", "ready = { notify = true }") +
		formatChildTOML("worker", "", `enabled = "${RUN_WORKER:-true}"`, `env = { TOKEN = "${TOKEN:?the worker needs it}" }`) +
		formatChildTOML("cron", "", `enabled = "!${NO_CRON:-}"`) + formatChildTOML("web", "") + formatChildTOML("off", "", "enabled = false")
	b := newSandbox(t)
	b.env = []string{"RUN_WORKER=Off", "NO_CRON=1"}
	b.startWithConfig(config).waitForStderr("waiting for db").assertNoEvents("web up").writeFile("db.ready", "")
	b.waitForEvents("web up").sendSIGTERM().assertExitStatus(0).assertStderrExcludes("worker|cron|off")

	b = newSandbox(t)
	b.env = []string{"TOKEN=x"}
	b.writeFile("db.ready", "")
	b.startWithConfig(config, "--only", "worker").waitForEvents("worker up").sendSIGTERM().assertExitStatus(0).waitForStderr("db started").assertStderrExcludes("cron|web")
}

func TestPreStop(t *testing.T) {
	t.Parallel()
	const killApp = "kill -USR1 $(cat pid)"
	app := func(flags string, keys ...string) string {
		return formatShellChildTOML("app", "echo $$ >pid; exec ./app app "+flags, keys...)
	}
	for name, test := range map[string]struct {
		config, signals, message string
		order                    []string
	}{
		"comes first":           {app("", `pre_stop = "sleep 0.2; echo $WHO >>events"`, `env = { WHO = "hook" }`), "TERM", "", []string{"hook", "app got TERM"}},
		"may fail":              {app("", `pre_stop = "exit 4"`), "TERM", "pre_stop exited with status 4", nil},
		"may be missing":        {app("", `pre_stop = ["no-such-hook"]`), "TERM", `pre_stop: cannot run "no-such-hook"`, nil},
		"may hang":              {app("", `pre_stop = ["./app", "hook"]`, "grace = 6"), "TERM", "pre_stop has not stopped it in 4", []string{"app done", "hook got TERM"}},
		"may fork":              {app("", `pre_stop = "setsid -f ./app left; until grep -q 'left up' events; do sleep 0.01; done"`), "TERM", "", []string{"app done", "left got TERM"}},
		"is waited for":         {app("-stop USR1", `pre_stop = "`+killApp+`; until grep -q 'app done' events; do sleep 0.01; done; sleep 0.1; echo hook >>events"`, `stop_signal = "none"`), "USR1", "", []string{"app done", "hook"}},
		"with none, fails":      {app("", `pre_stop = "false"`, `stop_signal = "none"`), "TERM", "pre_stop exited", nil},
		"with none, is ignored": {app("", `pre_stop = "true"`, `stop_signal = "none"`, "grace = 4"), "TERM", "pre_stop has not stopped it in 2", nil},
		"with none and no kill": {app("-stop USR1 -drain 8s", `pre_stop = "`+killApp+`"`, `stop_signal = "none"`), "USR1", "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			b := newParallelSandbox(t).startWithConfig(test.config).waitForEvents("app up")
			b.sendSIGTERM().assertExitStatus(0).assertSignals("app", test.signals).waitForStderr(test.message).assertEventOrder(test.order...).waitForEvents("app done")
		})
	}
}

func TestCommandBesideAConfig(t *testing.T) {
	t.Parallel()
	config := `stop_order = ["db"]` + formatChildTOML("db", "-notify -delay 100ms", "ready = { notify = true }")
	t.Run("starts last, has standard input and causes the shutdown", func(t *testing.T) {
		b := newParallelSandbox(t)
		b.writeFile("input", "typed\n")
		b.stdin, _ = os.Open(b.getPath("input"))
		b.startWithConfig(config, "--", "sh", "-c", "cat >>events; exit 9").assertExitStatus(9).assertEventOrder("db notifies", "typed", "db got TERM")
	})
	t.Run("stops first, and its stop is no success", func(t *testing.T) {
		b := newParallelSandbox(t).startWithConfig(config, "--stop-signal", "INT", "--", "./app", "main", "-reraise").waitForEvents("main up")
		b.sendSIGTERM().assertExitStatus(130).assertEventOrder("main got INT", "main done", "db got TERM")
	})
	t.Run("is not followed", func(t *testing.T) {
		newParallelSandbox(t).startWithConfig(config, "--", "sh", "-c", "sleep 1000 &").assertExitStatus(0).waitForStderr("main exited with status 0 and left")
	})
}

func TestConfigDirectory(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("conf.d/00-base.toml", `stop_order = ["db", "absent", "web"]`+"\nenv = { A = '1', B = '1' }")
	b.writeFile("conf.d/20-web.toml", "env = { B = '2' }"+formatShellChildTOML("web", "echo $A$B >>events; exec ./app web"))
	b.writeFile("conf.d/10-db.toml", formatChildTOML("db", "-notify", "ready = { notify = true }"))
	b.writeFile("conf.d/30-old.toml.bak", "rubbish")
	b.startCurfew("-c", "conf.d").waitForEvents("web up").sendSIGTERM().assertExitStatus(0).assertEventOrder("db notifies", "12", "db done", "web got TERM")
}

func TestProbesNeedNoHostsFile(t *testing.T) {
	b := newParallelSandbox(t)
	requirePrograms(t, "node")
	b.writeFile("hints.js", `require("http").createServer((_, response) => { response.writeEarlyHints({link: "</a>; rel=preload"}); response.end() }).listen(8002)`)
	b.writeFile("curfew.toml", formatChildTOML("v4", "-listen 127.0.0.1:8000", "ready = { tcp = 8000 }")+formatChildTOML("v6", "-listen [::1]:8001", "ready = { tcp = 8001 }")+
		formatShellChildTOML("hints", "node hints.js", "ready = { http = 'localhost:8002' }"))
	b.startCommand("sh", "-c", "mount --bind /dev/null /etc/hosts && exec curfew").waitForStderr("v4 ready", "v6 ready", "hints ready")
}

func TestDaemonThatChangesItsCoredumpFilter(t *testing.T) {
	// This is what a JVM does when it uses large pages.
	const daemon = `printf %d $((0x$(cat /proc/$$/coredump_filter) | 64)) >/proc/$$/coredump_filter; echo changed >>events; exec ./app jvm`
	b := newParallelSandbox(t)
	b.writeFile("daemon.sh", daemon)
	b.startWithConfig(formatShellChildTOML("jvm", "setsid -f sh daemon.sh; until grep -q 'c up' events && grep -q changed events; do sleep 0.01; done") +
		formatChildTOML("a", "") + formatChildTOML("b", "") + formatChildTOML("c", ""))
	b.waitForStderr("jvm exited and left .* following it").waitForEvents("jvm up", "a up", "b up").sendSIGTERM().assertExitStatus(0).assertEventOrder("a done", "jvm got TERM")
}

func TestLaterFileReplacesAutomaticStopDelay(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("site/10.toml", "stop_delay = 'auto'"+formatChildTOML("web", ""))
	b.writeFile("site/20.toml", "stop_delay = 2")
	b.runOnHost("curfew", "plan", "-c", "site").assertResult(0, " 2s, serving")
}

func TestHTTPProbeTakesAPort(t *testing.T) {
	newParallelSandbox(t).startWithConfig(formatChildTOML("web", "-listen 127.0.0.1:8080", "ready = { http = '8080/health' }")).waitForStderr("web ready")
}
