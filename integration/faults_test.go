package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"curfew/integration/harness"
)

func TestPIDLimitExhausted(t *testing.T) {
	b := newSandbox(t)
	b.maxProcesses = 100
	_, b.stdout = b.createPipe()
	_, b.stderr = b.createPipe()
	// Stalled outputs, probes and a hook all need threads or processes at that point.
	b.startWithConfig("log = 'json'\nstop_timeout = 8\nhealth_listen = ':9000'" +
		formatShellChildTOML("db", "exec ./app -plain db >/dev/null", "pre_stop = 'true'", "live = { exec = 'true', every = 0.01, failures = 1000000 }") +
		formatShellChildTOML("fill", "until test -e go; do sleep 0.01; done; exec ./app -fill", "stop_signal = 'KILL'", "ok_exit = 137", "after = []") +
		formatShellChildTOML("crash", "sleep 0.01; false", "restart = 'always'", "after = []", "ok_exit = [1, 2, 126]") +
		formatShellChildTOML("loud", "until test -e shout; do :; done; while :; do echo $PATH; done & while :; do echo $PATH >&2; done", "after = []") +
		"\n[[child]]\nname = 'last'\ncommand = ['./app', '-plain', 'web']\nafter = ['db', 'fill']")
	b.waitForEvents("db up", "web up").writeFile("shout", "")
	b.writeFile("go", "")
	b.waitForEvents("fill full").waitForFullPipes(b.stdout, b.stderr)
	b.sendSignal(syscall.SIGWINCH).sendSIGTERM().waitForExit()
	b.assertEventOrder("web got TERM", "db got TERM")
	assertEqual(t, "died of the runtime's status", b.waitForExit() == 2, false)
}

// From the moment that the children are running, curfew may not create a single thread.
func TestNoThreadIsNeededAfterStartup(t *testing.T) {
	t.Parallel()
	const writeForever = `echo up >>events; read line <trigger; while :; do echo $PATH >&%d; done`
	for name, args := range map[string][]string{"a config": {"-v"}, "a single command": {"-v", "--stop-timeout", "2", "sh", "-c", fmt.Sprintf(writeForever, 2)}} {
		t.Run(name, func(t *testing.T) {
			b := newParallelSandbox(t)
			b.maxProcesses = 100
			_, b.stdout = b.createPipe()
			_, b.stderr = b.createPipe()
			b.requireNoError(syscall.Mkfifo(b.getPath("trigger"), 0o666))
			trigger, err := os.OpenFile(b.getPath("trigger"), os.O_RDWR, 0)
			b.requireNoError(err)
			defer trigger.Close()
			b.writeFile("curfew.toml", "log = 'json'\nstop_timeout = 2"+
				formatShellChildTOML("out", fmt.Sprintf(writeForever, 1), "after = []")+formatShellChildTOML("err", fmt.Sprintf(writeForever, 2), "after = []"))
			b.startCurfew(args...).waitForEvents("up")
			stalledPipes := []*os.File{b.stderr}
			status := 143
			if name == "a config" {
				b.waitForEventCount("up", 2)
				status = 0
				stalledPipes = append(stalledPipes, b.stdout)
			}
			b.requireNoError(os.WriteFile(filepath.Join(b.cgroup, "pids.max"), []byte("1"), 0))
			trigger.WriteString("\n\n")
			b.waitForFullPipes(stalledPipes...)
			b.sendSIGTERM().assertExitStatus(status)
		})
	}
}

func TestPIDLimitExhaustedInDocker(t *testing.T) {
	c := newContainer(t)
	c.startContainer("--pids-limit 40", "curfew", "-v", "--grace", "20", "sh", "-c", "./app -plain app & until grep -q up events; do :; done; exec ./app -fill").waitForEvents("fill full")
	c.stopContainer("-t", "30").assertExitStatus(143).assertSignals("app", "TERM")
}

func TestSpawnIsRetriedAtPIDLimit(t *testing.T) {
	b := newSandbox(t)
	b.maxProcesses = 60
	b.startWithConfig(formatShellChildTOML("fill", "exec ./app -fill", "ready = { file = 'go' }", "essential = false", "stop_target = 'all'", "signals = { USR1 = 'KILL' }") + formatChildTOML("web", ""))
	b.waitForEvents("fill full").writeFile("go", "")
	b.waitForStderr("web: cannot run .* temporarily unavailable; retrying").sendSignal(syscall.SIGUSR1).waitForEvents("web up").sendSIGTERM().waitForExit()
	b.assertSignals("web", "TERM")
}

