package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

type statusRow struct {
	Name, State   string
	Pid, Restarts int
	Uptime        *int `json:"uptime_seconds"`
}

func (b *sandbox) getChildStatuses() map[string]statusRow {
	b.Helper()
	var rows []statusRow
	b.requireNoError(json.Unmarshal([]byte(b.runControlCommand("status", "--json").assertResult(0).output), &rows))
	byName := map[string]statusRow{}
	for _, r := range rows {
		byName[r.Name] = r
	}
	return byName
}

func TestStatus(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatShellChildTOML("job", "true", "once = true") + formatShellChildTOML("optional", "false", "essential = false") +
		formatShellChildTOML("daemon", "setsid -f ./app daemon") + formatChildTOML("db", "", "ready = { tcp = 1 }") + formatChildTOML("web", ""))
	b.waitForEvents("db up").waitForStderr("following it", "optional exited")
	b.runControlCommand("status").assertResult(0, `\ANAME +STATE +PID +RESTARTS +UPTIME +LAST EXIT\njob +done +- +0 +- +0\noptional +failed .* 1\ndaemon +running +\d+ +0 +\d+s +-\ndb +starting .*\nweb +waiting .*\n\z`)
	b.runControlCommand("status", "web", "job").assertResult(0, `\ANAME .*\njob +done .*\nweb +waiting .*\n\z`)
	b.runControlCommand("status", "wbe").assertResult(2, "wbe")
	if db := b.getChildStatuses()["db"]; db.State != "starting" || db.Pid == 0 || db.Uptime == nil {
		t.Errorf("got %+v", db)
	}
	b.runControlCommand("health").assertResult(1, "not ready: db is starting and web is waiting")
}

func TestStartStopRestartSignal(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("db", "") + formatChildTOML("web", "-notify -delay 100ms", "ready = { notify = true }", "restart = 'always'"))
	b.waitForEvents("db up").waitForStderr("web ready").runControlCommand("health").assertResult(0, `\A\z`)

	b.runControlCommand("signal", "hup", "web").assertResult(0)
	b.waitForEvents("web got HUP").assertSignals("db", "")

	b.runControlCommand("restart", "web").assertResult(0)
	assertEqual(t, "starts when restart returned", b.countEvents("web notifies"), 2)
	assertEqual(t, "restarts", b.getChildStatuses()["web"].Restarts, 1)

	b.runControlCommand("stop", "web").assertResult(0)
	assertEqual(t, "stops when stop returned", b.countEvents("web done"), 2)
	b.runControlCommand("stop", "db").assertResult(0)
	b.runControlCommand("stop", "db").assertResult(0)
	b.runControlCommand("health").assertResult(1, "db is stopped")
	b.runControlCommand("signal", "HUP", "web").assertResult(1, "web is stopped and has no process")

	b.runControlCommand("start", "web").assertResult(0)
	assertEqual(t, "starts when start returned", b.countEvents("web notifies"), 3)
	b.runControlCommand("start", "web").assertResult(0)
	b.runControlCommand("restart", "wbe").assertResult(2, `no child "wbe" in this run; the children are db and web`)

	b.runControlCommand("stop").assertResult(0)
	assertEqual(t, "stops when stop returned", b.countEvents("web done"), 3)
	b.assertExitStatus(0)
}

func TestStartCommandReportsFailure(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("db", "") + formatShellChildTOML("web", "test ! -e broken && exec ./app web -hang -notify", "ready = { notify = true }", "essential = false", "grace = 0.1"))
	b.waitForStderr("web ready").writeFile("broken", "")
	b.runControlCommand("stop", "web").assertResult(0, "did not stop within 100ms; sent SIGKILL")
	b.runControlCommand("start", "web").assertResult(1, "web exited with status 1")

	b = newSandbox(t).startWithConfig(formatChildTOML("db", "") + formatChildTOML("job", "", "autostart = false", "dir = 'absent'")).waitForEvents("db up")
	b.runControlCommand("start", "job").assertResult(1, "job: cannot enter .*absent", "job could not start")
}

