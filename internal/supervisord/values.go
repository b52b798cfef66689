package supervisord

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const whitespace = " \t\r\n"

// Expand replaces %% and each %(name)s, %(name)d or the like, with Python's flags and width.
func Expand(text string, lookUp func(name string) (value string, err error)) (string, error) {
	var result strings.Builder
	for {
		before, rest, found := strings.Cut(text, "%")
		result.WriteString(before)
		if !found {
			return result.String(), nil
		}
		if after, isPercent := strings.CutPrefix(rest, "%"); isPercent {
			result.WriteByte('%')
			text = after
			continue
		}
		name, rest, _ := strings.Cut(rest, ")")
		name, hasName := strings.CutPrefix(name, "(")
		conversion := strings.TrimLeft(rest, "-+ .0123456789")
		flags := rest[:len(rest)-len(conversion)]
		if !hasName || conversion == "" || !strings.Contains("sdi", conversion[:1]) || len(flags) > 3 {
			return "", errors.New("% does not begin %(name)s; write %% for a literal one")
		}
		value, err := lookUp(name)
		if err != nil {
			return "", err
		}
		if conversion[0] == 's' {
			fmt.Fprintf(&result, "%"+strings.TrimPrefix(flags, "0")+"s", value)
		} else if number, err := strconv.Atoi(value); err == nil {
			fmt.Fprintf(&result, "%"+flags+"d", number)
		} else {
			return "", fmt.Errorf("%%(%s) is not a number; write %%(%[1]s)s", name)
		}
		text = conversion[1:]
	}
}

var errUnclosedQuote = errors.New("a quote is never closed; close it, and note that a ; or # after a space starts a comment")

// SplitCommand splits text into words. Only quotes and backslashes are special; no shell is involved.
func SplitCommand(text string) (words []string, err error) {
	var word strings.Builder
	var quote byte
	isInWord := false
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case c == '\\' && i+1 == len(text):
			return nil, errors.New("it ends with a backslash; to continue a value, indent the next line")
		case c == '\\' && (quote == 0 || (quote == '"' && (text[i+1] == '"' || text[i+1] == '\\'))):
			i++
			word.WriteByte(text[i])
		case quote == 0 && strings.IndexByte(whitespace, c) >= 0:
			if isInWord {
				words = append(words, word.String())
			}
			word.Reset()
			isInWord = false
			continue
		default:
			word.WriteByte(c)
		}
		isInWord = true
	}
	if quote != 0 {
		return nil, errUnclosedQuote
	}
	if isInWord {
		words = append(words, word.String())
	}
	return words, nil
}

// ParseEnvironment parses KEY=value,KEY2="quoted value". A backslash escapes nothing. As for
// supervisord, it or a semicolon can stand for a comma.
func ParseEnvironment(text string) (map[string]string, error) {
	errSyntax := errors.New(`expected KEY="value",KEY2="value"; quote a value that is empty, or has a space, comma or semicolon`)
	variables := map[string]string{}
	for {
		text = strings.TrimLeft(text, whitespace+`,;\`)
		if text == "" {
			return variables, nil
		}
		name, rest, found := strings.Cut(text, "=")
		name = strings.TrimSpace(name)
		if !found || name == "" || strings.ContainsAny(name, whitespace+`,;\"'`) {
			return nil, errSyntax
		}
		hasLeadingSpace := strings.IndexAny(rest, whitespace) == 0
		rest = strings.TrimLeft(rest, whitespace)
		end := strings.IndexAny(rest, whitespace+",;")
		if end < 0 {
			end = len(rest)
		}
		if strings.HasPrefix(rest, `"`) || strings.HasPrefix(rest, "'") {
			if end = strings.IndexByte(rest[1:], rest[0]) + 2; end < 2 {
				return nil, errUnclosedQuote
			}
		} else if hasLeadingSpace && strings.Contains(rest[:end], "=") { // It is the next assignment.
			return nil, errSyntax
		}
		variables[name] = strings.Trim(rest[:end], `"'`)
		text = rest[end:]
	}
}
