package load

import (
	"fmt"
	"strings"

	"curfew/internal/envfile"
)

const secretFileSuffix = "_FILE"

func (v value) decodeSecretNames() (names []string) {
	for _, item := range v.decodeList() {
		name := decodeWith(item, `a variable's name, such as "DB_PASSWORD" for DB_PASSWORD_FILE`, func(text string) (string, bool) {
			return text, envfile.IsName(text)
		})
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

// readSecret returns the content of the file that the variable name_FILE names, if that is set.
func readSecret(name string, lookUp func(string) (string, bool), bytesRead *int) (secret string, isSet bool, err error) {
	path, _ := lookUp(name + secretFileSuffix)
	switch existing, _ := lookUp(name); {
	case path == "" || *bytesRead > maxTotalSize: // The latter has been reported.
		return "", false, nil
	case existing != "":
		return "", false, fmt.Errorf("secrets: both %s and %[1]s%s are set; unset one", name, secretFileSuffix)
	case mayBlock(path):
		return "", false, fmt.Errorf("secrets: %s%s names a pipe or a device; use a file", name, secretFileSuffix)
	}
	secret, err = readFile(path, bytesRead)
	if err != nil {
		return "", false, fmt.Errorf("secrets: %w. Mount the file, or correct %s%s", err, name, secretFileSuffix)
	}
	if line, hasNewline := strings.CutSuffix(secret, "\n"); hasNewline {
		secret = strings.TrimSuffix(line, "\r")
	}
	return secret, true, nil
}

// addSecret also unsets name_FILE, since the entrypoints of many images refuse to have both.
func addSecret(env *envfile.Environment, name string, bytesRead *int) error {
	secret, isSet, err := readSecret(name, env.Lookup, bytesRead)
	if isSet {
		env.Set(name, secret)

		env.Unset(name + secretFileSuffix)
	}
	return err
}
