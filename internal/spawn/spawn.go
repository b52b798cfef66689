// Package spawn starts processes with fork and exec, and diagnoses their failure to start.
package spawn

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"curfew/internal/procfs"
	"curfew/internal/shell"
	"curfew/signals"

	"golang.org/x/sys/unix"
)

// defaultPath is searched when there is no PATH.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Spec describes a process to start.
type Spec struct {
	Args  []string
	Env   []string
	Dir   string
	User  *User // nil keeps curfew's.
	Stdio [3]int
	Tag   procfs.Tag
	Umask *int // nil keeps curfew's.

	IgnoredSignals, BlockedSignals signals.Set

	// By default the process starts a new session. With SameSession it starts only a process group, and
	// Foreground makes that the foreground group of the file descriptor Terminal.
	SameSession bool
	Foreground  bool
	Terminal    int
}

// StartError describes why a command did not start.
type StartError struct {
	Reason    string
	Status    int
	Transient bool // A resource is exhausted, so a retry may succeed.
}

func (e *StartError) Error() string { return e.Reason }

// Start runs the command as execvp(3) would. The caller
// must reap it. An error is a *StartError. Only one goroutine may spawn processes
// and read /proc snapshots.
func (s *Spec) Start() (pid int, err error) {
	defer s.Tag.ApplyToSelf()()
	if s.User != nil {
		defer procfs.SaveDumpableFlag()() // The child changes user while it shares curfew's memory.
	}
	if s.Umask != nil {
		defer unix.Umask(unix.Umask(*s.Umask))
	}
	var failure error
	for _, file := range s.lookPathAll() {
		pid, err := s.forkExec(file, s.Args)
		if err == unix.ENOEXEC && !isBinary(s.resolvePath(file)) {
			pid, err = s.forkExec(shell.Path, append([]string{shell.Path, file}, s.Args[1:]...))
		}
		if err == nil {
			return pid, nil
		}
		if failure == nil {
			failure = s.diagnoseExecError(file, err)
		}
		if err != unix.EACCES && err != unix.ENOENT {
			break
		}
	}
	if failure == nil {
		failure = s.newNotFoundError()
	}
	return 0, failure
}

// lookPathAll returns the existing files that the command's name resolves to, in
// the order of its PATH.
func (s *Spec) lookPathAll() (files []string) {
	name := s.Args[0]
	directories := []string{""}
	if !strings.Contains(name, "/") {
		directories = strings.Split(s.getSearchPath(), ":")
	}
	for _, directory := range directories {
		file := name
		if directory != "" {
			file = directory + "/" + name
		}
		// A name with a slash is tried even if curfew cannot access it: execve reports the cause.
		if err := syscall.Access(s.resolvePath(file), unix.F_OK); name != "" && (err == nil || (err != unix.ENOENT && directory == "")) {
			files = append(files, file)
		}
	}
	return files
}

func (s *Spec) getSearchPath() string {

	for _, entry := range s.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			return value
		}
	}
	return defaultPath
}

// resolvePath converts file, which may be relative to s.Dir, to a path that is valid for curfew.
func (s *Spec) resolvePath(file string) string {
	if s.Dir == "" || strings.HasPrefix(file, "/") {
		return file
	}
	return s.Dir + "/" + file
}

func (s *Spec) forkExec(file string, args []string) (pid int, err error) {
	attributes := &syscall.SysProcAttr{Setsid: !s.SameSession, Setpgid: s.SameSession, Foreground: s.Foreground, Ctty: s.Terminal}
	if os.Getpid() != 1 {
		// This fires when the spawning thread ends. A Go thread ends only under a
		// goroutine that exits while locked to it, and curfew has none.
		attributes.Pdeathsig = unix.SIGTERM
	}
	if s.User != nil {
		attributes.Credential = &s.User.Credential
	}
	if s.needsHelper() {
		args = append([]string{helperName, fmt.Sprintf("%x %x", s.IgnoredSignals, s.BlockedSignals), file}, args...)
		file = "/proc/self/exe"
	}
	stdio := []uintptr{uintptr(s.Stdio[0]), uintptr(s.Stdio[1]), uintptr(s.Stdio[2])}
	signals.WithMask(0, func() {
		procfs.RegisterSpawningThread()
		pid, err = syscall.ForkExec(file, args, &syscall.ProcAttr{Dir: s.Dir, Env: s.Env, Files: stdio, Sys: attributes})
	})
	return pid, err
}
