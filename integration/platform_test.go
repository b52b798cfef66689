package integration

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"curfew/integration/harness"
)

// The platforms are simulated by their environment variables and their stop signal.
const kubernetesVariable = "KUBERNETES_SERVICE_HOST=10.0.0.1"

func TestPlanNamesThePlatform(t *testing.T) {
	b := newParallelSandbox(t)
	for variable, expected := range map[string]string{
		"INVOCATION_ID=1":                        "docker.* 10s",
		"SYSTEMD_EXEC_PID=1":                     "docker.* 10s",
		"AWS_EXECUTION_ENV=AWS_Lambda_go":        "docker.* 10s",
		"AWS_EXECUTION_ENV=AWS_ECS_FARGATE":      "ecs.* 30s",
		kubernetesVariable:                       "kubernetes.* 30s",
		"DYNO=web.1":                             "heroku.* 30s",
		"FLY_APP_NAME=shop":                      "fly.* 5s",
		"NOMAD_ALLOC_ID=1":                       "nomad.* 5s",
		"RAILWAY_DEPLOYMENT_DRAINING_SECONDS=45": "railway.* 45s",
	} {
		b.runOnHost(variable, "curfew", "plan", "--", "app").assertResult(0, "^Assumed platform: "+expected)
	}
	b.runOnHost("DYNO=web.1", "curfew", "plan", "--platform", "Kubernetes", "--json", "--", "app").assertResult(0, `"platform": "kubernetes"`, `"stop_delay_seconds": 5,`)
	b.runOnHost(kubernetesVariable, "curfew", "plan", "--json", "--grace", "20", "--", "app").assertResult(0, `"stop_delay_seconds": 0,`)
	b.runOnHost(kubernetesVariable, "curfew", "plan", "--json", "--stop-delay", "0", "--", "app").assertResult(0, `"stop_delay_seconds": 0,`)
	b.runOnHost(kubernetesVariable, "curfew", "plan", "--json", "--grace", "27", "--stop-timeout", "30", "--", "app").assertResult(0, `"stop_delay_seconds": 2.5,`)
	b.runOnHost("curfew", "plan", "--platform", "kubernets", "--", "app").assertResult(2, `did you mean "kubernetes"`)
	b.runOnHost("curfew", "--platform", "fly", "--", "true").assertResult(2, "--platform is for plan")
}

func TestKubernetesLosesNoRequestWhileTheEndpointIsRemoved(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "node")
	for _, requestCount := range []int{20, 60} {
		t.Run(fmt.Sprint(requestCount, " requests after the signal"), func(t *testing.T) {
			b := newParallelSandbox(t)
			b.env = []string{kubernetesVariable}
			b.writeFile("server.js", `require("http").createServer((_, response) => response.end("done")).listen(8000, () => console.log("listening"))`)
			b.writeFile("start.sh", "#!/bin/sh\nnode server.js\n")
			b.startCurfew("./start.sh").waitForStdout("listening")
			ticker := time.NewTicker(50 * time.Millisecond) // The load is the test's input.
			defer ticker.Stop()
			responses := make(chan string)
			b.sendSIGTERM()
			for range requestCount {
				<-ticker.C
				go func() { responses <- fetchInNamespace(b.cmd.Process.Pid, "/") }()
			}
			for range requestCount {
				if response := <-responses; !strings.HasSuffix(response, "done") {
					t.Errorf("response %q", response)
				}
			}
			b.assertExitStatus(143)
		})
	}
}

// fetchInNamespace returns the response from port 8000, or the error's text.
func fetchInNamespace(pid int, path string) string {
	conn, err := harness.DialInNamespace(pid, "127.0.0.1:8000")
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	fmt.Fprintf(conn, "GET %s HTTP/1.0\r\n\r\n", path)
	response, _ := io.ReadAll(conn) // A reset leaves it incomplete.
	return string(response)
}

