package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// assertExampleStops checks a run of config.example.toml.
func (b *sandbox) assertExampleStops(stop func()) {
	b.Helper()
	b.waitForStdout("accepting connections", "taking jobs", "listening").waitForStderr("following it")
	stop()
	b.assertExitStatus(0).waitForStdout("(?s)drained.*finished the current job.*saved")
}

func TestExampleConfig(t *testing.T) {
	b := newParallelSandbox(t).startCurfew("-c", filepath.Join(repositoryRoot, "config.example.toml"))
	b.assertExampleStops(func() { b.sendSignal(syscall.SIGINT) })
}

func TestProcfileExample(t *testing.T) {
	b := newParallelSandbox(t)
	requirePrograms(t, "python3", "curl")
	b.depth = underShell
	b.copyDirectory("examples/procfile")
	b.startCurfew().waitForStdout(`^release \| preparing my shop`, `^web +\| Serving HTTP .* 8000`)
	b.runInSandbox("curl", "-fsS", "http://127.0.0.1:8000/Procfile").assertResult(0, "release:")
	b.waitForStdout("began a job").sendSignal(syscall.SIGINT).assertExitStatus(0).waitForStdout(`finished it\n\z`)
}

func TestJVMExample(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "javac", "curl")
	for _, jar := range []string{"spring3-context", "spring3-aop", "spring3-expression", "tomcat10-embed-core", "jakarta-annotation-api"} {
		if _, err := os.Stat("/usr/share/java/" + jar + ".jar"); err != nil {
			skipOrFail(t, jar+".jar")
		}
	}
	for status, args := range map[int][]string{0: nil, 143: {"sh", "start.sh"}} {
		b := newSandbox(t)
		b.copyDirectory("examples/jvm")
		b.startCurfew(args...).waitForStdout("web started")
		request := b.newNsenterCommand("curl", "-fsS", "-o", "response", "http://127.0.0.1:8080/order")
		b.requireNoError(request.Start())
		b.waitForStdout("request began").sendSIGTERM().assertExitStatus(status)
		b.waitForStdout(`(?s)request done\nweb stopped\n.*outbox stopped\n.*executor stopped\n\z`, "sent the receipt")
		request.Wait()
		assertEqual(t, "response", b.readFile("response"), "thanks\n")
	}
}

func TestCeleryExample(t *testing.T) {
	b := newSandbox(t)
	requirePrograms(t, "celery", "redis-server")
	requirePythonModules(t, "celery, redis")
	b.copyDirectory("examples/celery")
	b.startCurfew().waitForStderr("redis ready")
	b.runInSandbox("/usr/bin/python3", "-c", `import tasks
for n, seconds in (1, 4), (2, 0):
    for queue in "reports", "mail":
        tasks.work.apply_async((f"{queue} {n}", seconds), queue=queue)`).assertResult(0)
	b.waitForEvents("reports 1 began", "mail 1 began").sendSIGTERM().assertExitStatus(0).assertNoEvents("reports 2 began", "mail 2 began")
	b.waitForStderr("(?s)(mail|reports) stopped.*(mail|reports) stopped.*redis stopped")

	b.startCurfew().waitForEvents("reports 2 done", "mail 2 done").sendSIGTERM().assertExitStatus(0)
	for _, queue := range []string{"reports", "mail"} {
		b.assertEventOrder(queue+" 1 began", queue+" 1 done", queue+" 2 began", queue+" 2 done")
	}
}

// TestKubernetesExample simulates the kubelet: probes, then TERM twice, and KILL when
// terminationGracePeriodSeconds have passed.
func TestKubernetesExample(t *testing.T) {
	t.Parallel()
	c := newContainer(t)
	c.copyDirectory("examples/kubernetes")
	c.runInRepository("cp", "examples/compose/app.py", c.dir)
	manifest := func(pattern string) string {
		return regexp.MustCompile(pattern).FindStringSubmatch(c.readFile("deployment.yaml"))[1]
	}
	healthPort := manifest(`name: health, containerPort: (\d+)`)
	c.startContainer(fmt.Sprint("-e KUBERNETES_SERVICE_HOST=none -e WORK_SECONDS=7 -p 127.0.0.1::8000 -p 127.0.0.1::", healthPort, " -v ", c.getPath("curfew.toml"), ":/etc/curfew.toml"),
		strings.Split(manifest(`command: \["(.*)"\]`), `", "`)...)
	app, health := c.getPublishedURL("8000"), c.getPublishedURL(healthPort)
	ready, live := health+manifest(`readinessProbe:\s+httpGet: { path: (\S+),`), health+manifest(`livenessProbe:\s+httpGet: { path: (\S+),`)
	c.waitForResponse(ready, "200")
	response := startHTTPGet(app + "/work")
	c.waitForStdout("working")
	c.runDocker("kill", "-s", "TERM", c.name).assertResult(0)
	c.waitForResponse(ready, "503")
	assertEqual(t, "liveness during the stop", httpGet(live), "200 ok")
	assertEqual(t, "a request that still arrives", httpGet(app)[:3], "200")
	c.stopContainer("-t", manifest(`terminationGracePeriodSeconds: (\d+)`)).assertExitStatus(0).assertStderrExcludes("default stop timeout")
	assertEqual(t, "the request in flight", response()[:3], "200")
}

