package load

import (
	"os"
	"strconv"
	"strings"

	"curfew/internal/config"
)

var logFileKeys = []key[config.LogFile]{
	{"path", func(file *config.LogFile, v value) { file.Path = v.decodePath() }},
	{"max_size", func(file *config.LogFile, v value) { file.MaxSize = v.decodeSize() }},
	{"keep", func(file *config.LogFile, v value) { file.KeepCount = v.decodeInt(0, maxKeepCount) }},
}

const maxKeepCount = 1000

func (v value) decodeLogFile() config.LogFile {
	file := config.LogFile{MaxSize: 10 << 20, KeepCount: 3}
	decodePathOrTable(v, &file, logFileKeys)
	if file.Path == os.DevNull { // As a LogFile, it would discard the output.
		return config.LogFile{}
	}
	return file
}

// decodeSize takes every unit as a power of 1024, as supervisord and Docker do.
func (v value) decodeSize() int64 {
	return decodeWith(v, `a size such as "10MiB", or 0 for no rotation`, func(text string) (int64, bool) {
		text = strings.ToLower(text)
		number := strings.TrimRight(text, "kmgib")
		unit, isKnown := map[string]float64{"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}[strings.TrimSuffix(strings.TrimSuffix(text[len(number):], "b"), "i")]
		count, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		return int64(count * unit), isKnown && err == nil && count >= 0 && count*unit < 1<<60
	})
}
