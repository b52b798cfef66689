package integration

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestPlan(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("curfew.toml", "stop_delay = 10"+formatShellChildTOML("db", "exec postgres -D /data", "grace = 10")+formatChildTOML("migrate", "", "once = true")+
		formatChildTOML("worker", "", "grace = 10", "stop_signal = 'INT'")+formatChildTOML("web", "", "grace = 10")+formatShellChildTOML("proxy", "nginx -g 'daemon off;'", "grace = 20"))
	b.runOnHost("curfew", "plan").assertResult(0, "takes 60s", "docker stop -t 61$", "stop_grace_period: 61s$", "terminationGracePeriodSeconds: 61 ",
		`stop_delay +█+·+  10s`, `proxy +QUIT  ·+█+·+  20s, then KILL`, `worker +INT`, `db +INT +·+█+  10s`)

	var plan struct {
		Worst    float64 `json:"worst_case_seconds"`
		Timeout  int     `json:"timeout_seconds"`
		Children []struct {
			Name  string
			Start float64 `json:"start_seconds"`
		}
	}
	b.requireNoError(json.Unmarshal([]byte(b.runOnHost("curfew", "plan", "--json").assertResult(0).output), &plan))
	if plan.Worst != 60 || plan.Timeout != 61 || len(plan.Children) != 4 || plan.Children[3].Name != "db" || plan.Children[3].Start != 50 {
		t.Errorf("got %+v", plan)
	}
	b.runOnHost("curfew", "plan", "--stop-timeout", "30").assertResult(0, "takes 29.5s", "-t 30$", "graces shrink")
}

func TestPlanCountsASlowJob(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("curfew.toml", formatChildTOML("db", "", "grace = 5")+formatChildTOML("migrate", "", "once = true", "grace = 300")+formatChildTOML("web", "", "grace = 20"))
	b.runOnHost("curfew", "plan").assertResult(0, "-t 306$", "while the job\nmigrate is running")
}

func TestPlanFitsTheScreen(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("curfew.toml", formatChildTOML(strings.Repeat("long", 20), "", "stop_signal = 'RTMIN+10'")+formatChildTOML("b", "", "grace = 0")+formatChildTOML("c", "", "grace = '700h'"))
	output := b.runOnHost("curfew", "plan").assertResult(0).output
	for line := range strings.Lines(output) {
		if utf8.RuneCountInString(line) > 80 || strings.Contains(line, "\x1b") {
			t.Errorf("too wide, or colored: %q", line)
		}
	}
	newPTYSession(t).startSessionLeader("curfew", "plan", "-c", b.getPath("curfew.toml")).assertExitStatus(0).waitForStdout("\x1b\\[36m█")
}

func TestDrill(t *testing.T) {
	t.Parallel()
	drill := func(b *sandbox, config string, command ...string) *sandbox {
		b.depth = underShell
		b.writeFile("curfew.toml", config)
		return b.startCurfew(append([]string{"drill", "--"}, command...)...)
	}
	formatServerTOML := func(flags string) string {
		return formatChildTOML("web", "-notify "+flags, "ready = { notify = true }")
	}
	t.Run("budgets as PID 1, and does not signal the request", func(t *testing.T) {
		b := drill(newParallelSandbox(t), "stop_delay = 0.2"+formatServerTOML(""), "./app", "request", "-job").waitForEvents("web done").unblockApp("request")
		b.assertExitStatus(0).assertSignals("request", "").waitForStderr("serving for 200ms", `web stopped in .*timeout (8|9|8\.\d|9\.[0-3])s`).waitForStdout(`request +█+`, `web +TERM  ·+█+`, "^Passed: the request finished")
	})
	t.Run("needs no request", func(t *testing.T) {
		drill(newParallelSandbox(t), formatServerTOML("")).assertExitStatus(0).waitForStdout("^Passed: every child")
	})
	t.Run("reports a request that finished before the shutdown", func(t *testing.T) {
		drill(newParallelSandbox(t), formatServerTOML(""), "true").assertExitStatus(0).waitForStdout("over before the stop began")
	})
	t.Run("fails with a child that exits non-zero", func(t *testing.T) {
		drill(newParallelSandbox(t), formatServerTOML("-exit 3")).assertExitStatus(1).waitForStdout("^Failed: web ended with status 3")
	})
	t.Run("fails with a child that does not start", func(t *testing.T) {
		drill(newParallelSandbox(t), formatShellChildTOML("job", "exit 3", "once = true"), "true").assertExitStatus(1).waitForStdout("^Failed: the run ended before")
	})
	t.Run("kills remaining processes when the platform would", func(t *testing.T) {
		b := drill(newParallelSandbox(t), formatServerTOML("-hang"), "./app", "request")
		b.assertExitStatus(1).waitForStderr("as the platform would after 11s").waitForStdout("^Failed: web had to be killed")
	})
}

func TestDrillOfARequestThatFailsAtOnce(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("curfew.toml", formatShellChildTOML("web", "sleep 1000; true", "stop_signal = 'INT'"))
	b.startCurfew("drill", "--", "false").assertExitStatus(1).waitForStdout("web +INT", "before the stop began; .* readiness probe")
}
