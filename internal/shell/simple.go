package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// FindSimpleCommand returns the arguments of the one program that a command string runs, if its
// words are all literal and the shell would add nothing. Otherwise it returns nil.
func FindSimpleCommand(args []string) (words []string) {
	if len(args) != 3 || args[0] != Path || args[1] != "-c" || strings.ContainsAny(args[2], "$`\\*?[{~'\"") {
		return nil
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(args[2]), "")
	if err != nil || len(file.Stmts) != 1 {
		return nil
	}
	statement := file.Stmts[0]
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	if !isCall || statement.Background || statement.Negated || len(statement.Redirs) > 0 || len(call.Assigns) > 0 {
		return nil
	}
	for _, word := range call.Args {
		words = append(words, word.Lit())
	}
	switch {
	case words[0] == "exec" && len(words) > 1 && words[1][0] != '-':
		return words[1:]
	case isBuiltin(words[0]) || words[0] == "exec" || words[0] == "command" || words[0] == "time":
		return nil
	}
	return words
}
