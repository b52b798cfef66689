package logs

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"curfew/internal/goruntime"
	"curfew/internal/tty"
)

// OutputFDs are the descriptors that a process gets as standard output and error.
type OutputFDs [2]int

// Close releases curfew's copies, once the process has been spawned.
func (fds OutputFDs) Close() {
	if fds[0] > 2 {
		_ = unix.Close(fds[0]) // The descriptor is released even on error.
	}
	if fds[1] > 2 && fds[1] != fds[0] {
		_ = unix.Close(fds[1]) // The descriptor is released even on error.
	}
}

// Writer describes a process whose output the Log forwards.
type Writer struct {
	Name          string
	UID           *uint32 // nil if it runs as curfew's user.
	Files         [2]FileOptions
	KeepsTerminal bool // It writes directly to an output that is a terminal, except in mode JSON.
	IsAuxiliary   bool // It runs concurrently with the child, not after the child's previous execution.
	HasConsole    bool // Its standard output is a pty, if one can be opened, that clients can attach to.
	MergesStderr  bool
}

// OpenOutputs returns the standard output and standard error for writer. Call StartForwarding after the spawn.
func (l *Log) OpenOutputs(writer Writer) (fds OutputFDs, err error) {
	fds = OutputFDs{1, 2}
	// One pipe preserves the order of the two streams.
	sharesPipe := l.stderr == l.stdout && l.mode != JSON && writer.Files[0] == writer.Files[1]
	for i, destination := range []*output{l.stdout, l.stderr} {
		isCaptured := l.mode != Inherit || writer.HasConsole || writer.Files[i].Path != ""
		switch {
		case i == 1 && (writer.MergesStderr || (sharesPipe && fds[0] != 1)):
			fds[1] = fds[0]
		case writer.KeepsTerminal && destination.isTerminal && l.mode != JSON:
		case !isCaptured && (writer.UID == nil || makePipeWorldWritable(i+1)):
		case writer.Files[i].Path == os.DevNull:
			fds[i], err = unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0)
		default:
			fds[i], err = l.openSource(writer, i, destination, isCaptured)
		}
		if err != nil {
			fds.Close()
			return fds, err
		}
	}
	return fds, nil
}

// makePipeWorldWritable lets another user reopen fd as /dev/stdout, if it is an anonymous pipe.
// A file or terminal keeps its mode, and curfew relays the output to it.
func makePipeWorldWritable(fd int) bool {
	var filesystem unix.Statfs_t
	return unix.Fstatfs(fd, &filesystem) == nil && filesystem.Type == unix.PIPEFS_MAGIC && unix.Fchmod(fd, 0o622) == nil
}

// openSource prepares to forward one stream of writer, and returns the child's end.
func (l *Log) openSource(writer Writer, streamIndex int, destination *output, isCaptured bool) (writeFD int, err error) {
	s := &source{output: destination, feeds: &l.feeds, feed: l.feeds.byName[writer.Name], hasConsole: writer.HasConsole}
	switch {
	case l.mode == JSON:
		s.format = newJSONFormat(writer.Name, []string{"stdout", "stderr"}[streamIndex])
	case l.mode == Prefix:
		s.format = newPrefixFormat(s.feed, l.feeds.nameWidth, DetectStyle(destination.fd), l.hasTimestamps)
		s.showsPartialLine = destination.isTerminal
		s.margin = l.feeds.nameWidth + len(separator)
		if l.hasTimestamps {
			s.margin += len(timestampLayout)
		}
	case isCaptured:
		s.format = copyLines
		s.showsPartialLine = destination.isTerminal
	}
	isConsole := writer.HasConsole && streamIndex == 0
	// A pty keeps the child's output line-buffered.
	if writeFD, err = s.connect(isConsole || (destination.isTerminal && l.mode != JSON)); err != nil {
		return 0, fmt.Errorf("cannot open a pipe for its output: %w", err)
	}
	if options := writer.Files[streamIndex]; options.Path != "" {
		if s.logFile, err = l.openFile(options); err != nil {
			OutputFDs{writeFD}.Close()
			_ = s.file.Close() // Nothing has been written to it.
			return 0, err
		}
	}
	if writer.UID != nil {
		_ = unix.Fchown(writeFD, int(*writer.UID), -1) // Needed only to reopen /dev/stdout.
	}
	if !writer.IsAuxiliary {
		l.latest[stream{writer.Name, streamIndex + 1}] = s
	}
	if isConsole && s.isPTY {
		l.feeds.Lock()
		s.feed.console = s
		l.feeds.Unlock()
	}
	l.resizeSource(s)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sources[s] = true
	l.unstartedSources = append(l.unstartedSources, s)
	return writeFD, nil
}

// connect gives s a new pty or pipe, and returns the child's end.
func (s *source) connect(prefersPTY bool) (writeFD int, err error) {
	var readFD int
	if prefersPTY {
		readFD, writeFD, err = tty.OpenPTY()
		s.isPTY = err == nil
	}
	if !s.isPTY {
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return 0, err
		}
		readFD, writeFD = pipe[0], pipe[1]
	}
	_, _ = unix.FcntlInt(uintptr(readFD), unix.F_SETFL, unix.O_NONBLOCK) // Cannot fail on a new descriptor.
	s.file = os.NewFile(uintptr(readFD), "")
	s.conn, err = s.file.SyscallConn()
	return writeFD, err
}

// StartForwarding starts to read the outputs that were opened since the last call. Their lines
// follow the supervisor messages that have been logged so far, and the output of the children that
// have exited.
func (l *Log) StartForwarding() {
	for _, s := range l.unstartedSources {
		goruntime.Go(func() { l.forwardSource(s) })
	}
	l.unstartedSources = nil
}

func (l *Log) forwardSource(s *source) {
	s.output.flushBacklog()
	s.copyUntilEOF()
	if s.logFile != nil {
		l.releaseFile(s.logFile)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.sources, s)
}

func (l *Log) listSources() []*source {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.sources))
}

// Resize copies the terminal's window size to the children's ptys.
func (l *Log) Resize() {
	for _, s := range l.listSources() {
		l.resizeSource(s)
	}
}

// resizeSource gives a console the size of its client while one is attached.
func (l *Log) resizeSource(s *source) {
	l.feeds.Lock()
	isAttached := s.hasConsole && slices.ContainsFunc(s.feed.subscriptions, func(other *Subscription) bool { return other.formats == nil })
	size := s.feed.clientSize
	l.feeds.Unlock()
	if s.isPTY && (!isAttached || size == nil) {
		size = tty.GetWindowSize(s.output.fd, s.margin)
	}
	s.setWindowSize(size)
}

func (s *source) setWindowSize(size *unix.Winsize) {
	if s.isPTY {
		// These fail only if the source is closed.
		_ = s.conn.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, size) })
	}
}
