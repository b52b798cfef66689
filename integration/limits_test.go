package integration

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// repeatLine fills about size bytes with format, which takes the line's number.
func repeatLine(format string, size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, format+"\n", i)
	}
	return text.String()
}

func TestCostlyInputFitsInMemory(t *testing.T) {
	t.Parallel()
	const mebibyte = 1<<20 - 100
	const child = "[[child]]\nname = 'a'\ncommand = 'true'\n"
	dottedKey := strings.Repeat("a.", 31) + "a"
	manyChildren := repeatLine("[[child]]\nname = 'c%04d'\ncommand = ['true']", 44*1000)
	for name, test := range map[string]struct {
		config, envFile string
		status          int
		message         string
	}{
		"nested dotted keys": {config: repeatLine("k%d = "+strings.Repeat("{"+dottedKey+" = ", 30)+"1"+strings.Repeat("}", 30), 40<<10), status: 2, message: "nested more than 32"},
		"dotted keys":        {config: repeatLine("k%d."+dottedKey[4:]+" = 1", mebibyte), status: 2, message: "too many keys"},
		"long table name":    {config: "[" + strings.Repeat("a", 50<<10) + "]\n" + repeatLine("k%d = 1", 900<<10), status: 2, message: "too many keys"},
		"short keys":         {config: repeatLine("%d=1", 900<<10), status: 2, message: "too many keys"},
		"unknown keys":       {config: repeatLine("%d=1", 400<<10), status: 2, message: "more errors"},
		"long array":         {config: child + "ok_exit = [" + strings.Repeat("1,", 500_000) + "]", status: 2, message: "too many keys"},
		"empty tables":       {config: "child = [" + strings.Repeat("{},", 340_000) + "]", status: 2, message: "too many keys"},
		"unknown names":      {config: manyChildren + "after = [\n" + repeatLine("'d%d',", 900<<10) + "]", status: 2, message: "more errors"},
		"bad env lines":      {config: "env_file = 'env'\n" + child, envFile: strings.Repeat("!\n", mebibyte/2), status: 2, message: "more errors"},
		"many env files":     {config: "env_file = [" + strings.Repeat("'env',", 100_000) + "]\n" + child, envFile: repeatLine("A%d=1", mebibyte), status: 2, message: "4 MiB or about"},
		"large shared env":   {config: "[env]\n" + repeatLine("VARIABLE_%d = 'value'", 160<<10) + manyChildren, message: "is valid: 1000 children"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newSandbox(t)
			b.writeFile("curfew.toml", test.config)
			b.writeFile("env", test.envFile)
			// A child's peak memory includes that of its parent before the exec, so time comes between.
			cmd := exec.Command("/usr/bin/time", "-f", "%M KiB, %es", filepath.Join(binDirectory, "curfew"), "check")
			cmd.Dir = b.dir
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
			requirePrograms(t, cmd.Path)
			lines := strings.Split(strings.TrimSpace(b.runToCompletion(cmd, nil).assertResult(test.status, test.message).output), "\n")
			var peakKiB int
			fmt.Sscan(lines[len(lines)-1], &peakKiB)
			t.Log(lines[len(lines)-1])
			if peakKiB == 0 || peakKiB > 128<<10 {
				t.Errorf("peak memory %d KiB", peakKiB)
			}
		})
	}
}
