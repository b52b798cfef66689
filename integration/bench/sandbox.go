package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"curfew/integration/harness"
	"curfew/internal/procfs"
)

const runTimeout = 60 * time.Second

// failure is the panic value that aborts a failed run. It is reported in place of a time.
type failure string

func panicOnError(err error) {
	if err != nil {
		panic(failure(err.Error()))
	}
}

// sandbox is one run: a directory, and namespaces in which a shell waits to exec the program under
// test, so that the setup is not timed.
type sandbox struct {
	dir          string
	cmd          *exec.Cmd
	startTrigger io.Writer
	output       *bufio.Reader // Both streams.
	startTime    time.Time
	cleanups     []func()
}

func newSandbox() *sandbox {
	dir, err := harness.CreateWorkDir(binDirectory)
	panicOnError(err)
	s := &sandbox{dir: dir, cleanups: []func(){func() { os.RemoveAll(dir) }}}
	panicOnError(unix.Mkfifo(s.getPath("hold"), 0o666)) // Reading it blocks indefinitely.
	s.openFile("hold")
	return s
}

func (s *sandbox) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func (s *sandbox) getPath(name string) string { return filepath.Join(s.dir, name) }

func (s *sandbox) openFile(name string) *os.File {
	file, err := os.OpenFile(s.getPath(name), os.O_RDWR, 0)
	panicOnError(err)
	s.cleanups = append(s.cleanups, func() { file.Close() })
	return file
}

func (s *sandbox) writeFile(name, text string) {
	panicOnError(harness.WriteExecutable(s.getPath(name), text))
}

func (s *sandbox) readFile(name string) string {
	data, _ := os.ReadFile(s.getPath(name))
	return string(data)
}

func (s *sandbox) readEvents() []string {
	return strings.Split(strings.TrimSpace(s.readFile("events")), "\n")
}

// startCommand runs a shell line as PID 1, with at most maxTasks processes and threads.
func (s *sandbox) startCommand(line string, maxTasks int) {
	cgroup, remove, err := harness.LimitProcesses(maxTasks)
	panicOnError(err)
	r, w, err := os.Pipe()
	panicOnError(err)
	s.cmd = exec.Command(filepath.Join(binDirectory, "nsinit"), "-cgroup", cgroup, "sh", "-c", "echo; read trigger; exec "+line)
	s.cmd.Dir = s.dir
	s.cmd.Stdout = w
	s.cmd.Stderr = w
	s.cmd.SysProcAttr = harness.NewNamespaceAttributes()
	s.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "PEBBLE=" + s.dir}
	s.cmd.SysProcAttr.Setsid = true
	s.startTrigger, err = s.cmd.StdinPipe()
	panicOnError(errors.Join(err, s.cmd.Start(), w.Close()))
	watchdog := time.AfterFunc(runTimeout, func() { s.cmd.Process.Kill() })
	s.cleanups = append(s.cleanups, func() {
		watchdog.Stop()
		s.cmd.Process.Kill()
		s.cmd.Wait()
		r.Close()
		remove()
	})
	s.output = bufio.NewReader(r)
	s.waitForLine("")
	time.Sleep(3 * time.Millisecond) // Until the setup has no runnable process.
	s.startTime = time.Now()
	io.WriteString(s.startTrigger, "\n")
}

func (s *sandbox) waitForLine(part string) (line string) {
	for {
		line, err := s.output.ReadString('\n')
		if err != nil {
			panic(failure("exited early"))
		} else if strings.Contains(line, part) {
			return line
		}
	}
}

// watchMarkerFiles makes the files mark/0 to mark/n-1, and returns a function that waits
// until each has been opened. This detects the start of a plain cat.
func (s *sandbox) watchMarkerFiles(n int) (waitForStart func()) {
	for i := range n {
		s.writeFile(fmt.Sprint("mark/", i), "")
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	panicOnError(err)
	_, err = unix.InotifyAddWatch(fd, s.getPath("mark"), unix.IN_OPEN)
	panicOnError(err)
	watch := os.NewFile(uintptr(fd), "")
	s.cleanups = append(s.cleanups, func() { watch.Close() })
	return func() {
		const eventSize = 2 * unix.SizeofInotifyEvent // With a name of under 16 bytes.
		watch.SetDeadline(time.Now().Add(runTimeout))
		if _, err := io.ReadFull(watch, make([]byte, n*eventSize)); err != nil {
			panic(failure("did not start"))
		}
	}
}

func (s *sandbox) waitForEvents(events ...string) {
	for _, event := range events {
		for !strings.Contains(s.readFile("events"), event+"\n") {
			if time.Since(s.startTime) > runTimeout {
				panic(failure("did not start"))
			}
			time.Sleep(time.Millisecond)
		}
	}
}

// timeShutdown returns the time from a stop signal until PID 1 has exited, which ends the namespace.
func (s *sandbox) timeShutdown(sig syscall.Signal) time.Duration {
	startTime := time.Now()
	panicOnError(s.cmd.Process.Signal(sig))
	s.waitForExit()
	return time.Since(startTime)
}

func (s *sandbox) waitForExit() {
	io.Copy(io.Discard, s.output)
	s.cmd.Wait()
}

func (s *sandbox) listProcesses() []*procfs.Process {
	snapshot := procfs.NewSnapshot()
	roots := []*procfs.Process{snapshot.GetProcess(s.cmd.Process.Pid)}
	procfs.LoadDescendants(snapshot, roots)
	return procfs.ListLive(roots)
}

// readSchedulerStats returns the CPU time and timeslice count of all threads of pid.
func readSchedulerStats(pid int) (cpuTime time.Duration, timesliceCount int) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, file := range files {
		data, _ := os.ReadFile(file)
		var runTime, waitTime, timeslices int
		fmt.Sscan(string(data), &runTime, &waitTime, &timeslices)
		cpuTime += time.Duration(runTime)
		timesliceCount += timeslices
	}
	return cpuTime, timesliceCount
}
