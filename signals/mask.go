package signals

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// WithMask runs f on a thread that blocks exactly the given signals. On a 32-bit machine they
// must be below 33.
func WithMask(blocked Set, f func()) { withChangedMask(unix.SIG_SETMASK, blocked, f) }

// WithBlocked runs f on a thread that also blocks the given signals.
func WithBlocked(blocked Set, f func()) { withChangedMask(unix.SIG_BLOCK, blocked, f) }

// WithUnblocked runs f on a thread that does not block the given signals.
func WithUnblocked(unblocked Set, f func()) { withChangedMask(unix.SIG_UNBLOCK, unblocked, f) }

func withChangedMask(how int, set Set, f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var mask, old unix.Sigset_t
	setWord(&mask.Val[0], set)
	_ = unix.PthreadSigmask(how, &mask, &old) // Fails only for invalid arguments.
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
	f()
}

// UnblockAll lets the current thread receive every signal, for a process that subscribes to none.
func UnblockAll() {
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil) // Fails only for invalid arguments.
}

func setWord[Word uint32 | uint64](word *Word, set Set) { *word = Word(set) }

// Action is the kernel's struct sigaction, with room for any port's layout. The
// zero value is the default action.
type Action [8]uintptr

// IgnoreAction is SIG_IGN.
var IgnoreAction = Action{1}

// Ignores reports whether the action is SIG_IGN.
func (a Action) Ignores() bool { return a[0] == IgnoreAction[0] }

// SwapAction installs action, unless it is nil, and returns the previous action. os/signal cannot
// restore SIG_DFL.
func SwapAction(sig syscall.Signal, action *Action) (old Action) {
	const sigsetSize = 8
	// rt_sigaction fails only for an invalid or uncatchable signal.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(&old)), sigsetSize, 0, 0)
	return old
}
