package spawn

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"curfew/internal/goruntime"
	"curfew/internal/procfs"
	"curfew/internal/shell"
	"curfew/signals"
)

// helperName is the name under which curfew runs between fork and exec, where Go can run no code.
// It is needed to ignore or block signals, and to put the command's own pid in systemd's variables.
const helperName = "curfew-exec-helper"

func (s *Spec) needsHelper() bool {
	pid := strconv.Itoa(os.Getpid())
	needsOwnPID := slices.Contains(s.Env, "LISTEN_PID="+pid) || (s.SameSession && slices.Contains(s.Env, "WATCHDOG_PID="+pid))
	return (needsOwnPID || s.IgnoredSignals|s.BlockedSignals != 0) && procfs.IsMounted()
}

// ExecIfHelper returns nil unless args[0] is helperName. In that case it executes the command,
// and returns only on failure.
func ExecIfHelper(args []string) (failure *StartError) {
	if len(args) < 4 || args[0] != helperName {
		return nil
	}
	s := Spec{Args: args[3:]}
	ignoredText, blockedText, _ := strings.Cut(args[1], " ")
	ignored, _ := strconv.ParseUint(ignoredText, 16, 64) // forkExec wrote both.
	blocked, _ := strconv.ParseUint(blockedText, 16, 64)
	for sig := syscall.Signal(1); sig <= signals.Max; sig++ {
		if signals.Set(ignored).Has(sig) {
			signals.SwapAction(sig, &signals.IgnoreAction)
		}
	}
	for _, entry := range goruntime.Environ() {
		switch name, value, _ := strings.Cut(entry, "="); {
		case (name == "LISTEN_PID" || name == "WATCHDOG_PID") && value == strconv.Itoa(os.Getppid()):
			entry = name + "=" + strconv.Itoa(os.Getpid())
		case name == "LISTEN_PIDFDID":
			entry = name + "=" + strconv.FormatUint(getPIDFDInode(), 10)
		}
		s.Env = append(s.Env, entry)
	}
	signals.WithMask(signals.Set(blocked), func() { failure = s.exec(args[2]) })
	return failure
}

// getPIDFDInode returns the number by which systemd identifies this process. systemd uses it
// only on a kernel that has pidfds, so the calls succeed.
func getPIDFDInode() uint64 {
	var info unix.Stat_t
	fd, _ := unix.PidfdOpen(os.Getpid(), 0) // It is closed on exec.
	_ = unix.Fstat(fd, &info)
	return info.Ino
}

// exec replaces this process with file, and returns only on failure.
func (s *Spec) exec(file string) *StartError {
	err := syscall.Exec(file, s.Args, s.Env)
	if err == unix.ENOEXEC && !isBinary(file) {
		err = syscall.Exec(shell.Path, append([]string{shell.Path, file}, s.Args[1:]...), s.Env)
	}
	return s.diagnoseExecError(file, err)
}
