package logs

import (
	"bytes"
	"os"
	"syscall"
	"time"
	"unicode/utf8"

	"curfew/internal/goruntime"

	"golang.org/x/sys/unix"
)

const (
	// readSize is the maximum size of one read.
	readSize = 64 << 10
	// writeSize is the maximum input of one format call, which bounds the output buffer even if every
	// line is empty.
	writeSize = 16 << 10
	// drainLimit exceeds a pipe's capacity. It ends a drain while a process keeps writing.
	drainLimit = 2 << 20
	// partialLineDelay is the time after which a terminal shows an unterminated line, such as a prompt.
	partialLineDelay = 100 * time.Millisecond
)

// source is curfew's end of a pipe or pty that a child writes to. Its fields
// other than file are guarded by the output's lock.
type source struct {
	file                         *os.File
	conn                         syscall.RawConn
	isPTY                        bool
	output                       *output
	format                       format   // If nil, bytes are copied without line buffering.
	margin                       int      // The width of its prefix.
	logFile                      *logFile // nil for none.
	feeds                        *feeds
	feed                         *feed
	hasConsole, showsPartialLine bool

	isPartialLineTimed bool
	partial            []byte // An unterminated line.
}

// copyUntilEOF runs until every writer has closed its end.
func (s *source) copyUntilEOF() {
	for open := true; open; {
		err := s.conn.Read(func(fd uintptr) bool {
			s.output.Lock()
			defer s.output.Unlock()
			n := s.copyBlock(int(fd))
			open = n >= 0
			return n != 0
		})
		open = open && err == nil
	}
	_ = s.file.Close() // The file was only read.
}

// drain copies the buffered output, and terminates a partial line.
func (s *source) drain() {
	// Control fails only if the source is closed, and then no data remains.
	_ = s.conn.Control(func(fd uintptr) {
		for total := 0; total < drainLimit; {
			n := s.copyBlock(int(fd))
			if n <= 0 {
				break
			}
			total += n
		}
	})
	s.flushPartialLine()
}

// copyBlock returns the number of bytes read: 0 if the read would block, and -1 at EOF.
func (s *source) copyBlock(fd int) int {
	if s.output.in == nil {
		s.output.in = make([]byte, maxLineLength+readSize+1)
	}
	partialLength := len(s.partial)
	n, err := unix.Read(fd, s.output.in[partialLength:partialLength+readSize])
	switch {
	case err == unix.EAGAIN:
		return 0
	case n <= 0: // A pty ends with EIO.
		s.flushPartialLine()
		return -1
	case s.format == nil:
		s.output.write(s.output.in[:n])
		return n
	case s.hasConsole:
		s.feeds.publishRaw(s.feed, s.output.in[partialLength:partialLength+n])
	}
	copy(s.output.in, s.partial)
	s.partial = append(s.partial[:0], s.writeLines(s.output.in[:partialLength+n])...)
	if len(s.partial) > 0 && s.showsPartialLine && !s.isPartialLineTimed {
		s.isPartialLineTimed = true
		time.AfterFunc(partialLineDelay, s.showPartialLine)
	}
	return n
}

func (s *source) showPartialLine() {
	defer goruntime.Recover()
	s.output.Lock()
	defer s.output.Unlock()
	s.isPartialLineTimed = false
	if len(s.partial) > 0 {
		line := s.format(nil, append(s.partial, '\n'))
		s.output.writeOpenLine(s, line[:len(line)-1])
	}
}

// appendLines formats complete lines, and gives them to the log file and the clients.
func (s *source) appendLines(out, lines []byte) []byte {
	if s.logFile != nil {
		s.logFile.addLines(lines)
	}
	s.feeds.publishLines(s.feed, lines)
	return s.format(out, lines)
}

// writeLines writes the complete lines of data, splitting any above maxLineLength, and returns the
// remainder.
func (s *source) writeLines(data []byte) (rest []byte) {
	out := s.output.out[:0]
	for {
		end := bytes.LastIndexByte(data[:min(len(data), writeSize)], '\n')
		if end < 0 {
			end = bytes.IndexByte(data[:min(len(data), maxLineLength+1)], '\n')
		}
		if end >= 0 {
			out = s.appendLines(out, data[:end+1])
			data = data[end+1:]
		} else if len(data) > maxLineLength {
			splitIndex := maxLineLength
			for splitIndex > maxLineLength-utf8.UTFMax && !utf8.RuneStart(data[splitIndex]) {
				splitIndex--
			}
			savedByte := data[splitIndex]
			data[splitIndex] = '\n'
			out = s.appendLines(out, data[:splitIndex+1])
			data[splitIndex] = savedByte
			data = data[splitIndex:]
		} else {
			break
		}
		if len(out) >= 2*readSize {
			s.output.writeFrom(s, out)
			out = out[:0]
		}
	}
	s.output.writeFrom(s, out)
	s.output.out = out
	return data
}

func (s *source) flushPartialLine() {
	if len(s.partial) > 0 {
		s.writeLines(append(s.partial, '\n'))
	}
	s.partial = nil
}
