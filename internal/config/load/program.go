package load

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"curfew/internal/config"
	"curfew/internal/humanize"
	"curfew/internal/shell"
	"curfew/internal/supervisord"
	"curfew/signals/routing"
)

// supervisordProcess is one process of a [program:x] section.
type supervisordProcess struct {
	*childBuilder
	groupName               string
	groupPriority, priority int
	stopsLast               bool // It is a store with no configured priority, which would otherwise stop before its clients.
}

func ignoreOption(*childBuilder, value) {}

// programKeys are the options of a [program:x] section that need no other option to be decoded.
var programKeys = []key[childBuilder]{
	{"command", func(b *childBuilder, v value) {
		var err error
		if b.Args, err = supervisord.SplitCommand(v.raw.(string)); err != nil {
			v.reportError("%v", err)
		} else if len(b.Args) == 0 {
			v.reportError("is empty; name a program")
		}
	}},
	{"process_name", func(b *childBuilder, v value) { b.ID.Name = v.decodeString("a name") }},
	{"directory", func(b *childBuilder, v value) { b.Dir = v.raw.(string) }},
	{"user", func(b *childBuilder, v value) { b.User = v.decodeString("a user") }},
	{"umask", func(b *childBuilder, v value) { b.Umask = v.decodeUmask() }},
	{"autostart", func(b *childBuilder, v value) {
		b.IsManual = !v.decodeBool()
		if v.raw == "" {
			v.reportTypeError("true or false")
		}
		b.CountsForHealth = !b.IsManual
	}},
	{"autorestart", func(b *childBuilder, v value) {
		b.Restart = decodeWith(v, "true, false or unexpected", func(text string) (config.RestartPolicy, bool) {
			switch {
			case strings.EqualFold(text, "unexpected"):
				return config.RestartOnFailure, true
			case isFalse(text):
				return config.RestartNo, true
			}
			return config.RestartAlways, isTrue(text)
		})
	}},
	{"exitcodes", func(b *childBuilder, v value) {
		for item := range strings.FieldsSeq(strings.ReplaceAll(v.raw.(string), ",", " ")) {
			b.OKExit = append(b.OKExit, v.withRaw(item).decodeInt(0, 255))
		}
		b.ExitZeroFails = !slices.Contains(b.OKExit, 0)
	}},
	{"startsecs", func(b *childBuilder, v value) { b.MinUptime = v.decodeSeconds() }},
	{"startretries", func(b *childBuilder, v value) { b.MaxStartRetries = v.decodeClampedInt(0) }},
	{"stopsignal", func(b *childBuilder, v value) { b.StopSignal, _ = v.decodeSignal("") }},
	{"stopwaitsecs", func(b *childBuilder, v value) { b.GracePeriod = v.decodeSeconds() }},
	{"redirect_stderr", func(b *childBuilder, v value) { b.MergesStderr = v.decodeBool() }},
	// curfew reaches every process of a program, and has no server.
	{"stopasgroup", ignoreOption}, {"killasgroup", ignoreOption}, {"serverurl", ignoreOption},
	// readProgram and decodeLogFile read these.
	{"priority", ignoreOption}, {"numprocs", ignoreOption}, {"numprocs_start", ignoreOption}, {"environment", ignoreOption},
	{"stdout_logfile", ignoreOption}, {"stdout_logfile_maxbytes", ignoreOption}, {"stdout_logfile_backups", ignoreOption},
	{"stderr_logfile", ignoreOption}, {"stderr_logfile_maxbytes", ignoreOption}, {"stderr_logfile_backups", ignoreOption},
}

// readProgram adds a process for each of numprocs.
func (s *supervisordLoader) readProgram(name, groupName string, groupPriority int) {
	program := s.newSectionScope("program:" + name)
	program.variables = map[string]string{"program_name": name, "group_name": groupName}
	count := program.decodeIntOption("numprocs", 1, 0)
	first := program.decodeIntOption("numprocs_start", 0, 0)
	program.variables["numprocs"] = strconv.Itoa(count)
	location := fmt.Sprintf("%s: [program:%s]", cmp.Or(program.section.Options["command"].Path, s.request.Path), name)
	program.warnOfUnknownOptions(listKeyNames(programKeys))
	if processName, _ := program.findRawOption("process_name"); count > 1 && !strings.Contains(processName.Value, "%(process_num)") {
		s.reportErrorf("%s: numprocs needs a process_name such as %%(program_name)s_%%(process_num)02d; add it", location)
		return
	}
	_, hasPriority := program.findRawOption("priority")
	previousErrorCount := len(s.errs)
	for i := 0; i < count && len(s.errs) == previousErrorCount && len(s.processes) <= maxChildren; i++ {
		program.variables["process_num"] = strconv.Itoa(first + i)
		child := program.decodeProcess(location)
		stopsLast := !hasPriority && groupPriority == defaultPriority && len(child.Args) > 0 && routing.IsStore(shell.GuessMainProgram(child.Args))
		s.processes = append(s.processes, &supervisordProcess{child, groupName, groupPriority, program.decodePriority(), stopsLast})
	}
}

