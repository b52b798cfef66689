package procfs

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// WithProcessFSUID calls read with the file system permissions of the user that pid runs as.
// Without CAP_SYS_PTRACE, as in a default container, root has no other way to read the
// descriptors of another user's process.
func WithProcessFSUID(pid int, read func()) {
	var owner unix.Stat_t
	if os.Geteuid() != 0 || unix.Stat(formatProcPath(pid, "fd"), &owner) != nil || (owner.Uid == 0 && int(owner.Gid) == os.Getegid()) {
		read()
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer SaveDumpableFlag()()
	// setfsuid(2) and setfsgid(2) report no errors. After a failure, read gets EACCES.
	_ = unix.Setfsgid(int(owner.Gid))
	_ = unix.Setfsuid(int(owner.Uid))
	defer unix.Setfsgid(os.Getegid())
	defer unix.Setfsuid(0)
	read()
}

// SaveDumpableFlag returns a function that restores curfew's dumpable flag. Any change of user
// clears it, which would make /proc/1/fd/1 inaccessible to the programs that log through it.
func SaveDumpableFlag() (restore func()) {
	flag, _ := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)
	return func() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, uintptr(flag), 0, 0, 0) } // The value came from the kernel.
}

// IsSameLink reports whether /proc/<pid>/<link> and /proc/self/<link> are the same file. It
// returns false if either stat fails.
func IsSameLink(pid int, link string) bool {
	isSame, _ := compareLink(pid, link)
	return isSame
}

// MayShareRoot reports whether pid has curfew's root directory, or has exited.
func MayShareRoot(pid int) bool {
	isSame, err := compareLink(pid, "root")
	return isSame || errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ESRCH)
}

func compareLink(pid int, link string) (isSame bool, err error) {
	own, _ := os.Stat(formatProcPath(selfPID, link))
	WithProcessFSUID(pid, func() {
		var other os.FileInfo
		other, err = os.Stat(formatProcPath(pid, link))
		isSame = os.SameFile(own, other)
	})
	return isSame, err
}
