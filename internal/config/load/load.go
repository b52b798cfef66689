// Package load turns a TOML file, a directory of them, a Procfile, a supervisord file or a single
// command, with the options and environment variables, into one validated config.Config.
package load

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"curfew/internal/config"
	"curfew/internal/envfile"
	"curfew/internal/humanize"
)

// Limits on input, each far above real use.
const (
	maxFileSize    = 1 << 20
	maxTotalSize   = 4 << 20 // Of all files.
	maxErrors      = 200     // Decoding stops after this many.
	maxChildren    = 1000
	maxValueCount  = 300_000
	valueCountUnit = 100 // A string counts as one more value for each this many bytes.
	maxNesting     = 32
	maxDuration    = 30 * 24 * time.Hour
)

// Request holds the inputs from the command line and the environment.
type Request struct {
	Path      string // Empty for a single command.
	Command   []string
	Overrides []Override
	Selection
	Environ           []string
	ExcludedVariables []string // Variables that a config's children do not inherit.
	Compat            *Compat  // nil except in a compatibility mode.
	IsDrill           bool
	IsInit            bool // curfew is PID 1 or its child.
	HasTerminal       bool // Standard output is one.
	// RoutesAfterStop is true on a platform where stop_delay defaults to "auto".
	RoutesAfterStop bool
}

// Selection holds the options that choose among a config's children, and how they run.
type Selection struct {
	Only, Except        []string
	Formation           map[string]int // The number of replicas by name, or for "all".
	BasePort            int            // 0 for the default.
	CanDie, AutoRestart []string
}

// Override is the value of a key from an option or an environment variable. It overrides the file.
type Override struct {
	Key    string
	Value  any    // Of a type that the TOML parser returns.
	Source string // The name of the option or variable, for errors.
	// FromEnvironment is true for a variable, which may be meant for another run.
	FromEnvironment bool
}

// inputFormat is the kind of path that a Request names.
type inputFormat int

const (
	formatNone inputFormat = iota // A single command.
	formatTOMLFile
	formatTOMLDirectory
	formatProcfile
	formatSupervisord
)

// loader is a Config under construction.
type loader struct {
	config.Config
	request Request
	format  inputFormat
	errs    []error

	variables          *envfile.Environment // curfew's own, then those of the top-level env files.
	envTable           map[string]string    // The top-level key env.
	hadTrailingZero    map[string]bool      // By the number without it.
	expandedBytes      int
	bytesRead, keyCost int // Of all files so far.

	valueCount    int
	instanceCount int // Of the builders' children and replicas.
	builders      []*childBuilder
	childValues   []value
	orderValue    *value
	stages        [][]*childBuilder // The stop order of a supervisord file.
	delayValue    *value
}

// Load reads and validates a config. The error has one line for each problem.
func Load(request Request) (*config.Config, error) {
	l := &loader{request: request, variables: envfile.NewEnvironment(request.Environ)}
	l.envTable = map[string]string{}
	l.hadTrailingZero = map[string]bool{}
	l.Redactor = &envfile.Redactor{}
	if err := l.load(); err != nil {
		return nil, l.Redactor.RedactError(err)
	}
	return new(l.Config), nil // A copy, so that the builders and the parsed files can be freed.
}

func (l *loader) load() error {
	request := l.request
	var topLevel []entry
	if request.Path != "" {
		topLevel = l.readTopLevel(request.Path)
	}
	if len(l.errs) > 0 {
		return errors.Join(l.errs...)
	}
	l.setModeDefaults()
	commandOverrides := l.decodeTopLevel(topLevel)
	switch l.format {
	case formatProcfile:
		l.readProcfile(request.Path)
	case formatSupervisord:
		l.readSupervisordFile(request.Path)
	default:
		l.readChildren()
	}
	if l.instanceCount > maxChildren {
		return fmt.Errorf("%s: more than the limit of %d children, replicas included; split them among several curfews", request.Path, maxChildren)
	}
	l.addCommand(request.Command, commandOverrides)
	if len(l.builders) == 0 && l.format != formatNone && len(l.errs) == 0 {
		l.reportErrorf(`%s: nothing to run; add a [[child]] table, in a Procfile a line "name: command", or in a supervisord file a [program:name]`, request.Path)
		for _, warning := range l.Warnings { // One may be the cause.
			l.reportErrorf("%s", warning)
		}
	}
	l.resolveChildren()
	l.Env = sortVariables(l.envTable)
	l.setDefaultStopDelay()
	l.checkCombinations()
	l.checkPendingEnvFiles()
	return errors.Join(l.errs...)
}