func (s *sectionScope) decodeProcess(location string) *childBuilder {
	b := newChildBuilder(s.variables["program_name"], s.newScope(location, nil))
	b.Source = config.SourceSupervisord
	b.Aliases = []string{b.ID.Name}
	b.Stdin = config.StdinBlocking
	b.User = s.defaultUser
	b.KeepsUserVariables = true
	b.OrderedByRole = true
	b.Essential = false
	b.CountsForHealth = true
	b.Restart = config.RestartOnFailure
	b.MaxRestarts = config.Unset
	b.RetriesStart = true
	b.MinUptime = time.Second
	b.MaxStartRetries = 3

	s.env = nil // The option environment cannot refer to itself.
	s.env = s.decodeEnvironmentOption()
	for _, k := range programKeys {
		if v, ok := s.findOption(k.name); ok {
			k.decode(b, v)
		}
	}
	if _, hasCommand := s.findRawOption("command"); !hasCommand {
		b.scope.reportErrorf("has no command; add command=...")
	}
	for _, name := range slices.Compact([]string{b.ID.Name, s.variables["group_name"]}) { // The child's name can include its group's.
		if name == "" || strings.ContainsAny(name, ` :/"\`) || name != humanize.EscapeControlChars(name) {
			b.scope.reportErrorf("the name %q is empty or has a space, colon, slash or quote; choose another", name)
		}
	}
	b.LogFiles = [2]config.LogFile{s.decodeLogFile("stdout_logfile"), s.decodeLogFile("stderr_logfile")}
	b.Env = map[string]string{"SUPERVISOR_ENABLED": "1", "SUPERVISOR_PROCESS_NAME": b.ID.Name, "SUPERVISOR_GROUP_NAME": s.variables["group_name"]}
	maps.Copy(b.Env, s.env)
	return b
}

// decodeLogFile returns no file for a value that names none, or that names curfew's own output.
func (s *sectionScope) decodeLogFile(option string) (file config.LogFile) {
	v, _ := s.findOption(option)
	path := v.raw.(string)
	isKeyword := slices.Contains([]string{"", "auto", "none", "off", "syslog"}, strings.ToLower(path))
	isOwnOutput := slices.ContainsFunc([]string{"/dev/std", "/dev/fd/", "/proc/", "/dev/console", "/dev/tty", "/dev/pts/"}, func(prefix string) bool {
		target, _ := os.Readlink(path) // Images link their log files to /dev/stdout.
		return strings.HasPrefix(path, prefix) || strings.HasPrefix(target, prefix)
	})
	if isKeyword || isOwnOutput {
		return file
	}
	file = config.LogFile{MaxSize: 50 << 20, KeepCount: min(s.decodeIntOption(option+"_backups", 10, 0), maxKeepCount)}
	file.Path, _ = filepath.Abs(path) // Without a working directory, the open reports the error.
	if size, ok := s.findOption(option + "_maxbytes"); ok && strings.HasPrefix(size.raw.(string), "-") {
		file.MaxSize = 0
	} else if ok {
		file.MaxSize = size.decodeSize()
	}
	return file
}

func (s *sectionScope) warnOfUnknownOptions(known []string) {
	for _, name := range slices.Sorted(maps.Keys(s.section.Options)) {
		option := s.section.Options[name]
		isUnsupported := strings.HasSuffix(name, "_events_enabled") || strings.HasSuffix(name, "_capture_maxbytes") || strings.HasSuffix(name, "_syslog")
		hint := "curfew has no equivalent"
		switch {
		case slices.Contains(known, name) || (isUnsupported && isFalse(option.Value)) || len(s.Warnings) >= maxErrors:
			continue
		case name == "minfds":
			hint = "set the limit on the container, as with --ulimit nofile"
		case isUnsupported:
		case humanize.FindClosestMatch(name, known) != "":
			hint = humanize.FormatSuggestion(name, known)
		default:
			hint = "supervisord has no such key either"
		}
		s.addWarningf("%s:%d: [%s]: ignoring %s; %s", option.Path, option.Line, s.section.Name, name, hint)
	}
}
