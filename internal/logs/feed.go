package logs

import (
	"bytes"
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"curfew/internal/tty"

	"golang.org/x/sys/unix"
)

const (
	subscriptionLimit = 2 << 20
	// replaySize is the raw output that a client sees when it attaches, which includes any prompt.
	replaySize = 2 << 10
	// inputTimeout is how long input waits for a child that does not read its terminal.
	inputTimeout = time.Second
)

// feeds distributes the children's output to control clients. No holder of its lock blocks.
type feeds struct {
	sync.Mutex
	byName     map[string]*feed
	followers  []*Subscription
	nameWidth  int
	sequence   uint64
	lastWriter *feed
}

// feed is the output of one child, across its executions.
type feed struct {
	name          string
	index         int // Selects its color.
	history       history
	subscriptions []*Subscription

	console    *source // The pty that is its standard input, or nil.
	replay     []byte
	clientSize *unix.Winsize // Of the last client that attached, or nil.
}

// SetNames declares the children. It keeps the history of those that it has been given before, and
// adds the others to the followers that select them.
func (l *Log) SetNames(names []string) {
	l.feeds.Lock()
	defer l.feeds.Unlock()
	previous := l.feeds.byName
	l.feeds.byName = make(map[string]*feed, len(names))
	for i, name := range names {
		l.feeds.byName[name] = cmp.Or(previous[name], &feed{name: name, index: i})
		l.feeds.nameWidth = max(l.feeds.nameWidth, len(name))
	}
	for _, s := range l.feeds.followers {
		for _, name := range names {
			if previous[name] == nil && s.query.SelectsNewChild(name) {
				s.addFeed(l.feeds.byName[name])
			}
		}
	}
}

// publishLines adds complete lines to the history of f, and sends them to its followers.
func (fs *feeds) publishLines(f *feed, lines []byte) {
	fs.Lock()
	if fs.lastWriter != f {
		fs.lastWriter = f
		fs.sequence++
	}
	f.history.add(lines, fs.sequence, min(max(totalHistorySize/len(fs.byName), minHistorySize), maxHistorySize))
	hasFollower := false
	for _, s := range f.subscriptions {
		if lineFormat := s.formats[f]; lineFormat != nil {
			s.queue.push(lines, lineFormat)
			hasFollower = true
		}
	}
	fs.Unlock()
	if hasFollower {
		runtime.Gosched() // Otherwise a burst would fill the queue of a client that keeps up.
	}
}

// publishRaw sends output to the clients that are attached to f.
func (fs *feeds) publishRaw(f *feed, data []byte) {
	fs.Lock()
	defer fs.Unlock()
	f.replay = append(f.replay, data[max(len(data)-replaySize, 0):]...)
	if excess := len(f.replay) - replaySize; excess >= 0 {
		f.replay = slices.Delete(f.replay, 0, excess+bytes.IndexByte(f.replay[excess:], '\n')+1)
	}
	for _, s := range f.subscriptions {
		if s.formats == nil {
			s.queue.push(data, copyLines)
		}
	}
}

// Subscription is the output that one client is reading.
type Subscription struct {
	log     *Log
	query   Query
	feeds   []*feed
	formats map[*feed]format // nil for an attached client.
	queue   *queue
	buffer  []byte
}

// Query selects output for a client.
type Query struct {
	Names           []string
	LineCount       int // Of recent lines; negative for all that are buffered.
	Follows         bool
	SelectsNewChild func(name string) bool // Required with Follows.
	Style           Style
}

// Subscribe returns recent output and, if query.Follows, all further output.
func (l *Log) Subscribe(query Query) *Subscription {
	l.feeds.Lock()
	defer l.feeds.Unlock()
	s := &Subscription{log: l, query: query, formats: map[*feed]format{}, queue: newQueue(subscriptionLimit)}
	for _, name := range query.Names {
		s.addFeed(l.feeds.byName[name])
	}
	l.feeds.followers = append(l.feeds.followers, s)
	for _, e := range listRecent(s.feeds, query.LineCount) {
		s.queue.data = s.formats[e.feed](s.queue.data, e.lines)
	}
	s.queue.limit += len(s.queue.data)
	if !query.Follows {
		s.unsubscribe()
	}
	return s
}

