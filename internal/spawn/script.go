package spawn

import (
	"curfew/internal/procfs"
	"curfew/internal/shell"
)

// LoadScript returns the shell script that the command runs, or nil if it is another kind of program.
func (s *Spec) LoadScript() *shell.Script {
	invocation := shell.ParseInvocation(s.Args)
	switch {
	case invocation == nil:
	case invocation.File == "":
		return shell.Parse(invocation.Text, invocation)
	default:
		return shell.Parse(s.readScriptFile(invocation.File), invocation)
	}
	files := s.lookPathAll()
	if len(files) == 0 {
		return nil
	}
	if invocation = shell.ParseShebang(string(readFileHeader(s.resolvePath(files[0]))), s.Args); invocation == nil {
		return nil
	}
	return shell.Parse(s.readScriptFile(files[0]), invocation)
}

func (s *Spec) readScriptFile(file string) string {
	return string(procfs.ReadFileHeader(s.resolvePath(file), procfs.MaxScriptSize))
}
