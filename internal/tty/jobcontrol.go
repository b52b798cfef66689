// Package tty implements job control on the controlling terminal, and allocates ptys.
package tty

import (
	"os"
	"syscall"

	"curfew/signals"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Terminal is the controlling terminal. All methods accept a nil receiver, which means that there
// is none.
type Terminal struct {
	fd                    int
	foregroundTransferred bool // The command's group is, or was left as, the foreground.
	size                  unix.Winsize
}

// OpenControlling returns curfew's controlling terminal, or nil.
func OpenControlling() *Terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	for stdioFD := 0; err == unix.ENOENT && stdioFD <= 2; stdioFD++ {
		if _, ioctlErr := getForegroundGroup(stdioFD); ioctlErr == nil {
			fd, err = unix.FcntlInt(uintptr(stdioFD), unix.F_DUPFD_CLOEXEC, 3)
		}
	}
	if err != nil {
		return nil
	}
	t := &Terminal{fd: fd}
	t.UpdateSize()
	return t
}

// IsTerminal reports whether fd is a terminal.
func IsTerminal(fd int) bool { return term.IsTerminal(fd) }

// SupportsColor reports whether output to fd should have color.
func SupportsColor(fd int) bool {
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && IsTerminal(fd)
}

func getForegroundGroup(fd int) (int, error) {
	group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
	return int(group), err
}

// IsInForeground reports whether curfew is in the terminal's foreground process group.
func (t *Terminal) IsInForeground() bool {
	if t == nil {
		return false
	}
	group, err := getForegroundGroup(t.fd)
	return err == nil && group == unix.Getpgrp()
}

// HasHungUp reports whether there was a terminal and it has been disconnected.
func (t *Terminal) HasHungUp() bool {
	if t == nil {
		return false
	}
	_, err := getForegroundGroup(t.fd)
	return err != nil
}

// UpdateSize reports whether the window's size has changed since the last call.
func (t *Terminal) UpdateSize() bool {
	if t == nil {
		return false
	}
	size, err := unix.IoctlGetWinsize(t.fd, unix.TIOCGWINSZ)
	if err != nil || *size == t.size {
		return false
	}
	t.size = *size
	return true
}

// ConfigureForeground reports whether the next spawn should become the foreground process group
// of the terminal fd, and records the transfer. In a pipeline or a script's background job, other
// processes share curfew's group, so there the command gets the terminal only on its first access.
func (t *Terminal) ConfigureForeground() (fd int, ok bool) {
	if !t.IsInForeground() || unix.Getpgrp() <= 0 || !IsTerminal(0) || isPipe(1) || isPipe(2) {
		return 0, false
	}
	t.foregroundTransferred = true
	return t.fd, true
}

func isPipe(fd int) bool {
	var info unix.Stat_t
	_ = unix.Fstat(fd, &info) // On failure, info.Mode is 0.
	return info.Mode&unix.S_IFMT == unix.S_IFIFO || info.Mode&unix.S_IFMT == unix.S_IFSOCK
}

// SetForegroundGroup makes group the foreground process group. It returns false if curfew is not in
// the foreground.
func (t *Terminal) SetForegroundGroup(group int) bool {
	if !t.IsInForeground() {
		return false
	}
	t.foregroundTransferred = true
	t.setForeground(group)
	return true
}

// RestoreForeground undoes ConfigureForeground and SetForegroundGroup, and reports whether the
// foreground had been transferred.
func (t *Terminal) RestoreForeground() bool {
	if t == nil || !t.foregroundTransferred {
		return false
	}
	t.foregroundTransferred = false
	t.setForeground(unix.Getpgrp())
	return true
}

func (t *Terminal) setForeground(group int) {
	// The ioctl fails if the group has exited or the terminal has hung up; neither needs handling.
	WithTTYSignalsBlocked(func() { _ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) })
}

// WithTTYSignalsBlocked runs f, which may access the terminal from a background process group. With
// SIGTTOU caught but not blocked, the system call would restart indefinitely.
func WithTTYSignalsBlocked(f func()) {
	signals.WithBlocked(signals.NewSet(unix.SIGTTOU, unix.SIGTTIN), f)
}

// Suspend stops curfew with the default action of sig, and returns after SIGCONT. The kernel
// discards sig for PID 1 and for an orphaned process group.
func Suspend(sig syscall.Signal) {
	previousAction := signals.SwapAction(sig, &signals.Action{})
	signals.WithUnblocked(signals.NewSet(sig), func() { _ = unix.Tgkill(os.Getpid(), unix.Gettid(), sig) }) // The target is this thread.
	signals.SwapAction(sig, &previousAction)
}
