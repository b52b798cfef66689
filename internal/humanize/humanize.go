// Package humanize formats durations, lists, suggestions and JSON for curfew's output.
package humanize

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// FormatDuration rounds d for display: 3ms, 1.2s, 90s.
func FormatDuration(d time.Duration) string {
	d = d.Round(time.Millisecond)
	if d > 0 && d < time.Second {
		return strconv.FormatInt(d.Milliseconds(), 10) + "ms"
	}
	return strings.TrimSuffix(strconv.FormatFloat(d.Seconds(), 'f', 1, 64), ".0") + "s"
}

// EscapeControlChars escapes control characters and invalid UTF-8, so that untrusted text cannot
// inject log lines or terminal escape sequences.
func EscapeControlChars(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsControl(r) || (r == utf8.RuneError && size == 1) {
			quoted := strconv.Quote(text[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// JoinList formats names as "a, b or c". It replaces names after the first 30 with their count.
func JoinList(names []string, conjunction string) string {
	const maxNames = 30
	if len(names) > maxNames {
		names = append(names[:maxNames:maxNames], fmt.Sprintf("%d more", len(names)-maxNames))
	}
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " " + conjunction + " " + names[last]
}

// RootCause strips the operation and path that the standard library wraps around
// an error, for messages that name them in their own way.
func RootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// FormatSuggestion returns the hint for an invalid word: the closest match in valid if there is
// one, otherwise the whole list.
func FormatSuggestion(word string, valid []string) string {
	if closest := FindClosestMatch(word, valid); closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return "use " + JoinList(valid, "or")
}

// FindClosestMatch returns the valid word that word most likely misspells, or "".
func FindClosestMatch(word string, valid []string) string {
	closest := ""
	minDistance := min(len(word)/3+1, 3) + 1
	for _, candidate := range valid {
		if lengthDelta := len(word) - len(candidate); lengthDelta >= minDistance || -lengthDelta >= minDistance || len(word) > 64 {
			continue
		}
		if d := computeEditDistance(strings.ToLower(word), strings.ToLower(candidate)); d < minDistance && d < len(word) {
			closest = candidate
			minDistance = d
		}
	}
	return closest
}

// computeEditDistance counts the insertions, deletions, substitutions and adjacent transpositions
// that turn a into b.
func computeEditDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
