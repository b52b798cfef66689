package tty

import (
	"strconv"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// OpenPTY opens a pty that has output processing disabled and is not a controlling terminal.
func OpenPTY() (master, slave int, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	if master, err = unix.Open("/dev/ptmx", flags, 0); err != nil {
		return 0, 0, err
	}
	_ = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0) // On failure, opening the slave fails.
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err == nil {
		slave, err = unix.Open("/dev/pts/"+strconv.Itoa(int(number)), flags, 0)
	}
	if err != nil {
		_ = unix.Close(master) // The earlier error is the one to report.
		return 0, 0, err
	}
	if mode, err := unix.IoctlGetTermios(slave, unix.TCGETS); err == nil {
		mode.Oflag &^= unix.OPOST
		_ = unix.IoctlSetTermios(slave, unix.TCSETS, mode) // The pty is usable with OPOST too.
	}
	return master, slave, nil
}

// SyncInput waits until the kernel has processed what was written to master, which it does
// asynchronously. poll(2) on the slave waits for that before it reports that there is no input.
func SyncInput(master int) {
	slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno == 0 {
		defer unix.Close(int(slave))
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(slave), Events: unix.POLLIN}}, 0) // Only its wait is needed.
	}
}

// GetWindowSize returns the size of a terminal less margin columns, or a default if fd is not one.
func GetWindowSize(fd, margin int) *unix.Winsize {
	size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ)
	if err != nil {
		return &unix.Winsize{Row: 24, Col: 80}
	}
	if int(size.Col) > 2*margin {
		size.Col -= uint16(margin)
	}
	return size
}

// MakeRaw passes every key on fd through, and keeps the translation of newlines, which a pty from
// OpenPTY lacks.
func MakeRaw(fd int) (restore func(), err error) {
	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	if mode, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
		mode.Oflag |= unix.OPOST | unix.ONLCR
		_ = unix.IoctlSetTermios(fd, unix.TCSETS, mode) // The terminal is usable without it.
	}
	return func() { _ = term.Restore(fd, state) }, nil // It fails only after a hangup.
}