func TestFileDescriptorsExhausted(t *testing.T) {
	b := newParallelSandbox(t)
	requirePrograms(t, "prlimit")
	b.startWithConfig(formatShellChildTOML("db", "setsid -f ./app db")+formatShellChildTOML("web", "./app web | cat; true")).waitForEvents("db up", "web up").waitForStderr("following it")
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", b.getCommandPID()))
	b.requireNoError(err)
	lowestFree := 0
	for slices.ContainsFunc(open, func(e os.DirEntry) bool { return e.Name() == strconv.Itoa(lowestFree) }) {
		lowestFree++
	}
	b.runOnHost("prlimit", "--pid", strconv.Itoa(b.getCommandPID()), fmt.Sprint("--nofile=", lowestFree)).assertResult(0)
	b.sendSIGTERM().assertExitStatus(0).assertEventOrder("web got TERM", "web done", "db got TERM", "db done").waitForStdout("web last line")
}

func TestSixteenMiBOfMemory(t *testing.T) {
	c := newContainer(t)
	c.writeFile("curfew.toml", "log = 'json'"+formatShellChildTOML("db", "exec ./app -plain db", "live = { exec = ['true'], every = 0.05, failures = 100 }")+
		formatShellChildTOML("loud", "head -c 200000000 /dev/zero; yes '' | head -n 3000000; echo quiet >>events; exec sleep 1000"))
	c.startContainer("-m 16m --memory-swap 16m", "sh", "-c", "exec curfew >/dev/null").waitForEvents("quiet")
	c.stopContainer().assertExitStatus(0).assertSignals("db", "TERM")
}

func TestSignalBurst(t *testing.T) {
	b := newSandbox(t)
	b.startWithConfig(formatChildTOML("db", "") + formatShellChildTOML("burst", "until grep -q up events; do :; done; exec ./app -signal-burst 100000", "essential = false", "stop_signal = 'HUP'", "ok_exit = [129, 143]"))
	b.assertExitStatus(0).waitForEvents("db got TERM", "db done")
}

func TestOrphanBurst(t *testing.T) {
	b := newSandbox(t)
	b.maxProcesses = 1000
	b.startWithConfig(formatChildTOML("db", "") + "[[child]]\nname = 'orphans'\nonce = true\ncommand = ['./app', '-orphans', '100000']" + formatChildTOML("web", ""))
	for made := 10000; made <= 100000; made += 10000 { // On a busy machine, all of them outlast one wait.
		b.waitForEvents(fmt.Sprint("orphans ", made))
	}
	b.waitForEvents("web up")
	assertEqual(t, "processes", len(b.listProcesses()), 3)
	b.sendSIGTERM().assertExitStatus(0).assertEventOrder("web done", "db got TERM")
}

func TestTreeThatKeepsForkingIsKilled(t *testing.T) {
	for name, script := range map[string]string{
		"wide":                  `trap '' TERM; echo up >>events; for i in 1 2 3 4; do (while :; do sleep 0.2 & sleep 0.01; done) & done; wait`,
		"each forks and exits":  `trap '' TERM; echo 'sh hop &' >hop; echo up >>events; sh hop`,
		"each in a new session": `trap '' TERM; echo 'exec setsid -f sh hop' >hop; echo up >>events; sh hop`,
	} {
		t.Run(name, func(t *testing.T) {
			b := newSandbox(t)
			b.depth, b.maxProcesses = underShell, 300
			b.startWithConfig(formatChildTOML("db", "")+formatShellChildTOML("bomb", script, "grace = 0.3", "follow = 'always'")).waitForEvents("db up", "up")
			b.sendSIGTERM().assertExitStatus(137).assertSignals("db", "TERM").assertStderrExcludes("after SIGKILL")
		})
	}
}

func TestCrashLoopDelaysNoStop(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatChildTOML("db", "") + formatShellChildTOML("crash", "echo crash >>events; kill -SEGV $$", "restart = 'always'"))
	b.waitForEvents("db up").waitForStderr("restarting in 800ms").sendSIGTERM().assertExitStatus(139).assertSignals("db", "TERM")
}

func TestProbeThatForksLeavesNothing(t *testing.T) {
	b := newParallelSandbox(t)
	b.depth = underShell
	b.startWithConfig(formatChildTOML("web", "", `live = { exec = "setsid -f sleep 1000; sleep 1001 & echo probed >>events", every = 0.2, failures = 100 }`))
	b.waitForEventCount("probed", 5).waitUntil("the probe's processes to go", func() bool { return len(b.listProcesses()) == underShell+2 })
	b.sendSIGTERM().assertExitStatus(0).assertStderrExcludes("unowned orphan")
}