// Attach returns the raw output of a child that has a console.
func (l *Log) Attach(name string) *Subscription {
	l.feeds.Lock()
	defer l.feeds.Unlock()
	s := &Subscription{log: l, queue: newQueue(subscriptionLimit)}
	s.addFeed(l.feeds.byName[name])
	for _, f := range s.feeds {
		s.queue.push(f.replay, copyLines)
	}
	return s
}

// addFeed ignores nil, for a child that a reload has removed.
func (s *Subscription) addFeed(f *feed) {
	if f == nil {
		return
	}
	s.feeds = append(s.feeds, f)
	f.subscriptions = append(f.subscriptions, s)
	if s.formats != nil {
		s.formats[f] = newPrefixFormat(f, s.log.feeds.nameWidth, s.query.Style, false)
	}
}

func (s *Subscription) unsubscribe() {
	isSelf := func(other *Subscription) bool { return other == s }
	for _, f := range s.feeds {
		f.subscriptions = slices.DeleteFunc(f.subscriptions, isSelf)
	}
	s.log.feeds.followers = slices.DeleteFunc(s.log.feeds.followers, isSelf)
	s.queue.close()
}

// Read waits for output, which is valid until the next call. At the end it is empty.
func (s *Subscription) Read() []byte {
	var droppedLines int
	s.buffer, droppedLines = s.queue.take(s.buffer)
	if droppedLines > 0 {
		s.buffer = fmt.Appendf(s.buffer, "%s: skipped %d lines that this client did not read in time\n", supervisorName, droppedLines)
	}
	return s.buffer
}

// Close ends the subscription. After an attached client, the console gets the size of curfew's terminal again.
func (s *Subscription) Close() {
	s.log.feeds.Lock()
	s.unsubscribe()
	s.log.feeds.Unlock()
	if console := s.getConsole(); console != nil {
		s.log.resizeSource(console)
	}
}

func (l *Log) closeSubscriptions() {
	l.feeds.Lock()
	defer l.feeds.Unlock()
	for _, s := range l.feeds.followers { // The children of one may all have been removed.
		s.queue.close()
	}
	for _, f := range l.feeds.byName {
		for _, s := range f.subscriptions {
			s.queue.close()
		}
	}
}

func (s *Subscription) getConsole() *source {
	s.log.feeds.Lock()
	defer s.log.feeds.Unlock()
	if s.formats != nil || len(s.feeds) == 0 {
		return nil
	}
	return s.feeds[0].console
}

// WriteInput types data on the console. The console is not a controlling terminal, whose hangup
// would kill a wrapper's jobs, so the caller must send SIGINT if isInterrupt is true.
func (s *Subscription) WriteInput(data []byte) (isInterrupt bool) {
	console := s.getConsole()
	if console == nil {
		return false
	}
	// These fail if the child has exited or does not read, and the input is then dropped.
	_ = console.conn.Control(func(fd uintptr) {
		mode, err := unix.IoctlGetTermios(int(fd), unix.TCGETS)
		isInterrupt = err == nil && mode.Lflag&unix.ISIG != 0 && bytes.IndexByte(data, mode.Cc[unix.VINTR]) >= 0
	})
	_ = console.file.SetWriteDeadline(time.Now().Add(inputTimeout))
	_, _ = console.file.Write(data)
	if isInterrupt { // Ctrl-C discards pending output, which must not include the child's response to SIGINT.
		_ = console.conn.Control(func(fd uintptr) { tty.SyncInput(int(fd)) })
	}
	return isInterrupt
}

// SetWindowSize sets the size of the console.
func (s *Subscription) SetWindowSize(rows, columns int) {
	if console := s.getConsole(); console != nil {
		s.log.feeds.Lock()
		console.feed.clientSize = &unix.Winsize{Row: uint16(rows), Col: uint16(columns)}
		s.log.feeds.Unlock()
		s.log.resizeSource(console)
	}
}
