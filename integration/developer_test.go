package integration

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"curfew/integration/harness"
)

const ctrlRightBracket = "\x1d"

// attachSession starts a shell command in the namespaces of s, on a second terminal, and then prints
// its status. The session stays open, so that its last output can be read.
func (s *ptySession) attachSession(script string) *ptySession {
	other := newPTYSession(s.T)
	cmd := s.newNsenterCommand("setsid", "--wait", "--ctty", "sh", "-c", "cd "+s.dir+"; "+script+"; echo status $?; exec sleep 1000")
	other.spawnProcess(cmd)
	return other
}

func (s *ptySession) isEchoing() bool {
	mode, err := unix.IoctlGetTermios(int(s.stdin.Fd()), unix.TCGETS)
	s.requireNoError(err)
	return mode.Lflag&unix.ECHO != 0
}

func TestDebugAProcfileProcess(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "python3")
	s := newPTYSession(t)
	s.depth = underShell
	s.env = []string{"NO_COLOR=1"}
	s.writeFile("web.py", "import os, time\ntotal = 41\nif not os.path.exists('debugged'):\n    open('debugged', 'w')\n    breakpoint()\nprint('serving')\ntime.sleep(1000)\n")
	s.writeFile("Procfile", "web: python3 web.py\ncss: ./app css\nworker: ./app worker\n")
	s.startSessionLeader("curfew").waitForStdout(`^web +\| \(Pdb\) \z`)

	pane := s.attachSession("curfew attach web")
	pane.waitForStdout(`\(Pdb\) `)
	assertEqual(t, "echo while attached", pane.isEchoing(), false)
	pane.sendKeys("p total + 1\r").waitForStdout("^42\r?$")
	pane.resizeWindow(40, 120)
	pane.waitUntil("the new size", func() bool {
		pane.sendKeys("p os.get_terminal_size().columns\r")
		return strings.Contains(pane.readFile("stdout"), "120")
	})
	pane.sendKeys("c\r").waitForStdout("serving")
	pane.sendKeys(ctrlRightBracket).waitForStdout("detached from web", "status 0")
	assertEqual(t, "echo after the detach", pane.isEchoing(), true)

	follower := s.attachSession("mkdir -p app.d/models; cd app.d/models; NO_COLOR=1 curfew logs -f css")
	s.waitForEvents("css up").runControlCommand("restart", "web", "css").assertResult(0)
	follower.waitForStdout(`^css +\| css last line`)
	s.waitForEventCount("css up", 2)
	s.sendKeys(ctrlC).assertExitStatus(0).waitForStdout(`^web +\| 42$`)
	follower.waitForStdout("(?s)last line.*last line.*status 0")
	assertEqual(t, "other children in the log", strings.Contains(follower.readFile("stdout"), "worker"), false)
}

func TestAttachToAReadlineConsole(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "python3")
	s := &ptySession{sandbox: newSandbox(t)}
	s.env = []string{"PYTHON_BASIC_REPL=1"}
	s.startWithConfig(formatShellChildTOML("console", "python3 -q", "tty = true") + formatChildTOML("web", "")).waitForEvents("web up")
	pane := s.attachSession("sh -c 'echo $$ >client; exec curfew attach console'")
	pane.waitForStdout(">>> ")
	pane.sendKeys("* 7\x016 \r").waitForStdout(`^42\r*$`) // Ctrl-A moves to the start of the line.
	pane.sendKeys("import time; print('busy'.upper()); time.sleep(1000)\r").waitForStdout("BUSY")
	pane.sendKeys(ctrlC).waitForStdout("KeyboardInterrupt")
	s.runInSandbox("sh", "-c", "kill $(cat client)").assertResult(0)
	pane.waitForStdout("status 143")
	assertEqual(t, "echo after a signal", pane.isEchoing(), true)
	assertEqual(t, "state", s.getChildStatuses()["console"].State, "running")
	s.attachSession("curfew attach web").waitForStdout("web has no terminal to attach to; set tty = true", "status 1")
	s.runControlCommand("attach", "console").assertResult(2, "attach needs a terminal")
}

