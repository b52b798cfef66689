package envfile

import (
	"slices"
	"strings"
)

// Environment is an ordered set of variables.
type Environment struct {
	Entries []string // NAME=value.
	index   map[string]int
	parent  *Environment
}

// NewEnvironment copies entries. Of duplicate names, the first is the one that is read and set.
func NewEnvironment(entries []string) *Environment {
	env := &Environment{Entries: slices.Clone(entries), index: make(map[string]int, len(entries))}
	for i, entry := range slices.Backward(entries) {
		if name, _, ok := strings.Cut(entry, "="); ok {
			env.index[name] = i
		}
	}
	return env
}

// Lookup returns the value of a variable, and whether it is set.
func (env *Environment) Lookup(name string) (value string, isSet bool) {
	if i, ok := env.index[name]; ok {
		return env.Entries[i][len(name)+1:], true
	}
	if env.parent != nil {
		return env.parent.Lookup(name)
	}
	return "", false
}

// Set replaces or appends a variable.
func (env *Environment) Set(name, value string) {
	if i, ok := env.index[name]; ok {
		env.Entries[i] = name + "=" + value
		return
	}
	env.index[name] = len(env.Entries)
	env.Entries = append(env.Entries, name+"="+value)
}

// NewOverlay returns an empty Environment whose Lookup falls back on env.
func (env *Environment) NewOverlay() *Environment {
	return &Environment{index: map[string]int{}, parent: env}
}

// Precedence decides between an env file and the variables that are already set.
type Precedence struct {
	ProtectedCount int // The file does not set the first this many entries.
	// PrefersFile makes a reference use an earlier line of the file, and not the existing variable.
	PrefersFile bool
}

// AddFile sets the variables of an env file.
func (env *Environment) AddFile(path, text string, precedence Precedence) error {
	variables, err := parse(path, text, env.Lookup, precedence.PrefersFile)
	for _, variable := range variables {
		if i, isSet := env.index[variable.Name]; !isSet || i >= precedence.ProtectedCount {
			env.Set(variable.Name, variable.Value)
		}
	}
	return err
}

// Unset removes a variable.
func (env *Environment) Unset(name string) {
	entries := slices.DeleteFunc(env.Entries, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	env.Entries = entries
	env.index = NewEnvironment(entries).index
}