func TestJobCanBeRunAgain(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatShellChildTOML("job", "sleep 0.1; echo ran >>events", "once = true") + formatChildTOML("web", "")).waitForEvents("web up")
	b.runControlCommand("start", "job").assertResult(0)
	assertEqual(t, "runs", b.countEvents("ran"), 2)
}

func TestControlSocketIsPerDirectory(t *testing.T) {
	b := newParallelSandbox(t)
	for _, name := range []string{"one", "two", "idle"} {
		b.writeFile(name+"/curfew.toml", formatShellChildTOML(name, "cd ..; exec ./app "+name))
	}
	b.startCommand("sh", "-c", "(cd one; exec curfew) & (cd two; curfew; echo two exited >>../events) & wait").waitForEvents("one up", "two up")
	in := func(directory, line string) commandResult {
		return b.runInSandbox("sh", "-c", "cd "+directory+"; curfew "+line)
	}
	in("one", "status").assertResult(0, "^one ")
	in("two", "status").assertResult(0, "^two ")
	in("one", "status -c ../two/curfew.toml").assertResult(0, "^two ")
	in("idle", "status").assertResult(1, "no curfew is running")
	in("idle", "health -c curfew.toml").assertResult(1, "no curfew is running")
	in("two", "stop").assertResult(0)
	b.waitForEvents("two exited")
	in("two", "stop").assertResult(1, "no curfew is running")
	b.assertSignals("one", "")
	in("one", "-c curfew.toml -- true").assertResult(0, "cannot open the control socket")
}

func (b *sandbox) findControlSocket() string {
	return regexp.MustCompile(`@curfew/\S+`).FindString(b.runInSandbox("cat", "/proc/net/unix").output)
}

func TestSingleCommandOpensNoSocket(t *testing.T) {
	b := newParallelSandbox(t).startCurfew("./app", "app").waitForEvents("app up")
	assertEqual(t, "socket", b.findControlSocket(), "")
	b.runControlCommand("status").assertResult(1, "runs a single command, for which only explain works")
}

func TestOnlyRootAndItsOwnUserControlCurfew(t *testing.T) {
	t.Parallel()
	requireRoot(t)
	requirePrograms(t, "setpriv", "unshare")
	b := newSandbox(t).startWithConfig(formatChildTOML("web", "")).waitForEvents("web up")
	b.runInSandbox(append(asNobody, "curfew", "stop")...).assertResult(1, "permission denied")
	b.runInSandbox("sh", "-c", `echo '{"verb":"stop"}' | unshare -pf ./app -send unix `+b.findControlSocket()).assertResult(0, "permission denied")
	b.runControlCommand("health").assertResult(0)

	b = newSandbox(t)
	b.writeFile("curfew.toml", formatChildTOML("web", ""))
	b.startCommand(append(asNobody, "curfew")...).waitForEvents("web up")
	b.runInSandbox(append(asNobody, "curfew", "health")...).assertResult(0)
	b.runControlCommand("health").assertResult(0)
	b.runInSandbox("setpriv", "--reuid", "1234", "curfew", "health").assertResult(1, "permission denied")
}

func TestClientRejectsServerWithOtherUID(t *testing.T) {
	b := newParallelSandbox(t)
	requireRoot(t)
	b.writeFile("curfew.toml", formatChildTOML("web", ""))
	b.startCommand("sh", "-c", "curfew; sleep 1000").waitForEvents("web up")
	names := regexp.MustCompile(`@curfew/\S+`).FindAllString(b.runInSandbox("cat", "/proc/net/unix").output, -1)
	b.runControlCommand("stop").assertResult(0)
	b.waitUntil("the names to be free", func() bool { return b.findControlSocket() == "" })
	for _, name := range names {
		b.runInSandbox(append(asNobody, "sh", "-c", "setsid -f ./app impostor -listen "+name+" >/dev/null 2>&1")...).assertResult(0)
	}
	b.waitForEventCount("impostor listens", len(names))
	b.waitUntil("the refusal", func() bool {
		return strings.Contains(b.runControlCommand("health").assertResult(1).output, "belongs to user 65534")
	})
}