func TestLogs(t *testing.T) {
	b := newParallelSandbox(t)
	b.startWithConfig("log = 'json'" + formatShellChildTOML("quiet", "echo first", "once = true") + formatShellChildTOML("loud", "seq 300000", "once = true", "autostart = false") +
		formatShellChildTOML("web", "echo last >&2; exec ./app web", "autostart = false")).waitForStdout(`"message":"first"`)
	b.runControlCommand("start", "loud").assertResult(0)
	b.waitForStdout(`"message":"300000"`).runControlCommand("start", "web").assertResult(0)
	b.waitForStderr(`"message":"last"`)
	b.runControlCommand("logs").assertResult(0, `\Aquiet \| first\nloud  \| \d{6}\n(?s:.*)loud  \| 300000\nweb   \| last\n\z`)
	b.runControlCommand("logs", "-n", "3").assertResult(0, `\Aloud  \| 299999\nloud  \| 300000\nweb   \| last\n\z`)
	b.runControlCommand("logs", "-n1", "quiet", "loud").assertResult(0, `\Aloud  \| 300000\n\z`)
	b.runControlCommand("logs", "absent").assertResult(2, `no child "absent"`)
	newSandbox(t).startWithConfig(formatChildTOML("web", "")).waitForEvents("web up").runControlCommand("logs").assertResult(1, "--log prefix")
}

func TestLogsNamesTheChildrenThatItOmits(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatShellChildTOML("job", "echo first", "once = true", "log_file = 'log'") + formatChildTOML("web", ""))
	b.waitForEvents("web up").waitForStdout("first")
	b.runControlCommand("logs").assertResult(0, `^job \| first$`, "does not see the output of web in the mode inherit")
}

func TestStalledLogsClientSlowsNothing(t *testing.T) {
	b := newParallelSandbox(t)
	b.stdout, _ = os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	b.startWithConfig("log = 'prefix'" + formatShellChildTOML("loud", "echo hello; until test -e go; do sleep 0.01; done; yes "+strings.Repeat("x", 79)+" | head -c 100000000; exec ./app loud"))
	b.waitForStderr("loud started")
	reader, writer := b.createPipe()
	client := b.newNsenterCommand("curfew", "logs", "-f")
	client.Stdout = writer
	b.requireNoError(client.Start())
	_, err := reader.Read(make([]byte, 1))
	b.requireNoError(err)
	b.writeFile("go", "")
	b.waitForEvents("loud up")
	if peakKiB := harness.ReadStatusField(b.getCommandPID(), "VmHWM"); peakKiB > 32<<10 {
		t.Errorf("peak memory %d KiB", peakKiB)
	}
	b.sendSIGTERM().assertExitStatus(0)
	client.Wait()
}

func TestFormationAndOtherOptions(t *testing.T) {
	b := newParallelSandbox(t)
	b.depth = underShell
	b.env = []string{"CURFEW_EXCEPT=mail", "CURFEW_STOP_TIMOUT=5", "CURFEW_VERSION=1"}
	const line = ": echo $PS $PORT; exec ./app $PS\n"
	b.writeFile("Procfile", "web"+line+"worker"+line+"mail"+line+"clock"+line+"css: exit 3\njs: echo js >>events; exit 0\n")
	b.startCurfew("-m", "web=2,clock=0", "-p", "3000", "--can-die", "css", "--auto-restart", "js", "--timestamps")
	b.waitForStdout(`^\d\d:\d\d:\d\d web\.1 +\| web\.1 3000$`, `web\.2 3001$`, `worker +\| worker\.1 3100$`).waitForEventCount("js", 2).waitForEvents("web.1 up", "web.2 up", "worker.1 up")
	b.waitForStderr("css exited with status 3", "unknown variable CURFEW_STOP_TIMOUT; did you mean CURFEW_STOP_TIMEOUT").assertStderrExcludes("CURFEW_VERSION")
	b.runControlCommand("start", "mail").assertResult(2, `"mail" is not enabled in this run`)
	b.sendSignal(syscall.SIGINT).assertExitStatus(0).assertNoEvents("mail.1 up", "clock.1 up")
	b.runOnHost("curfew", "check", "-m", "wbe=2").assertResult(2, `-m: there is no child "wbe"; did you mean "web"`)
	b.runOnHost("curfew", "connect", "web").assertResult(2, "use curfew attach NAME")
}

func TestProcfilesEnvFileOverridesTheEnvironment(t *testing.T) {
	t.Parallel()
	for depth, expected := range map[int]string{underShell: "file file/db 7000 extended", asPID1: "shell shell/db 7000 $", underInit: "shell shell/db 7000 $"} {
		b := newSandbox(t)
		b.depth = depth
		b.env = []string{"DATABASE=shell", "PORT=7000"}
		b.writeFile(".env", "DATABASE=file\nURL=$DATABASE/db\nPORT=8000\nPATH=$PATH:bin")
		b.writeFile("Procfile", `web: echo "$DATABASE $URL $PORT $(echo $PATH | sed -n 's/.*:bin$/extended/p')"`)
		b.startCurfew().assertExitStatus(0).waitForStdout(expected)
		assertEqual(t, "names the variables", strings.Contains(b.readFile("stderr"), ".env overrides the environment's PATH and DATABASE\n"), depth == underShell)
	}
}