func TestComposeExample(t *testing.T) {
	requirePrograms(t, "docker-compose", "haproxy", "python3", "tini")
	assertEqual(t, "failed requests under curfew", fmt.Sprint(runRollingRestart(newContainer(t), "")), "[]")
	failures := runRollingRestart(newContainer(t), `entrypoint: [tini, --, ./start.sh]`)
	if t.Logf("%d requests failed under tini", len(failures)); len(failures) == 0 {
		t.Error("no request failed without curfew, so the test is inconclusive")
	}
}

// runRollingRestart restarts each replica under load, and returns the failed responses.
// With an entrypoint there is no curfew, and haproxy checks the app itself.
func runRollingRestart(c *container, entrypoint string) (failures []string) {
	c.copyDirectory("examples/compose")
	if entrypoint != "" {
		c.writeFile("haproxy.cfg", strings.Replace(c.readFile("haproxy.cfg"), " port 9000", "", 1))
	}
	const hostPrograms = "volumes: [/usr:/usr:ro], environment: {PATH: '" + searchPath + "'}, pids_limit: 200, "
	c.writeFile("test.yaml", fmt.Sprintf("services: {web1: {%s%s}, web2: {%[1]s%[2]s}, proxy: {%[1]s}}", hostPrograms, entrypoint))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	c.requireNoError(err)
	free.Close()
	url := "http://" + free.Addr().String()
	compose := func(args ...string) commandResult {
		cmd := exec.Command("docker-compose", append([]string{"-f", "compose.yaml", "-f", "test.yaml"}, args...)...)
		cmd.Dir = c.dir
		cmd.Env = append(cmd.Environ(), "APP_IMAGE="+testImage, "PROXY_IMAGE="+testImage, "CURFEW="+filepath.Join(binDirectory, "curfew"), fmt.Sprint("PORT=", free.Addr().(*net.TCPAddr).Port))
		return c.runToCompletion(cmd, nil).assertResult(0)
	}
	defer compose("down", "-t", "0")
	compose("up", "-d")
	waitForBothReplicas := func() {
		seen := map[string]bool{}
		c.waitUntil("responses from both replicas", func() bool {
			if response := httpGet(url); strings.HasPrefix(response, "200") {
				seen[response] = true
			}
			return len(seen) == 2
		})
	}
	waitForBothReplicas()

	var finished atomic.Bool
	var mu sync.Mutex
	var clients sync.WaitGroup
	defer clients.Wait()
	defer finished.Store(true)
	for range 8 {
		clients.Go(func() {
			for !finished.Load() {
				if response := httpGet(url + "/work"); !strings.HasPrefix(response, "200") {
					mu.Lock()
					failures = append(failures, response)
					mu.Unlock()
					time.Sleep(50 * time.Millisecond) // This bounds the load.
				}
			}
		})
	}
	for _, replica := range []string{"web1", "web2"} {
		compose("restart", replica)
		waitForBothReplicas()
	}
	return
}

func TestTemporalExample(t *testing.T) {
	if os.Getenv("TEST_CURFEW_TEMPORAL") == "" {
		t.Skip("its first build takes minutes; set TEST_CURFEW_TEMPORAL to run it")
	}
	for _, module := range []string{"server", "worker"} {
		build := exec.Command("go", "build", "-C", filepath.Join(repositoryRoot, "examples/temporal", module), "-o", filepath.Join(binDirectory, "temporal")+"/")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	for name, test := range map[string]struct {
		command  []string
		status   int
		expected string
	}{
		"a config":  {[]string{"curfew"}, 0, "attempt 1 began, attempt 1 done"},
		"no config": {[]string{"curfew", "sh", "start.sh"}, 143, "attempt 1 began, attempt 1 done"},
		"grace = 0": {[]string{"env", "WORKER_GRACE=0", "curfew"}, 137, "attempt 1 began, attempt 2 began, attempt 2 done"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newContainer(t)
			c.runInRepository("sh", "-ec", `cd examples/temporal; cp curfew.toml server.yaml start.sh "$0"; ln -s "$1" "$0/bin"`, c.dir, filepath.Join(binDirectory, "temporal"))
			c.startContainer("", test.command...).waitForEvents("attempt 1 began")
			c.stopContainer("-t", "30").assertExitStatus(test.status)
			c.writeFile("events", strings.ReplaceAll(c.readFile("events"), "workflow complete\n", ""))
			c.startContainer("", test.command...).waitForEvents("workflow complete")
			assertEqual(t, "events", strings.Join(c.readEvents(), ", "), test.expected+", workflow complete")
		})
	}
}
