package load

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"curfew/internal/envfile"

	"github.com/BurntSushi/toml"
)

// readTOML returns the top-level entries of a file.
func (l *loader) readTOML(path string) []entry {
	text, err := readText(path, &l.bytesRead)
	if err != nil {
		l.errs = append(l.errs, err)
		return nil
	}
	if line, err := checkTOMLSize(text, &l.keyCost); err != nil {
		l.reportErrorf("%s:%d: %w", path, line, err)
		return nil
	}
	l.recordTrailingZeros(text)
	table := map[string]any{}
	if _, err := toml.Decode(text, &table); err != nil {
		if syntax, ok := errors.AsType[toml.ParseError](err); ok {
			l.reportErrorf("%s:%d: not valid TOML: %s%s", path, syntax.Position.Line, syntax.Message, getSyntaxHint(path, text, syntax.Position.Line))
		} else {
			l.reportErrorf("%s: not valid TOML: %w", path, err)
		}
		return nil
	}
	return value{scope: l.newScope(path, nil), raw: table}.decodeTable("")
}

// recordTrailingZeros finds numbers such as 3.10, since the parser does not keep how one was written.
func (l *loader) recordTrailingZeros(text string) {
	for token := range strings.FieldsFuncSeq(text, func(r rune) bool { return r <= ' ' || r == '=' || r == ',' || r == '[' || r == ']' || r == '}' }) {
		if strings.HasSuffix(token, "0") && strings.Count(token, ".") == 1 {
			l.hadTrailingZero[strings.TrimRight(token, "0")] = true
		}
	}
}

// getSyntaxHint returns a fix for the most common syntax errors, or "".
func getSyntaxHint(path, text string, lineNumber int) string {
	lines := strings.Split(text, "\n")
	line := lines[min(max(lineNumber, 1), len(lines))-1]
	_, rawValue, isAssignment := strings.Cut(line, "=")
	switch trimmedValue := strings.TrimSpace(rawValue); {
	case slices.Contains([]string{".yml", ".yaml"}, filepath.Ext(path)) || strings.Contains(text, "[program:"):
		return `; curfew reads its own config, a supervisord file named *.conf or *.ini, or a file named Procfile. See "Moving to curfew" in the manual`
	case trimmedValue == "True", trimmedValue == "False":
		return "; write " + strings.ToLower(trimmedValue)
	case strings.ContainsAny(line, "“”‘’"):
		return `; use straight quotes (")`
	case strings.Contains(line, "\u00a0"):
		return "; retype the no-break space as a plain one"
	case strings.TrimSpace(line) == "[child]":
		return "; write [[child]] above each child"
	case isAssignment && trimmedValue != "" && !strings.ContainsAny(rawValue, `"'[{`):
		return `; put text and durations in quotes, as in "10s"`
	}
	return ""
}

// readChildren adds a childBuilder for each [[child]] table.
func (l *loader) readChildren() {
	for i, v := range l.childValues {
		table, _ := v.raw.(map[string]any)
		if table == nil {
			v.reportTypeError("a [[child]] table")
			continue
		}
		child := l.newTableBuilder(v.location, i, table)
		replicaCount, hasReplicas := l.getFormation(child.ID.Name, table["once"] == true || table["schedule"] != nil)
		if raw, isSet := table["replicas"]; isSet && !hasReplicas {
			replicaCount = value{child.scope, "replicas", raw}.decodeInt(0, maxChildren)
			if len(*child.scope.expansionErrors) > 0 { // A count of 0 would disable the child, and hide the error.
				replicaCount = max(replicaCount, 1)
			}
			hasReplicas = true
		} else if !isSet && replicaCount == 1 {
			hasReplicas = false
		}
		if hasReplicas {
			child.ID.Replica = 1
		}
		child.decodeEntries(value{scope: child.scope, raw: table}.decodeTable(""))
		if _, ok := table["command"]; !ok {
			child.scope.reportErrorf(`has no command; add command = "..."`)
		}
		child.waitsForAllAbove = child.afterValue == nil
		child.disabled = child.disabled || (hasReplicas && replicaCount == 0)
		if !l.addBuilder(child, replicaCount) {
			return
		}
		for replica := 1; replica <= replicaCount && hasReplicas; replica++ {
			instance := child
			if child.usesReplica && replica > 1 && len(l.errs) == 0 {
				instance = l.newTableBuilder(v.location, i, table)
				instance.ID.Replica = replica
				instance.scope.expansionErrors = child.scope.expansionErrors
				instance.decodeEntries(value{scope: instance.scope, raw: table}.decodeTable(""))
			}
			child.replicas = append(child.replicas, instance.Child)
			child.replicas[replica-1].ID.Replica = replica
		}
	}
}

// newTableBuilder returns a builder that has only the name of the table at index in file.
func (l *loader) newTableBuilder(file string, index int, table map[string]any) *childBuilder {
	child := newChildBuilder("", nil)
	child.scope = l.newScope(fmt.Sprintf("%s: child %d", file, index+1), child)
	if rawName, hasName := table["name"]; hasName {
		child.ID.Name = value{child.scope, "name", rawName}.decodeString("a name")
	} else {
		child.scope.reportErrorf(`has no name; add name = "..."`)
	}
	if child.ID.Name != "" {
		child.scope.location = fmt.Sprintf("%s: child %q", file, child.ID.Name)
		if !envfile.IsName(child.ID.Name) || child.ID.Name == commandName || child.ID.Name == "curfew" {
			child.scope.reportErrorf(`a name is letters, digits and _.-, and not "main" or "curfew"; choose another`)
		}
	}
	return child
}
