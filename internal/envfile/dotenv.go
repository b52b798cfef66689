package envfile

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// quotedEscapes is Expander.escapes for a value in double quotes.
const quotedEscapes = "$$" + `""` + `\\` + "a\a" + "b\b" + "f\f" + "n\n" + "r\r" + "t\t" + "v\v"

// maxErrors ends the parsing of a file that is not an env file.
const maxErrors = 200

// Variable is one assignment of an environment.
type Variable struct{ Name, Value string }

// Parse parses an env file as Compose does, except that it keeps a $ that names no variable.
// References resolve through outer first, then through earlier lines. Errors never quote a value,
// which may be a secret.
func Parse(path, text string, outer func(string) (string, bool)) ([]Variable, error) {
	return parse(path, text, outer, false)
}

func parse(path, text string, outer func(string) (string, bool), prefersFile bool) (vars []Variable, err error) {
	parsed := map[string]string{}
	expander := &Expander{envFile: true, ExpandedBytes: new(int), Lookup: func(name string) (string, bool) {
		own, isInFile := parsed[name]
		if value, isSet := outer(name); isSet && !(isInFile && prefersFile) {
			return value, true
		}
		return own, isInFile
	}}
	var errs []error
	for lineNumber := 1; text != "" && *expander.ExpandedBytes <= maxExpansion && len(errs) < maxErrors; {
		v, rest, err := parseAssignment(text, expander)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s:%d: %w", path, lineNumber, err))
		} else if v.Name != "" {
			vars = append(vars, v)
			parsed[v.Name] = v.Value
		}
		lineNumber += strings.Count(text[:len(text)-len(rest)], "\n")
		text = rest
	}
	return vars, errors.Join(errs...)
}

// parseAssignment parses the first line of text, or several lines for a multi-line quoted value.
// v.Name is empty for a line without an assignment.
func parseAssignment(text string, expander *Expander) (v Variable, rest string, err error) {
	line, rest, _ := strings.Cut(text, "\n")
	statement := strings.TrimSpace(line)
	if after, ok := strings.CutPrefix(statement, "export"); ok && strings.TrimLeft(after, " \t") != after {
		statement = strings.TrimSpace(after)
	}
	separator := strings.IndexAny(statement, "=:")
	if statement == "" || statement[0] == '#' || (separator < 0 && isVariableName(statement)) {
		return Variable{}, rest, nil // A name without a value leaves the variable unchanged.
	}
	if separator < 0 || !isVariableName(strings.TrimSpace(statement[:separator])) {
		return Variable{}, rest, errors.New("not NAME=value; a name is letters, digits and _.-, and a comment starts with #")
	}
	v.Name = strings.TrimSpace(statement[:separator])
	rawValue := line[strings.IndexAny(line, "=:")+1:]
	trimmed := strings.TrimLeft(rawValue, " \t")
	if trimmed == "" || (trimmed[0] != '"' && trimmed[0] != '\'') {
		for _, comment := range []string{" #", "\t#"} {
			rawValue, _, _ = strings.Cut(rawValue, comment)
		}
		expander.escapes = ""
		v.Value, err = expander.Expand(strings.TrimSpace(rawValue))
		return v, rest, err
	}

	quoted := text[len(line)-len(trimmed):]
	end := findClosingQuote(quoted)
	if end < 0 {
		return Variable{}, "", fmt.Errorf("the quote that opens the value of %s is never closed; close it", v.Name)
	}
	tail, rest, _ := strings.Cut(quoted[end+1:], "\n")
	tail = strings.TrimSpace(tail)
	if tail != "" && tail[0] != '#' {
		return Variable{}, rest, fmt.Errorf("text follows the closing quote of %s; quote the whole value", v.Name)
	}
	v.Value = quoted[1:end]
	if quoted[0] == '\'' {
		v.Value = singleQuoteEscapes.Replace(v.Value)
		return v, rest, nil
	}
	expander.escapes = quotedEscapes
	v.Value, err = expander.Expand(v.Value)
	return v, rest, err
}

var singleQuoteEscapes = strings.NewReplacer(`\\`, `\\`, `\'`, `'`)

// findClosingQuote returns the index of the quote that matches text[0], or -1. Where Compose would
// find none because a backslash precedes a single quote at the end of the line, as in 'C:\', that quote closes.
func findClosingQuote(text string) int {
	for i := 1; i < len(text); i++ {
		if text[i] == text[0] {
			return i
		}
		if text[i] != '\\' {
			continue
		}
		i++
		if rest := text[i:]; text[0] == '\'' && (rest == "'" || strings.HasPrefix(rest, "'\n")) && !closesLine(rest[1:]) {
			return i
		}
	}
	return -1
}

// closesLine reports whether the next single quote in text is the last character of its line.
func closesLine(text string) bool {
	_, rest, found := strings.Cut(text, "'")
	return found && (rest == "" || rest[0] == '\n')
}

func isVariableName(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsNumber(r) && !strings.ContainsRune("_.-[]", r)
	})
}

// IsName reports whether text can name a child.
func IsName(text string) bool {
	return text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-") == ""
}