func TestAutomaticDelayNeedsAnOutwardPort(t *testing.T) {
	t.Parallel()
	for address, isDelayed := range map[string]bool{":8000": true, "127.0.0.1:8000": false, "app.sock": false} {
		t.Run(address, func(t *testing.T) {
			b := newParallelSandbox(t)
			b.env = []string{kubernetesVariable}
			probe := "ready = { tcp = 8000 }"
			if address == "app.sock" {
				probe = "ready = { unix = 'app.sock' }"
			}
			b.startWithConfig("health_listen = 9000" + formatChildTOML("web", "-listen "+address, probe)).waitForStderr("web ready")
			b.sendSIGTERM().assertExitStatus(0)
			assertEqual(t, "delayed", strings.Contains(b.readFile("stderr"), "serving until requests stop arriving"), isDelayed)
		})
	}
}

func TestPlatformDefaultTimeout(t *testing.T) {
	t.Parallel()
	config := formatChildTOML("redis", "") + formatChildTOML("web", "-hang")
	for variable, sig := range map[string]syscall.Signal{"FLY_APP_NAME=shop": syscall.SIGINT, "NOMAD_ALLOC_ID=1": syscall.SIGTERM} {
		t.Run(variable, func(t *testing.T) {
			b := newParallelSandbox(t)
			b.env = []string{variable}
			b.depth = underShell
			b.startWithConfig(config).waitForEvents("redis up", "web up").sendSignal(sig)
			b.waitForStderr(`web did not stop within 2\.\ds.*default stop timeout is 5s`).waitForEvents("redis done")
		})
	}
	t.Run("ECS", func(t *testing.T) {
		b := newParallelSandbox(t)
		b.env = []string{"AWS_EXECUTION_ENV=AWS_ECS_EC2"}
		b.startWithConfig(formatChildTOML("db", "")+formatChildTOML("web", "-drain-until-file")).waitForEvents("db up", "web up").sendSIGTERM()
		b.waitForStderr("waiting for web to stop, for 10s").unblockApp("web").assertExitStatus(0).assertEventOrder("web done", "db got TERM")
	})
	t.Run("systemd", func(t *testing.T) {
		b := newParallelSandbox(t)
		b.depth = underShell
		b.startCommand("sh", "-c", "SYSTEMD_EXEC_PID=$$ exec curfew ./app web -drain 12s").waitForEvents("web up").sendSIGTERM()
		b.assertExitStatus(0).waitForEvents("web done")
	})
}

func TestCrashSafeStoreOutlastsAnOverdueClient(t *testing.T) {
	b := newParallelSandbox(t)
	b.runOnHost("ln", "-s", "app", "postgres").assertResult(0)
	b.startWithConfig(formatChildTOML("cache", "") + formatShellChildTOML("db", "./postgres db") + formatChildTOML("web", "-drain-until-file"))
	b.waitForEvents("cache up", "db up", "web up").sendSIGTERM().waitForStderr("leaving db running").waitForEvents("cache done")
	b.unblockApp("web").assertExitStatus(0).assertEventOrder("web done", "db got INT")
}

func TestLongGraceCostsTheOthersNothing(t *testing.T) {
	b := newParallelSandbox(t)
	b.startWithConfig("stop_timeout = 30" + formatChildTOML("worker", "", "grace = 3600") + formatChildTOML("nginx", "-drain 1s"))
	b.waitForEvents("worker up", "nginx up").sendSIGTERM().assertExitStatus(0).waitForStderr(`nginx stopped in \S+ \(timeout 14\.\ds\)`)
}

func TestOneAfterKeepsTheOrderOfOthers(t *testing.T) {
	b := newParallelSandbox(t)
	b.startWithConfig(formatChildTOML("redis", "") + formatChildTOML("fpm", "") + formatChildTOML("worker", "", "after = 'redis'") + formatChildTOML("nginx", ""))
	b.waitForEvents("redis up", "fpm up", "worker up", "nginx up").sendSIGTERM().assertExitStatus(0)
	b.assertEventOrder("nginx done", "fpm got TERM", "fpm done", "redis got TERM").assertEventOrder("nginx done", "worker got TERM")
}

