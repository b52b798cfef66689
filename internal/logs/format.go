package logs

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"time"
	"unicode"
	"unicode/utf8"
)

// maxLineLength is the length above which a line is split.
const maxLineLength = 64 << 10

// format appends the formatted lines to out. Every line in lines must end in a newline.
type format func(out, lines []byte) []byte

// formatLines appends head, the encoded line and tail to out for each line.
func formatLines(out, lines, head []byte, encode func(out, line []byte) []byte, tail string) []byte {
	for len(lines) > 0 {
		end := bytes.IndexByte(lines, '\n')
		out = append(encode(append(out, head...), lines[:end]), tail...)
		lines = lines[end+1:]
	}
	return out
}

// copyLines is the format that changes nothing.
func copyLines(out, lines []byte) []byte { return append(out, lines...) }

func newPlainFormat(getHead head) format {
	return func(out, lines []byte) []byte {
		head := getHead()
		for len(lines) > 0 {
			end := bytes.IndexByte(lines, '\n') + 1
			out = append(append(out, head...), lines[:end]...)
			lines = lines[end:]
		}
		return out
	}
}

const reset = "\x1b[0m"

// newTerminalFormat confines a child's output to its own lines of a shared terminal. SGR sequences
// are kept if color is true, and reset at the end of the line. The prefix is repeated after a
// carriage return, and a backspace deletes the character before it. Other escape sequences and
// control characters are dropped.
func newTerminalFormat(getHead head, color bool) format {
	encode := func(out, line []byte) []byte {
		line = bytes.TrimRight(line, "\r")
		styled := false
		textStart := len(out) // A backspace stops here.
		for len(line) > 0 {
			r, size := utf8.DecodeRune(line)
			switch {
			case r == '\r':
				out = append(append(out, '\r'), getHead()...)
				textStart = len(out)
			case r == '\b':
				_, lastSize := utf8.DecodeLastRune(out[textStart:])
				out = out[:len(out)-lastSize]
			case r == '\x1b':
				size = measureEscapeSequence(line)
				if color && isSGR(line[:size]) {
					out = append(out, line[:size]...)
					textStart = len(out)
					styled = true
				}
			case r == utf8.RuneError: // An invalid byte may be an 8-bit control character.
				out = utf8.AppendRune(out, r)
			case r == '\t' || r == '\a' || !unicode.IsControl(r):
				out = append(out, line[:size]...)
			}
			line = line[size:]
		}
		if styled {
			out = append(out, reset...)
		}
		return out
	}
	return func(out, lines []byte) []byte { return formatLines(out, lines, getHead(), encode, "\n") }
}

// isSGR excludes the private sequences that also end in m, which change the terminal's modes.
func isSGR(sequence []byte) bool {
	parameters, isCSI := bytes.CutPrefix(sequence, []byte("\x1b["))
	return isCSI && string(bytes.TrimLeft(parameters, "0123456789;:")) == "m"
}

// measureEscapeSequence returns the length of the escape sequence that text starts with.
func measureEscapeSequence(text []byte) int {
	lowestFinal := byte('0')
	i := 1
	switch {
	case bytes.HasPrefix(text, []byte("\x1b[")):
		lowestFinal = '@'
		i = 2
	case bytes.HasPrefix(text, []byte("\x1b]")): // OSC, terminated by BEL or ESC \.
		if end := bytes.IndexAny(text[2:], "\a\x1b"); end >= 0 && text[2+end] == '\a' {
			return end + 3
		} else if end >= 0 {
			return end + 2
		}
	}
	for i < len(text) && text[i] >= ' ' && text[i] < lowestFinal {
		i++
	}
	if i < len(text) && text[i] >= lowestFinal && text[i] <= '~' {
		i++
	}
	return i
}

// newJSONFormat stamps all the lines of one read with one time. A child's name
// needs no escaping.
func newJSONFormat(child, stream string) format {
	fields := `","child":"` + child + `","stream":"` + stream + `","message":"`
	var head []byte
	return func(out, lines []byte) []byte {
		head = time.Now().UTC().AppendFormat(append(head[:0], `{"time":"`...), "2006-01-02T15:04:05.000000Z")
		head = append(head, fields...)
		return formatLines(out, lines, head, appendJSONText, "\"}\n")
	}
}

// appendJSONText escapes text as the inside of a JSON string, with U+FFFD for each
// byte that is not UTF-8. encoding/json would allocate for every line.
func appendJSONText(out, text []byte) []byte {
	const hex = "0123456789abcdef"
	start := 0
	for i := 0; i < len(text); {
		i += countPlainPrefix(text[i:])
		if i == len(text) {
			break
		}
		c := text[i]
		if c-' ' < utf8.RuneSelf-' ' && c != '"' && c != '\\' {
			i++
			continue
		}
		if c >= utf8.RuneSelf {
			if _, size := utf8.DecodeRune(text[i:]); size > 1 {
				i += size
				continue
			}
		}
		out = append(out, text[start:i]...)
		switch {
		case c >= utf8.RuneSelf:
			out = append(out, `\ufffd`...)
		case c >= ' ':
			out = append(out, '\\', c)
		default:
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		}
		i++
		start = i
	}
	return append(out, text[start:]...)
}

// countPlainPrefix returns the length of a prefix of text that needs no escaping in JSON. It tests
// eight bytes at a time, so it may leave out the last seven.
func countPlainPrefix(text []byte) (count int) {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	for ; count+8 <= len(text); count += 8 {
		word := binary.LittleEndian.Uint64(text[count:])
		// A subtraction sets the high bit of the first byte that is below its subtrahend.
		if special := (word | (word - ' '*ones) | ((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones)) & highBits; special != 0 {
			return count + bits.TrailingZeros64(special)/8
		}
	}
	return count
}
