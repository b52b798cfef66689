package integration

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"curfew/internal/tty"
)

// ptySession is a sandbox on a pty. The terminal output is copied to the file "stdout".
type ptySession struct {
	*sandbox
	master       *os.File
	outputCopied chan struct{}
}

func newPTYSession(t *testing.T) *ptySession { return newPTYSessionInSandbox(newSandbox(t)) }

func newPTYSessionInSandbox(b *sandbox) *ptySession {
	master, slave, err := tty.OpenPTY()
	b.requireNoError(err)
	b.requireNoError(unix.SetNonblock(master, true))
	s := &ptySession{sandbox: b, master: os.NewFile(uintptr(master), "master"), outputCopied: make(chan struct{})}
	b.stdin = os.NewFile(uintptr(slave), "slave")
	b.stdout, b.stderr = b.stdin, b.stdin
	b.Cleanup(func() { s.master.Close() })
	s.resizeWindow(24, 80)
	go func(file *os.File) {
		io.Copy(file, s.master)
		close(s.outputCopied)
	}(b.createFile("stdout"))
	return s
}

// startSessionLeader makes the command the leader of the terminal's session.
func (s *ptySession) startSessionLeader(command ...string) *ptySession {
	s.Helper()
	s.flags = append(s.flags, "-terminal")
	s.startCommand(command...)
	s.stdin.Close()
	// The run is complete only when all of its output has been read.
	exited, finished := s.exited, make(chan struct{})
	s.exited = finished
	go func() {
		<-exited
		<-s.outputCopied
		close(finished)
	}()
	return s
}

// startShell starts an interactive bash.
func (s *ptySession) startShell() *ptySession {
	requirePrograms(s.T, "bash")
	s.depth = 1
	s.env = append(s.env, "PS1=prompt> ", "HISTFILE=")
	s.startSessionLeader("bash", "--norc", "--noediting", "-i").waitForStdout("prompt> ")
	return s
}

func (s *ptySession) sendKeys(keys string) *ptySession {
	_, err := s.master.WriteString(keys)
	s.requireNoError(err)
	return s
}

func (s *ptySession) resizeWindow(rows, columns uint16) {
	conn, _ := s.master.SyscallConn()
	conn.Control(func(fd uintptr) {
		unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns})
	})
}

const ctrlC, ctrlZ = "\x03", "\x1a"

func (b *sandbox) waitForStoppedState(stopped bool, words ...string) {
	b.Helper()
	b.waitUntil(words[0]+" stopped: "+strconv.FormatBool(stopped), func() bool { return b.findProcess(words...).Stopped == stopped })
}

func TestPrefixOnATerminal(t *testing.T) {
	t.Parallel()
	config := formatShellChildTOML("a", `test -t 1 && test -t 2 && ! (: </dev/tty) 2>/dev/null && printf '\033[2J\033[31mred\rover\n'`, "once = true") +
		formatShellChildTOML("web", `trap 'stty size <&1' WINCH; stty size <&1; ./app web & while :; do wait; done`)
	s := newPTYSession(t)
	s.writeFile("curfew.toml", config)
	s.startSessionLeader("curfew").waitForStdout("^\x1b\\[36ma   \\|\x1b\\[0m \x1b\\[31mred\r\x1b\\[36ma   \\|\x1b\\[0m over\x1b\\[0m$", "^\x1b\\[33mweb \\|\x1b\\[0m 24 74$")
	s.resizeWindow(30, 100)
	s.waitForStdout("30 94$")

	s = newPTYSession(t)
	s.env = []string{"NO_COLOR=1"}
	s.writeFile("curfew.toml", config)
	s.startSessionLeader("curfew").waitForEvents("web up")
	s.sendKeys(ctrlC).assertExitStatus(0).waitForStdout(`^a   \| red\ra   \| over$`, `^web \| web last line$`)
	assertEqual(t, "escapes", strings.Contains(s.readFile("stdout"), "\x1b"), false)
}

func TestResizeDoesNotStopApache(t *testing.T) {
	t.Parallel()
	s := newPTYSession(t)
	s.requireNoError(os.Symlink("app", s.getPath("httpd")))
	s.writeFile("curfew.toml", formatChildTOML("other", "")+formatShellChildTOML("web", "exec ./httpd web -stop WINCH"))
	s.startSessionLeader("curfew").waitForEvents("web up", "other up")
	s.resizeWindow(30, 100)
	s.waitForEvents("other got WINCH").runControlCommand("signal", "USR2", "web").assertResult(0)
	s.waitForEvents("web got USR2").assertSignals("web", "USR2")
}

