package logs

import (
	"bytes"
	"sync"

	"golang.org/x/sys/unix"

	"curfew/internal/tty"
)

// output is curfew's standard output or error, or a log file. The lock holder may block in write(2)
// while the reader is stalled, so the event loop never takes the lock. Other writers wait for the
// lock, so a stall blocks only one thread.
type output struct {
	fd         int
	isTerminal bool
	onFailure  func(error)            // Called at the first failed write.
	onOverflow func(droppedCount int) // Optional. Called after the backlog has dropped writes.
	backlog    backlog

	sync.Mutex
	in, out     []byte // Buffers, shared by all its sources.
	failed      bool
	isMidLine   bool // The last byte that was written is not a newline.
	isTruncated bool // A failed write has left a partial line.

	// The unterminated line that the terminal shows, if openSource is not nil.
	openLine   []byte
	openSource *source
}

// write drops what cannot be written: a closed pipe or a full disk must not block the children.
func (o *output) write(data []byte) { o.writeFrom(nil, data) }

// writeFrom continues the open line if it is that of s, in which case data begins with the whole line.
func (o *output) writeFrom(s *source, data []byte) {
	if len(data) == 0 {
		return
	}
	rest, isContinuation := bytes.CutPrefix(data, o.openLine)
	switch {
	case o.openSource == nil:
	case o.openSource != s:
		data = append([]byte("\n"), data...)
	case isContinuation:
		data = rest
	default:
		data = append([]byte("\r\x1b[K"), data...)
	}
	o.openSource = nil
	if o.isTerminal {
		tty.WithTTYSignalsBlocked(func() { o.writeAll(data) })
	} else {
		o.writeAll(data)
	}
}

func (o *output) writeOpenLine(s *source, line []byte) {
	o.writeFrom(s, line)
	o.openSource = s
	o.openLine = line
}

// writeAll returns the number of bytes written.
func (o *output) writeAll(data []byte) (count int) {
	if o.isTruncated && len(data) > 0 {
		data = append([]byte("\n"), data...)
	}
	for count < len(data) {
		n, err := unix.Write(o.fd, data[count:])
		switch err {
		case nil:
			count += n
			o.isMidLine = n > 0 && data[count-1] != '\n'
			o.isTruncated = false
		case unix.EINTR:
		case unix.EAGAIN: // The descriptor is non-blocking, as another process may have made it.
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(o.fd), Events: unix.POLLOUT}}, -1) // The write is retried in any case.
		default:
			o.isTruncated = o.isMidLine
			if !o.failed {
				o.failed = true
				o.onFailure(err)
			}
			return count
		}
	}
	return count
}

func statFD(fd int) (info unix.Stat_t) {
	_ = unix.Fstat(fd, &info) // On failure, info is zero.
	return info
}

func isSameFile(a, b unix.Stat_t) bool { return a.Dev == b.Dev && a.Ino == b.Ino }

// IsOutputClosed reports whether the reader has closed standard output or error, in which case
// curfew's own write probably caused a SIGPIPE.
func IsOutputClosed() bool {
	fds := []unix.PollFd{{Fd: 1}, {Fd: 2}}
	n, _ := unix.Poll(fds, 0)
	return n != 0
}
