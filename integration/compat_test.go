package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"curfew/integration/harness"
	"curfew/signals"
)

// createSymlink returns the path of a link to curfew.
func (b *sandbox) createSymlink(name string) string {
	b.requireNoError(os.Symlink(filepath.Join(binDirectory, "curfew"), b.getPath(name)))
	return b.getPath(name)
}

// compatCase is one row of the differential test.
type compatCase struct {
	tools   string // The inits that support the options; all three if empty.
	env     string
	options string
	script  string // Run by sh -c. If empty, options is the whole command line.
	signals string // Each is sent after app receives the previous one; the last causes the exit.
	group   bool   // The signals reach withJob's other too, so that is waited for as well.
	// curfewOutcome is the outcome under curfew where the manual lists a difference.
	curfewOutcome string
}

const (
	singleProcessScript = "exec ./app app -stop TERM,INT"
	backgroundJobScript = "./app other -stop PWR -job & exec ./app app -stop TERM -drain-until-file"
)

var compatCases = []compatCase{
	{script: "exit 0"},
	{script: "exit 42"},
	{script: "kill -9 $$"},
	{tools: "dumb-init", options: "sh -c true -v"},
	{tools: "tini catatonit", options: "test -- -z"},
	{tools: "tini catatonit", options: "-- test -- = --"},
	// Built with glibc, these two parse the command's options as their own.
	{tools: "tini catatonit", options: "sh -c true", curfewOutcome: "0"},
	{script: singleProcessScript, signals: "HUP USR1 USR2 QUIT WINCH ALRM PIPE CONT RTMIN+3 TERM"},
	{script: singleProcessScript, signals: "INT"},
	{script: singleProcessScript + " -reraise", signals: "TERM"},
	{script: singleProcessScript + " -exit 9", signals: "TERM"},
	{script: "exec ./app app -stop HUP", signals: "INT TERM TERM HUP"},
	{script: "exec ./app app -no-handler USR1", signals: "USR1"},
	{options: "--version"},
	{options: "-h"},
	{options: ""},
	{options: "-Z true"},
	{options: "--no-such-option true"},
	{tools: "tini", options: "./absent"},
	{tools: "tini", options: "./events"},
	{tools: "dumb-init catatonit", options: "./absent", curfewOutcome: "127"},

	{tools: "tini catatonit", script: backgroundJobScript, signals: "USR1 TERM"},
	{tools: "tini catatonit", options: "-g", script: backgroundJobScript, signals: "USR1 TERM", group: true},
	{tools: "tini", env: "TINI_KILL_PROCESS_GROUP=", script: backgroundJobScript, signals: "USR1 TERM", group: true},
	{tools: "tini", env: "TINI_SUBREAPER=1 TINI_VERBOSITY=0", options: "-sgwvv -p SIGTERM", script: backgroundJobScript, signals: "USR1 TERM", group: true},
	{tools: "tini", options: "-e 143 -e3", script: "exit 3"},
	{tools: "tini", options: "-e 143", script: singleProcessScript + " -reraise", signals: "TERM"},
	{tools: "tini", options: "-e 300 -- true"},
	{tools: "tini", options: "-p NOPE -- true"},
	{tools: "tini", options: "-l"},
	{tools: "dumb-init", script: backgroundJobScript, signals: "USR1 TERM", group: true},
	{tools: "dumb-init", options: "-c", script: backgroundJobScript, signals: "USR1 TERM"},
	{tools: "dumb-init", options: "--single-child --verbose", script: backgroundJobScript, signals: "USR1 TERM"},
	{tools: "dumb-init", env: "DUMB_INIT_SETSID=0 DUMB_INIT_DEBUG=1", script: backgroundJobScript, signals: "USR1 TERM"},
	{tools: "dumb-init", options: "-r 15:12", script: "exec ./app app -stop USR2", signals: "TERM"},
	{tools: "dumb-init", options: "--rewrite=1:10 --rewrite 2:0 -r9:15", script: singleProcessScript, signals: "!INT HUP TERM"},
	{tools: "dumb-init", options: "-r 15 true"},
	{tools: "dumb-init", options: "-V"},
	{tools: "catatonit", options: "-V"},

	// curfew stops and awaits a shell's remaining descendants; the other inits exit.
	{tools: "tini catatonit", script: "./app app; true", signals: "TERM", curfewOutcome: "143 app: TERM, done"},
}