func TestSuspendedProcessesAreContinued(t *testing.T) {
	b := newParallelSandbox(t).startCurfew("sh", "-c", "./app app -sub; true").waitForEvents("app up", "app-sub up")
	for _, p := range b.listProcesses()[1:] {
		b.requireNoError(syscall.Kill(p.PID, syscall.SIGSTOP))
	}
	b.waitForStoppedState(true, "app", "app")
	b.sendSIGTERM().assertExitStatus(143).assertEventOrder("app-sub done", "app done")
}

func TestZombieLeaderWithLiveThreads(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"exec ./app -zombie-leader", "./app -zombie-leader; true", "setsid -f sh -c 'sleep 0.1; exec ./app -zombie-leader'"} {
		newSandbox(t).startWithConfig(formatChildTOML("db", "")+formatShellChildTOML("a", script)).waitForEvents("db up", "leader up").sendSIGTERM().assertExitStatus(0).assertEventOrder("leader done", "db got TERM")
	}
}

func TestProcessThatMayNotBeSignalled(t *testing.T) {
	b := newParallelSandbox(t)
	requireRoot(t)
	b.writeFile("curfew.toml", formatChildTOML("db", "")+formatChildTOML("other", "", "user = 'nobody'", "grace = 0.5"))
	b.startCommand("setpriv", "--bounding-set", "-kill", "curfew").waitForEvents("db up", "other up").sendSIGTERM().assertExitStatus(137).assertSignals("db", "TERM")
	b.waitForStderr(`cannot send TERM to app \(pid \d+\): operation not permitted`, "still running after SIGKILL")
}

func TestReusedPidIsNotSignalled(t *testing.T) {
	b := newParallelSandbox(t)
	requireRoot(t)
	// job is marked to be signalled at the escalation deadline, but by then an unrelated process has reused its pid.
	// The trap starts no thread, which could take that pid.
	b.writeFile("cleanup", "echo trap up >>events; read line <fifo")
	b.startCurfew("-v", "--grace", "10", "sh", "-c", `mkfifo fifo; trap 'sh cleanup' TERM; while test ! -e pid; do sh -c 'echo $$ >pid; exec ./app job -job'; done`).waitForEvents("job up")
	b.sendSIGTERM().waitForStderr("sent TERM to sh").unblockApp("job").waitForEvents("trap up")
	outsider := b.newNsenterCommand("sh", "-c", `echo $(($(cat pid) - 1)) >/proc/sys/kernel/ns_last_pid; sh -c '[ $$ = $(cat pid) ] && exec ./app outsider'; true`)
	b.requireNoError(outsider.Start())
	defer outsider.Wait()
	b.waitForEvents("outsider up").assertExitStatus(137).assertSignals("outsider", "").assertSignals("job", "")
}

func TestFreezeDuringShutdown(t *testing.T) {
	t.Parallel()
	c := newContainer(t)
	c.writeFile("curfew.toml", "stop_timeout = 8"+formatChildTOML("db", "")+formatChildTOML("web", "-drain-until-file"))
	c.startContainer("", "curfew").waitForEvents("db up", "web up")
	c.runDocker("kill", "-s", "TERM", c.name).assertResult(0)
	c.waitForEvents("web got TERM")
	c.runDocker("pause", c.name).assertResult(0)
	time.Sleep(9 * time.Second) // The fault itself: a freeze longer than the stop timeout.
	c.runDocker("unpause", c.name).assertResult(0)
	c.unblockApp("web").assertExitStatus(0).assertEventOrder("web done", "db got TERM", "db done")
}

