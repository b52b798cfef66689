package logs

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"curfew/internal/goruntime"
)

const (
	fileQueueLimit = 4 << 20
	// fileStallTimeout is how long output waits for a log file whose queue is full. After that, the
	// file's lines are dropped until it makes progress.
	fileStallTimeout  = time.Second
	fileCheckInterval = 100 * time.Millisecond
)

// FileOptions describe a log file.
type FileOptions struct {
	Path      string // Empty for none.
	MaxSize   int64  // 0 for no rotation.
	KeepCount int
}

// logFile writes and rotates one file on a goroutine of its own.
type logFile struct {
	options    atomic.Pointer[FileOptions]
	queue      *queue
	progressed chan struct{}
	isStalled  atomic.Bool
	isWriting  atomic.Bool
	isClosed   atomic.Bool
	warn       func(format string, args ...any)

	// Guarded by Log.mu.
	referenceCount int // One for each source, and one while isConfigured.
	isConfigured   bool

	// Owned by the goroutine.
	output
	info              unix.Stat_t // From when it was opened.
	checkTime         time.Time   // When the path was last compared with the open file.
	size              int64
	isRegular         bool // And not curfew's own output.
	hasRotationFailed bool
}

// openFile returns the logFile for options.Path, which all the children that name it share. Call
// releaseFile for each success.
func (l *Log) openFile(options FileOptions) (f *logFile, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f = l.files[options.Path]; f == nil {
		if f, err = l.newLogFile(options); err != nil {
			return nil, err
		}
		l.files[options.Path] = f
	}
	f.options.Store(&options)
	f.referenceCount++
	if !f.isConfigured {
		f.isConfigured = true
		f.referenceCount++
	}
	return f, nil
}

func (l *Log) newLogFile(options FileOptions) (*logFile, error) {
	f := &logFile{queue: newQueue(fileQueueLimit), progressed: make(chan struct{}, 1)}
	f.options.Store(&options)
	f.warn = func(format string, args ...any) {
		l.Logf(Warning, "log_file %s: %s", l.redact(options.Path), fmt.Sprintf(format, args...))
	}
	f.onFailure = func(err error) { f.warn("%v; discarding its output until writes succeed", err) }
	if err := f.open(); err != nil {
		return nil, newFileError(options.Path, err)
	}
	goruntime.Go(f.writeQueued)
	return f, nil
}

// RetainFiles closes each log file whose path is not in paths, once its output is complete.
func (l *Log) RetainFiles(paths map[string]bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for path, f := range l.files {
		if f.isConfigured && !paths[path] {
			f.isConfigured = false
			goruntime.Go(func() { l.releaseFile(f) })
		}
	}
}

// releaseFile keeps a file that is stalled, so that its path blocks only one thread.
func (l *Log) releaseFile(f *logFile) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.referenceCount == 1 {
		l.mu.Unlock()
		f.flush()
		l.mu.Lock()
	}
	f.referenceCount--
	if f.referenceCount == 0 && !f.isStalled.Load() {
		delete(l.files, f.options.Load().Path)
		f.isClosed.Store(true)
		notify(f.queue.changed)
	}
}

func (l *Log) listFiles() []*logFile {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.files))
}

// CheckFile returns the error that opening a log file would probably give. It creates nothing.
func CheckFile(path string) error {
	err := syscall.Access(path, unix.W_OK)
	if err == unix.ENOENT {
		err = syscall.Access(filepath.Dir(path), unix.W_OK)
	} else if syscall.Access(path+"/.", unix.F_OK) == nil {
		err = unix.EISDIR
	}
	if err != nil {
		return newFileError(path, err)
	}
	return nil
}

func newFileError(path string, err error) error {
	return fmt.Errorf("log_file: cannot open %s: %w. Create its directory and let curfew's user write there, or change the path", path, err)
}

