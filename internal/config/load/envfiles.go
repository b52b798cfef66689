package load

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"curfew/internal/config"
	"curfew/internal/envfile"
)

var envFileKeys = []key[config.EnvFile]{
	{"path", func(file *config.EnvFile, v value) { file.Path = v.decodePath() }},
	{"required", func(file *config.EnvFile, v value) { file.IsOptional = !v.decodeBool() }},
}

func (v value) decodeEnvFiles() (files []*config.EnvFile) {
	for _, item := range v.decodeList() {
		file := &config.EnvFile{}
		decodePathOrTable(item, file, envFileKeys)
		if file.Path != "" {
			files = append(files, file)
		}
	}
	return files
}

// getTopLevelPrecedence returns the precedence of the top-level env files over an environment
// that began with inheritedCount variables.
func getTopLevelPrecedence(cfg *config.Config, inheritedCount int) envfile.Precedence {
	if cfg.EnvFilesOverride {
		return envfile.Precedence{PrefersFile: true}
	}
	return envfile.Precedence{ProtectedCount: inheritedCount}
}

// mayBlock reports whether path is a pipe, a terminal or another file whose read can wait indefinitely.
func mayBlock(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir() && path != os.DevNull
}

// loadEnvFile reads a top-level env file, whose variables the config itself can use.
func (l *loader) loadEnvFile(file *config.EnvFile) {
	if len(l.errs) > maxErrors || l.bytesRead > maxTotalSize {
		return
	}
	l.EnvFiles = append(l.EnvFiles, file)
	text, err := readText(file.Path, &l.bytesRead)
	if err == nil {
		err = l.variables.AddFile(file.Path, text, getTopLevelPrecedence(&l.Config, len(l.request.Environ)))
	}
	file.IsPending = errors.Is(err, fs.ErrNotExist) && !file.IsOptional
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.errs = append(l.errs, err)
	}
	if mayBlock(file.Path) {
		file.Text = &text
	}
}

// checkPendingEnvFiles reports the missing top-level env files, unless a job can write them for a later child.
func (l *loader) checkPendingEnvFiles() {
	hasWriter := len(l.Children) > 1 && slices.ContainsFunc(l.Children, (*config.Child).IsOnceJob)
	for _, file := range l.EnvFiles {
		if file.IsPending && hasWriter {
			l.Notices = append(l.Notices, file.Path+" does not exist; expecting a job to write it")
		} else if file.IsPending {
			l.reportErrorf("cannot read %s: no such file or directory", file.Path)
		}
	}
}
