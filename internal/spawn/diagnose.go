package spawn

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"syscall"

	"curfew/internal/procfs"
	"curfew/internal/shell"

	"golang.org/x/sys/unix"
)

// The exit statuses of a command that did not start, as in a shell.
const (
	statusNotExecutable = 126
	StatusNotFound      = 127
)

func readFileHeader(file string) []byte { return procfs.ReadFileHeader(file, 4096) }

// isBinary distinguishes a binary that failed with ENOEXEC from a script without a #! line.
func isBinary(file string) bool {
	line, _, _ := bytes.Cut(readFileHeader(file), []byte("\n"))
	return bytes.Contains(line, []byte{0}) || bytes.HasPrefix(line, []byte("\x7fELF"))
}

func (s *Spec) newNotFoundError() *StartError {
	name := s.Args[0]
	reason := "no such file. Check the path."
	switch {
	case s.Dir != "" && procfs.GetFileType(s.Dir) != unix.S_IFDIR:
		return s.newMissingDirError()
	case name == shell.Path:
		reason = "there is no shell here. Write the command as a list, which needs none."
	case strings.Contains(name, " "):
		reason = "not found. Give the program and each argument as a word of its own."
	case !strings.Contains(name, "/"):
		reason = fmt.Sprintf("not found in PATH (%s). Install it or give its path.", s.getSearchPath())
	}
	return &StartError{Reason: fmt.Sprintf("cannot run %q: %s", name, reason), Status: StatusNotFound}
}

func (s *Spec) newMissingDirError() *StartError {
	return &StartError{Reason: fmt.Sprintf("cannot enter %q: no such directory. Create it or change dir.", s.Dir), Status: statusNotExecutable}
}

// diagnoseExecError explains why execve failed with err for a file that exists. ENOENT then refers
// to its interpreter or dynamic loader.
func (s *Spec) diagnoseExecError(file string, err error) *StartError {
	if s.Dir != "" && procfs.GetFileType(s.Dir) != unix.S_IFDIR {
		return s.newMissingDirError()
	}
	var info unix.Stat_t
	_ = unix.Stat(s.resolvePath(file), &info) // On failure, info.Mode is 0.
	header := readFileHeader(s.resolvePath(file))
	line, _, _ := strings.Cut(string(header), "\n")
	interpreter, isScript := strings.CutPrefix(line, "#!")
	interpreter, _, _ = strings.Cut(strings.TrimSpace(interpreter), " ")

	failure := NewStartError(err)
	switch {
	case err == unix.ENOENT:
		failure.Status = StatusNotFound
		switch {
		case isScript && strings.HasSuffix(line, "\r"):
			failure.Reason = "its #! line ends in CRLF. Save it with LF line endings."
		case isScript:
			failure.Reason = fmt.Sprintf("its interpreter %q is missing. Install it or change the #! line.", interpreter)
		case !isBinary(s.resolvePath(file)):
			failure.Reason = "it has no #! line, and there is no " + shell.Path + " to run it."
		default:
			failure.Reason = "its dynamic loader " + findELFInterpreter(header) + "is missing. Build it for this image's C library, or statically."
		}
	case err == unix.ENOEXEC:
		failure.Reason = "it is not a program for this machine's architecture (linux/" + runtime.GOARCH + "). Build it for that."
	case err == unix.EPERM && s.User != nil:
		failure.Reason = "curfew may not change user. Keep the capabilities SETUID and SETGID, or drop user."
	case err != unix.EACCES:
	case info.Mode&unix.S_IFMT == unix.S_IFDIR:
		failure.Reason = "it is a directory. Name a program."
	case info.Mode != 0 && info.Mode&0o111 == 0:
		failure.Reason = "it has no execute bit. Run chmod +x on it."
	default:
		failure.Reason = "permission denied. Check its mode, its interpreter, its parent directories, and for a noexec mount."
	}
	failure.Reason = fmt.Sprintf("cannot run %q: %s", file, failure.Reason)
	return failure
}

// NewStartError wraps an error that occurred while starting a command.
func NewStartError(err error) *StartError {
	errno, _ := errors.AsType[unix.Errno](err)
	isResourceError := errno == unix.EAGAIN || errno == unix.ENOMEM || errno == unix.EMFILE || errno == unix.ENFILE
	return &StartError{Reason: err.Error(), Status: statusNotExecutable, Transient: isResourceError}
}

// findELFInterpreter returns the quoted path of the dynamic loader in header, followed by a space,
// or "".
func findELFInterpreter(header []byte) string {
	for text := range bytes.SplitSeq(header, []byte{0}) {
		if bytes.HasPrefix(text, []byte("/")) && bytes.Contains(text, []byte("/ld")) {
			return fmt.Sprintf("%q ", text)
		}
	}
	return ""
}

// Check returns an error if the command is missing or not executable. It does not run it.
func (s *Spec) Check() error {
	files := s.lookPathAll()
	if len(files) == 0 {
		return s.newNotFoundError()
	}
	for _, file := range files {
		if procfs.GetFileType(s.resolvePath(file)) == unix.S_IFREG && syscall.Access(s.resolvePath(file), unix.X_OK) == nil {
			return s.CheckLineEndings()
		}
	}
	return s.diagnoseExecError(files[0], unix.EACCES)
}

// CheckLineEndings returns an error if the command is a script with CRLF line endings. Under env or
// a shell such a script starts, and then fails without naming the cause.
func (s *Spec) CheckLineEndings() error {
	files := s.lookPathAll()
	if len(files) == 0 {
		return nil
	}
	line, _, _ := bytes.Cut(readFileHeader(s.resolvePath(files[0])), []byte("\n"))
	if bytes.HasPrefix(line, []byte("#!")) && bytes.HasSuffix(line, []byte("\r")) {
		return s.diagnoseExecError(files[0], unix.ENOENT)
	}
	return nil
}
