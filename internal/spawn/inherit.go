package spawn

import (
	"os"

	"curfew/internal/procfs"

	"golang.org/x/sys/unix"
)

// InheritedFDs holds the descriptors above 2 that curfew was started with.
type InheritedFDs []int

// CollectInheritedFDs finds the inherited file descriptors and sets FD_CLOEXEC on them.
// WithInheritance clears it for one spawn.
func CollectInheritedFDs() (fds InheritedFDs) {
	var candidates []int
	if procfs.IsMounted() {
		candidates = procfs.ListOwnFDs()
	} else {
		for fd := range 1024 {
			candidates = append(candidates, fd)
		}
	}
	for _, fd := range candidates {
		if fd > 2 {
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
				unix.CloseOnExec(fd)
				fds = append(fds, fd)
			}
		}
	}
	return fds
}

// WithInheritance lets the process that start spawns inherit the descriptors. If start
// succeeds, curfew closes its copies, so that the process holds the only references.
func (fds *InheritedFDs) WithInheritance(start func() error) error {
	for _, fd := range *fds {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0) // Cannot fail on an open descriptor.
	}
	err := start()
	for _, fd := range *fds {
		if err == nil {
			_ = unix.Close(fd) // The descriptor is released even on error.
		} else {
			unix.CloseOnExec(fd)
		}
	}
	if err == nil {
		*fds = nil
	}
	return err
}

// OpenNullStdin opens /dev/null, or an empty pipe if that fails. It opens
// read-write, because read-only is how a shell marks its background jobs.
func OpenNullStdin() (fd int, err error) {
	if fd, err = unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
		return fd, nil
	}
	var ends [2]int
	if err = unix.Pipe2(ends[:], unix.O_CLOEXEC); err == nil {
		_ = unix.Close(ends[1]) // The descriptor is released even on error.
	}
	return ends[0], err
}

// OpenBlockingStdin opens a pipe that blocks every read: its write end stays open and unused.
func OpenBlockingStdin() (fd int, err error) {
	var ends [2]int
	err = unix.Pipe2(ends[:], unix.O_CLOEXEC)
	return ends[0], err
}

// IsStdinReadOnlyNull reports whether curfew's standard input is /dev/null
// opened read-only, which would make processes that inherit it look like background jobs.
func IsStdinReadOnlyNull() bool {
	flags, _ := unix.FcntlInt(0, unix.F_GETFL, 0)
	return flags&unix.O_ACCMODE == unix.O_RDONLY && procfs.ReadFDLink(0) == os.DevNull
}