// runAndDescribe returns the exit status, and which app got which signals.
func (d compatCase) runAndDescribe(t *testing.T, tool string, curfew bool, depth int) string {
	b := newSandbox(t)
	b.depth, b.env = depth, strings.Fields(d.env)
	if curfew {
		tool = b.createSymlink(tool)
	}
	command := append([]string{tool}, strings.Fields(d.options)...)
	if d.script != "" {
		command = append(command, "--", "sh", "-c", d.script)
	}
	b.startCommand(command...)
	sends := strings.Fields(d.signals)
	if len(sends) > 0 {
		b.waitForEvents("app up")
	}
	if d.script == backgroundJobScript {
		b.waitForEvents("other up")
	}
	seen := 0
	for i, name := range sends {
		name, dropped := strings.CutPrefix(name, "!")
		sig, _ := signals.Parse(name)
		if b.sendSignal(sig); !dropped && (i < len(sends)-1 || d.script == backgroundJobScript) {
			seen++
			b.waitUntil("the signal", func() bool { return len(strings.Fields(harness.ListReceivedSignals(b.readEvents(), "app"))) == seen })
			if d.group {
				b.waitForEvents("other got " + name)
			}
		}
	}
	if d.script == backgroundJobScript {
		// One more signal exposes any signal that other should not have received.
		b.requireNoError(syscall.Kill(b.findProcess("app", "other").PID, 64))
		b.waitForEvents("other got RTMIN+30").unblockApp("other").waitForEvents("other done").unblockApp("app")
	}
	b.waitUntil("the exit", b.hasExited)
	events := slices.DeleteFunc(b.readEvents(), func(event string) bool { return event == "other got RTMIN+30" })
	b.writeFile("events", "") // The other inits do leave processes behind.
	outcome := fmt.Sprint(b.waitForExit())
	for _, app := range []string{"app", "other"} {
		if actual := harness.ListReceivedSignals(events, app); actual != "" {
			outcome += fmt.Sprintf(" %s: %s", app, actual)
		}
		if slices.Contains(events, app+" done") {
			outcome += ", done"
		}
	}
	return outcome
}

func TestCompatModesMatchOriginals(t *testing.T) {
	t.Parallel()
	aliases := map[string][]string{"tini": {"tini", "tini-static", "docker-init"}, "dumb-init": {"dumb-init"}, "catatonit": {"catatonit", "podman-init"}}
	for tool, names := range aliases {
		for _, d := range compatCases {
			if d.tools != "" && !slices.Contains(strings.Fields(d.tools), tool) {
				continue
			}
			t.Run(strings.Join([]string{tool, d.env, d.options, d.script, d.signals}, " "), func(t *testing.T) {
				t.Parallel()
				requirePrograms(t, tool)
				for _, depth := range []int{asPID1, underShell} {
					expected := d.runAndDescribe(t, tool, false, depth)
					if d.curfewOutcome == expected {
						t.Errorf("the listed difference does not occur: %s", expected)
					} else if d.curfewOutcome != "" {
						expected = d.curfewOutcome
					}
					for _, name := range names {
						assertEqual(t, fmt.Sprint(name, " at depth ", depth), d.runAndDescribe(t, name, true, depth), expected)
					}
				}
			})
		}
	}
}