func TestConfigNotifiesTheServiceManager(t *testing.T) {
	b := newParallelSandbox(t)
	socket, err := net.ListenPacket("unixgram", b.getPath("notify"))
	b.requireNoError(err)
	defer socket.Close()
	readMessage := func() string {
		buffer := make([]byte, 100)
		socket.SetDeadline(time.Now().Add(waitTimeout))
		size, _, err := socket.ReadFrom(buffer)
		b.requireNoError(err)
		return string(buffer[:size])
	}
	b.env = []string{"NOTIFY_SOCKET=" + b.getPath("notify")}
	b.startWithConfig(formatChildTOML("web", "-listen :8000 -delay 200ms", "ready = { tcp = 8000 }"))
	assertEqual(t, "first message", readMessage(), "READY=1")
	assertEqual(t, "listens before it", b.countEvents("web listens"), 1)
	b.sendSIGTERM()
	assertEqual(t, "second message", readMessage(), "STOPPING=1")
}

func TestSystemdVariablesNameTheCommand(t *testing.T) {
	b := newParallelSandbox(t)
	requirePrograms(t, "python3")
	b.writeFile("check.py", `import os
pid = str(os.getpid())
print(os.environ["WATCHDOG_PID"] == pid, os.environ["LISTEN_PID"] == pid, int(os.environ["LISTEN_PIDFDID"]) == os.fstat(os.pidfd_open(os.getpid())).st_ino)`)
	b.startCommand("sh", "-c", "WATCHDOG_PID=$$ LISTEN_PID=$$ LISTEN_PIDFDID=1 exec curfew python3 check.py").assertExitStatus(0).waitForStdout("True True True")
}

func TestUnderGVisor(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "runsc")
	requireRoot(t)
	// curfew is PID 1 there. The end of standard input makes a process beside it send the stop signal.
	run := func(t *testing.T, script, config string, events ...string) *sandbox {
		b := newParallelSandbox(t)
		b.depth = underInit // runsc clears its parent-death signal.
		b.runOnHost("ln", "-s", "app", "nginx").assertResult(0)
		b.writeFile("start.sh", script)
		b.writeFile("curfew.toml", config)
		command := "curfew -v sh start.sh"
		if config != "" {
			command = "curfew -v"
		}
		b.writeFile("driver.sh", "exec 3<&0\n(read line <&3; kill 1) &\nexec "+command)
		stdin, trigger, err := os.Pipe()
		b.requireNoError(err)
		defer stdin.Close()
		defer trigger.Close()
		b.stdin = stdin
		b.startCommand("runsc", "--network=none", "--ignore-cgroups", "--root", b.getPath("state"), "do", "-force-overlay=false", "sh", "driver.sh")
		return b.waitForEvents(events...)
	}
	t.Run("nginx", func(t *testing.T) {
		run(t, "./nginx proxy; true", "", "proxy up").assertExitStatus(143).assertSignals("proxy", "QUIT")
	})
	t.Run("pipe", func(t *testing.T) {
		run(t, "./app web | cat", "", "web up").assertExitStatus(143).waitForEvents("web done").waitForStdout("web last line")
	})
	t.Run("trap", func(t *testing.T) {
		run(t, "trap 'kill $pid; wait $pid; exit 0' TERM\n./app web & pid=$!\nwait", "", "web up").assertExitStatus(0).assertSignals("web", "TERM")
	})
	t.Run("notify", func(t *testing.T) {
		run(t, "", formatChildTOML("db", "-notify", "ready = { notify = true }")+formatChildTOML("web", ""), "web up").assertExitStatus(0)
	})
}
