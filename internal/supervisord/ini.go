// Package supervisord parses the syntax of supervisord's config files, as its Python libraries do.
package supervisord

import (
	"errors"
	"fmt"
	"strings"
)

// Section holds the options of every section with one name.
type Section struct {
	Name    string
	Options map[string]Option // By their names in lower case.
}

// Option is a value with the file and line that set it.
type Option struct {
	Value string
	Path  string
	Line  int
}

// File is a config with its included files.
type File struct {
	Sections []*Section // In the order of their first appearance.
	byName   map[string]*Section
}

// FindSection returns a section with no options if the file has none of this name.
func (f *File) FindSection(name string) (section *Section, exists bool) {
	if section = f.byName[name]; section == nil {
		return &Section{Name: name}, false
	}
	return section, true
}

// maxErrors ends the parsing of a file that has another format.
const maxErrors = 20

// Parse adds the sections of text to f. A later option replaces an earlier one. A line that is
// indented more than the last option's name continues its value, across comments and blank lines.
func (f *File) Parse(path, text string) error {
	var errs []error
	var section *Section
	var name string // Of the last option in section.
	var value strings.Builder
	var indent, lineNumber int
	for rawLine := range strings.Lines(text) {
		lineNumber++
		line := strings.TrimSpace(removeComment(rawLine))
		lineIndent := len(rawLine) - len(strings.TrimLeft(rawLine, " \t"))
		separator := strings.IndexAny(line, "=:")
		switch {
		case len(errs) >= maxErrors || line == "":
			continue
		case name != "" && lineIndent > indent:
			value.WriteString("\n" + line)
			option := section.Options[name]
			option.Value = strings.TrimSpace(value.String())
			section.Options[name] = option
			continue
		case line[0] == '[' && strings.LastIndex(line, "]") > 1:
			section = f.addSection(normalizeSectionName(line[1:strings.LastIndex(line, "]")]))
			name = ""
		case separator <= 0:
			errs = append(errs, fmt.Errorf("%s:%d: not [section] or key=value; indent a line that continues a value, and start a comment with ;", path, lineNumber))
		case section == nil:
			errs = append(errs, fmt.Errorf("%s:%d: a key comes before any section; add a line such as [program:name] above it", path, lineNumber))
		default:
			name = strings.ToLower(strings.TrimSpace(line[:separator]))
			value.Reset()
			value.WriteString(strings.TrimSpace(line[separator+1:]))
			section.Options[name] = Option{value.String(), path, lineNumber}
		}
		indent = lineIndent
	}
	return errors.Join(errs...)
}

func normalizeSectionName(text string) string {
	kind, name, hasName := strings.Cut(text, ":")
	kind = strings.ToLower(strings.TrimSpace(kind))
	if hasName {
		return kind + ":" + strings.TrimSpace(name)
	}
	return kind
}

func (f *File) addSection(name string) *Section {
	if f.byName[name] == nil {
		if f.byName == nil {
			f.byName = map[string]*Section{}
		}
		f.byName[name] = &Section{name, map[string]Option{}}
		f.Sections = append(f.Sections, f.byName[name])
	}
	return f.byName[name]
}

// removeComment cuts line at a ; or # that begins it or follows white space, even inside quotes.
func removeComment(line string) string {
	for i := range len(line) {
		if (line[i] == ';' || line[i] == '#') && (i == 0 || line[i-1] == ' ' || line[i-1] == '\t') {
			return line[:i]
		}
	}
	return line
}
