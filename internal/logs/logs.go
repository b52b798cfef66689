// Package logs writes supervisor log messages and forwards the children's output. No function that
// the event loop calls blocks on a reader.
package logs

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"curfew/internal/goruntime"
	"curfew/internal/humanize"
	"curfew/internal/tty"
)

// Level is the verbosity at which a supervisor message is written.
type Level int

const (
	Warning Level = iota - 1 // Shown even with -q.
	Info
	Debug // Shown with -v.
)

const supervisorName = "curfew"

// Log multiplexes the output of curfew and its children.
type Log struct {
	mode             Mode
	verbosity        Level
	stdout, stderr   *output // Identical if they are the same file, so that lines cannot interleave.
	hasTimestamps    bool
	redact           func(string) string
	feeds            feeds
	supervisorFormat format
	unstartedSources []*source
	latest           map[stream]*source

	mu      sync.Mutex
	sources map[*source]bool    // Those that have not reached end of file.
	files   map[string]*logFile // By path.
}

// stream is one of a child's two outputs.
type stream struct {
	child string
	fd    int
}

// Mode is the format of the children's output.
type Mode int

const (
	Inherit Mode = iota // Children write to curfew's own descriptors.
	Prefix
	JSON
)

// Options configure a Log.
type Options struct {
	Mode          Mode
	Verbosity     Level                    // The highest level that is written.
	HasTimestamps bool                     // For mode Prefix.
	Redact        func(text string) string // For a path in a message.
}

// New returns a Log that writes to standard output and standard error. Call SetNames before OpenOutputs.
func New(options Options) *Log {
	l := &Log{
		mode:          options.Mode,
		verbosity:     options.Verbosity,
		hasTimestamps: options.HasTimestamps && options.Mode == Prefix,
		redact:        options.Redact,
		files:         map[string]*logFile{},
		sources:       map[*source]bool{},
		latest:        map[stream]*source{},
	}
	l.stdout = &output{fd: 1, isTerminal: tty.IsTerminal(1), onFailure: func(err error) {
		l.Logf(Warning, "cannot write the children's output: %v; discarding output until writes succeed", err)
	}}
	l.stderr = l.stdout
	if !isSameFile(statFD(1), statFD(2)) {
		l.stderr = &output{fd: 2, isTerminal: tty.IsTerminal(2), onFailure: func(error) {}}
	}
	l.stderr.onOverflow = func(droppedCount int) {
		l.Logf(Warning, "dropped %d of its own lines while standard error was not being read", droppedCount)
	}
	switch {
	case l.mode == JSON:
		l.supervisorFormat = newJSONFormat(supervisorName, "stderr")
	case l.mode == Prefix && tty.SupportsColor(2):
		l.supervisorFormat = newPlainFormat(newHead("\x1b[1m"+supervisorName+":"+reset+" ", l.hasTimestamps))
	default:
		l.supervisorFormat = newPlainFormat(newHead(supervisorName+": ", l.hasTimestamps))
	}
	return l
}

// Logf queues one supervisor message.
func (l *Log) Logf(level Level, format string, args ...any) {
	if level <= l.verbosity {
		line := []byte(humanize.EscapeControlChars(fmt.Sprintf(format, args...)) + "\n")
		l.stderr.enqueue(func() { l.stderr.write(l.supervisorFormat(nil, line)) })
	}
}

// Mode returns the format of the children's output.
func (l *Log) Mode() Mode { return l.mode }

// ClearEcho makes the next line overwrite the "^C" that the terminal has echoed.
func (l *Log) ClearEcho() {
	if l.stderr.isTerminal && l.mode == Prefix {
		l.stderr.enqueue(func() { l.stderr.write([]byte("\r")) })
	}
}

// FlushChildOutput orders the output that child has written before the next supervisor message, and
// before the output of any process that is spawned later.
func (l *Log) FlushChildOutput(child string) {
	for fd := 1; fd <= 2; fd++ {
		if s := l.latest[stream{child, fd}]; s != nil {
			delete(l.latest, stream{child, fd})
			s.output.enqueue(s.drain)
		}
	}
}

// Flush writes all pending output in the background, and then closes the returned channel.
func (l *Log) Flush() <-chan struct{} {
	flush := func(o *output) {
		o.flushBacklog()
		o.Lock()
		defer o.Unlock()
		for _, s := range l.listSources() {
			if s.output == o {
				s.drain()
			}
		}
	}
	done := make(chan struct{})
	if l.stderr != l.stdout {
		goruntime.Go(func() { flush(l.stderr) }) // It must not wait for a stalled stdout.
	}
	goruntime.Go(func() {
		flush(l.stdout)
		flush(l.stderr)
		l.closeSubscriptions()
		for _, f := range l.listFiles() {
			f.flush()
		}
		flush(l.stderr) // For the warnings of the files.
		close(done)
	})
	return done
}

// ReportLoss says that output is being abandoned, if standard error can take a line at once.
func (l *Log) ReportLoss() {
	fds := []unix.PollFd{{Fd: 2, Events: unix.POLLOUT}}
	if _, err := unix.Poll(fds, 0); err == nil && fds[0].Revents == unix.POLLOUT && l.stderr != l.stdout && l.stderr.TryLock() {
		defer l.stderr.Unlock()
		l.stderr.write(l.supervisorFormat(nil, []byte("exiting with output lost: the reader of standard output did not take it before the stop's deadline\n")))
	}
}