// The panics are injected into copies of the source, so curfew needs no hook for them.
func TestPanicStillStopsEveryChild(t *testing.T) {
	for name, injection := range map[string]struct{ file, after, code string }{
		"in the loop":       {"supervise/signal.go", "func (s *Supervisor) HandleSignal(", `if sig == syscall.SIGTERM { panic("planted") }`},
		"in the stop rules": {"signals/routing/stop.go", "func (s *Stop) Advance(", `if s != nil { panic("planted") }`},
		"in a goroutine":    {"internal/logs/source.go", "func (s *source) writeLines(", `if bytes.Contains(data, []byte("bye")) { panic("planted") }`},
	} {
		t.Run(name, func(t *testing.T) {
			b := newSandbox(t)
			original := filepath.Join(repositoryRoot, injection.file)
			source, err := os.ReadFile(original)
			b.requireNoError(err)
			before, rest, found := strings.Cut(string(source), injection.after)
			assertEqual(t, "found the function", found, true)
			b.writeFile("planted.go", before+injection.after+strings.Replace(rest, "{\n", "{\n"+injection.code+"\n", 1))
			overlay, _ := json.Marshal(map[string]any{"Replace": map[string]string{original: b.getPath("planted.go")}})
			b.writeFile("overlay.json", string(overlay))
			b.runInRepository("env", "CGO_ENABLED=0", "go", "build", "-overlay", b.getPath("overlay.json"), "-o", b.getPath("planted/curfew"), ".")

			b.depth = underShell
			b.writeFile("curfew.toml", "stop_timeout = 3\nlog = 'prefix'"+formatChildTOML("hung", "-hang")+formatShellChildTOML("web", "./app web; true")+
				formatShellChildTOML("trigger", "until test -e go; do sleep 0.01; done; echo bye >&2; exec sleep 1000"))
			b.startCommand(b.getPath("planted/curfew")).waitForEvents("hung up", "web up")
			if name == "in a goroutine" {
				b.writeFile("go", "")
			} else {
				b.sendSIGTERM()
			}
			b.assertExitStatus(70).assertSignals("hung", "TERM").assertSignals("web", "TERM").waitForEvents("web done").waitForStderr("panic: planted", "goroutine")
		})
	}
}

// TestSoak runs only when TEST_CURFEW_SOAK gives its length, such as 10m.
func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(os.Getenv("TEST_CURFEW_SOAK"))
	if err != nil {
		t.Skip("set TEST_CURFEW_SOAK to a duration")
	}
	b := newSandbox(t)
	b.maxProcesses = 500
	b.stdout, _ = os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	b.startWithConfig("log = 'json'\nhealth_listen = ':9000'" +
		formatChildTOML("web", "-listen :80 -drain 1ms -notify", "ready = { notify = true }", "live = { http = 'localhost', every = 0.05, failures = 1000 }") +
		formatShellChildTOML("orphans", "while :; do (setsid -f true &); seq 100; sleep 0.02; done", "live = { exec = 'sleep 9 & true', every = 0.1, failures = 1000 }") +
		formatShellChildTOML("crash", "sleep 100 & sleep 0.1; false", "restart = 'always'", "essential = false")).waitForStderr("web ready")
	type usage struct{ memory, descriptors, threads int }
	var peaks [4]usage // By quarter.
	for start := time.Now(); time.Since(start) < length; {
		peak := &peaks[time.Since(start)*4/length]
		b.runInSandbox("sh", "-c", "curfew restart web && curfew status && curl -sf localhost:9000/readyz && { curfew restart crash; : >events; }").assertResult(0)
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", b.getCommandPID()))
		*peak = usage{max(peak.memory, harness.ReadStatusField(b.getCommandPID(), "RssAnon")), max(peak.descriptors, len(open)), max(peak.threads, harness.ReadStatusField(b.getCommandPID(), "Threads"))}
		time.Sleep(20 * time.Millisecond)
	}
	t.Logf("peak KiB, descriptors and threads by quarter: %v", peaks)
	if early, late := peaks[1], peaks[3]; late.memory > early.memory*11/10 || late.descriptors > early.descriptors+4 || late.threads > early.threads {
		t.Error("resource usage grows")
	}
	b.sendSIGTERM().waitForExit()
}

func TestFreezeDoesNotCountTowardTimeouts(t *testing.T) {
	t.Parallel()
	freeze := func(c *container) {
		c.runDocker("pause", c.name).assertResult(0)
		time.Sleep(7 * time.Second) // The fault: a freeze that is longer than the timeout.
		c.runDocker("unpause", c.name).assertResult(0)
		c.execInContainer("curfew", "status").assertResult(0)
	}
	t.Run("the grace of a restart", func(t *testing.T) {
		t.Parallel()
		c := newContainer(t)
		c.writeFile("curfew.toml", formatChildTOML("web", "-drain-until-file", "grace = 6"))
		c.startContainer("", "curfew").waitForEvents("web up")
		c.runDocker("exec", "-d", c.name, "curfew", "restart", "web").assertResult(0)
		c.waitForEvents("web got TERM")
		freeze(c)
		c.unblockApp("web").waitForEventCount("web up", 2).assertEventOrder("web done").assertStderrExcludes("SIGKILL")
	})
	t.Run("the timeout of a readiness probe", func(t *testing.T) {
		t.Parallel()
		c := newContainer(t)
		c.writeFile("curfew.toml", formatChildTOML("web", "-ready-on-file -notify", "ready = { notify = true, timeout = 6 }"))
		c.startContainer("", "curfew").waitForEvents("web up")
		freeze(c)
		c.writeFile("web.ready", "")
		c.waitForStderr("web ready").assertStderrExcludes("was not ready")
	})
}
