package load

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"

	"curfew/internal/config"
	"curfew/internal/envfile"
	"curfew/internal/spawn"
)

// EnvironmentBuilder builds the environments of a config's children.
type EnvironmentBuilder struct {
	Config *config.Config
	// AllowsPendingFiles skips a top-level env file that a job has yet to write.
	AllowsPendingFiles bool

	// HasSkippedFile is set when that has happened.
	HasSkippedFile bool
	// HasInvalidFile is set when an env file has a syntax error.
	HasInvalidFile bool

	bytesRead int
}

// addFile may be called on the event loop, so it rejects a file that could block.
func (b *EnvironmentBuilder) addFile(env *envfile.Environment, file *config.EnvFile, precedence envfile.Precedence) error {
	switch {
	case file.Text != nil:
		return env.AddFile(file.Path, *file.Text, precedence)
	case mayBlock(file.Path):
		return fmt.Errorf("cannot read %s: a child's env_file may not be a pipe or a device; use a file", file.Path)
	case b.bytesRead > maxTotalSize: // That has been reported.
		return nil
	}
	text, err := readText(file.Path, &b.bytesRead)
	switch {
	case errors.Is(err, fs.ErrNotExist) && (file.IsOptional || (file.IsPending && b.AllowsPendingFiles)):
		b.HasSkippedFile = b.HasSkippedFile || file.IsPending
		return nil
	case err != nil:
		return err
	}
	err = env.AddFile(file.Path, text, precedence)
	b.HasInvalidFile = b.HasInvalidFile || (err != nil && !errors.Is(err, envfile.ErrUnsetVariable))
	return err
}

// BuildShared returns the variables that all children have, and reads the top-level env files.
// user is nil for curfew's own user.
func (b *EnvironmentBuilder) BuildShared(user *spawn.User) (*envfile.Environment, error) {
	cfg := b.Config
	env := envfile.NewEnvironment(cfg.Environ)
	var errs []error
	for _, file := range cfg.EnvFiles {
		errs = append(errs, b.addFile(env, file, getTopLevelPrecedence(cfg, len(cfg.Environ))))
	}
	if user != nil {
		SetUserVariables(env, user)
	}
	for _, variable := range cfg.Env {
		env.Set(variable.Name, variable.Value)
	}
	return env, errors.Join(errs...)
}

// SetUserVariables sets the variables that the key user implies.
func SetUserVariables(env *envfile.Environment, user *spawn.User) {
	env.Set("HOME", user.Home)
	env.Set("USER", user.Name)
}

// AddChildVariables adds child's own variables to env, and reads its env files and secrets.
func (b *EnvironmentBuilder) AddChildVariables(env *envfile.Environment, child *config.Child) error {
	var errs []error
	for _, file := range child.EnvFiles {
		errs = append(errs, b.addFile(env, file, envfile.Precedence{}))
	}
	for _, variable := range sortVariables(child.Env) {
		env.Set(variable.Name, variable.Value)
	}
	if _, isSet := child.Env[replicaVariable]; child.ID.Replica != 0 && !isSet {
		env.Set(replicaVariable, strconv.Itoa(child.ID.Replica))
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.Config.Secrets, child.Secrets)))) {
		errs = append(errs, addSecret(env, name, &b.bytesRead))
	}
	return errors.Join(errs...)
}

// Build returns the whole environment of child.
func (b *EnvironmentBuilder) Build(child *config.Child, user *spawn.User) ([]string, error) {
	if child.KeepsUserVariables {
		user = nil
	}
	env, sharedErr := b.BuildShared(user)
	err := b.AddChildVariables(env, child)
	return env.Entries, errors.Join(sharedErr, err)
}

func sortVariables(variables map[string]string) (sorted []envfile.Variable) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		sorted = append(sorted, envfile.Variable{Name: name, Value: variables[name]})
	}
	return sorted
}
