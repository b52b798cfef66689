package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"curfew/integration/harness"
)

// slowServer has no signal handler. It answers each request when the file "request.go" exists.
const slowServer = `import os, socket, sys, time
def log_event(event): print(event, file=open("events", "a"), flush=True)
listener = socket.create_server((sys.argv[1], 8000))
log_event("listening")
while True:
    connection, _ = listener.accept()
    connection.recv(100)
    log_event("request began")
    while not os.path.exists("request.go"): time.sleep(0.01)
    connection.sendall(b"done")
    connection.close()
`

// startSlowRequest returns when slowServer is handling a request. The result waits for the response.
func (b *sandbox) startSlowRequest() (readResponse func() string) {
	b.Helper()
	b.waitForEvents("listening")
	conn := b.dial("127.0.0.1:8000")
	_, err := conn.Write([]byte("request"))
	b.requireNoError(err)
	b.waitForEvents("request began")
	return func() string {
		response, _ := io.ReadAll(conn) // A reset leaves it empty.
		return string(response)
	}
}

func (b *sandbox) dial(address string) net.Conn {
	b.Helper()
	requireRoot(b.T)
	conn, err := harness.DialInNamespace(b.cmd.Process.Pid, address)
	b.requireNoError(err)
	b.Cleanup(func() { conn.Close() })
	return conn
}

func newSlowServerSandbox(t *testing.T) *sandbox {
	b := newParallelSandbox(t)
	requirePrograms(t, "python3")
	b.writeFile("server.py", slowServer)
	return b
}

func TestDrain(t *testing.T) {
	t.Parallel()
	t.Run("waits for the request of a server that has no handler", func(t *testing.T) {
		b := newSlowServerSandbox(t)
		readResponse := b.startWithConfig(formatShellChildTOML("web", "python3 server.py 127.0.0.1", "grace = 60")).startSlowRequest()
		b.sendSIGTERM().waitForStderr(`waiting for 1 in-flight request to python3 \(pid \d+\) before sending SIGTERM`).unblockApp("request")
		assertEqual(t, "response", readResponse(), "done")
		b.assertExitStatus(0).assertStderrExcludes("died of")
	})
	t.Run("never reports the dropped request", func(t *testing.T) {
		b := newSlowServerSandbox(t)
		readResponse := b.startCurfew("--drain", "never", "sh", "-c", "python3 server.py 127.0.0.1; true").startSlowRequest()
		b.sendSIGTERM().assertExitStatus(143).waitForStderr(`died of SIGTERM with 1 in-flight request.*drain = "always"`)
		assertEqual(t, "response", readResponse(), "")
	})
	t.Run("does not delay the stop of an unhealthy child", func(t *testing.T) {
		b := newSlowServerSandbox(t)
		b.startWithConfig(formatShellChildTOML("web", "python3 server.py 127.0.0.1", "grace = 3600", `live = { exec = "! grep -q began events", every = 0.2 }`))
		b.startSlowRequest()
		b.assertExitStatus(1).assertStderrExcludes("before sending")
	})
}

func TestCtrlCWaitsForNoTask(t *testing.T) {
	t.Parallel()
	s := newPTYSession(t)
	s.writeFile("curfew.toml", formatChildTOML("job", "-no-handler TERM", "once = true", "grace = 3600"))
	s.startSessionLeader("curfew").waitForEvents("job up")
	s.sendKeys(ctrlC).assertExitStatus(143)
}

func TestOnceJobWithNoHandlerIsLeftToFinish(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("job", "-job -no-handler TERM", "once = true", "grace = 3600")).waitForEvents("job up")
	b.sendSIGTERM().waitForStderr("got TERM").runControlCommand("status").assertResult(0, "job +stopping")
	b.unblockApp("job").assertExitStatus(0).waitForEvents("job done")
}

func TestFailureBehindAShellIsNeverLost(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"sh", "bash"} {
		for range 50 {
			b := newSandbox(t).startCurfew(shell, "-c", "trap : EXIT; ./app app -drain 0s -exit 9; true")
			b.waitForEvents("app up").sendSIGTERM().assertExitStatus(9)
		}
	}
}

func TestCapturedOutputDoesNotBlockTheDrain(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("loud", "#!/bin/sh\ntrap 'seq 200000; echo flushed >>events; exit' TERM\necho up >>events\nsleep 1000 & wait")
	b.startCurfew("--grace", "3600", "sh", "-c", "output=$(./loud); echo bye >>events").waitForEvents("up")
	b.sendSIGTERM().assertExitStatus(143).waitForEvents("flushed").assertNoEvents("bye")
}