func TestProcfileFromAShell(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, flags string) *ptySession {
		t.Parallel()
		s := newPTYSession(t).startShell()
		s.writeFile("Procfile", "a: ./app a "+flags+"\nb: setsid -f ./app b "+flags+"\n")
		s.sendKeys("curfew; echo status $?\n").waitForEvents("a up", "b up")
		return s
	}
	t.Run("Ctrl-C", func(t *testing.T) {
		s := start(t, "").sendKeys(ctrlC)
		s.waitForStdout("b last line", "^status 0$")
		s.sendKeys("exit\n").assertExitStatus(0).assertSignals("a", "TERM").assertSignals("b", "TERM")
	})
	t.Run("Ctrl-C twice", func(t *testing.T) {
		s := start(t, "-hang").sendKeys(ctrlC)
		s.waitForEvents("a got TERM", "b got TERM").waitForStdout("Ctrl-C again")
		s.sendKeys(ctrlC).waitForStdout("a: sent SIGKILL to app.* on the second Ctrl-C", "^status 137$")
		s.sendKeys("exit 0\n").assertExitStatus(0)
	})
	t.Run("Ctrl-Z and fg", func(t *testing.T) {
		s := start(t, "").sendKeys(ctrlZ)
		s.waitForStdout("Stopped").waitForStoppedState(true, "app", "b")
		s.sendKeys("fg\n").waitForStoppedState(false, "app", "b")
		s.sendKeys(ctrlC).waitForEvents("a done", "b done")
	})
	t.Run("a closed terminal", func(t *testing.T) {
		s := start(t, "")
		s.master.Close()
		s.waitForExit()
		s.assertSignals("a", "TERM").assertSignals("b", "TERM").waitForEvents("a done", "b done")
	})
}

// npm gets the Ctrl-C too, and forwards it.
func TestDuplicateSIGINTFromWrapperKillsNothing(t *testing.T) {
	s := newPTYSession(t)
	s.writeFile("curfew.toml", formatChildTOML("a", "-drain 500ms"))
	s.startSessionLeader("sh", "-c", `trap 'sleep 0.02; kill -INT $p' INT; curfew & p=$!; wait; wait $p`).waitForEvents("a up")
	s.sendKeys(ctrlC).assertExitStatus(0).waitForEvents("a done")
}

func TestHangUpAsSessionLeader(t *testing.T) {
	t.Parallel()
	s := newPTYSession(t).startSessionLeader("curfew", "./app", "app")
	s.waitForEvents("app up")
	s.master.Close()
	s.assertExitStatus(0).assertSignals("app", "TERM")
}

func TestNohupOutlivesTheTerminal(t *testing.T) {
	t.Parallel()
	s := newPTYSession(t).startSessionLeader("nohup", "curfew", "./app", "app")
	s.waitForEvents("app up")
	s.master.Close()
	s.waitUntil("the hang-up", func() bool { return s.findProcess("curfew").TPGID == -1 })
	s.sendSignal(syscall.SIGHUP).sendSignal(syscall.SIGUSR1).waitForEvents("app got USR1").sendSIGTERM().assertExitStatus(0).assertSignals("app", "USR1 TERM")
}

// exerciseJobControl expects an interactive bash under curfew.
func exerciseJobControl(s *ptySession) {
	s.waitForStdout("prompt>")
	s.sendKeys("./app job -job\n").waitForEvents("job up")
	s.sendKeys(ctrlC).waitForEvents("job got INT")
	s.resizeWindow(40, 120)
	s.waitForEvents("job got WINCH")
	s.unblockApp("job").waitForEvents("job done").assertEventOrder("job got INT")
	s.sendKeys("tr a-z A-Z\nhello\n").waitForStdout("HELLO")
	s.sendKeys(ctrlZ).waitForStdout("Stopped +tr")
	s.sendKeys("kill -9 %%; wait; exit 7\nexit 7\n").assertExitStatus(7)
	if strings.Contains(s.readFile("stdout"), "no job control") {
		s.Error("bash has no job control")
	}
}

func TestShellAsTheCommand(t *testing.T) {
	t.Parallel()
	s := newPTYSession(t)
	s.env = []string{"PS1=prompt> ", "HISTFILE="}
	exerciseJobControl(s.startSessionLeader("curfew", "--", "bash", "--norc", "--noediting"))
}

