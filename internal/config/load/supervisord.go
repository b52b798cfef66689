package load

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"curfew/internal/supervisord"
)

const (
	defaultPriority = 999
	// mainOptions are those of [supervisord] that curfew honours, or that concern only supervisord's own log and daemon mode.
	mainOptions     = "environment user pidfile nodaemon silent logfile logfile_maxbytes logfile_backups loglevel childlogdir nocleanup strip_ansi identifier directory umask minprocs"
	commonFileLimit = 1024
	maxOptionValue  = 1e9
)

// supervisordLoader turns the sections of a supervisord file into builders.
type supervisordLoader struct {
	*loader
	file        supervisord.File
	defaultUser string
	processes   []*supervisordProcess
}

// sectionScope decodes the options of one section, for one process.
type sectionScope struct {
	*supervisordLoader
	section   *supervisord.Section
	variables map[string]string // For %(name)s.
	env       map[string]string // The process's own, for %(ENV_name)s.
}

func (l *loader) readSupervisordFile(path string) {
	s := &supervisordLoader{loader: l}
	s.parseFile(path)
	s.readIncludedFiles()
	if len(l.errs) > 0 {
		return
	}
	main := s.newSectionScope("supervisord")
	maps.Copy(l.envTable, main.decodeEnvironmentOption())
	if v, ok := main.findOption("user"); ok && v.raw != "root" {
		s.defaultUser = v.decodeString("a user")
	}
	if v, ok := main.findOption("pidfile"); ok && v.raw != os.DevNull {
		l.PIDFile = v.raw.(string)
	}
	known := strings.Fields(mainOptions)
	if main.decodeIntOption("minfds", 0, 0) <= commonFileLimit {
		known = append(known, "minfds")
	}
	main.warnOfUnknownOptions(known)
	s.newSectionScope("include").warnOfUnknownOptions([]string{"files"})
	grouped := s.readGroups()
	for _, section := range s.file.Sections {
		switch kind, name, _ := strings.Cut(section.Name, ":"); kind {
		case "program":
			if !grouped[name] {
				s.readProgram(name, name, s.newSectionScope(section.Name).decodePriority())
			}
		case "supervisord", "include", "group", "supervisorctl", "unix_http_server", "inet_http_server", "rpcinterface", "ctlplugin", "default":
		case "fcgi-program":
			l.reportErrorf("%s: [%s]: curfew opens no FastCGI socket; make it a [program:%s] that listens by itself", path, section.Name, name)
		case "eventlistener":
			l.addWarningf("%s: ignoring [%s]: curfew sends no events. To restart the container when a program fails, use curfew health", path, section.Name)
		default:
			l.addWarningf("%s: ignoring [%s]: unknown section; a program's is [program:name]", path, section.Name)
		}
	}
	s.orderProcesses()
}

func (s *supervisordLoader) parseFile(path string) {
	text, err := readText(path, &s.bytesRead)
	if err == nil {
		err = s.file.Parse(path, text)
	}
	if err != nil {
		s.errs = append(s.errs, err)
	}
}

// readIncludedFiles ignores an [include] in an included file, as supervisord does.
func (s *supervisordLoader) readIncludedFiles() {
	v, ok := s.newSectionScope("include").findOption("files")
	if !ok {
		return
	}
	for pattern := range strings.FieldsSeq(v.raw.(string)) {
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(strings.ReplaceAll(s.Dir, "[", `\[`), pattern)
		}
		paths, _ := filepath.Glob(strings.ReplaceAll(pattern, "[!", "[^")) // An invalid pattern matches nothing.
		if paths == nil {
			s.addWarningf("%s: no file matches %s", v.location, pattern)
		}
		for _, path := range paths {
			isHidden := filepath.Base(path)[0] == '.' && filepath.Base(pattern)[0] != '.'
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !isHidden && s.bytesRead <= maxTotalSize {
				s.parseFile(path)
			}
		}
	}
}

// readGroups reads the programs that belong to a group, and returns their names.
func (s *supervisordLoader) readGroups() (grouped map[string]bool) {
	grouped = map[string]bool{}
	for _, section := range s.file.Sections {
		groupName, isGroup := strings.CutPrefix(section.Name, "group:")
		if !isGroup {
			continue
		}
		group := s.newSectionScope(section.Name)
		group.warnOfUnknownOptions([]string{"programs", "priority"})
		v, _ := group.findOption("programs")
		for name := range strings.FieldsFuncSeq(v.raw.(string), func(r rune) bool { return r == ',' || r <= ' ' }) {
			if _, exists := s.file.FindSection("program:" + name); !exists {
				v.reportError("there is no [program:%s]; add it or correct the name", name)
				continue
			}
			grouped[name] = true
			s.readProgram(name, groupName, group.decodePriority())
		}
	}
	return grouped
}

