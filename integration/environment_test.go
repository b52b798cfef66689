package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestEnvironmentPrecedence(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("conf/top.env", "A=file\nB=file\nC=file\nD=file\nE=file\nWHO=${B}-${A}\n")
	b.writeFile("conf/sub/child.env", "D=child-file\nE=child-file\nPATH=$PATH:/extra\n")
	b.writeFile("conf/app.toml", `env_file = "top.env"
env = { C = "top", D = "top", E = "top" }
[[child]]
name = "a"
command = ["sh", "-c", "echo $A $B $C $D $E $WHO $${PATH##*:} $${PWD##*/} $0 $1 $2", "${A}", "${UNSET:-${ALSO_UNSET:-${E}}}", "$${A}"]
dir = "sub"
env_file = ["sub/child.env"]
env = { E = "child" }
`)
	b.env = []string{"B=own", "C=own", "D=own", "E=own"}
	b.startCurfew("-c", "conf/app.toml").assertExitStatus(0)
	assertEqual(t, "output", b.readFile("stdout"), "file own top child-file child own-file /extra sub file child ${A}\n")
}

func TestShellCommandIsNotExpanded(t *testing.T) {
	newParallelSandbox(t).startWithConfig(formatShellChildTOML("a", `X=late; echo "${X} ${#X}"`)).assertExitStatus(0).waitForStdout("^late 4$")
}

func TestJobCanPrepareAnEnvFile(t *testing.T) {
	b := newParallelSandbox(t).startWithConfig(formatShellChildTOML("secrets", "echo TOKEN=fresh >made.env", "once = true") + formatShellChildTOML("a", "echo $TOKEN", `env_file = "made.env"`))
	b.assertExitStatus(0).waitForStdout("^fresh$")
	newSandbox(t).startWithConfig(formatShellChildTOML("a", "true", `env_file = "absent.env"`)).assertExitStatus(126).waitForStderr("a: cannot read .*absent.env: no such file")
}

func TestOptionOverridesVariableOverridesFile(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("curfew.toml", "stop_timeout = 11"+formatShellChildTOML("a", "env | grep ^CURFEW_"))
	b.runOnHost("curfew", "plan").assertResult(0, "-t 11$")
	b.runOnHost("CURFEW_STOP_TIMEOUT=12", "curfew", "plan").assertResult(0, "-t 12$")
	b.runOnHost("CURFEW_STOP_TIMEOUT=12", "curfew", "plan", "--stop-timeout", "13s").assertResult(0, "-t 13$")
	// A config's children inherit none of the options, and a single command inherits all.
	b.runOnHost("CURFEW_GRACE=5", "CURFEW_LOG=prefix", "CURFEW_OTHER=x", "curfew", "-q").assertResult(0, `\Aa \| CURFEW_OTHER=x\n\z`)
	b.runOnHost("CURFEW_OK_EXIT=3", "curfew", "sh", "-c", "echo $CURFEW_OK_EXIT; exit 3").assertResult(0, "^3$")
}

func TestEnvFileOption(t *testing.T) {
	b := newParallelSandbox(t)
	requirePrograms(t, "bash")
	b.writeFile("a.env", "A=1")
	b.runOnHost("bash", "-c", "curfew --env-file a.env --env-file <(echo B=2) -- sh -c 'echo $A$B'").assertResult(0, "^12$")
}

func TestUser(t *testing.T) {
	t.Parallel()
	requireRoot(t)
	const show = "echo $(id -u) $(id -G) $HOME $USER"
	for user, expected := range map[string]string{
		"app":        "4000 4000 4001 /home/app app",
		"4000":       "4000 4000 4001 /home/app app",
		"app:extra":  "4000 4001 /home/app app",
		"5000":       "5000 0 / 5000",
		"5000:5001":  "5000 5001 / 5000",
		"nobody:app": "65534 4000 /nonexistent nobody",
	} {
		b := newSandbox(t)
		b.writeFile("passwd", "nobody:x:65534:65534::/nonexistent:/bin/false\n")
		b.writeFile("group", "app:x:4000:\nextra:x:4001:app\n")
		b.writeFile("curfew.toml", formatShellChildTOML("adduser", "echo app:x:4000:4000::/home/app:/bin/sh >>passwd", "once = true")+
			formatShellChildTOML("a", show+" >>events; exec ./app a", `user = "`+user+`"`, `pre_stop = "`+show+` >>events"`,
				`ready = { exec = "`+show+` >>events" }`))
		b.startCommand("sh", "-c", "mount --bind passwd /etc/passwd && mount --bind group /etc/group && exec curfew -c curfew.toml")
		b.waitForEvents("a up").waitForStderr("a ready").sendSIGTERM().assertExitStatus(0)
		assertEqual(t, "lines of command, probe and pre_stop for "+user, b.countEvents(expected), 3)
	}
	newSandbox(t).startCurfew("--user", "no-such-user", "true").assertExitStatus(126).waitForStderr(`no user "no-such-user"`)
	newSandbox(t).startCurfew("--user", "0:no-such-group", "true").assertExitStatus(126).waitForStderr(`no group "no-such-group"`)
}