func TestDockerRunIT(t *testing.T) {
	t.Parallel()
	c := newContainer(t)
	s := newPTYSessionInSandbox(c.sandbox)
	c.startContainer("-it -e PS1=prompt>", "curfew", "--", "bash", "--norc", "--noediting")
	exerciseJobControl(s)

	s = newPTYSession(t)
	c = newContainerInSandbox(s.sandbox).startContainer("-it", "curfew", "--", "./app", "app", "-no-handler", "TSTP")
	c.waitForEvents("app up")
	s.sendKeys(ctrlZ).waitForEvents("app got CONT") // No shell could resume it.
	s.sendKeys(ctrlC).assertExitStatus(0).assertEventOrder("app got INT")
}

func TestSingleCommandFromAShell(t *testing.T) {
	t.Parallel()
	shell := func(t *testing.T, line string) *ptySession {
		t.Parallel()
		return newPTYSession(t).startShell().sendKeys(line + "\n")
	}
	t.Run("Ctrl-C and a resize come once", func(t *testing.T) {
		s := shell(t, "curfew ./app app; echo status $?")
		s.waitForEvents("app up")
		s.resizeWindow(30, 100)
		s.waitForEvents("app got WINCH")
		s.sendKeys(ctrlC).waitForStdout("^status 0$").assertSignals("app", "WINCH INT")
	})
	t.Run("Ctrl-Z, bg and fg", func(t *testing.T) {
		s := shell(t, `curfew sh -c 'echo up >>events; read line; echo "read $line" >>events'`)
		s.waitForEvents("up")
		s.sendKeys(ctrlZ).waitForStdout("Stopped").waitForStoppedState(true, "sh")
		s.sendKeys("set -b; bg\n").waitForStdout(`(?s)Stopped.*&\n.*Stopped`)
		s.sendKeys("fg\n").waitForStoppedState(false, "sh")
		s.sendKeys("typed\n").waitForEvents("read typed")
	})
	t.Run("the terminal is restored to a script", func(t *testing.T) {
		s := shell(t, `sh -c 'curfew true; curfew no-such-command; echo up >>events; read line; echo "read $line" >>events'`)
		s.waitForEvents("up")
		s.sendKeys("typed\n").waitForEvents("read typed")
	})
	t.Run("Ctrl-C reaches daemonized descendants", func(t *testing.T) {
		s := shell(t, `curfew setsid -f ./app app`)
		s.waitForEvents("app up").waitForStdout("following it")
		s.sendKeys(ctrlC).waitForEvents("app done").assertSignals("app", "INT")
	})
	t.Run("in the background it leaves the terminal alone", func(t *testing.T) {
		s := shell(t, "stty tostop; curfew -v sh -c 'exec ./app app >/dev/null' &")
		s.waitForEvents("app up").waitForStdout("sh started")
		s.sendKeys("echo shell has it >>events\n").waitForEvents("shell has it")
		s.sendKeys("kill %1; wait %1; echo status $?\n").waitForStdout("^status 0$").assertSignals("app", "TERM")
	})
	t.Run("before a pager it leaves the terminal to that", func(t *testing.T) {
		s := shell(t, `curfew ./app app | sh -c 'trap "" INT; until grep -q "app up" events; do sleep 0.01; done; read key </dev/tty; echo "pager read $key" >>events; cat'`)
		s.waitForEvents("app up")
		s.sendKeys("q\n").waitForEvents("pager read q")
		s.sendKeys(ctrlC).waitForStdout("app last line").assertSignals("app", "INT")
	})
	t.Run("in a pipeline it gets the terminal when it asks", func(t *testing.T) {
		s := shell(t, `curfew sh -c 'echo up >>events; read line; echo "read $line" >>events' | cat`)
		s.waitForEvents("up")
		s.sendKeys("typed\n").waitForEvents("read typed")
	})
}

func TestCommandBesideAConfigHasTheTerminal(t *testing.T) {
	t.Parallel()
	s := newPTYSession(t)
	s.writeFile("curfew.toml", formatChildTOML("db", "-notify", "ready = { notify = true }"))
	s.startSessionLeader("curfew", "-c", "curfew.toml", "--", "sh", "-c", `printf 'name? '; read name; echo "hello $name"`).waitForStdout(`name\? `)
	s.sendKeys("you\n").assertExitStatus(0).waitForStdout("hello you", `db +\|.* db last line`)
}