func TestHealthEndpoint(t *testing.T) {
	b := newParallelSandbox(t)
	requirePrograms(t, "curl")
	response := func(path string) string {
		return b.runInSandbox("curl", "-sw", "%{http_code}", "localhost:9000"+path).output
	}
	b.startWithConfig("health_listen = '127.0.0.1:9000'\nstop_delay = '1h'" + formatChildTOML("web", "-job -ready-on-file -notify", "ready = { notify = true }")).waitForEvents("web up")
	assertEqual(t, "starting", response("/readyz")+response("/livez"), "not ready: web is starting\n503ok\n200")
	b.writeFile("web.ready", "")
	b.waitForStderr("web ready")
	assertEqual(t, "ready", response("/readyz?verbose")+response("/"), "ok\n200use /readyz or /livez\n404")
	b.sendSIGTERM().waitForStderr("serving for")
	assertEqual(t, "stopping", response("/readyz")+response("/livez"), "stopping\n503ok\n200")
	b.runControlCommand("health").assertResult(1, "stopping")
	b.runInSandbox("curfew", "--health-listen", "127.0.0.1:9000", "true").assertResult(2, "cannot listen on 127.0.0.1:9000: address already in use")
	b.unblockApp("web").assertExitStatus(0).assertSignals("web", "")
}

func TestMalformedClientsDoNotBlockOthers(t *testing.T) {
	b := newParallelSandbox(t)
	requirePrograms(t, "curl")
	b.writeFile("curfew.toml", "health_listen = '127.0.0.1:9000'"+formatChildTOML("web", ""))
	b.startCommand("sh", "-c", "ulimit -n 100; exec curfew").waitForEvents("web up")
	for i, address := range []string{"unix " + b.findControlSocket(), "tcp 127.0.0.1:9000"} {
		for _, input := range []string{"echo rubbish", "head -c 1000000 /dev/zero", `echo '{"verb":7}'`} {
			b.runInSandbox("sh", "-c", input+" | ./app -send "+address).assertResult(0, `\A\z`)
		}
		b.runInSandbox("sh", "-c", "setsid -f ./app -silent "+address+" 200 >/dev/null 2>&1").assertResult(0)
		b.waitForEventCount("silent connected", i+1)
		b.runControlCommand("health").assertResult(0)
		b.runInSandbox("curl", "-sf", "localhost:9000/readyz").assertResult(0)
	}
	b.waitForEventCount("silent dropped", 2).sendSIGTERM().assertExitStatus(0).assertSignals("web", "TERM")
}

func TestHealthcheckAndExecInDocker(t *testing.T) {
	t.Parallel()
	c := newContainer(t)
	c.writeFile("etc/app.toml", formatChildTOML("web", ""))
	c.writeFile("image/Dockerfile", "FROM "+testImage+"\nHEALTHCHECK --interval=500ms --retries=1 CMD [\"curfew\", \"health\"]\n")
	c.runDocker("build", "-q", "-t", c.name, c.getPath("image")).assertResult(0)
	t.Cleanup(func() { c.runDocker("rmi", "-f", c.name) })
	c.startImage(append(c.getMountOptions(), "--read-only", "--init", c.name, "curfew", "-c", "etc/app.toml")...).waitForEvents("web up")
	waitForHealthStatus := func(expected string) {
		c.waitUntil(expected, func() bool {
			return c.runDocker("inspect", "-f", "{{.State.Health.Status}}", c.name).output == expected+"\n"
		})
	}
	waitForHealthStatus("healthy")
	c.runDocker("exec", "-w", "/", c.name, "curfew", "restart", "web").assertResult(0)
	c.waitForEventCount("web up", 2)
	c.execInContainer("curfew", "stop", "web").assertResult(0)
	waitForHealthStatus("unhealthy")
	c.execInContainer("curfew", "stop").assertResult(0)
	c.assertExitStatus(0)
}