func TestUserIsSkippedWhenNotRoot(t *testing.T) {
	b := newParallelSandbox(t)
	requireRoot(t)
	b.startCommand(append(asNobody, "curfew", "--user", "root", "id", "-u")...).assertExitStatus(0).waitForStdout("^65534$").waitForStderr(`\Acurfew: .* not as "root", since curfew is not root\n\z`)
}

var asNobody = []string{"setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"}

func TestAnotherUserCanOpenDevStdout(t *testing.T) {
	t.Parallel()
	requireRoot(t)
	for _, mode := range []string{"inherit", "prefix", "json"} {
		b := newSandbox(t)
		b.requireNoError(b.createFile("stdout").Chmod(0o600))
		b.startWithConfig(formatShellChildTOML("a", "echo out >/dev/stdout && echo err >/dev/stderr", `user = "nobody"`), "--log", mode).assertExitStatus(0).waitForStdout("out").waitForStderr("err")
		info, err := os.Stat(b.getPath("stdout"))
		b.requireNoError(err)
		assertEqual(t, "the file's mode", info.Mode(), 0o600)
	}
}

// Programs log through /proc/1/fd/1, which a change of user can close to them.
func TestPID1StaysOpenAfterAChangeOfUser(t *testing.T) {
	t.Parallel()
	c := newContainer(t)
	c.writeFile("curfew.toml", formatShellChildTOML("a", "true", "once = true", `user = "nobody"`)+formatShellChildTOML("b", "echo through >/proc/1/fd/1"))
	c.startContainer("", "curfew").assertExitStatus(0).waitForStdout("through")
}

func TestDefaultConfigLookup(t *testing.T) {
	b := newParallelSandbox(t)
	b.runOnHost("curfew").assertResult(2, "nothing to run: there is no curfew.toml, Procfile.dev or Procfile")
	for _, name := range []string{"Procfile", "Procfile.dev", "curfew.toml"} {
		text := "a: echo from " + name
		if filepath.Ext(name) == ".toml" {
			text = formatShellChildTOML("a", "echo from "+name)
		}
		b.writeFile(name, text)
		b.runOnHost("curfew").assertResult(0, "^curfew: using "+name+"$", "from "+name+"$")
	}
	requireRoot(t)
	b.requireNoError(os.Chown(b.getPath("curfew.toml"), 1234, 1234))
	b.runOnHost("curfew").assertResult(2, "curfew.toml belongs to user 1234.*curfew -c curfew.toml")
	b.runOnHost("curfew", "-c", "curfew.toml").assertResult(0)
}

func TestProcfile(t *testing.T) {
	t.Parallel()
	const procfile = `# Rails
web: echo $PS $PORT $SECRET ${PWD##*/} >>../events; cd ..; exec ./app web -drain-until-file

release: sleep 0.1; echo released >>../events
js:cd .. && echo $PS $PORT >>events && ./app js -read
`
	const dotenv = "export SECRET=pa$sw0rd$$x # generated\n"
	for name, save := range map[string]func(string) string{
		"plain":   func(text string) string { return text },
		"Windows": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			b := newParallelSandbox(t)
			b.writeFile("site/Procfile.dev", save(procfile))
			b.writeFile("site/.env", save(dotenv))
			b.startCurfew("-c", "site/Procfile.dev").waitForEvents("web up", "js up").sendSIGTERM().waitForEvents("web got TERM", "js done").unblockApp("web").assertExitStatus(0)
			b.assertEventOrder("released", "web.1 5000 pa$sw0rd$$x site").assertEventOrder("released", "js.1 5200").assertNoEvents("js eof").waitForStdout(`^web     \| web last line$`)
		})
	}
}