func TestCompatModeNeverKillsOrFollows(t *testing.T) {
	b := newParallelSandbox(t)
	b.depth = underShell
	b.startCommand(b.createSymlink("tini"), "--", "./app", "app", "-drain", "11s").waitForEvents("app up").sendSIGTERM().assertExitStatus(0).waitForEvents("app done")
	b = newSandbox(t)
	b.startCommand(b.createSymlink("tini"), "-w", "--", "sh", "-c", "(true &); ./app left & ./app app -job").waitForEvents("left up").waitForStderr("reaped an orphan").unblockApp("app")
	b.assertExitStatus(0).waitForEvents("left done")
}

func TestTiniParentDeathSignal(t *testing.T) {
	b := newParallelSandbox(t)
	b.depth, b.flags = underInit, []string{"-wait-for-all"}
	b.startCommand("sh", "-c", b.createSymlink("tini")+" -p SIGTERM -- ./app app & ./app parent -job").waitForEvents("app up").unblockApp("parent").assertExitStatus(0).assertSignals("app", "TERM")
}

func TestCatatonitPause(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		b := newSandbox(t)
		b.startCommand("sh", "-c", "./app orphan -job & exec "+b.createSymlink("catatonit")+" -P ./ignored").waitForEvents("orphan up").findProcess("catatonit")
		b.unblockApp("orphan").waitUntil("the orphan to be reaped", func() bool { return len(b.listProcesses()) == 1 })
		b.sendSignal(sig).assertExitStatus(0)
	}
}

func TestDumbInitAsAnInterpreter(t *testing.T) {
	b := newParallelSandbox(t)
	b.depth = underShell
	b.writeFile("script", "#!"+b.createSymlink("dumb-init")+" /bin/sh\necho \"$1\" >>events; ./app app")
	b.startCommand("./script", "argument").waitForEvents("argument", "app up")
	b.waitUntil("the move to /", func() bool {
		directory, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", b.getCommandPID()))
		return directory == "/"
	})
	b.sendSignal(syscall.SIGTSTP).waitForStoppedState(true, "app")
	b.waitForStoppedState(true, "dumb-init")
	b.sendSignal(syscall.SIGCONT).waitForEvents("app got CONT").sendSIGTERM().assertExitStatus(143).assertSignals("app", "CONT TERM")
}

func TestAsDockerInit(t *testing.T) {
	t.Parallel()
	c := newContainer(t)
	c.runOnHost(c.createSymlink("docker-init"), "--version").assertResult(0, `\Atini version \d+\.\d+\.\d+ - [^\n]*\n\z`)
	c.startContainer("--init -v "+filepath.Join(binDirectory, "curfew")+":/sbin/docker-init:ro", "sh", "-c", "(true &); ./app app; true").waitForEvents("app up")
	c.execInContainer("/proc/1/exe", "--version").assertResult(0, "curfew")
	c.execInContainer("sh", "-c", "! grep -l '^State:.Z' /proc/[0-9]*/status").assertResult(0)
	c.stopContainer().assertExitStatus(143).assertSignals("app", "TERM").waitForEvents("app done")
}

func TestCompatModesPassOnInheritedSignalState(t *testing.T) {
	b := newParallelSandbox(t)
	requirePrograms(t, "make", "tini", "dumb-init")
	for _, tool := range []string{"tini", "dumb-init"} {
		describe := func(program string) string {
			return b.runOnHost("--ignore-signal=HUP,QUIT,PIPE,TERM,40", "--block-signal=INT,USR1,41", "TINI_SUBREAPER=1", program, "--", "grep", "^Sig[BI]", "/proc/self/status").assertResult(0).output
		}
		assertEqual(t, tool, describe(b.createSymlink(tool)), describe(tool))
	}
	b.runOnHost("./dumb-init", "-r", "1:32", "true").assertResult(1, "up to 31")
	b.runOnHost("sh", "-c", "./dumb-init -V 2>/dev/null; ./dumb-init -h 2>/dev/null").assertResult(0, `\A\z`)
}
