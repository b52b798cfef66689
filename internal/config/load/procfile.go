package load

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"curfew/internal/config"
	"curfew/internal/envfile"
	"curfew/internal/humanize"
	"curfew/internal/shell"
)

const (
	releaseName = "release"
	firstPort   = 5000
	portStep    = 100
)

// listProcfileDefaults returns the top-level entries that a Procfile implies.
func (l *loader) listProcfileDefaults(path string) []entry {
	fileScope := &scope{location: path, errs: &l.errs}
	entries := []entry{{"log", value{scope: fileScope, raw: string(config.LogPrefix)}}}
	envPath := filepath.Join(l.Dir, ".env")
	if info, err := os.Stat(envPath); err == nil && !info.IsDir() { // A directory of that name is a Python virtualenv.
		entries = append(entries, entry{"env_file", value{scope: fileScope, raw: envPath}})
	}
	return entries
}

func (l *loader) readProcfile(path string) {
	text, err := readText(path, &l.bytesRead)
	if err != nil {
		l.errs = append(l.errs, err)
	}
	l.parseProcfile(path, text)
}

// parseProcfile adds a childBuilder for each line. The release line, if present, is the only
// dependency of the others.
func (l *loader) parseProcfile(path, text string) {
	l.reportOverriddenVariables()
	basePort := l.findBasePort()
	var release []*childBuilder
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' || len(l.errs) > maxErrors {
			continue
		}
		child := l.parseProcfileLine(line, l.newScope(fmt.Sprintf("%s:%d", path, i+1), nil))
		if child == nil {
			continue
		}
		if child.IsJob {
			release = []*childBuilder{child}
		}
		replicaCount, isSet := l.getFormation(child.ID.Name, child.IsJob)
		child.disabled = isSet && replicaCount == 0
		port := basePort + portStep*len(l.builders)
		if lastPort := port + max(replicaCount, 1) - 1; lastPort > math.MaxUint16 && l.request.BasePort != 0 {
			child.scope.reportErrorf("its PORT would be %d; choose a lower port with -p", lastPort)
		}
		if !l.addBuilder(child, replicaCount) {
			return
		}
		child.Env = newProcfileVariables(child.ID.Name, port, 1)
		for replica := 1; replica <= replicaCount && replicaCount > 1; replica++ {
			instance := child.Child
			instance.ID.Replica = replica
			instance.Env = newProcfileVariables(child.ID.Name, port, replica)
			child.replicas = append(child.replicas, instance)
		}
	}
	for _, child := range l.builders {
		if !child.IsJob {
			child.dependencies = release
		}
	}
}

func newProcfileVariables(name string, port, replica int) map[string]string {
	return map[string]string{"PORT": strconv.Itoa(port + replica - 1), "PS": name + "." + strconv.Itoa(replica)}
}

// parseProcfileLine returns nil if the line has no valid name.
func (l *loader) parseProcfileLine(line string, s *scope) *childBuilder {
	name, command, ok := strings.Cut(line, ":")
	name = strings.TrimSpace(name)
	command = strings.TrimSpace(command)
	switch {
	case !ok || !envfile.IsName(name):
		s.reportErrorf(`not "name: command"; a name is letters, digits and _.-, and a comment starts with #`)
		return nil
	case name == "curfew":
		s.reportErrorf(`the name "curfew" is reserved; choose another`)
	case command == "":
		s.reportErrorf("%q has no command; add one after the colon, or remove the line", name)
	}
	child := newChildBuilder(name, s)
	child.Args = []string{shell.Path, "-c", command}
	child.Dir = l.Dir
	child.OrderedByRole = true
	child.Source = config.SourceProcfile
	child.Stdin = config.StdinBlocking // Watchers such as esbuild exit at end of file.
	if l.request.HasTerminal && l.Log == config.LogPrefix {
		child.Stdin = config.StdinPTY
	}
	isNamedIn := func(names []string) bool {
		return slices.Contains(names, name) || (slices.Contains(names, "all") && name != releaseName)
	}
	child.Essential = !isNamedIn(l.request.CanDie)
	if isNamedIn(l.request.AutoRestart) {
		child.Restart = config.RestartAlways
		child.MaxRestarts = config.Unset
	}
	if name == releaseName {
		child.makeJob()
	}
	return child
}

// findBasePort prefers the PORT of the environment to that of an env file.
func (l *loader) findBasePort() int {
	inherited, _ := envfile.NewEnvironment(l.request.Environ).Lookup("PORT")
	fromFile, _ := l.variables.Lookup("PORT")
	if text := cmp.Or(inherited, fromFile); text != "" && l.request.BasePort == 0 {
		return value{scope: &scope{location: "PORT", errs: &l.errs}, raw: text}.decodeInt(1, 65535)
	}
	return cmp.Or(l.request.BasePort, firstPort)
}

func (l *loader) reportOverriddenVariables() {
	var names []string
	for i, entry := range l.request.Environ {
		if name, _, _ := strings.Cut(entry, "="); entry != l.variables.Entries[i] && name != "PORT" {
			names = append(names, name)
		}
	}
	if names != nil {
		source := "an env file"
		if len(l.EnvFiles) == 1 {
			source = filepath.Base(l.EnvFiles[0].Path)
		}
		l.Notices = append(l.Notices, fmt.Sprintf("%s overrides the environment's %s", source, humanize.JoinList(names, "and")))
	}
}
