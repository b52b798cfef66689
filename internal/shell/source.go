package shell

import (
	"path"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxSourcedSize bounds the total size of the files that one script's analysis reads.
const maxSourcedSize = 256 << 10

// loadDynamicCode returns the statements that eval or source runs, or nil if they are not known.
func (a *analyzer) loadDynamicCode(command *Command) *syntax.Stmt {
	text := strings.Join(command.Words[1:], " ")
	switch {
	case text == "" || a.callDepth >= maxCallDepth:
		return nil
	case command.Words[0] != "eval":
		text = a.readSourcedFile(command)
	case !IsLiteral(text):
		return nil
	}
	file, err := a.parser.Parse(strings.NewReader(text), "")
	if err != nil || text == "" {
		return nil
	}
	return &syntax.Stmt{Cmd: &syntax.Block{Stmts: file.Stmts}}
}

// readSourcedFile takes an unknown directory for the script's own, as in "$(dirname "$0")/lib.sh".
func (a *analyzer) readSourcedFile(command *Command) string {
	if a.invocation.ReadFile == nil || a.sourcedSize > maxSourcedSize {
		return ""
	}
	name := command.Words[1]
	_, suffix, hasExpansion := strings.CutLast(name, "}")
	if hasExpansion {
		name = path.Dir(a.invocation.File) + suffix
	}
	text := a.invocation.ReadFile(name)
	a.sourcedSize += len(text) + maxSourcedSize/64 // This also bounds the number of reads.
	if text == "" && !hasExpansion {               // It is an optional hook.
		command.Work = NoWork
	}
	return text
}
