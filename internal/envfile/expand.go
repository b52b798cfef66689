// Package envfile parses env files, expands ${VAR} and builds environments.
package envfile

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxExpansion limits the bytes that expansion may add. Without it, a few lines that each double
// the previous one would exhaust memory.
const maxExpansion = 8 << 20

// maxNesting bounds the depth of nested ${...}.
const maxNesting = 32

// maxBraceLookahead bounds the search for the brace that closes a literal one.
const maxBraceLookahead = 4096

// ErrUnsetVariable is wrapped in the error of ${NAME:?why}.
var ErrUnsetVariable = errors.New("is not set")

// Expander replaces ${VAR} and its forms, for configs and for env files.
type Expander struct {
	Lookup        func(name string) (string, bool)
	ExpandedBytes *int
	Redactor      *Redactor // If not nil, it records each replacement.

	// envFile enables the env file rules: $VAR expands if it is set, an unset ${VAR} is empty, and $$
	// is kept, because secrets often contain it.
	envFile bool
	escapes string // Byte pairs: the character after a backslash, and the replacement.

	hasReadValue bool
}

// Expand returns text with its variable references replaced.
func (e *Expander) Expand(text string) (string, error) {
	if !strings.ContainsAny(text, `$\`) {
		return text, nil
	}
	e.hasReadValue = false
	result, _, err := e.expandUntilBrace(text, 0, true)
	if e.Redactor != nil && e.hasReadValue { // A default is written in the file.
		e.Redactor.Record(result, text)
	}
	return result, err
}

// expandUntilBrace expands text up to its end or, if depth > 0, the closing brace, and returns the
// remainder. If evaluate is false, unset variables are not errors.
func (e *Expander) expandUntilBrace(text string, depth int, evaluate bool) (result, rest string, err error) {
	var b strings.Builder
	openBraceCount := 0 // Of literal braces in a default value, such as JSON.
	for text != "" {
		replacement := text[:1]
		size := 1
		switch {
		case text[0] == '{' && depth > 0 && strings.Count(text[:min(len(text), maxBraceLookahead)], "}") > openBraceCount+depth:
			openBraceCount++
		case text[0] == '}' && openBraceCount > 0:
			openBraceCount--
		case text[0] == '}' && depth > 0:
			return b.String(), text[1:], nil
		case e.escapes != "" && isOctalEscape(text):
			code, _ := strconv.ParseUint(text[2:5], 8, 8)
			replacement = string(rune(code))
			size = 5
		case text[0] == '\\' && len(text) > 1:
			for i := 0; i < len(e.escapes); i += 2 {
				if e.escapes[i] == text[1] {
					replacement = e.escapes[i+1 : i+2]
					size = 2
				}
			}
		case text[0] != '$':
		case e.envFile && strings.HasPrefix(text, "$$"):
			replacement = "$$"
			size = 2
		case strings.HasPrefix(text, "$${"):
			replacement = "${"
			size = 3
			openBraceCount += min(depth, 1)
		case strings.HasPrefix(text, "${"):
			replacement, rest, err = e.expandBraced(text[2:], depth+1, evaluate)
			if err != nil {
				return "", "", err
			}
			size = len(text) - len(rest)
		case e.envFile:
			name := cutLeadingName(text[1:])
			if value, isSet := e.Lookup(name); isSet && name != "" {
				replacement = value
				size = 1 + len(name)
			}
		}
		*e.ExpandedBytes += max(len(replacement)-size, 0)
		if *e.ExpandedBytes > maxExpansion {
			return "", "", fmt.Errorf("variables expand to more than %d MiB; shorten them", maxExpansion>>20)
		}
		b.WriteString(replacement)
		text = text[size:]
	}
	if depth > 0 {
		return "", "", e.newSyntaxError()
	}
	return b.String(), "", nil
}

// expandBraced expands what follows "${".
func (e *Expander) expandBraced(text string, depth int, evaluate bool) (result, rest string, err error) {
	if depth > maxNesting {
		return "", "", fmt.Errorf("${...} is nested more than %d deep; flatten it", maxNesting)
	}
	name := cutLeadingName(text)
	value, isSet := e.Lookup(name)
	text, emptyIsUnset := strings.CutPrefix(text[len(name):], ":")
	isSet = isSet && (value != "" || !emptyIsUnset)
	e.hasReadValue = e.hasReadValue || value != ""
	if e.Redactor != nil {
		e.Redactor.Record(value, "${"+name+"}")
	}
	switch {
	case name == "" || text == "":
	case text[0] == '}' && !emptyIsUnset:
		if !isSet && evaluate && !e.envFile {
			err = fmt.Errorf("${%s} is not set; set it, or give a default with ${%[1]s:-value}", name)
		}
		return value, text[1:], err
	case text[0] == '-', text[0] == '?', text[0] == '+':
		useWord := isSet == (text[0] == '+')
		word, rest, err := e.expandUntilBrace(text[1:], depth, evaluate && useWord)
		switch {
		case err != nil || !useWord:
			return value, rest, err
		case text[0] == '?' && evaluate:
			written := text[1 : len(text)-len(rest)-1]
			return "", "", fmt.Errorf("${%s} %w: %s", name, ErrUnsetVariable, cmp.Or(written, "set it"))
		}
		return word, rest, nil
	}
	return "", "", e.newSyntaxError()
}

func (e *Expander) newSyntaxError() error {
	hint := "write $${ for a literal one"
	if e.envFile {
		hint = "put the value in single quotes to keep it as it is"
	}
	return errors.New("${ does not begin ${NAME}, ${NAME:-default} or ${NAME:?why}; " + hint)
}

func cutLeadingName(text string) string {
	for i, c := range text {
		if c != '_' && (c < 'A' || c > 'Z') && (c < 'a' || c > 'z') && (c < '0' || c > '9' || i == 0) {
			return text[:i]
		}
	}
	return text
}

// isOctalEscape recognizes Compose's \0 and three octal digits, for a character other than NUL.
func isOctalEscape(text string) bool {
	if len(text) < 5 || !strings.HasPrefix(text, `\0`) {
		return false
	}
	code, err := strconv.ParseUint(text[2:5], 8, 8)
	return err == nil && code != 0
}