func TestRun(t *testing.T) {
	b := newParallelSandbox(t)
	requireRoot(t)
	b.writeFile("curfew.toml", "env = { A = 'shared' }"+formatChildTOML("web", "", "env = { B = 'own' }", "user = 'nobody'", "dir = '/tmp'"))
	b.runOnHost("curfew", "run", "--", "sh", "-c", "echo $A $B; exit 7").assertResult(7, `\Ashared\n\z`)
	b.runOnHost("curfew", "-c", "curfew.toml", "run", "--as", "web", "sh", "-c", "echo $A $B $(id -un) $(pwd)").assertResult(0, `\Ashared own nobody /tmp\n\z`)
	b.runOnHost("curfew", "run", "--as", "db", "true").assertResult(2, `no child "db"`)
	b.runOnHost("curfew", "run", "-m", "web=2", "--as", "web.2", "printenv", "CURFEW_REPLICA").assertResult(0, `\A2\n`)
	b.assertNoEvents("web up")
}

func TestSubcommandsAdoptTheRunningVariables(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("Procfile", "web: ./app web\nworker: ./app worker")
	b.writeFile(".env", "DB=development")
	b.writeFile("test.env", "DB=test")
	b.writeFile("models/user", "")
	b.startCommand("env", "CURFEW_ENV_FILE=test.env", "CURFEW_EXCEPT=worker", "curfew").waitForEvents("web up")
	b.runInSandbox("sh", "-c", "cd models; curfew run printenv DB; curfew check").assertResult(0, "^test$", "1 child$")
	b.runInSandbox("sh", "-c", "cd models; CURFEW_ENV_FILE=../.env curfew run printenv DB").assertResult(0, "^development$")
}

func TestFormationOfAllExcludesJobs(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("curfew.toml", formatShellChildTOML("migrate", "true", "once = true")+formatChildTOML("web", ""))
	b.runOnHost("curfew", "check", "-m", "all=2").assertResult(0, "3 children")
	b.runOnHost("curfew", "check", "-m", "all=0,web=1").assertResult(0, "1 child$")
	b.writeFile("Procfile", "a: true\nb: true")
	b.runOnHost("curfew", "check", "-c", "Procfile", "-p", "65500").assertResult(2, "its PORT would be 65600")
}

func TestSubcommandsFindTheRunningConfig(t *testing.T) {
	t.Parallel()
	for depth, directory := range map[int]string{asPID1: "/", underShell: "app.d/models"} {
		b := newSandbox(t)
		b.depth = depth
		b.requireNoError(os.MkdirAll(b.getPath("app.d/models"), 0o755))
		b.writeFile("variables", "A=1")
		b.writeFile("site.toml", formatShellChildTOML("web", "./app web | cat"))
		b.startCurfew("-c", "site.toml", "--stop-timeout", "42", "--env-file", "variables").waitForEvents("web up")
		run := func(command string) commandResult {
			return b.runInSandbox("sh", "-c", "cd "+directory+"; curfew "+command)
		}
		run("plan").assertResult(0, "web", "Allow it 42s")
		run("run -- printenv A").assertResult(0, `\A1\n\z`)
		run("status --json | sed -n 's/.*\"pid\": \\(.*\\),/\\/proc\\/\\1\\/comm/p' | xargs cat").assertResult(0, `\Aapp\n\z`)
	}
	newSandbox(t).startCurfew("--grace", "20", "./app", "web").waitForEvents("web up").runControlCommand("plan").assertResult(0, "Allow it 21s")
}

func TestCompletions(t *testing.T) {
	b := newParallelSandbox(t)
	requirePrograms(t, "bash", "zsh")
	b.startWithConfig(formatChildTOML("web", "") + formatChildTOML("worker", "")).waitForEvents("worker up")
	for words, expected := range map[string]string{"re": "restart reload", "--stop-t": "--stop-timeout --stop-target", "restart w": "web worker"} {
		script := "source " + repositoryRoot + "/packaging/completions/curfew.bash; COMP_WORDS=(curfew " + words + `); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _curfew; echo "${COMPREPLY[*]}"`
		b.runInSandbox("bash", "-c", script).assertResult(0, `\A`+expected+`\n\z`)
		// compadd exists only inside a completion widget, so the test filters the candidates itself.
		script = `compadd() { shift; print -r -- ${(M)@:#$words[CURRENT]*} }; words=(curfew ` + words + `); CURRENT=$#words; source ` + repositoryRoot + "/packaging/completions/_curfew"
		b.runInSandbox("zsh", "-c", script).assertResult(0, `\A`+expected+`\n\z`)
	}
}
