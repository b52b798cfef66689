package load

import (
	"fmt"
	"io"
	"os"
	"strings"

	"curfew/internal/humanize"
)

// These count toward maxTotalSize, which therefore also bounds the number of files and of variables.
const (
	minFileCost    = 1024
	assignmentCost = 11
)

// readText is readFile with LF line endings.
func readText(path string, bytesRead *int) (string, error) {
	text, err := readFile(path, bytesRead)
	text = strings.ReplaceAll(text, "\r\n", "\n")
	return strings.ReplaceAll(text, "\r", "\n"), err
}

// readFile returns a file's text without a byte order mark, and adds its size to bytesRead.
func readFile(path string, bytesRead *int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", path, humanize.RootCause(err))
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	text := string(data)
	*bytesRead += max(len(text)+assignmentCost*(strings.Count(text, "=")+strings.Count(text, ":")), minFileCost)
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot read %s: %w", path, humanize.RootCause(err))
	case len(text) > maxFileSize:
		return "", fmt.Errorf("%s: larger than the limit of 1 MiB; check the path, or split the file", path)
	case *bytesRead > maxTotalSize:
		return "", fmt.Errorf("%s: the config's files exceed the limit of 4 MiB or about 200,000 assignments in total; remove some", path)
	case strings.Contains(text, "\x00"):
		return "", fmt.Errorf("%s: contains NUL bytes, as UTF-16 does; save it as UTF-8", path)
	}
	return strings.TrimPrefix(text, "\ufeff"), nil
}