func TestCrashOfAFollowedDaemonFailsTheChild(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatShellChildTOML("web", "setsid -f ./app web -sub", "restart = 'on-failure'", "grace = 0.1"))
	b.waitForEvents("web up", "web-sub up").waitForStderr("following it")
	b.requireNoError(syscall.Kill(b.findProcess("app", "web").PID, syscall.SIGKILL))
	b.waitForEventCount("web up", 2).waitForStderr("web exited with status 137")
}

func TestCompatModeReportsOnlyTheCommandsStatus(t *testing.T) {
	b := newParallelSandbox(t)
	b.startCommand(b.createSymlink("tini"), "--", "sh", "-c", "./app left -exit 9 & exec ./app app -job")
	b.waitForEvents("left up").unblockApp("app").assertExitStatus(0).waitForEvents("left done")
}

func TestSlowSingleCommandLogsProgress(t *testing.T) {
	b := newParallelSandbox(t).startCurfew("sh", "-c", "./app web -drain-until-file; true").waitForEvents("web up").sendSIGTERM()
	b.waitForStderr(`\Acurfew: waiting for sh to stop, for \d+s now: app \(pid \d+\)`).unblockApp("web").assertExitStatus(143)
}

func TestExplain(t *testing.T) {
	t.Parallel()
	const script = "./redis-server db & python3 server.py 0.0.0.0 & tail -f /dev/null; true"
	for name, args := range map[string][]string{"a single command": {"sh", "-c", script}, "a config": {"-c", "curfew.toml"}} {
		t.Run(name, func(t *testing.T) {
			b := newSlowServerSandbox(t)
			b.runOnHost("ln", "-s", "app", "redis-server").assertResult(0)
			b.writeFile("curfew.toml", formatShellChildTOML("main-script", script))
			b.startCurfew(args...).waitForEvents("db up").startSlowRequest()
			b.findProcess("tail")
			b.runControlCommand("explain").assertResult(0, `\ASTAGE +PID +PROCESS +ROLE +SIGNAL +IN FLIGHT
1 +\d+ +python3 +app +TERM +1, drained first
2 +\d+ +redis-server +store +TERM
- +\d+ +sh +wrapper
- +\d+ +tail +keep-alive\n\z`)
			var rows []map[string]any
			b.requireNoError(json.Unmarshal([]byte(b.runControlCommand("explain", "--json").assertResult(0).output), &rows))
			first := rows[0]
			assertEqual(t, "first row", fmt.Sprint(first["name"], " ", first["role"], first["stage"], first["signal"], first["requests_in_flight"]), "python3 app1TERM1")
			assertEqual(t, "has child and pid", strings.HasPrefix(first["child"].(string), "main") && first["pid"].(float64) > 1, true)
			b.assertSignals("db", "")
		})
	}
	newSandbox(t).startCommand("curfew", "explain").assertExitStatus(1).waitForStderr("no curfew is running")
}

func TestManyDescriptorsDoNotHideALogReader(t *testing.T) {
	b := newParallelSandbox(t).startCurfew("sh", "-c", "ulimit -n 20000; ./app -descriptors 19000 | ./app logger -read; true")
	b.waitForEvents("descriptors up", "logger up").sendSIGTERM().assertExitStatus(143)
	b.assertEventOrder("descriptors got TERM", "logger eof").assertSignals("logger", "")
}

// The server exits when the end of the response is in its socket buffer.
func TestSlowDownloadArrivesWholeAcrossDockerStop(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "nginx", "curl")
	const size = 24 << 20
	server := newContainer(t)
	server.runDocker("network", "create", "--internal", server.name).assertResult(0)
	t.Cleanup(func() { server.runDocker("network", "rm", server.name) })
	server.writeFile("large", strings.Repeat("x", size))
	server.writeFile("nginx.conf", "daemon off; pid /tmp/nginx.pid; events {} http { access_log off; server { listen 80; root .; } }")
	server.startContainer("--network "+server.name, "curfew", "-v", "--", "nginx", "-e", "stderr", "-p", ".", "-c", "nginx.conf").waitForStderr("started")

	client := newContainerInSandbox(newSandbox(t))
	// It reads one byte, and the rest only once the server has closed its listener, at about 5 MB/s.
	client.startContainer("--network "+server.name, "sh", "-c", `curl -sS --retry 20 --retry-connrefused $0/large | {
		dd bs=1 count=1 status=none >download
		while curl -sI $0/large >/dev/null; do sleep 0.05; done
		while [ $(dd bs=512K count=1 iflag=fullblock status=none | tee -a download | wc -c) != 0 ]; do sleep 0.1; done
	}`, "http://"+server.name)
	client.waitUntil("the start of the download", func() bool { return client.readFile("download") != "" })
	server.stopContainer("-t", "60").assertExitStatus(0).waitForStderr("waiting for closed connections to deliver")
	client.assertExitStatus(0)
	assertEqual(t, "downloaded bytes", len(client.readFile("download")), size)
}
