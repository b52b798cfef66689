package main

import (
	"fmt"
	"strings"
)

// initCommandLines maps each program that runs a single command to the start of its command line.
var initCommandLines = map[string]string{
	"curfew": "curfew --", "tini-static": "tini-static --", "tini": "tini --",
	"curfew --stop-on TERM": "curfew --stop-on TERM --", // USR1 then needs no search of the tree for haproxy.
	"dumb-init":             "dumb-init", "catatonit": "catatonit --",
}

// configureSupervisor writes peer's config for commands, and returns its command line. If ordered
// is true, they stop in reverse order. They contain no shell syntax, so peers that can execute them
// directly do.
func (s *sandbox) configureSupervisor(peer string, commands []string, ordered bool) string {
	var text strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&text, format, args...) }
	switch peer {
	case "curfew":
		for i, command := range commands {
			add("[[child]]\nname = 'c%d'\ncommand = ['%s']\n", i, strings.Join(strings.Fields(command), "', '"))
			if !ordered {
				add("after = []\n")
			}
		}
		s.writeFile("curfew.toml", text.String())
		return "curfew -c curfew.toml"
	case "goreman", "curfew Procfile": // goreman stops its lines from the top down.
		for i := range commands {
			add("c%d: exec %s\n", i, commands[len(commands)-1-i])
		}
		s.writeFile("Procfile", text.String())
		return map[string]string{"goreman": "goreman -rpc-server=false start", "curfew Procfile": "curfew"}[peer]
	case "pebble":
		add("services:\n")
		for i, command := range commands {
			add("  c%d:\n    override: replace\n    startup: enabled\n    kill-delay: 10s\n    working-dir: %s\n    command: %s\n", i, s.dir, command)
			if ordered && i > 0 {
				add("    after: [c%d]\n    requires: [c%[1]d]\n", i-1)
			}
		}
		s.writeFile("layers/001-bench.yaml", text.String())
		return "pebble run"
	case "supervisord", "curfew supervisord":
		add("[supervisord]\nnodaemon=true\nlogfile=/dev/null\nlogfile_maxbytes=0\nuser=root\n[group:all]\nprograms=")
		var names []string
		for i := range commands {
			names = append(names, fmt.Sprint("c", i))
		}
		add("%s\n", strings.Join(names, ","))
		for i, command := range commands {
			add("[program:c%d]\ncommand=%s\npriority=%[1]d\nstartsecs=0\nautorestart=false\nstdout_logfile=NONE\nstderr_logfile=NONE\n", i, command)

		}
		config := text.String()
		if ordered { // A group stops at once, and separate programs one by one.
			config = strings.Replace(config, "[group:all]\nprograms="+strings.Join(names, ",")+"\n", "", 1)
		}
		s.writeFile("supervisord.conf", config)
		return getPeerProgram(peer) + " -c supervisord.conf"
	}
	for i, command := range commands { // s6
		s.writeFile(fmt.Sprintf("scan/c%d/run", i), fmt.Sprintf("#!/bin/sh\ncd %s\nexec %s\n", s.dir, command))
	}
	return "s6-svscan scan"
}

// getPeerProgram returns the executable that peer requires.
func getPeerProgram(peer string) string {
	program, _, _ := strings.Cut(peer, " ")
	if program == "s6" {
		return "s6-svscan"
	}
	return program
}
