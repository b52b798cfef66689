package load

import (
	"errors"
	"fmt"
	"strings"
)

// The TOML parser stores the full path of every key and of every prefix of it, so its time and
// memory are not linear in the size of a file. These are estimates of its cost, in bytes.
const (
	costPerKey     = 200
	costPerLevel   = 40
	costPerElement = 100
	maxKeyCost     = 16 << 20
)

// keyPath is the size of a key's full path.
type keyPath struct{ depth, length int }

// checkTOMLSize rejects text that would be too costly to parse, and adds its estimate to cost.
func checkTOMLSize(text string, cost *int) (line int, err error) {
	var table keyPath   // Of the last header.
	var stack []keyPath // Of the open arrays and inline tables.
	var path keyPath
	isHeader := false
	isInValue := false
	resetPath := func() {
		path = table
		if len(stack) > 0 {
			path = stack[len(stack)-1]
		}
	}
	addLevel := func() {
		path.depth++
		*cost += costPerKey + costPerLevel*path.depth + path.length
	}
	for i := 0; i < len(text); i++ {
		start := i
		switch c := text[i]; {
		case c == '#':
			for i+1 < len(text) && text[i+1] != '\n' {
				i++
			}
		case c == '"' || c == '\'':
			i = findStringEnd(text, i)
		case c == '[' && len(stack) == 0 && !isInValue:
			isHeader = true
			path = keyPath{}
		case c == ']' && isHeader:
			isHeader = false
			addLevel()
			table = path
		case c == '[' || c == '{':
			addLevel()
			stack = append(stack, path)
			isInValue = c == '['
		case c == ']' || c == '}':
			stack = stack[:max(len(stack)-1, 0)]
		case c == '.' || c == '=':
			addLevel()
			isInValue = isInValue || c == '='
		case c == ',':
			*cost += costPerElement
			isInValue = false
			resetPath()
		case c == '\n' && len(stack) == 0:
			isInValue = false
			resetPath()
		}
		if !isInValue {
			path.length += i + 1 - start
		}
		switch {
		case path.depth > maxNesting:
			err = fmt.Errorf("nested more than %d deep; flatten it", maxNesting)
		case *cost > maxKeyCost:
			err = errors.New("too many keys or values, or keys that are too long, for the limit of about 50,000 short ones; move variables to an env_file")
		default:
			continue
		}
		return strings.Count(text[:min(i, len(text))], "\n") + 1, err
	}
	return 0, nil
}

// findStringEnd returns the index of the last byte of the TOML string that opens at start.
func findStringEnd(text string, start int) int {
	quote := text[start : start+1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(text[start:], triple) {
		quote = triple
	}
	for i := start + len(quote); i < len(text); i++ {
		if text[i] == '\\' && quote[0] == '"' {
			i++
		} else if strings.HasPrefix(text[i:], quote) && (len(quote) == 1 || !strings.HasPrefix(text[i+1:], quote)) {
			return i + len(quote) - 1
		}
	}
	return len(text)
}
