package load

import (
	"slices"
	"strconv"

	"curfew/internal/envfile"
)

// newScope returns a scope in a file. Its strings expand with the variables that child, if not
// nil, is known to have before its spawn.
func (l *loader) newScope(location string, child *childBuilder) *scope {
	s := &scope{location: location, directory: l.Dir, loader: l, valueCount: &l.valueCount, errs: &l.errs, expansionErrors: &l.errs}
	if child != nil {
		s.expansionErrors = new([]error)
	}
	lookUpPlain := func(name string) (string, bool) { return l.lookUpVariable(name, child) }
	s.expander = &envfile.Expander{ExpandedBytes: &l.expandedBytes, Redactor: l.Redactor, Lookup: func(name string) (string, bool) {
		if !slices.Contains(l.Secrets, name) && (child == nil || !slices.Contains(child.Secrets, name)) {
			return lookUpPlain(name)
		}
		secret, isSet, err := readSecret(name, lookUpPlain, &l.bytesRead)
		if err != nil {
			value{scope: s}.appendError(s.expansionErrors, err.Error())
		}
		if isSet || err != nil {
			return secret, true
		}
		return lookUpPlain(name)
	}}
	return s
}

func (l *loader) lookUpVariable(name string, child *childBuilder) (found string, isSet bool) {
	if child != nil && child.ID.Replica != 0 && name == replicaVariable {
		child.usesReplica = true
		return strconv.Itoa(child.ID.Replica), true
	}
	if child != nil {
		found, isSet = child.Env[name]
	}
	if !isSet {
		found, isSet = l.envTable[name]
	}
	if !isSet {
		found, isSet = l.variables.Lookup(name)
	}
	return found, isSet
}
