package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	unknownExpansion = "${_}"
	lastJobExpansion = "${!}"
	pidFilePrefix    = "${<" // It begins the expansion of $(cat app.pid).
	// These bound the growth of values and parameter lists that include themselves.
	maxValueLength    = 4096
	maxParameterCount = 256
)

// IsLiteral reports whether a word of a Command has no unknown part.
func IsLiteral(word string) bool { return !strings.Contains(word, "${") }

func (a *analyzer) expandWords(words []*syntax.Word) (fields []string) {
	for _, word := range words {
		parts := word.Parts
		quoted, isQuoted := parts[0].(*syntax.DblQuoted)
		if isQuoted && len(parts) == 1 {
			parts = quoted.Parts
		}
		switch name := getSoleParameter(parts); {
		case name == "@":
			fields = append(fields, a.parameters...)
		case name != "" && !isQuoted:
			fields = append(fields, strings.Fields(a.expandParts(parts))...)
		default:
			fields = append(fields, a.expandParts(parts))
		}
	}
	return fields
}

// getSoleParameter returns the name if parts are one plain $name or ${name}, and otherwise "".
func getSoleParameter(parts []syntax.WordPart) string {
	if len(parts) != 1 {
		return ""
	}
	p, isParameter := parts[0].(*syntax.ParamExp)
	if !isParameter || p.Param == nil || p.Excl || p.Length || p.Index != nil || p.Slice != nil || p.Repl != nil || p.Exp != nil {
		return ""
	}
	return p.Param.Value
}

func (a *analyzer) expandParts(parts []syntax.WordPart) string {
	var text strings.Builder
	for i, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(unescaper.Replace(part.Value))
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(a.expandParts(part.Parts))
		case *syntax.CmdSubst:
			text.WriteString(a.expandSubstitution(part))
		default:
			text.WriteString(a.expandParameter(getSoleParameter(parts[i : i+1])))
		}
	}
	return text.String()
}

// expandSubstitution recognizes the content of one pid file. Any other output is unknown.
func (a *analyzer) expandSubstitution(substitution *syntax.CmdSubst) string {
	if len(substitution.Stmts) != 1 {
		return unknownExpansion
	}
	call, isCall := substitution.Stmts[0].Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Args) != 2 || call.Args[0].Lit() != "cat" {
		return unknownExpansion
	}
	if name := a.expandParts(call.Args[1].Parts); strings.HasSuffix(name, ".pid") && !strings.ContainsAny(name, "* ") {
		return pidFilePrefix + name + "}"
	}
	return unknownExpansion
}

var unescaper = strings.NewReplacer(`\$`, `$`, `\"`, `"`, `\ `, ` `, `\\`, `\`)

func (a *analyzer) expandParameter(name string) string {
	if index, err := strconv.Atoi(name); err == nil && index >= 1 && index <= len(a.parameters) {
		return a.parameters[index-1]
	}
	if value, isKnown := a.variables[name]; isKnown {
		return value
	}
	if name == "" {
		return unknownExpansion
	}
	return "${" + name + "}"
}

// recordAssignments treats a variable as known only while it has had one assignment, since a
// second may be in another branch, a loop or a trap.
func (a *analyzer) recordAssignments(assignments []*syntax.Assign) {
	for _, assignment := range assignments {
		if assignment.Name == nil || assignment.Naked {
			continue
		}
		name := assignment.Name.Value
		value := ""
		if assignment.Value != nil {
			value = a.expandParts(assignment.Value.Parts)
		}
		if assignment.Append || assignment.Array != nil || len(value) > maxValueLength {
			value = unknownExpansion
		}
		delete(a.variables, name)
		if value == "" || value == "0" { // An initialization.
			continue
		}
		if value == lastJobExpansion {
			for _, command := range a.lastJob {
				command.jobExpansion = "${" + name + "}"
			}
		}
		wasJob, wasAssigned := a.jobVariables[name]
		a.jobVariables[name] = value == lastJobExpansion && (wasJob || !wasAssigned)
		if _, err := strconv.ParseBool(value); err != nil && !wasAssigned && value != lastJobExpansion && value != unknownExpansion {
			a.variables[name] = value
		}
	}
}

// isJobExpansion reports whether word is the pid of one job.
func (a *analyzer) isJobExpansion(word string) bool {
	return word == lastJobExpansion || a.jobVariables[strings.TrimSuffix(strings.TrimPrefix(word, "${"), "}")]
}

func (a *analyzer) applySet(arguments []string) {
	options, operands := splitOptions(arguments)
	if strings.Contains(options, "e") {
		a.script.ExitsOnError = true
	}
	if len(operands) > 0 {
		a.parameters = operands[:min(len(operands), maxParameterCount)]
	}
}

func (a *analyzer) writesFile(redirect *syntax.Redirect) bool {
	if redirect.Op == syntax.DplOut { // Any other descriptor may be a server's console.
		return !wordSet(" 1 2 - ").has(redirect.Word.Lit())
	}
	isOutput := slices.Contains([]syntax.RedirOperator{syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll}, redirect.Op)
	return isOutput && !strings.HasPrefix(a.expandParts(redirect.Word.Parts), "/dev/")
}
