// Package integration tests the built binary from outside: as PID 1 of a
// namespace, under a parent, on a terminal and in Docker.
package integration

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"curfew/integration/harness"
	"curfew/internal/procfs"
	"curfew/internal/spawn"
)

// waitTimeout bounds every wait. Its default is far above what any event needs.
var waitTimeout time.Duration

var binDirectory, repositoryRoot string

func TestMain(m *testing.M) {
	flag.DurationVar(&waitTimeout, "wait-timeout", 90*time.Second, "the longest wait for an event")
	flag.Set("test.parallel", "16") // The tests mostly wait.
	var err error
	if binDirectory, err = harness.BuildBinaries(); err != nil {
		log.Fatal(err)
	}
	repositoryRoot = harness.FindRepositoryRoot()
	code := m.Run()
	removeImage()
	os.RemoveAll(binDirectory)
	os.Exit(code)
}

// skipOrFail skips a test that cannot run here, or fails it if TEST_CURFEW_STRICT is set.
func skipOrFail(t *testing.T, description string) {
	t.Helper()
	if os.Getenv("TEST_CURFEW_STRICT") != "" {
		t.Fatal("needs " + description)
	}
	t.Skip("needs " + description)
}

const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func requirePrograms(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if (&spawn.Spec{Args: []string{program}}).Check() != nil {
			skipOrFail(t, program)
		}
	}
}

func requireRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		skipOrFail(t, "root")
	}
}

var canCreateNamespaces = sync.OnceValue(func() bool {
	cmd := exec.Command(filepath.Join(binDirectory, "nsinit"), "true")
	cmd.SysProcAttr = harness.NewNamespaceAttributes()
	return cmd.Run() == nil
})

// Values of sandbox.depth: the number of curfew's ancestors in its PID namespace.
const (
	asPID1     = 0
	underInit  = 1 // As with docker run --init.
	underShell = 2 // As when run from a shell.
)

// sandbox is a temporary directory and one command that runs in it, in new namespaces. Its methods
// fail the test on error. Set the fields from dir to stderr before starting the command.
type sandbox struct {
	*testing.T
	dir            string
	depth          int
	env            []string
	flags          []string // For nsinit.
	maxProcesses   int      // If set, the test is skipped unless the limit can be enforced.
	stdin          *os.File
	extraFiles     []*os.File
	stdout, stderr *os.File // The files "stdout" and "stderr" if nil.

	cmd    *exec.Cmd
	exited chan struct{}
	cgroup string
}

func newSandbox(t *testing.T) *sandbox {
	t.Helper()
	dir, err := harness.CreateWorkDir(binDirectory)
	b := &sandbox{T: t, dir: dir}
	b.requireNoError(err)
	t.Cleanup(func() {
		if t.Failed() {
			for _, name := range []string{"events", "stderr", "stdout"} {
				text := b.readFile(name)
				t.Logf("--- %s\n%s", name, text[max(0, len(text)-4000):])
			}
		}
		os.RemoveAll(dir)
	})
	return b
}

// newParallelSandbox marks the test as parallel and returns a sandbox.
func newParallelSandbox(t *testing.T) *sandbox {
	t.Parallel()
	return newSandbox(t)
}

func (b *sandbox) requireNoError(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *sandbox) getPath(name string) string { return filepath.Join(b.dir, name) }

func (b *sandbox) writeFile(name, text string) {
	b.Helper()
	b.requireNoError(harness.WriteExecutable(b.getPath(name), text))
}

func (b *sandbox) readFile(name string) string {
	data, _ := os.ReadFile(b.getPath(name))
	return string(data)
}