func TestProcfileOptions(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("Procfile", "a: ./app a\nb: echo $PORT $FROM >>events; ./app b -hang\n")
	b.writeFile(".env", "FROM=dotenv\nPORT=1\n")
	b.writeFile("other.env", "FROM=other\nPORT=3000\n")
	b.startCurfew("--only", "b", "--env-file", "other.env", "--grace", "2", "--stop-signal", "INT").waitForEvents("b up").sendSIGTERM().assertExitStatus(137)
	b.assertSignals("b", "INT").waitForEvents("3100 other").assertNoEvents("a up")
}

func TestAnyExitEndsAProcfile(t *testing.T) {
	b := newParallelSandbox(t)
	b.writeFile("Procfile", "a: ./app a\nb: ./app b -job\n")
	b.requireNoError(os.Mkdir(b.getPath(".env"), 0o755)) // A Python virtualenv.
	b.startCurfew().waitForEvents("a up").unblockApp("b").assertExitStatus(0).assertSignals("a", "TERM")
}

var goVariables = []string{"GODEBUG=tlsrsakex=1", "GOMEMLIMIT=plenty", "GOMAXPROCS=256", "GOGC=off", "GOTRACEBACK=crash"}

func TestGoVariablesAreTheChildrens(t *testing.T) {
	b := newParallelSandbox(t)
	requirePrograms(t, "make")
	b.maxProcesses = 50
	b.startCommand(slices.Concat([]string{"env"}, goVariables, []string{"curfew", "env"})...).assertExitStatus(0)
	assertGoVariables(t, b.readFile("stdout"))
}

func assertGoVariables(t *testing.T, environment string) {
	t.Helper()
	actual := slices.DeleteFunc(strings.Split(environment, "\n"), func(entry string) bool { return !strings.HasPrefix(entry, "GO") || strings.HasPrefix(entry, "GORACE") })
	assertEqual(t, "variables", fmt.Sprint(slices.Sorted(slices.Values(actual))), fmt.Sprint(slices.Sorted(slices.Values(goVariables))))
}

func TestGoVariablesOnArm64(t *testing.T) {
	requireStrictMode(t)
	b := newParallelSandbox(t)
	requirePrograms(t, "make", "qemu-aarch64-static")
	b.runInRepository("env", "GOARCH=arm64", "make", "-s", "build", "OUT="+b.getPath("curfew-arm64"))
	// qemu cannot emulate the fork that Go uses, so the config shows the values.
	b.writeFile("curfew.toml", "[[child]]\nname = 'is-${GOMAXPROCS}-${GOMEMLIMIT}'\ncommand = 'true'")
	b.runOnHost(slices.Concat(goVariables, []string{"qemu-aarch64-static", "curfew-arm64", "plan"})...).assertResult(0, "is-256-plenty")
}

func TestStopSignalEndsABlockedLoad(t *testing.T) {
	b := newParallelSandbox(t)
	b.requireNoError(syscall.Mkfifo(b.getPath("fifo"), 0o666))
	b.startCurfew("--env-file", "fifo", "true").waitUntil("its open of the FIFO", func() bool {
		writer, err := os.OpenFile(b.getPath("fifo"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
		b.Cleanup(func() { writer.Close() })
		return err == nil
	})
	b.sendSIGTERM().assertExitStatus(143).waitForStderr("got TERM while reading")
}

func TestChildsEnvFileMayNotBeATerminal(t *testing.T) {
	newParallelSandbox(t).startWithConfig(formatChildTOML("web", "", "env_file = '/dev/ptmx'")).assertExitStatus(126).waitForStderr("may not be a pipe or a device")
}

func TestJobWritesATopLevelEnvFile(t *testing.T) {
	b := newParallelSandbox(t)
	web := formatShellChildTOML("web", "echo got $TOKEN")
	b.startWithConfig("env_file = 'generated'" + formatChildTOML("db", "") + formatShellChildTOML("job", "echo TOKEN=abc >generated", "once = true") + web)
	b.assertExitStatus(0).waitForStdout("got abc")
	b.startWithConfig("env_file = 'absent'" + formatShellChildTOML("job", "true", "once = true") + web).assertExitStatus(126).waitForStderr("web: cannot read .*absent")
}
