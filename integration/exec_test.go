package integration

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"curfew/signals"
)

func TestExecutesAsExecvpDoes(t *testing.T) {
	b := newParallelSandbox(t)
	curfew := filepath.Join(binDirectory, "curfew")
	b.writeFile("plain", `echo no shebang "$1"`)
	b.writeFile("first/tool", "#!/bin/sh\necho first")
	b.writeFile("second/tool", "#!/bin/sh\necho second")
	b.requireNoError(os.Chmod(b.getPath("first/tool"), 0o644))
	b.runOnHost("-i", curfew, "echo", "no PATH").assertResult(0, "^no PATH$")
	b.runOnHost("PATH=.", curfew, "plain", "x").assertResult(0, "^no shebang x$")
	b.runOnHost("PATH=/absent:", curfew, "plain").assertResult(0, "^no shebang")
	b.runOnHost("PATH=first:second", curfew, "tool").assertResult(0, "^second$")
	b.runOnHost("PATH=first", curfew, "tool").assertResult(126)
	b.runOnHost("curfew", "").assertResult(127)
}

func TestCommandThatCannotRunHasItsCauseNamed(t *testing.T) {
	b := newParallelSandbox(t)
	program, err := os.ReadFile("/bin/sh")
	b.requireNoError(err)
	foreign := bytes.Clone(program)
	foreign[18], foreign[19] = 0xee, 0x7e // e_machine
	b.writeFile("crlf", "#!/bin/sh\r\necho\r\n")
	b.writeFile("crlf-env", "#!/usr/bin/env sh\r\necho\r\n")
	b.writeFile("interpreter", "#!/opt/python -u\n")
	b.writeFile("foreign", string(foreign))
	b.writeFile("loader", strings.Replace(string(program), "/ld-", "/ld_", 1))
	for command, expected := range map[string]struct {
		status int
		cause  string
	}{
		"./crlf":        {127, "#! line ends in CRLF"},
		"./crlf-env":    {127, "#! line ends in CRLF"},
		"./interpreter": {127, `its interpreter "/opt/python" is missing`},
		"./loader":      {127, `its dynamic loader "/.*/ld_.*" is missing`},
		"./foreign":     {126, "not a program for this machine's architecture"},
		"./events":      {126, "no execute bit"},
		"/tmp":          {126, "it is a directory"},
		"./absent":      {127, "no such file"},
		"echo hello":    {127, "each argument as a word of its own"},
	} {
		b.runOnHost("curfew", command).assertResult(expected.status, `^curfew: cannot run "`+command+`": .*`+expected.cause)
	}
	newSandbox(t).startWithConfig(formatShellChildTOML("a", "true", `dir = "absent"`)).assertExitStatus(126).waitForStderr(`cannot enter ".*/absent": no such directory`)
}

func TestInheritedDescriptors(t *testing.T) {
	t.Parallel()
	for _, args := range []string{"", "-c curfew.toml"} {
		b := newSandbox(t)
		r, w := b.createPipe()
		b.extraFiles = []*os.File{w}
		b.writeFile("curfew.toml", formatChildTOML("other", ""))
		b.startCommand("sh", "-c", `LISTEN_PID=$$ LISTEN_FDS=1 exec curfew `+args+` -- sh -c '[ $LISTEN_PID = $$ ] && echo "$0 $LISTEN_FDS" >&3; exec ./app app 3>&-'`)
		w.Close()
		text, _ := io.ReadAll(r) // It reaches EOF only if no other process holds the descriptor.
		assertEqual(t, "what the command wrote", string(text), "sh 1\n")
		b.waitForEvents("app up").sendSIGTERM().assertExitStatus(0)
	}
}

func TestUnusualInheritedState(t *testing.T) {
	t.Parallel()
	requirePrograms(t, "env")
	for name, line := range map[string]string{
		"signals blocked":      "exec env --block-signal curfew",
		"signals ignored":      "exec env --ignore-signal curfew",
		"CHLD ignored":         "exec env --ignore-signal=CHLD curfew",
		"no descriptors":       "exec <&- >&- 2>&- curfew",
		"no working directory": "mkdir gone; cd gone; rmdir ../gone; exec curfew",
	} {
		t.Run(name, func(t *testing.T) {
			b := newParallelSandbox(t)
			b.writeFile("curfew.toml", "[[child]]\nname = 'mask'\nonce = true\ndir = '.'\ncommand = ['cp', '/proc/self/status', 'status']"+formatChildTOML("app", "-exit 3", "dir = '.'"))
			b.startCommand("sh", "-c", line+" -c "+b.getPath("curfew.toml")).waitForEvents("app up")
			b.sendSignal(syscall.SIGHUP).waitForEvents("app got HUP").sendSignal(40).waitForEvents("app got RTMIN+6").sendSignal(syscall.SIGINT).assertExitStatus(3)
			b.waitForFileMatch("status", `^SigBlk:\s0+$`, `^SigIgn:\s0+$`)
		})
	}
}