func (b *sandbox) createFile(name string) *os.File {
	file, err := os.OpenFile(b.getPath(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	b.requireNoError(err)
	b.Cleanup(func() { file.Close() })
	return file
}

func (b *sandbox) getEnvironment() []string {
	// Of two entries with one name, os/exec keeps the later.
	return append([]string{"PATH=" + binDirectory + ":" + searchPath, "HOME=/root", "TERM=xterm", "GORACE=halt_on_error=1 atexit_sleep_ms=0"}, b.env...)
}

// startCurfew runs curfew with these arguments.
func (b *sandbox) startCurfew(args ...string) *sandbox {
	b.Helper()
	return b.startCommand(append([]string{"curfew"}, args...)...)
}

// startWithConfig runs curfew on this config.
func (b *sandbox) startWithConfig(text string, args ...string) *sandbox {
	b.Helper()
	b.writeFile("curfew.toml", text)
	return b.startCurfew(append([]string{"-c", "curfew.toml"}, args...)...)
}

// startCommand runs any command in new namespaces.
func (b *sandbox) startCommand(command ...string) *sandbox {
	b.Helper()
	if !canCreateNamespaces() {
		skipOrFail(b.T, "root or unprivileged user namespaces")
	}
	flags := append([]string{"-depth", strconv.Itoa(b.depth)}, b.flags...)
	if cgroup, remove, err := harness.LimitProcesses(cmp.Or(b.maxProcesses, 1000)); err == nil {
		b.Cleanup(remove)
		b.cgroup = cgroup
		flags = append(flags, "-cgroup", cgroup)
	} else if b.maxProcesses != 0 {
		skipOrFail(b.T, "a pids cgroup")
	}
	cmd := exec.Command(filepath.Join(binDirectory, "nsinit"), append(flags, command...)...)
	cmd.SysProcAttr = harness.NewNamespaceAttributes()
	cmd.Env = b.getEnvironment()
	cmd.ExtraFiles = b.extraFiles
	if !slices.Contains(b.flags, "-terminal") || b.depth > 0 {
		cmd.SysProcAttr.Setsid = true // Detach from the test runner's terminal.
	}
	return b.spawnProcess(cmd)
}

func (b *sandbox) spawnProcess(cmd *exec.Cmd) *sandbox {
	b.Helper()
	if b.stdin != nil {
		cmd.Stdin = b.stdin
	}
	cmd.Dir = b.dir
	cmd.Stdout = cmp.Or(b.stdout, b.createFile("stdout"))
	cmd.Stderr = cmp.Or(b.stderr, b.createFile("stderr"))
	b.requireNoError(cmd.Start())
	exited := make(chan struct{})
	b.cmd = cmd
	b.exited = exited
	go func() {
		cmd.Wait()
		close(exited)
	}()
	b.Cleanup(func() {
		cmd.Process.Kill()
		<-exited
	})
	return b
}

// listProcesses returns the sandbox's processes with their host PIDs, parents first.
func (b *sandbox) listProcesses() []*procfs.Process {
	snapshot := procfs.NewSnapshot()
	root := snapshot.GetProcess(b.cmd.Process.Pid)
	if root == nil {
		return nil
	}
	procfs.LoadDescendants(snapshot, []*procfs.Process{root})
	return slices.Collect(procfs.Walk([]*procfs.Process{root}))
}

// findProcess waits for a process whose command line starts with argvPrefix.
func (b *sandbox) findProcess(argvPrefix ...string) (found *procfs.Process) {
	b.Helper()
	b.waitUntil(fmt.Sprint("the process ", argvPrefix), func() bool {
		for _, p := range b.listProcesses() {
			if args := p.Args(); len(args) >= len(argvPrefix) && filepath.Base(args[0]) == argvPrefix[0] && slices.Equal(args[1:len(argvPrefix)], argvPrefix[1:]) {
				found = p
				return true
			}
		}
		return false
	})
	return found
}

// getCommandPID returns the host PID of the started command.
func (b *sandbox) getCommandPID() (pid int) {
	b.waitUntil("the command", func() bool {
		list := b.listProcesses()
		if len(list) > b.depth {
			pid = list[0].PID
			for p, depth := list[0], 0; depth < b.depth && len(p.Children) > 0; depth++ {
				p = p.Children[0]
				pid = p.PID
			}
		}
		return pid != 0
	})
	return pid
}

func (b *sandbox) sendSignal(sig syscall.Signal) *sandbox {
	b.Helper()
	b.requireNoError(syscall.Kill(b.getCommandPID(), sig))
	return b
}

func (b *sandbox) sendSIGTERM() *sandbox {
	b.Helper()
	return b.sendSignal(syscall.SIGTERM)
}

func (b *sandbox) hasExited() bool {
	select {
	case <-b.exited:
		return true
	default:
		return false
	}
}

// waitUntil polls condition, and fails the test if the command exits or waitTimeout expires first.
func (b *sandbox) waitUntil(description string, condition func() bool) {
	b.Helper()
	for deadline, interval := time.Now().Add(waitTimeout), time.Millisecond; ; interval = min(2*interval, 20*time.Millisecond) {
		finished := b.hasExited() || time.Now().After(deadline)
		if condition() {
			return
		} else if finished {
			b.Fatalf("timed out waiting for %s (exited: %v)", description, b.hasExited())
		}
		time.Sleep(interval)
	}
}

func (b *sandbox) readEvents() []string {
	return strings.Split(strings.TrimSpace(b.readFile("events")), "\n")
}

func (b *sandbox) countEvents(event string) (n int) {
	for _, other := range b.readEvents() {
		if other == event {
			n++
		}
	}
	return n
}

func (b *sandbox) waitForEvents(events ...string) *sandbox {
	b.Helper()
	for _, event := range events {
		b.waitForEventCount(event, 1)
	}
	return b
}

func (b *sandbox) waitForEventCount(event string, n int) *sandbox {
	b.Helper()
	b.waitUntil(fmt.Sprintf("%q %d times", event, n), func() bool { return b.countEvents(event) >= n })
	return b
}

// waitForFileMatch waits until a file matches each regular expression.
func (b *sandbox) waitForFileMatch(file string, patterns ...string) *sandbox {
	b.Helper()
	for _, pattern := range patterns {
		re := regexp.MustCompile("(?m)" + pattern)
		b.waitUntil(fmt.Sprintf("%q in %s", pattern, file), func() bool { return re.MatchString(b.readFile(file)) })
	}
	return b
}

// waitForStderr waits for lines on standard error.
func (b *sandbox) waitForStderr(patterns ...string) *sandbox {
	b.Helper()
	return b.waitForFileMatch("stderr", patterns...)
}

func (b *sandbox) waitForStdout(patterns ...string) *sandbox {
	b.Helper()
	return b.waitForFileMatch("stdout", patterns...)
}

func (b *sandbox) assertStderrExcludes(pattern string) *sandbox {
	b.Helper()
	if found := regexp.MustCompile("(?m)" + pattern).FindString(b.readFile("stderr")); found != "" {
		b.Errorf("stderr contains %q", found)
	}
	return b
}

// waitForExit returns the exit status, and checks that no process outlived curfew.
func (b *sandbox) waitForExit() int {
	b.Helper()
	select {
	case <-b.exited:
	case <-time.After(waitTimeout):
		b.Fatalf("did not exit; running: %v", b.listProcesses())
	}
	if strings.Contains(b.readFile("events"), "left behind") {
		b.Error("processes were left behind")
	}
	if status := b.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return b.cmd.ProcessState.ExitCode()
}

func (b *sandbox) assertExitStatus(expected int) *sandbox {
	b.Helper()
	if actual := b.waitForExit(); actual != expected {
		b.Errorf("exit status %d, expected %d", actual, expected)
	}
	return b
}

func (b *sandbox) assertEventOrder(events ...string) *sandbox {
	b.Helper()
	if !harness.IsInOrder(b.readEvents(), events) {
		b.Errorf("expected once each and in order: %q", events)
	}
	return b
}

func (b *sandbox) assertNoEvents(events ...string) *sandbox {
	b.Helper()
	for _, event := range events {
		if b.countEvents(event) > 0 {
			b.Errorf("unexpected event %q", event)
		}
	}
	return b
}

// assertSignals checks every signal that app has received.
func (b *sandbox) assertSignals(app, signals string) *sandbox {
	b.Helper()
	if actual := harness.ListReceivedSignals(b.readEvents(), app); actual != signals {
		b.Errorf("%s got %q, expected %q", app, actual, signals)
	}
	return b
}

// unblockApp creates the file that an app or a job waits for before it exits.
func (b *sandbox) unblockApp(app string) *sandbox {
	b.writeFile(app+".go", "")
	return b
}

// commandResult is the exit status and output of a completed command.
type commandResult struct {
	*testing.T
	status int
	output string // Both streams.
}

func (b *sandbox) runToCompletion(cmd *exec.Cmd, input io.Reader) commandResult {
	b.Helper()
	var output bytes.Buffer
	cmd.Stdin = input
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.WaitDelay = time.Second
	b.requireNoError(cmd.Start())
	defer time.AfterFunc(3*waitTimeout, func() { cmd.Process.Kill() }).Stop()
	cmd.Wait()
	return commandResult{b.T, cmd.ProcessState.ExitCode(), output.String()}
}

// runOnHost runs a short command in the sandbox's directory, with no namespaces.
func (b *sandbox) runOnHost(command ...string) commandResult {
	b.Helper()
	cmd := exec.Command("env", command...)
	cmd.Dir = b.dir
	cmd.Env = b.getEnvironment()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return b.runToCompletion(cmd, nil)
}

// newNsenterCommand returns a command that runs in the sandbox's namespaces, as with docker exec.
func (b *sandbox) newNsenterCommand(command ...string) *exec.Cmd {
	b.Helper()
	requirePrograms(b.T, "nsenter")
	args := []string{"-t", strconv.Itoa(b.cmd.Process.Pid), "-p", "-m", "-n", "--wd=" + b.dir}
	if os.Geteuid() != 0 {
		args = append(args, "-U", "--preserve-credentials")
	}
	cmd := exec.Command("nsenter", append(args, command...)...)
	cmd.Env = append(b.getEnvironment(), "PWD="+b.dir) // getcwd fails for a directory that was opened in another mount namespace.
	return cmd
}

func (b *sandbox) runInSandbox(command ...string) commandResult {
	b.Helper()
	return b.runToCompletion(b.newNsenterCommand(command...), nil)
}

// runControlCommand runs a subcommand against the running curfew.
func (b *sandbox) runControlCommand(args ...string) commandResult {
	b.Helper()
	return b.runInSandbox(append([]string{"curfew"}, args...)...)
}

// assertResult checks the status, and that the output matches each regular expression.
func (r commandResult) assertResult(status int, patterns ...string) commandResult {
	r.Helper()
	if r.status != status {
		r.Errorf("status %d, expected %d; output:\n%s", r.status, status, r.output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(r.output) {
			r.Errorf("no %q in:\n%s", pattern, r.output)
		}
	}
	return r
}

// formatChildTOML returns the TOML of a child that runs app under its own name.
func formatChildTOML(name, appFlags string, keys ...string) string {
	args := `"` + strings.Join(append([]string{"./app", name}, strings.Fields(appFlags)...), `", "`) + `"`
	return fmt.Sprintf("\n[[child]]\nname = %q\ncommand = [%s]\n%s\n", name, args, strings.Join(keys, "\n"))
}

// formatShellChildTOML returns the TOML of a child that runs a shell string.
func formatShellChildTOML(name, script string, keys ...string) string {
	return fmt.Sprintf("\n[[child]]\nname = %q\ncommand = '''%s '''\n%s\n", name, script, strings.Join(keys, "\n"))
}