// open replaces the open file, if there is one.
func (f *logFile) open() error {
	fd, err := unix.Open(f.options.Load().Path, unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	info := statFD(fd)
	if f.fd != 0 {
		_ = unix.Close(f.fd) // The descriptor is released even on error.
	}
	f.fd = fd
	f.info = info
	f.size = info.Size
	f.isRegular = info.Mode&unix.S_IFMT == unix.S_IFREG && !isSameFile(info, statFD(1)) && !isSameFile(info, statFD(2))
	f.isMidLine = false
	f.isTruncated = false
	return nil
}

// reopenIfReplaced follows the path after another program has moved or deleted the file.
func (f *logFile) reopenIfReplaced() {
	if !f.isRegular || time.Since(f.checkTime) < fileCheckInterval {
		return
	}
	f.checkTime = time.Now()
	var info unix.Stat_t
	if unix.Stat(f.options.Load().Path, &info) != nil || !isSameFile(info, f.info) {
		_ = f.open() // On failure, output continues in the old file.
	}
}

func (f *logFile) addLines(lines []byte) {
	f.waitUntil(func() bool { return f.queue.getSize() < fileQueueLimit })
	f.queue.push(lines, copyLines)
}

func (f *logFile) flush() {
	f.waitUntil(func() bool { return f.queue.getSize() == 0 && !f.isWriting.Load() })
}

// waitUntil also returns once the file has stalled.
func (f *logFile) waitUntil(condition func() bool) {
	for !condition() && !f.isStalled.Load() {
		select {
		case <-f.progressed:
			if condition() {
				notify(f.progressed) // For any other waiter.
			}
		case <-time.After(fileStallTimeout):
			if !f.isStalled.Swap(true) {
				f.warn("a write has not completed in %v; discarding its output until it does", fileStallTimeout)
			}
		}
	}
}

func (f *logFile) writeQueued() {
	var data []byte
	defer func() { _ = unix.Close(f.fd) }() // The descriptor is released even on error.
	for !f.isClosed.Load() {
		<-f.queue.changed
		f.isWriting.Store(true)
		for f.queue.getSize() > 0 {
			var droppedLines int
			data, droppedLines = f.queue.take(data)
			notify(f.progressed)
			f.reopenIfReplaced()
			f.writeRotating(data)
			f.isStalled.Store(false)
			if droppedLines > 0 {
				f.warn("dropped %d lines while it was stalled", droppedLines)
			}
		}
		f.isWriting.Store(false)
		notify(f.progressed)
	}
}

// writeRotating rotates only between lines, so a file exceeds its size only by holding a single longer line.
func (f *logFile) writeRotating(lines []byte) {
	options := f.options.Load()
	for len(lines) > 0 {
		end := len(lines)
		if room := max(options.MaxSize-f.size, 0); f.isRegular && options.MaxSize > 0 && int64(end) > room {
			end = bytes.LastIndexByte(lines[:room], '\n') + 1
		}
		if end == 0 && f.size == 0 {
			end = bytes.IndexByte(lines, '\n') + 1
		}
		if end == 0 && !f.rotate(options) {
			end = len(lines)
		}
		f.size += int64(f.writeAll(lines[:end]))
		lines = lines[end:]
		notify(f.progressed)
	}
}

// rotate reports whether there is a new file. If not, output continues in the old one.
func (f *logFile) rotate(options *FileOptions) bool {
	path := options.Path
	if target, err := filepath.EvalSymlinks(path); err == nil { // A symbolic link stays, and its target is rotated.
		path = target
	}
	formatName := func(index int) string { return path + "." + strconv.Itoa(index) }
	mode := statFD(f.fd).Mode &^ unix.S_IFMT
	var err error
	if options.KeepCount == 0 {
		err = unix.Truncate(path, 0)
	} else if err = unix.Rename(path, formatName(0)); err == nil { // First, so that a failure loses no older file.
		for index := options.KeepCount; index > 0; index-- {
			_ = unix.Rename(formatName(index-1), formatName(index)) // It need not exist.
		}
	}
	if err == nil || err == unix.ENOENT {
		err = f.open()
	}
	if err != nil {
		if !f.hasRotationFailed {
			f.warn("cannot rotate: %v; let curfew's user write to its directory", err)
		}
		f.hasRotationFailed = true
		return false
	}
	_ = unix.Fchmod(f.fd, mode) // The umask may have been that of a child being spawned. A failure leaves that mode.
	return true
}
