package integration

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"curfew/integration/harness"
	"curfew/internal/procfs"
	"curfew/signals"
)

func TestWrapperScripts(t *testing.T) {
	t.Parallel()
	for _, w := range harness.Wrappers {
		for _, shell := range harness.Shells {
			if w.Shells != nil && !slices.Contains(w.Shells, shell) {
				continue
			}
			t.Run(w.Name+"/"+shell, func(t *testing.T) { runWrapperCase(newParallelSandbox(t), w, strings.Fields(shell)) })
		}
	}
}

func runWrapperCase(b *sandbox, w harness.Wrapper, shell []string) {
	requirePrograms(b.T, append(slices.Clone(w.RequiredPrograms), shell[0])...)
	if w.RequiresRoot {
		requireRoot(b.T)
	}
	b.writeFile("start.sh", "SH='"+strings.Join(shell, " ")+"'\n[ -z \"$ZSH_VERSION\" ] || setopt shwordsplit\n"+w.Script+"\n")
	b.startCurfew(slices.Concat([]string{"-v", "--stop-on", "TERM,INT,QUIT", "--"}, shell, []string{"start.sh"})...)
	b.waitForEvents("app up").waitForEvents(w.ReadyEvents...)
	if w.ScriptExitsFirst {
		b.waitForStderr("following it")
	}
	sig, _ := signals.Parse(cmp.Or(w.Signal, "TERM"))
	b.sendSignal(sig)
	if w.IsJob {
		b.waitForStderr("sent TERM").unblockApp("app")
	}
	b.assertExitStatus(w.ExpectedStatus)
	for _, fault := range w.ListViolations(b.readEvents(), b.readFile("log")) {
		b.Error(fault)
	}
	b.assertStderrExcludes("escalation deadline")
}

// Default containers lack CAP_SYS_PTRACE, so root cannot simply read another
// user's descriptors to tell a logger from a server.
func TestAnotherUsersPipelineInDocker(t *testing.T) {
	t.Parallel()
	c := newContainer(t)
	c.startContainer("", "curfew", "--", "su", "nobody", "-s", "/bin/sh", "-c", "./app app | ./app logger -read >log; true")
	c.waitForEvents("app up", "logger up")
	c.stopContainer().assertExitStatus(143).assertSignals("app", "TERM").assertSignals("logger", "").waitForFileMatch("log", "app last line")
}

func TestServerThatChangesItsOwnUserKeepsItsLogger(t *testing.T) {
	t.Parallel()
	c := newContainer(t)
	c.startContainer("", "curfew", "--grace", "3", "--", "sh", "-c", "cat >conf <<E\nE\n./app app -drop -drain 2s | ./app logger -read >log; true")
	c.waitForEvents("app up", "logger up")
	c.stopContainer().assertExitStatus(143).assertSignals("logger", "").waitForFileMatch("log", "app last line")
}

func TestSigwaitServerKeepsItsLogger(t *testing.T) {
	b := newParallelSandbox(t)
	requirePrograms(t, "python3")
	b.writeFile("server.py", "import signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, [15])\nsignal.sigwait([15])\nprint('drained')")
	b.startCurfew("sh", "-c", "python3 server.py | ./app logger -read; true").waitForEvents("logger up")
	server := b.findProcess("python3").PID
	b.waitUntil("the sigwait", func() bool { return procfs.NewSnapshot().GetProcess(server).IsInSigwait() })
	b.sendSIGTERM().assertExitStatus(143).assertSignals("logger", "").waitForStdout("drained")
}

func TestBrokenPipeInAStopIsAFailure(t *testing.T) {
	newParallelSandbox(t).startWithConfig(formatChildTOML("web", "-exit 141")).waitForEvents("web up").sendSIGTERM().assertExitStatus(141)
}

func TestOldBackgroundLoopIsNotFollowed(t *testing.T) {
	newParallelSandbox(t).startCurfew("sh", "-c", "while :; do sleep 1; done & exec sleep 10.5").assertExitStatus(0).assertStderrExcludes("following")
}