// addBuilder returns false once there are too many children.
func (l *loader) addBuilder(child *childBuilder, replicaCount int) bool {
	l.builders = append(l.builders, child)
	l.instanceCount += max(replicaCount, 1)
	return l.instanceCount <= maxChildren
}

// getFormation returns the number of replicas that -m gives a child. "all" multiplies no job, and
// leaves the release line alone.
func (l *loader) getFormation(name string, isJob bool) (count int, isSet bool) {
	if count, isSet = l.request.Formation[name]; isSet || name == releaseName {
		return count, isSet
	}
	if count, isSet = l.request.Formation["all"]; isJob && count > 0 {
		return 0, false
	}
	return count, isSet
}

func (l *loader) addWarningf(format string, args ...any) {
	if len(l.Warnings) < maxErrors {
		l.Warnings = append(l.Warnings, fmt.Sprintf(format, args...))
	}
}

// decodeTopLevel applies the overrides of top-level keys, and returns the others.
func (l *loader) decodeTopLevel(entries []entry) (commandOverrides []Override) {
	for _, override := range l.request.Overrides {
		if slices.Contains(listKeyNames(topKeys), override.Key) {
			entries = slices.DeleteFunc(entries, func(e entry) bool { return e.name == override.Key })
			entries = append(entries, l.newOverrideEntry(override))
		} else {
			commandOverrides = append(commandOverrides, override)
		}
	}
	decodeKeys(l, topKeys, entries, func(name string) string {
		if slices.Contains(listKeyNames(childKeys), name) {
			return "it is a child's key, so move it below a [[child]] line"
		}
		return ""
	})
	return commandOverrides
}

func (l *loader) reportErrorf(format string, args ...any) {
	l.errs = append(l.errs, fmt.Errorf(format, args...))
}

// Locate returns the absolute path of a config, and the directory that it is or is in.
func Locate(path string) (absolute, directory string, err error) {
	info, err := os.Stat(path)
	if err == nil {
		absolute, err = filepath.Abs(path)
	}
	switch {
	case err != nil:
		return "", "", fmt.Errorf("cannot read %s: %w; check the path given to -c", path, humanize.RootCause(err))
	case info.IsDir():
		return absolute, absolute, nil
	}
	return absolute, filepath.Dir(absolute), nil
}

// readTopLevel detects the format of path, and returns its top-level entries.
func (l *loader) readTopLevel(path string) []entry {
	var err error
	l.Path, l.Dir, err = Locate(path)
	switch {
	case err != nil:
		l.errs = append(l.errs, err)
		return nil
	case l.Path == l.Dir:
		l.format = formatTOMLDirectory
		return l.readTOMLDirectory(path)
	case strings.HasPrefix(strings.ToLower(filepath.Base(path)), "procfile"):
		l.format = formatProcfile
		return l.listProcfileDefaults(path)
	}
	if extension := strings.ToLower(filepath.Ext(path)); (extension == ".conf" || extension == ".ini") && !isTOMLConfig(path) {
		l.format = formatSupervisord
		return nil
	}
	l.format = formatTOMLFile
	return l.readTOML(path)
}

func (l *loader) readTOMLDirectory(path string) (entries []entry) {
	var names []string
	directory, err := os.Open(path)
	if err == nil {
		defer directory.Close()
		names, err = directory.Readdirnames(0) // os.ReadDir would add 12 KiB to the binary.
	}
	if err != nil {
		l.reportErrorf("cannot read %s: %w", path, humanize.RootCause(err))
	}
	slices.Sort(names)
	for _, name := range names {
		if strings.HasSuffix(name, ".toml") && name[0] != '.' && l.bytesRead <= maxTotalSize {
			entries = append(entries, l.readTOML(filepath.Join(path, name))...)
		}
	}
	return entries
}

// isTOMLConfig recognizes curfew's own format in a file whose name suggests supervisord's.
func isTOMLConfig(path string) bool {
	if mayBlock(path) {
		return false
	}
	text, _ := readText(path, new(int)) // The error is reported by the second read.
	return slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool {
		line = strings.Join(strings.Fields(line), "")
		return strings.HasPrefix(line, "[[child]]") || strings.HasPrefix(line, "child=[")
	})
}

func (l *loader) newOverrideEntry(override Override) entry {
	return entry{override.Key, value{scope: &scope{location: override.Source, errs: &l.errs}, raw: override.Value}}
}
