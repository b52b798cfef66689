package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers is the table in docs/architecture.md. A package imports only from later rows.
var layers = [][]string{
	{"curfew"},
	{"internal/cli"},
	{"supervise/eventloop", "supervise/drill"},
	{"supervise"},
	{"supervise/stopplan", "internal/config/load"},
	{"internal/config", "signals/routing", "reap"},
	{"internal/spawn", "internal/logs", "internal/probe", "internal/control"},
	{"internal/procfs", "internal/sockdiag", "internal/shell", "internal/tty"},
	{"signals", "internal/envfile", "internal/supervisord", "internal/humanize", "internal/goruntime"},
}

var forbiddenInStateMachine = []string{
	"os", "net", "curfew/internal/spawn", "curfew/internal/logs", "curfew/internal/probe", "curfew/internal/control", "curfew/internal/humanize",
}

func findLayer(importPath string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, strings.TrimPrefix(importPath, "curfew/")) })
}

func isOwnPackage(importPath string) bool { return strings.HasPrefix(importPath+"/", "curfew/") }

func TestImportDirection(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(output)) {
		importer, imports, _ := strings.Cut(strings.TrimSpace(line), " ")
		if importer == "net/http" || importer == "crypto/tls" {
			t.Errorf("curfew links %s", importer)
		}
		for imported := range strings.FieldsSeq(imports) {
			if isOwnPackage(imported) && findLayer(imported) <= findLayer(importer) {
				t.Errorf("%s imports %s, which is not in a lower layer", importer, imported)
			}
			if importer == "curfew/supervise" && slices.Contains(forbiddenInStateMachine, imported) {
				t.Errorf("the state machine imports %s", imported)
			}
		}
	}
}