func TestControlSocketIsPerContainerInSharedNetwork(t *testing.T) {
	t.Parallel()
	first := newContainer(t)
	const command = `cp curfew.toml /etc/ && exec curfew -c /etc/curfew.toml`
	first.writeFile("curfew.toml", formatChildTOML("first", ""))
	first.startContainer("", "sh", "-c", command).waitForEvents("first up")
	for _, options := range []string{"", "--pid container:" + first.name} {
		second := newContainerInSandbox(newSandbox(t))
		second.writeFile("curfew.toml", formatChildTOML("second", ""))
		second.startContainer("--network container:"+first.name+" "+options, "sh", "-c", command).waitForEvents("second up")
		second.execInContainer("curfew", "status").assertResult(0, "^second ")
		second.execInContainer("curfew", "status", "-c", "/etc/curfew.toml").assertResult(0, "^second ")
		first.execInContainer("curfew", "status").assertResult(0, "^first ")
		second.stopContainer().assertExitStatus(0).assertStderrExcludes("control socket")
	}
	if entries, _ := os.ReadDir(first.dir); len(entries) != 5 {
		t.Errorf("files were left: %v", entries)
	}
}

func TestClientThatGivesUpLeaksNothing(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("web", "", "ready = { file = 'never' }")).waitForEvents("web up")
	countFDs := func() int {
		entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", b.getCommandPID()))
		return len(entries)
	}
	initialCount := countFDs()
	b.runInSandbox("sh", "-c", "for i in 1 2 3 4 5 6; do timeout 0.5 curfew start web & done; wait").assertResult(0)
	b.waitUntil("the connections to close", func() bool { return countFDs() <= initialCount })
}

func TestHealthPortAcceptsAnAbsoluteTarget(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig("health_listen = 9000" + formatChildTOML("web", "")).waitForEvents("web up")
	request := strings.NewReader("GET http://pod:9000/livez?a HTTP/1.1\r\n\r\n")
	b.runToCompletion(b.newNsenterCommand("./app", "-send", "tcp", "127.0.0.1:9000"), request).assertResult(0, "200 OK")
}

func TestSeveralChildrenStopAndRestartInOrder(t *testing.T) {
	b := newParallelSandbox(t)
	b.startWithConfig(formatChildTOML("db", "-notify -delay 100ms", "ready = { notify = true }")+formatChildTOML("cache", "")+formatChildTOML("web", "")).waitForEvents("cache up", "web up")
	b.writeFile("events", "")
	b.runControlCommand("restart", "db", "web").assertResult(0)
	b.waitForEvents("web up").assertEventOrder("web done", "db got TERM", "db notifies", "web up").writeFile("events", "")
	b.runControlCommand("stop", "db", "web").assertResult(0)
	b.assertEventOrder("web done", "db got TERM", "db done").assertSignals("cache", "")
}

func TestRestartOfSeveralChildrenFollowsTheStartOrder(t *testing.T) {
	b := newParallelSandbox(t)
	b.startWithConfig("stop_order = ['web', 'db']" + formatShellChildTOML("db", "rm fail-once 2>/dev/null && exit 1; exec ./app db -notify", "ready = { notify = true }", "restart = 'always'") +
		formatShellChildTOML("migrate", "echo migrated >>events", "once = true") + formatChildTOML("web", "")).waitForEvents("web up")
	b.writeFile("events", "")
	b.writeFile("fail-once", "")
	b.runControlCommand("restart", "db", "migrate", "web").assertResult(1, "db exited with status 1")
	b.waitForEvents("web up").assertEventOrder("web done", "db got TERM", "db notifies", "migrated", "web up")
	b.runControlCommand("status", "web").assertResult(0, `^web +running +\d+ +1 `)
}

func TestStopOfANonEssentialChildUnblocksItsDependents(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("cache", "", "essential = false", "ready = { file = 'absent' }") + formatChildTOML("web", "")).waitForEvents("cache up")
	b.runControlCommand("stop", "cache").assertResult(0)
	b.waitForEvents("web up")
}

func TestControlCommandsNeedNoConfigFile(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("web", "")).waitForEvents("web up")
	b.requireNoError(os.Remove(b.getPath("curfew.toml")))
	b.runControlCommand("status", "-c", "curfew.toml").assertResult(0, "^web ")
	b.runControlCommand("health", "--json").assertResult(1, "--json is for")
}