func TestEverySignalIsForwarded(t *testing.T) {
	b := newParallelSandbox(t)
	b.env = []string{"GODEBUG=asyncpreemptoff=1"}
	b.startCurfew("--stop-on", "TERM", "./app", "app", "-stop", "TERM").waitForEvents("app up")
	var expected []string
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if !signals.Uncatchable.Has(sig) && sig != syscall.SIGCHLD && sig != syscall.SIGTERM && (sig != syscall.SIGURG || isReleaseBuild()) {
			expected = append(expected, signals.Name(sig))
			b.sendSignal(sig).waitForEvents("app got " + signals.Name(sig))
		}
	}
	b.sendSignal(syscall.SIGCHLD).sendSignal(syscall.SIGPROF).sendSIGTERM().assertExitStatus(0).assertSignals("app", strings.Join(expected, " ")+" TERM")
}

func isReleaseBuild() bool {
	program, _ := os.ReadFile(filepath.Join(binDirectory, "curfew"))
	return bytes.Contains(program, []byte("GOMEMLIMIT=off"))
}

// A plain build's runtime sends itself URG, which must not reach the command.
func TestPlainBuild(t *testing.T) {
	b := newSandbox(t)
	b.runInRepository("go", "build", "-o", b.getPath("plain/curfew"), ".")
	b.startCommand(b.getPath("plain/curfew"), "-v", "--log", "json", "sh", "-c", "./app -lines 300000 >/dev/null; exec ./app app").waitForEvents("app up")
	b.sendSignal(syscall.SIGURG).sendSignal(syscall.SIGUSR1).waitForEvents("app got USR1").sendSIGTERM().assertExitStatus(0).assertStderrExcludes("URG")
}

// runInRepository runs a command at the repository root, in the tests' own environment.
func (b *sandbox) runInRepository(command ...string) commandResult {
	b.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = repositoryRoot
	r := b.runToCompletion(cmd, nil)
	if r.status != 0 {
		b.Fatalf("%s: %s", command, r.output)
	}
	return r
}

func TestWithoutProc(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"none", "foreign"} {
		b := newSandbox(t)
		b.maxProcesses, b.flags = 200, []string{"-proc", kind}
		b.startWithConfig(formatShellChildTOML("db", "./app db &") + formatShellChildTOML("web", "./app web -sub; true") + formatShellChildTOML("hung", "./app hung -hang; true", "grace = 2") +
			formatShellChildTOML("lost", "setsid -f ./app lost; exec ./app direct"))
		b.waitForEvents("db up", "web up", "hung up", "lost up", "direct up").sendSIGTERM().assertExitStatus(137).waitForStderr("sent SIGKILL to process group")
		b.assertEventOrder("direct done", "hung got TERM", "web got TERM", "web done", "db got TERM", "db done", "lost got TERM", "lost done").assertSignals("direct", "TERM")
	}
}

func TestInAnEmptyRoot(t *testing.T) {
	b := newParallelSandbox(t)
	requireRoot(t)
	b.maxProcesses = 200
	b.requireNoError(os.Remove(b.getPath("app")))
	b.runOnHost("cp", filepath.Join(binDirectory, "testapp"), "app").assertResult(0)
	b.runOnHost("cp", filepath.Join(binDirectory, "curfew"), ".").assertResult(0)
	b.writeFile("curfew.toml", formatChildTOML("db", "", "user = '1234'")+formatChildTOML("web", "-sub")+formatShellChildTOML("string", "true", "essential = false"))
	b.startCommand("chroot", ".", "/curfew").waitForEvents("db up", "web up", "web-sub up").waitForStderr("there is no shell here")
	b.sendSIGTERM().assertExitStatus(0).assertEventOrder("web got TERM", "web done", "db got TERM", "db done").assertSignals("web-sub", "")
}

func TestRaces(t *testing.T) {
	const runs = 200
	for name, race := range map[string]func(b *sandbox){
		"a command that exits at once": func(b *sandbox) { b.startCurfew("sh", "-c", "exit 7").assertExitStatus(7) },
		"TERM as the command starts":   func(b *sandbox) { b.startCurfew("sh", "-c", "kill 1; exec sleep 1000").assertExitStatus(143) },
		"TERM as it exits":             func(b *sandbox) { b.startCurfew("sh", "-c", "trap '' TERM; kill 1; exit 7").assertExitStatus(7) },
		"TERM as soon as curfew forks": func(b *sandbox) {
			b.startCurfew("--grace", "60", "sleep", "1000")
			for len(b.listProcesses()) < 2 && !b.hasExited() {
			}
			b.sendSIGTERM().assertExitStatus(143)
		},
	} {
		t.Run(name, func(t *testing.T) {
			for i := range runs {
				if !t.Run(fmt.Sprint(i), func(t *testing.T) { race(newSandbox(t)) }) {
					return
				}
			}
		})
	}
}

func TestProcessNamesStayText(t *testing.T) {
	b := newParallelSandbox(t)
	const name = "a) Z 1\n\x1b[2Jb"
	b.requireNoError(os.Symlink("app", b.getPath(name)))
	b.startCurfew("--grace", "2", "sh", "-c", `"./$0" app -hang; true`, name).waitForEvents("app up").sendSIGTERM().assertExitStatus(137).assertSignals("app", "TERM")
	b.waitForStderr(regexp.QuoteMeta(`sent SIGKILL to a) Z 1\n\x1b[2Jb (pid`))
}
