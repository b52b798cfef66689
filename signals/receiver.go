package signals

import (
	"encoding/binary"
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Receiver receives curfew's signals. os/signal drops a signal whose channel is full, so
// SIGCHLD and the stop signals have channels that a burst of other signals cannot fill.
type Receiver struct {
	Exits  chan os.Signal
	Stops  chan os.Signal
	Others chan os.Signal

	// SIGHUPIgnored is true if curfew inherited SIGHUP as ignored, as under nohup.
	SIGHUPIgnored bool

	subscribed Set
}

// NewReceiver subscribes to SIGTERM and SIGINT. Call it first: until then they end even PID 1.
// The Receiver never subscribes to the excluded signals.
func NewReceiver(excluded Set) *Receiver {
	r := &Receiver{
		Exits:         make(chan os.Signal, 1),
		Stops:         make(chan os.Signal, 4),
		Others:        make(chan os.Signal, 2*Max),
		SIGHUPIgnored: signal.Ignored(unix.SIGHUP),
		subscribed:    Uncatchable | excluded,
	}
	r.subscribe(r.Stops, NewSet(unix.SIGTERM, unix.SIGINT))
	return r
}

// Neither kind of deferred signal ends a Go program that has not subscribed to it.
var (
	// No command can be waiting for one of these in its first millisecond.
	rareSignals = NewSet(unix.SIGALRM, unix.SIGURG, unix.SIGXCPU, unix.SIGXFSZ, unix.SIGVTALRM, unix.SIGIO, unix.SIGPWR) | ^Set(1<<realTimeMin-1)
	// These may be deferred only while they are blocked.
	commonSignals = NewSet(unix.SIGUSR1, unix.SIGUSR2, unix.SIGPIPE, unix.SIGCONT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGWINCH)
)

// SubscribeInitial subscribes to stopSignals, and then to all but the deferred signals. It must
// return before the first spawn, because a child inherits the signals that curfew ignores.
// defersBlocked requires that those signals stay blocked on every thread until SubscribeDeferred.
func (r *Receiver) SubscribeInitial(stopSignals Set, defersBlocked bool) {
	deferredSignals := rareSignals
	if defersBlocked {
		deferredSignals |= commonSignals
	}
	for sig := syscall.SIGCONT; sig <= unix.SIGTTOU; sig++ {
		if SwapAction(sig, nil).Ignores() { // The runtime installs no handler for these by itself.
			deferredSignals &^= NewSet(sig)
		}
	}
	r.subscribe(r.Stops, stopSignals)
	r.subscribe(r.Exits, NewSet(unix.SIGCHLD))
	r.subscribe(r.Others, ^deferredSignals)
	for sig := syscall.Signal(32); sig <= realTimeMin; sig++ {
		if SwapAction(sig, nil).Ignores() {
			SwapAction(sig, &Action{})
		}
	}
}

// SubscribeDeferred subscribes to the remaining signals. Each subscription is a round trip
// between two threads, so these wait until the first child is running.
func (r *Receiver) SubscribeDeferred() {
	r.subscribe(r.Others, commonSignals)
	r.subscribe(r.Others, rareSignals)
}

// DisableSIGCHLD suppresses SIGCHLD until enable is called. Children remain waitable.
func (r *Receiver) DisableSIGCHLD() (enable func()) {
	handler := SwapAction(unix.SIGCHLD, &Action{})
	return func() { SwapAction(unix.SIGCHLD, &handler) }
}

func (r *Receiver) subscribe(channel chan os.Signal, set Set) {
	for sig := syscall.Signal(1); sig <= Max; sig++ {
		if (set &^ r.subscribed).Has(sig) {
			signal.Notify(channel, sig)
		}
	}
	r.subscribed |= set
}

// ServeBlocked is SubscribeDeferred for signals that are blocked on every thread. It reads them from
// a signalfd, which saves a thread switch for each. It returns only if it cannot open one.
func (r *Receiver) ServeBlocked() {
	var mask unix.Sigset_t
	blocked := (commonSignals | rareSignals) &^ NewSet(unix.SIGURG) &^ r.subscribed // The runtime unblocks SIGURG.
	setWord(&mask.Val[0], blocked)
	fd, err := unix.Signalfd(-1, &mask, unix.SFD_CLOEXEC|unix.SFD_NONBLOCK)
	if err == nil {
		r.subscribed |= blocked
	}
	r.SubscribeDeferred()
	file := os.NewFile(uintptr(fd), "")
	info := make([]byte, unsafe.Sizeof(unix.SignalfdSiginfo{}))
	for err == nil {
		if _, err = file.Read(info); err == nil {
			r.Others <- syscall.Signal(binary.NativeEndian.Uint32(info))
		}
	}
}