// orderProcesses adds the builders in the order of their start. Each priority is a stage of the stop order.
func (s *supervisordLoader) orderProcesses() {
	comparePriorities := func(a, b *supervisordProcess) int {
		return cmp.Or(cmp.Compare(a.groupPriority, b.groupPriority), cmp.Compare(a.priority, b.priority))
	}
	sort.SliceStable(s.processes, func(i, j int) bool {
		a, b := s.processes[i], s.processes[j]
		return cmp.Or(comparePriorities(a, b), cmp.Compare(a.groupName, b.groupName)) < 0
	})
	nameCounts := map[string]int{commandName: 1, "curfew": 1}
	for _, p := range s.processes {
		nameCounts[p.ID.Name]++
	}
	var lastStage []*childBuilder
	for i, p := range s.processes {
		qualifiedName := p.groupName + ":" + p.ID.Name
		p.Aliases = append(p.Aliases, qualifiedName, p.groupName, p.groupName+":", p.groupName+":*", "all")
		if nameCounts[p.ID.Name] > 1 {
			p.ID.Name = qualifiedName
		}
		s.addBuilder(p.childBuilder, 1)
		if i == 0 || comparePriorities(p, s.processes[i-1]) != 0 {
			s.stages = append(s.stages, nil)
		}
		if p.stopsLast {
			lastStage = append(lastStage, p.childBuilder)
		} else {
			s.stages[len(s.stages)-1] = append(s.stages[len(s.stages)-1], p.childBuilder)
		}
	}
	slices.Reverse(s.stages)
	s.stages = append(s.stages, lastStage)
}

func (s *supervisordLoader) newSectionScope(name string) *sectionScope {
	section, _ := s.file.FindSection(name)
	return &sectionScope{supervisordLoader: s, section: section, variables: map[string]string{}}
}

// findRawOption falls back on the section [default].
func (s *sectionScope) findRawOption(name string) (option supervisord.Option, ok bool) {
	if option, ok = s.section.Options[name]; ok {
		return option, true
	}
	defaults, _ := s.file.FindSection("default")
	option, ok = defaults.Options[name]
	return option, ok
}

// findOption returns an option after its expansion. ok is false if it is absent or has an error.
func (s *sectionScope) findOption(name string) (v value, ok bool) {
	option, ok := s.findRawOption(name)
	if !ok {
		return value{raw: ""}, false
	}
	location := fmt.Sprintf("%s:%d: [%s]", option.Path, option.Line, s.section.Name)
	v = value{&scope{location: location, valueCount: &s.valueCount, errs: &s.errs}, name, option.Value}
	text, ok := v.expandString("")
	expanded, err := supervisord.Expand(text, func(variable string) (string, error) { return s.lookUp(variable, option.Path) })
	if err != nil {
		v.reportError("%v", err)
	}
	return v.withRaw(expanded), ok && err == nil
}

// lookUp returns the value of %(name)s in the file at path.
func (s *sectionScope) lookUp(name, path string) (string, error) {
	variable, isEnvironment := strings.CutPrefix(name, "ENV_")
	switch {
	case name == "here":
		return filepath.Abs(filepath.Dir(path))
	case name == "host_node_name":
		return os.Hostname()
	case !isEnvironment && s.variables[name] == "":
		return "", fmt.Errorf("%%(%s) has no value here; use ENV_%[1]s for a variable, or here, program_name, group_name, process_num or numprocs", name)
	case !isEnvironment:
		return s.variables[name], nil
	}
	found, isSet := s.env[variable]
	if !isSet {
		found, isSet = s.lookUpVariable(variable, nil)
	}
	s.expandedBytes += len(found)
	switch {
	case !isSet:
		return "", fmt.Errorf("%%(%s)s needs the environment variable %s, which is not set; set it", name, variable)
	case s.expandedBytes > maxTotalSize:
		return "", fmt.Errorf("variables expand to more than %d MiB; shorten them", maxTotalSize>>20)
	}
	s.Redactor.Record(found, "%("+name+")s")
	return found, nil
}

func (s *sectionScope) decodePriority() int {
	return s.decodeIntOption("priority", defaultPriority, -maxOptionValue)
}

func (s *sectionScope) decodeIntOption(name string, defaultValue, minValue int) int {
	if v, ok := s.findOption(name); ok {
		return v.decodeClampedInt(minValue)
	}
	return defaultValue
}

// decodeClampedInt takes any integer, as Python does. Files use a huge one to mean "no limit".
func (v value) decodeClampedInt(minValue int) int {
	return decodeWith(v, "an integer", func(text string) (int, bool) {
		n, err := strconv.Atoi(text)
		return min(max(n, minValue), maxOptionValue), err == nil || errors.Is(err, strconv.ErrRange)
	})
}

func (v value) decodeSeconds() time.Duration {
	return min(time.Duration(v.decodeClampedInt(0))*time.Second, maxDuration)
}

func (s *sectionScope) decodeEnvironmentOption() map[string]string {
	v, _ := s.findOption("environment")
	variables, err := supervisord.ParseEnvironment(v.raw.(string))
	if err != nil {
		v.reportError("%v", err)
	}
	return variables
}
